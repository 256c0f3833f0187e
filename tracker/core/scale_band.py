"""Runs the detector for one range of face sizes, on the parts of a frame that have changed."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Image
from asm.detection.base import Detector
from asm.detection.cnn import SCALE_STEP
from asm.geometry import Box
from asm.sampling import ImageSampler
from tracker.core.change_mask import BLOCK_SIZE, ChangeMask, get_covering_slices

type Region = tuple[int, int, int, int]
"""Top, bottom, left and right."""

_TILE_BLOCK_COUNT = 26  # per side; a smaller tile spends too much on its margins
_REFERENCE_BLOCK_COUNT = 300
_MIN_CHANGED_AREA = 0.3  # of a face; smaller changes accumulate until a pyramid level is scanned
_MARGIN = 0.9  # around changed blocks, in units of a pyramid level's smallest face


class ScaleBand:
    """Faces from `min_size` to `max_size` pixels, in tiles whose scans cost about the same."""

    def __init__(self, width: int, height: int, min_size: float, max_size: float, is_tiled: bool) -> None:
        self.min_size = min_size
        level_count = max(round(math.log(max_size / min_size, SCALE_STEP)), 1)
        self._level_sizes = [min_size * SCALE_STEP**level for level in range(level_count)]
        self.mask = ChangeMask(width, height, BLOCK_SIZE * max(int(min_size / BLOCK_SIZE), 2))
        counts = self.mask.row_count, self.mask.column_count
        self.relative_area = max(math.prod(counts) / _REFERENCE_BLOCK_COUNT, 1.0)
        """The cost of a full scan, relative to that of 640x480 pixels for 32-pixel faces; at least 1."""
        self._pending_blocks = np.zeros((level_count, *counts), np.bool_)
        self.tiles = list(itertools.product(*(_split_range(count, is_tiled) for count in counts)))

    def list_changed_regions(
        self, sampler: ImageSampler, tile_index: int, occupied_boxes: list[Box], is_forced: bool
    ) -> list[tuple[Region, float]]:
        """Return the pixel regions of a tile that must be scanned, each with the size to scan it for."""
        mask, tile = self.mask, self.tiles[tile_index]
        if tile_index == 0:
            mask.start_pass()
        is_changed = np.zeros((mask.row_count, mask.column_count), np.bool_)
        is_changed[tile] = mask.find_changed_blocks(sampler, *tile) | is_forced
        for box in occupied_boxes:
            mask.invalidate_box(box)
            is_changed[get_covering_slices(box, mask.block_size)] &= is_forced
        if not is_changed.any():
            return []
        regions = []
        for size, is_pending in zip(self._level_sizes, self._pending_blocks, strict=True):
            is_pending[tile] |= is_changed[tile]
            if (
                np.count_nonzero(is_pending[tile]) < _MIN_CHANGED_AREA * (size / mask.block_size) ** 2
                and not is_forced
            ):
                continue
            margin = math.ceil(_MARGIN * size)
            for blocks in cover_with_regions(
                is_pending[tile], tile[0].start, tile[1].start, 2 * margin / mask.block_size
            ):
                top, bottom, left, right = (edge * mask.block_size for edge in blocks)
                regions.append(((top - margin, bottom + margin, left - margin, right + margin), size))
            is_pending[tile] = False
        return regions


def detect_in_region(
    detector: Detector, image: Image, region: Region, min_size: float, max_size: float
) -> list[Box]:
    """Return the detections in a region, in the coordinates of `image`."""
    top, left = max(region[0], 0), max(region[2], 0)
    crop = image[top : max(region[1], 0), left : max(region[3], 0)]
    boxes = detector.detect(crop, min_size, max_size) if crop.size else []
    return [box._replace(x=box.x + left, y=box.y + top) for box in boxes]


def _split_range(length: int, is_tiled: bool) -> list[slice]:
    count = max(math.ceil(length / _TILE_BLOCK_COUNT), min(length, 2)) if is_tiled else 1
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def cover_with_regions(is_set: NDArray[np.bool_], top: int, left: int, min_gap: float) -> Iterator[Region]:
    """The recursive XY cut: split the set cells wherever `min_gap` adjacent rows or columns are empty."""
    row_runs, column_runs = _list_runs(is_set.any(axis=1), min_gap), _list_runs(is_set.any(axis=0), min_gap)
    for (y0, y1), (x0, x1) in itertools.product(row_runs, column_runs):
        if len(row_runs) == len(column_runs) == 1:
            yield top + y0, top + y1, left + x0, left + x1
        else:
            yield from cover_with_regions(is_set[y0:y1, x0:x1], top + y0, left + x0, min_gap)


def _list_runs(is_set: NDArray[np.bool_], min_gap: float) -> list[list[int]]:
    runs: list[list[int]] = []
    for index in is_set.nonzero()[0].tolist():
        if runs and index - runs[-1][1] < min_gap:
            runs[-1][1] = index + 1
        else:
            runs.append([index, index + 1])
    return runs
