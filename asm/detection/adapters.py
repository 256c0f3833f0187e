"""Detectors that need no model: the whole image, and any Python callable."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from asm.arrays import Image
from asm.detection.base import Detector
from asm.errors import InputError
from asm.geometry import Box
from asm.validation import require


@dataclass(frozen=True)
class WholeImage:
    """Returns the whole image as one box, for images that frame one object consistently."""

    name = "whole"

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        return [Box(-0.5, -0.5, float(image.shape[1]), float(image.shape[0]))]


@dataclass(frozen=True)
class CallableDetector:
    function: Callable[[Image], Iterable[Any] | None]
    name: str

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        rows = self.function(image)
        try:
            boxes = [Box(*map(float, row)) for row in (() if rows is None else rows)]
        except TypeError, ValueError:
            raise InputError(
                f"the detector {self.name} must return rows of x, y, width, height[, score], got {rows!r:.60}"
            ) from None
        for box in boxes:
            if not (np.isfinite(box).all() and min(box.width, box.height) > 0):
                raise InputError(f"the detector {self.name} must return finite boxes with an area, got {box}")
        return filter_and_sort_boxes(boxes, min_size, max_size)


def as_detector(function: Callable[[Image], Iterable[Any] | None] | Detector, name: str = "") -> Detector:
    """Wrap a function of a grayscale or BGR image that returns rows of x, y, width, height[, score].

    A model stores the detector's placement under `name`, by default the function's own.
    """
    if isinstance(function, Detector):
        return function
    require(callable(function), f"detector must be callable, got {type(function).__name__}")
    return CallableDetector(function, name or getattr(function, "__name__", type(function).__name__))


def filter_and_sort_boxes(boxes: Iterable[Box], min_size: float, max_size: float) -> list[Box]:
    """Return the boxes of these sizes, by decreasing score and then size."""
    kept = (box for box in boxes if min_size <= box.size <= max_size)
    return sorted(kept, key=lambda box: (-box.score, -box.size, box.x, box.y))
