"""A clip that needs no download: an animation of a public-domain portrait that ships with matplotlib."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from asm.arrays import Doubles, Image
from asm.files import PathLike, write_atomically
from asm.formats.images import read_image
from tracker.media.encoder import VideoWriter

RATE = 30
FACE_CENTER = (265.0, 215.0)
"""Pixels of the portrait."""
LOOP = 6.0
"""Seconds after which the motion repeats."""


def load_portrait() -> Image:
    """Return Grace Hopper, 512x600, BGR. The file is located without the slow import of matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return read_image(Path(spec.origin).parent / "mpl-data/sample_data/grace_hopper.jpg", colour=True)


def _compute_transform(time: float, size: tuple[int, int]) -> Doubles:
    """Return the (2, 3) affine map from the portrait's pixels to those of a frame of this `size`."""
    phase = 2 * math.pi * time / LOOP
    scale = min(size) / 480 * (0.95 + 0.2 * math.sin(phase))
    matrix = np.asarray(cv2.getRotationMatrix2D(FACE_CENTER, 18 * math.sin(2 * phase), scale), np.float64)
    center = np.multiply(size, (0.56 + 0.14 * math.sin(phase), 0.48 + 0.06 * math.sin(3 * phase)))
    matrix[:, 2] += center - FACE_CENTER
    return matrix


def generate_images(count: int, size: tuple[int, int] = (640, 480)) -> Iterator[Image]:
    """Yield the first `count` BGR frames of the clip."""
    still = load_portrait()
    for index in range(count):
        warped = cv2.warpAffine(still, _compute_transform(index / RATE, size), size, borderValue=(40, 32, 28))
        yield np.asarray(warped, np.uint8)


def write_clip(
    path: PathLike, frame_count: int = round(LOOP * RATE), size: tuple[int, int] = (640, 480)
) -> None:
    """Save the clip as an MP4 file."""
    with write_atomically(path) as temporary, VideoWriter(temporary) as writer:
        for index, image in enumerate(generate_images(frame_count, size)):
            writer.write(image, index / RATE)
