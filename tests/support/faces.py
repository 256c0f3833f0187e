"""Two public-domain faces that installed packages ship, and frames made from them."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data

import asm
from tests.support.synthetic_video import RATE, SIZE, add_noise, apply_affine, make_affine, paste_object
from tracker import Tracker, demo_clip
from tracker.bundled import default_model


class FaceFixture(NamedTuple):
    image: np.ndarray
    points: np.ndarray
    """Model-labelled, on the still."""

    def get_landmarks(self, center, size, angle=0.0):
        return apply_affine(self.points, make_affine(self.points, center, size, angle))

    def render_onto(self, canvas, center, size, angle=0.0, opacity=1.0):
        return paste_object(
            canvas, self.image, self.points, make_affine(self.points, center, size, angle), opacity
        )


@cache
def load_face_fixture(name):
    color = demo_clip.load_portrait() if name == "hopper" else skimage.data.astronaut()[..., ::-1]
    image = cv2.resize(cv2.cvtColor(color, cv2.COLOR_BGR2GRAY), None, fx=1.5, fy=1.5)
    return FaceFixture(image, asm.fit_image(default_model(), image)[0].points)


@cache
def load_closed_eye_fixture(name):
    """Return the face with the skin above each eye warped down over it."""
    face = load_face_fixture(name)
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in face.image.shape[::-1]))
    for eye in (face.points[36:42], face.points[42:48]):
        (left, top), (right, bottom) = eye.min(axis=0), eye.max(axis=0)
        weights = np.clip(1 - ((x[0] - (left + right) / 2) / (0.6 * (right - left))) ** 2, 0, 1) ** 0.5
        knots = [top - 4, bottom - 1.5, bottom, bottom + 2]
        y += (np.interp(y[:, :1], knots, [0, top - bottom - 1, top - bottom, 0]) * weights).astype(np.float32)
    return face._replace(image=cv2.remap(face.image, x, y, cv2.INTER_LINEAR))


@cache
def _load_texture():
    return skimage.data.coins()[:, ::-1] // 2 + cv2.resize(skimage.data.brick(), (384, 303)) // 2


def make_background(size=SIZE):
    return cv2.resize(_load_texture(), size)


def track_frames(frames, rate=RATE, **options):
    """Return the faces in each frame, after adding sensor noise."""
    tracker, rng = Tracker(**options), np.random.default_rng(0)
    return [tracker.update(add_noise(frame, rng), index / rate).faces for index, frame in enumerate(frames)]


def list_face_ids(results):
    return [[face.id for face in faces] for faces in results]


def compute_nme(points, expected):
    """Return the mean point error in percent of the outer eye distance."""
    return (
        100 * np.linalg.norm(points - expected, axis=1).mean() / np.linalg.norm(expected[36] - expected[45])
    )
