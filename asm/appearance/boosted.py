"""AdaBoosted histogram classifiers: a score for each point without a Gaussian assumption."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asm.appearance.local_search import (
    MAX_LENGTH,
    MAX_SEARCH_RADIUS,
    AlignedCrop,
    LocalSearch,
    build_search_offsets,
)
from asm.arrays import Floats, Indices
from asm.fit import Fit
from asm.jit import kernel, subkernel
from asm.sampling import ImageSampler, clamp
from asm.validation import require_array, require_integer, require_range

Quantized = NDArray[np.uint8]
"""Values from 0 to 4."""

BIN_COUNT = 5**3
MAX_ROUNDS = 1000
QUANTUM = 0.6
"""The width of the three inner levels, in standard deviations: about a fifth of a Gaussian each."""

_VARIANCE_FLOOR = np.float32(0.25)  # added to the variance, so that a flat profile stays flat
_BLOCK_SIZE = 32
_index = np.uintp


@dataclass(frozen=True, eq=False)
class BoostedLevel:
    """A level that scores candidate offsets along each point's normal with boosted classifiers."""

    search: LocalSearch = field(metadata={"key": "probe"})
    feature_indices: Indices = field(metadata={"key": "triples"})
    """(n, rounds, 3): the positions that each weak classifier reads, in a (width, length) profile."""
    bin_scores: Floats = field(metadata={"key": "answers"})
    """(n, rounds, 125): half the log of each bin's positive over its negative weight."""
    length: int
    width: int
    lateral_range: int = field(metadata={"key": "sideways"})
    no_move: bool = True

    def __post_init__(self) -> None:
        require_integer("length", self.length, 1, MAX_LENGTH)
        require_integer("width", self.width, 1, MAX_LENGTH)
        require_integer("lateral_range", self.lateral_range, 0, MAX_SEARCH_RADIUS)
        require_array("feature_indices", self.feature_indices, np.int64, (self.point_count, None, 3))
        require_range("the round count of feature_indices", self.feature_indices.shape[1], 1, MAX_ROUNDS)
        require_range("feature_indices", self.feature_indices, 0, self.length * self.width - 1)
        require_array("bin_scores", self.bin_scores, np.float32, (*self.feature_indices.shape[:2], BIN_COUNT))
        require_range("bin_scores", self.bin_scores, -1000, 1000)

    @property
    def point_count(self) -> int:
        return len(self.search.reference)

    @cached_property
    def _offsets(self) -> Indices:
        return build_search_offsets(self.point_count, self.length, self.lateral_range)

    def suggest(self, sampler: ImageSampler, current: Fit) -> Fit:
        crop = self.search.extract_crop(
            sampler, current.points, compute_crop_radius(self.length, self.width, self.lateral_range)
        )
        windows = sample_search_windows(crop, self.length, self.width, self.lateral_range)
        scores = _compute_scores(
            windows, self._offsets, self.width, self.length, self.feature_indices, self.bin_scores
        )
        min_score = 0.0 if self.no_move else -np.inf
        return self.search.move_points(crop, current, crop.normals, self._offsets, scores, min_score)


def compute_crop_radius(length: int, width: int, lateral_range: int) -> float:
    return float(np.hypot(3 * length, width + 2 * lateral_range)) / 2


def sample_search_windows(crop: AlignedCrop, length: int, width: int, lateral_range: int) -> Floats:
    """Return (n, rows, 3 * length) gray values along the normals."""
    return crop.sample_windows(crop.normals, width + 2 * lateral_range, 3 * length)


@kernel
def quantize_profiles(windows: Floats, offsets: Indices, rows: int, columns: int) -> Quantized:
    """Return the (n, c, rows * columns) quantized profiles at the (n, c, 2) `offsets`."""
    profiles = np.empty((len(offsets), offsets.shape[1], rows * columns), np.uint8)
    levels, sums = _allocate_workspace(windows, rows, columns)
    for i in range(len(offsets)):
        _quantize_window(windows[i], rows, columns, sums, levels)
        for c in range(offsets.shape[1]):
            corner = _get_corner_index(windows, offsets[i, c, 0], offsets[i, c, 1], rows, columns)
            for j in range(rows * columns):
                profiles[i, c, j] = levels[j, corner]
    return profiles


