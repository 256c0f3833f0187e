"""Aligned crops of a face."""

from typing import cast

import cv2
import numpy as np

from asm.arrays import Image, Points
from asm.face68 import FACE68
from asm.validation import require

_RIGHT_EYE, _LEFT_EYE = slice(36, 42), slice(42, 48)


def crop_aligned_face(image: Image, points: Points, size: int, margin: float) -> Image:
    """Rotate the line between the eyes to horizontal, and crop a square around the points.

    Points of another scheme are not rotated. Pixels outside `image` are black.
    """
    require(
        isinstance(image, np.ndarray),
        f"image must be an array such as frame.colour(), got {type(image).__name__}",
    )
    require(size in range(1, 16385), f"size must be an integer from 1 to 16384, got {size!r}")
    require(0 <= margin <= 10, f"margin must be from 0 to 10 face sizes, got {margin}")
    cosine, sine = 1.0, 0.0
    if len(points) == FACE68.point_count:
        direction = points[_LEFT_EYE].mean(axis=0) - points[_RIGHT_EYE].mean(axis=0)
        angle = np.arctan2(direction[1], direction[0])
        cosine, sine = np.cos(angle), np.sin(angle)
    rotation = np.array([[cosine, sine], [-sine, cosine]])
    upright = points @ rotation.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    side = max((high - low).max() * (1 + 2 * margin), 1.0)
    # warpAffine would alias when it reduces, so it samples at full resolution and resize averages.
    warp_size = max(size, min(round(side), max(image.shape[:2])))
    scale = warp_size / side
    matrix = np.column_stack([scale * rotation, (warp_size - 1) / 2 - scale * (low + high) / 2])
    crop = cv2.warpAffine(image, matrix, (warp_size, warp_size))
    return cast(Image, cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA))
