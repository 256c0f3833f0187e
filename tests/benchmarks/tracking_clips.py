"""The clips on which tracking settings are chosen, and their scores. None is made from test faces."""

import runpy
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from typing import NamedTuple

import av
import numpy as np
import skimage.data

import asm
from tests.benchmarks import DATA, split_300w
from tests.support.faces import FaceFixture, make_background
from tests.support.synthetic_video import RATE, SIZE, add_noise, generate_motion_sequence
from tracker.sources.factory import open_file


class Clip(NamedTuple):
    name: str
    frames: Iterable
    rate: float = RATE
    reference: dict = {}  # noqa: RUF012
    """The arrays that score.py takes."""
    max_faces: int = 1
    id_count: int | None = None
    """The expected number of face ids."""


@cache
def load_scorer():
    return runpy.run_path(str(DATA.parent / "score.py"))


@cache
def load_validation_faces():
    return [FaceFixture(sample.image, sample.points) for sample in split_300w(DATA)[1]]


def read_clip(path, **fields):
    def decode_frames():
        with closing(open_file(path)) as source:
            for frame in source.read_frames(threading.Event()):
                yield frame.gray

    with av.open(str(path)) as container:
        rate = float(container.streams.video[0].guessed_rate)
    reference_path = path.with_suffix(".npz")
    reference = dict(np.load(reference_path)) if reference_path.exists() else {}
    return Clip(path.stem, decode_frames(), rate, reference, **fields)


def list_real_clip_paths():
    return sorted(path for path in (DATA / "video/clips").iterdir() if path.suffix not in (".npz", ".csv"))


def write_validation_clip(path, face_count, seed):
    """Animate validation faces in H.264, and save their exact points beside the clip."""
    rng, faces = np.random.default_rng(seed), load_validation_faces()
    faces = [faces[index] for index in rng.choice(len(faces), face_count, replace=False)]
    backgrounds = [asm.read_image(name) for name in sorted((DATA / "backgrounds").glob("*.jpg"))[seed::16]]
    points, phases = [], []
    with av.open(str(path), "w") as container:
        options = {"crf": "19", "preset": "veryfast"}
        stream = container.add_stream("libx264", RATE, options, width=SIZE[0], height=SIZE[1])
        for frame, frame_points, phase in generate_motion_sequence(faces, backgrounds, rng):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            points.append(frame_points)
            phases.append(phase)
        container.mux(stream.encode())
    np.savez(path.with_suffix(".npz"), points=points, phase=phases)


def generate_identity_clips(pair_count):
    """Yield clips in which two faces cross, a post passes in front of one, or one replaces another."""
    rng, faces, background = np.random.default_rng(0), load_validation_faces(), make_background()
    for index in range(pair_count):
        far, near = (faces[index] for index in rng.choice(len(faces), 2, replace=False))
        offsets, y = range(-130, 130, rng.choice([4, 8, 12])), 235 + rng.uniform(-20, 20)
        frames = (
            near.render_onto(far.render_onto(background, (320 + x, y), 110), (320 - x, 245), 120)
            for x in offsets
        )
        yield Clip(f"crossing {index}", [add_noise(frame, rng) for frame in frames], max_faces=3, id_count=2)
        frames = [add_noise(far.render_onto(background, (320, 240), 140), rng) for _ in range(30)]
        for step, frame in enumerate(frames):
            frame[:, 120 + 11 * step : 200 + 11 * step] = skimage.data.gravel()[:480, :80]
        yield Clip(f"post {index}", frames, id_count=1)
    frames = [
        add_noise(face.render_onto(background, (320, 240), 140), rng) for face in faces for _ in range(3)
    ]
    yield Clip("replacements", frames, id_count=len(faces))


def score_shapes(clip, shapes):
    """Return score.py's figures for each frame's list of shapes."""
    faces = defaultdict(
        list, {index: frame_shapes for index, frame_shapes in enumerate(shapes) if frame_shapes}
    )
    if "points" in clip.reference:
        points, phases = clip.reference["points"].astype(float), clip.reference["phase"]
        return load_scorer()["score_points"](points, phases, faces)
    return load_scorer()["score_boxes"](clip.reference["boxes"], len(shapes), faces)
