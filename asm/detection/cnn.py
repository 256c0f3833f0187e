"""The detector that training builds for any object: a small convolutional network over a pyramid."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from asm.arrays import Floats, Image
from asm.detection.convolution import ACTIVATION_SCALE, Conv2d, pack_convolutions, run_layers
from asm.detection.oriented_box import OrientedBox
from asm.geometry import Box
from asm.sampling import ImageSampler
from asm.validation import require, require_range

CELL = 8
"""Pixels of a pyramid level to each cell of the network's output."""
MIN_SIZE = 20.0
SCALE_STEP = 1.6
"""A level answers for objects from MIN_SIZE to MIN_SIZE * SCALE_STEP of its pixels."""
MEAN_SIZE = MIN_SIZE * math.sqrt(SCALE_STEP)

OUTPUT_COUNT = 6
MIN_THRESHOLD = 0.001

_TILE = 64 * CELL  # bounds memory, whatever the image's size
_CONTEXT = 3 * CELL
_CLUSTER_IOU = 0.35
_MAX_CANDIDATES = 4096


@dataclass(frozen=True, eq=False)
class CnnDetector:
    layers: tuple[Conv2d, ...]
    """The last gives each cell a logit, the object's offset in cells, the log of its size, and the
    cosine and sine of its roll."""
    threshold: float = 0.3
    """Low, since a box is only a proposal: the fit's confidence accepts or rejects it."""
    contrast_floor: float = 3.0
    """Gray levels added to the local contrast, so that noise is not normalized into texture."""

    def __post_init__(self) -> None:
        require_range("the detector's number of layers", len(self.layers), 1, 16)
        inputs = [layer.weights.shape[2] for layer in self.layers]
        expected = [1] + [len(layer.bias) for layer in self.layers[:-1]]
        require(
            inputs == expected, f"the detector's layers have {inputs} input channels, expected {expected}"
        )
        stride = math.prod(layer.stride for layer in self.layers)
        require(stride == CELL, f"the product of layer strides is {stride}, expected {CELL}")
        require_range(
            "the kernel side after layers[0]", [1] + [len(layer.weights) for layer in self.layers[1:]], 1, 3
        )
        require_range("contrast_floor", self.contrast_floor, 0.01, 255)
        require_range("the detector's threshold", self.threshold, MIN_THRESHOLD, 1 - MIN_THRESHOLD)

    @property
    def name(self) -> str:
        return "trained"

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        sampler = ImageSampler(image)
        width, height = sampler.layout[:2]
        largest = min(max_size, 1.5 * min(width, height), 1.2 * max(width, height))
        candidates: list[OrientedBox] = []
        size = max(min(min_size, largest / SCALE_STEP), MIN_SIZE / 2)
        while size < 0.999 * largest:
            candidates += self._scan_level(sampler, size / MIN_SIZE)
            size *= SCALE_STEP
        clusters: list[list[OrientedBox]] = []
        for box in sorted(candidates, key=lambda box: -box.score)[:_MAX_CANDIDATES]:
            cluster = next((cluster for cluster in clusters if box.iou(cluster[0]) > _CLUSTER_IOU), None)
            if cluster:
                cluster.append(box)
            else:
                clusters.append([box])
        return [_average_boxes(cluster) for cluster in clusters]

    def forward(self, gray: Floats) -> Floats:
        """(rows, columns, OUTPUT_COUNT) outputs for the cells of a piece of a pyramid level."""
        outputs = run_layers(gray, float(self.contrast_floor), *self._packed_layers)
        return outputs[1:-1, 1:-1, :OUTPUT_COUNT] * np.float32(1 / ACTIVATION_SCALE)

    @cached_property
    def _packed_layers(self) -> tuple[Any, ...]:
        return pack_convolutions(self.layers)

    def _scan_level(self, sampler: ImageSampler, scale: float) -> Iterator[OrientedBox]:
        min_logit = math.log(self.threshold / (1 - self.threshold))
        for top, bottom in _list_tiles(sampler.layout[1] / scale):
            for left, right in _list_tiles(sampler.layout[0] / scale):
                x, y = (left + 0.5) * scale - 0.5, (top + 0.5) * scale - 0.5
                cells = self.forward(sampler.crop((scale, 0.0, x, y), right - left, bottom - top))
                rows, columns = np.nonzero(cells[..., 0] > min_logit)
                outputs = zip(rows.tolist(), columns.tolist(), cells[rows, columns].tolist(), strict=True)
                for row, column, (logit, offset_x, offset_y, log_size, cosine, sine) in outputs:
                    if abs(offset_x) + abs(offset_y) + abs(log_size) < 4:
                        size = scale * MEAN_SIZE * math.exp(log_size)
                        box_x = x + scale * CELL * (column + offset_x) - size / 2
                        box_y = y + scale * CELL * (row + offset_y) - size / 2
                        box = Box(box_x, box_y, size, size, 1 / (1 + math.exp(-logit)))
                        yield OrientedBox.from_box(box, complex(cosine, sine))


def _average_boxes(boxes: list[OrientedBox]) -> Box:
    """Neighboring cells and levels err differently, so their mean box is more accurate than the best one."""
    if len(boxes) == 1:
        return boxes[0]
    weights = np.array([box.score**2 for box in boxes])
    x, y, width, height, _ = (weights @ boxes / weights.sum()).tolist()
    direction = complex(weights @ [box.direction for box in boxes] / weights.sum())
    return OrientedBox.from_box(Box(x, y, width, height, boxes[0].score), direction)


def _list_tiles(length: float) -> list[tuple[int, int]]:
    """Overlapping spans that cover a level's side, and a little beyond for an object that is cut off."""
    end = CELL * (math.ceil(length / CELL) + 1)
    firsts = range(-CELL // 2, max(end - 2 * _CONTEXT, 1), _TILE)
    return [(first, first + min(_TILE + 2 * _CONTEXT, end - first - CELL // 2)) for first in firsts]