@kernel
def _compute_scores(
    windows: Floats, offsets: Indices, rows: int, columns: int, feature_indices: Indices, bin_scores: Floats
) -> Floats:
    scores = np.empty(offsets.shape[:2], np.float32)
    levels, sums = _allocate_workspace(windows, rows, columns)
    rounds, corner_count = feature_indices.shape[1], levels.shape[1]
    bins = np.empty((rounds, corner_count), np.uint8)
    for i in range(len(offsets)):
        _quantize_window(windows[i], rows, columns, sums, levels)
        for t in range(rounds):
            first, second, third = (
                _index(feature_indices[i, t, 0]),
                _index(feature_indices[i, t, 1]),
                _index(feature_indices[i, t, 2]),
            )
            for f in range(corner_count):
                bins[t, f] = 25 * levels[first, f] + 5 * levels[second, f] + levels[third, f]
        for c in range(offsets.shape[1]):
            corner = _index(_get_corner_index(windows, offsets[i, c, 0], offsets[i, c, 1], rows, columns))
            even = odd = np.float32(0)
            for t in range(rounds):
                even, odd = odd, even + bin_scores[i, t, bins[t, corner]]
            scores[i, c] = even + odd
    return scores


@subkernel
def _get_corner_index(windows: Floats, along: int, across: int, rows: int, columns: int) -> int:
    """Return the flat index in a window at which the profile of this offset starts."""
    _, height, width = windows.shape
    return ((height - rows) // 2 + across) * width + (width - columns) // 2 + along


@subkernel
def _allocate_workspace(windows: Floats, rows: int, columns: int) -> tuple[Quantized, Floats]:
    _, height, width = windows.shape
    corner_count = ((height - rows) * width + width - columns) // _BLOCK_SIZE * _BLOCK_SIZE + _BLOCK_SIZE
    return np.empty((rows * columns, corner_count), np.uint8), np.zeros(
        (5, height * width + 2 * _BLOCK_SIZE), np.float32
    )


@subkernel
def _quantize_window(window: Floats, rows: int, columns: int, sums: Floats, levels: Quantized) -> None:
    """Fill `levels[position, corner]` for every corner at once, which lets the loops vectorize."""
    width, flat, corner_count = window.shape[1], window.reshape(-1), levels.shape[1]
    gray, strip, strip_squares, offset, gain = sums[0], sums[1], sums[2], sums[3], sums[4]
    for f in range(len(flat)):
        gray[f] = flat[f] - flat[len(flat) // 2]
    for f in range(corner_count + columns):
        strip[f] = strip_squares[f] = offset[f] = gain[f] = 0
    for y in range(rows):
        for f in range(corner_count + columns):
            value = gray[_index(f + y * width)]
            strip[f] += value
            strip_squares[f] += value * value
    for x in range(columns):
        for f in range(corner_count):
            offset[f] += strip[_index(f + x)]
            gain[f] += strip_squares[_index(f + x)]
    inverse_count = np.float32(1 / (rows * columns))
    for f in range(corner_count):
        mean = offset[f] * inverse_count
        gain[f] = np.float32(1 / QUANTUM) / np.sqrt(gain[f] * inverse_count - mean * mean + _VARIANCE_FLOOR)
        offset[f] = np.float32(2.5) - mean * gain[f]
    for y in range(rows):
        for x in range(columns):
            for f in range(corner_count):
                level = gray[_index(f + y * width + x)] * gain[f] + offset[f]
                levels[_index(y * columns + x), f] = np.uint8(
                    np.int32(clamp(level, np.float32(0), np.float32(4)))
                )
