"""Boxes from a file, for stills."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from asm.arrays import Image
from asm.detection.base import Detector
from asm.detection.precomputed import ConstantDetector
from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path, read_lines
from asm.formats.boxes import MAX_BOXES_BYTES, parse_boxes
from asm.geometry import Box
from asm.validation import require


@dataclass(frozen=True, eq=False)
class GivenBoxes:
    """Precomputed boxes by image path, for `evaluate` and `learn_placement`."""

    boxes: dict[PurePath, list[Box]]
    name = ConstantDetector.name

    @classmethod
    def read(cls, path: PathLike) -> GivenBoxes:
        """Read rows of image, x, y, width, height[, score], or any order of them under a header."""
        boxes = defaultdict(list)
        with prefix_errors_with_path(path):
            for image, box in parse_boxes(read_lines(path, MAX_BOXES_BYTES)):
                candidate = Path(path).parent / image
                boxes[_resolve_path(candidate) if os.path.isfile(candidate) else image].append(box)  # noqa: PTH113
            require(boxes, "expected at least 1 box, got none")
        return cls(dict(boxes))

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        raise InputError("boxes from a file apply only to named image files: use another detector for video")


def get_image_detector(detector: Detector, image_path: PathLike) -> Detector:
    """Return `detector`, or for GivenBoxes the boxes under the longest suffix of `image_path`."""
    if not isinstance(detector, GivenBoxes):
        return detector
    parts = _resolve_path(image_path).parts
    suffixes = (PurePath(*parts[first:]) for first in range(len(parts)))
    return ConstantDetector(
        tuple(next((detector.boxes[suffix] for suffix in suffixes if suffix in detector.boxes), ()))
    )


def _resolve_path(path: PathLike) -> PurePath:
    return PurePath(os.path.realpath(Path(path).parent), Path(path).name)
