"""A fake tracking session, whose observations come from a function of the frame number."""

from types import SimpleNamespace

import numpy as np

from asm.fit import Fit
from tracker import Tracker
from tracker.core.observation import FrameObservations, Observation

RATE = 30
FACE_SIZE = 100


class ScriptedSession:
    """`script(number)` gives {name: x}: each visible face and its position. New names get new face ids.

    A name that ends in "?" has a low confidence. The entry {"absent": None} sets `is_primary_absent`.
    """

    def __init__(self, script, frame_numbers, **tracker_options):
        self.tracker = Tracker(**tracker_options)
        self.source = SimpleNamespace(frame_count=0, live=False)
        self.damage = []
        self._script, self._frame_numbers, self._is_closed = script, frame_numbers, False

    def iter_observations(self):
        mean = self.tracker.model.shape_model.mean
        shape = (mean - mean.mean(axis=0)) * FACE_SIZE / np.ptp(mean, axis=0).mean()
        pupils = np.array([shape[36:42].mean(axis=0), shape[42:48].mean(axis=0)])
        image, face_ids, confidence = np.zeros((480, 640), np.uint8), {}, np.ones(len(shape))
        for number in self._frame_numbers:
            if self._is_closed:
                return
            faces, positions = [], self._script(number)
            for name, x in positions.items():
                if x is None:
                    continue
                face_id = face_ids.setdefault(name, len(face_ids))
                embedding = np.eye(1, 256, ord(name[0]), np.float32)[0]  # "a1" and "a2" are one person
                fit = Fit(
                    np.add(shape, (x, 240)),
                    0.8 if name.endswith("?") else 1.0,
                    confidence,
                    np.add(pupils, (x, 240)),
                )
                faces.append(Observation(face_id, face_id, fit, FACE_SIZE, embedding))
            faces.sort(key=lambda face: face.face_id)
            observations = FrameObservations(
                (number - 1) / RATE, 640, 480, False, faces, "absent" in positions
            )
            yield SimpleNamespace(number=number, gray=image), observations

    def close(self):
        self._is_closed = True
