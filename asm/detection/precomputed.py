"""A detector for boxes that are already known."""

from dataclasses import dataclass

import numpy as np

from asm.arrays import Image
from asm.geometry import Box


@dataclass(frozen=True)
class ConstantDetector:
    """Returns the same boxes for every image."""

    boxes: tuple[Box, ...]
    name: str = "boxes"

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        return sorted(self.boxes, key=lambda box: -box.score)
