"""The detector protocol, and the conversion of its boxes to initial shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from asm.arrays import Image, Points
from asm.geometry import Box, apply_similarity, compute_bounding_box
from asm.validation import require_range


@runtime_checkable
class Detector(Protocol):
    """Proposes boxes, each of which a fit then accepts or rejects."""

    @property
    def name(self) -> str:
        """The key under which a model stores this detector's placement."""
        ...

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        """Return boxes of about `min_size` to `max_size` pixels, by decreasing score."""
        ...


@dataclass(frozen=True)
class BoxCalibration:
    """The offset and scale from a detector's box to the shape's tight box, in units of the first's size."""

    detector: str = ""
    shift_x: float = 0.0
    shift_y: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_range("shift_x and shift_y", (self.shift_x, self.shift_y), -100, 100)
        require_range("scale", self.scale, 0.001, 100)

    @classmethod
    def from_boxes(cls, detector: str, boxes: Sequence[Box], shapes: Sequence[Points]) -> BoxCalibration:
        """Return the mean offset and scale from each box to its labelled shape."""
        rows = [
            (*np.subtract(tight.center, box.center) / box.size, tight.size / box.size)
            for box, tight in zip(boxes, map(compute_bounding_box, shapes), strict=True)
        ]
        return cls(detector, *np.mean(rows, axis=0).tolist())

    def place_shape(self, mean: Points, box: Box) -> Points:
        """Return the `mean` shape, scaled and translated into `box`."""
        mean_box = compute_bounding_box(mean)
        scale = self.scale * box.size / mean_box.size
        x = box.center[0] + self.shift_x * box.size - scale * mean_box.center[0]
        y = box.center[1] + self.shift_y * box.size - scale * mean_box.center[1]
        return apply_similarity((scale, 0.0, x, y), mean)
