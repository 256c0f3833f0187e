"""Gradient profiles matched by Mahalanobis distance: 1-D along the normal, 2-D in an axis-aligned square."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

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
from asm.sampling import ImageSampler
from asm.simd import broadcast16, load16, multiply_add, reduce_sum, store, vector_abs
from asm.validation import require_array, require_integer, require_range

EQUALIZER_CONSTANT = 10.0
"""The c of x / (|x| + c)."""
MEAN_MAGNITUDE = 5.0
"""The mean |x| to which a 2-D profile is normalized before it is equalized."""

_LANES = 16
_index = np.uintp


@dataclass(frozen=True, eq=False)
class LowRankGaussians:
    """Per point, a mean and a covariance of low rank: k eigenvectors, and one variance for the rest."""

    mean: Floats
    """(n, d)"""
    axes: Floats
    """(n, k, d): each eigenvector, times the square root of the amount by which it lowers `precision`."""
    precision: Floats
    """(n,): one over the variance outside the eigenvectors."""

    def __post_init__(self) -> None:
        require_array("mean", self.mean, np.float32, (None, None))
        count, size = self.mean.shape
        require_array("axes", self.axes, np.float32, (count, None, size))
        require_range("the rank of axes", self.axes.shape[1], 0, size)
        require_array("precision", self.precision, np.float32, (count,))
        for name in ("mean", "axes", "precision"):
            require_range(name, getattr(self, name), -1e9, 1e9)


class _QuadraticForm(NamedTuple):
    """A score of profile x: isotropic |x|^2 + sum over columns j of (square_j p_j + linear_j) p_j,
    with p = x @ columns. The columns come in blocks of `_LANES`."""

    isotropic: Floats
    columns: Floats
    square: Floats
    linear: Floats


def _build_quadratic_form(
    foreground: LowRankGaussians, background: LowRankGaussians | None
) -> _QuadraticForm:
    """Return half the squared Mahalanobis distance to `background` less that to `foreground`."""
    count, size = foreground.mean.shape
    isotropic, linear, axes, square = np.zeros(count), np.zeros((count, 1, size)), [], [0.0]
    for sign, distribution in ((1, foreground), (-1, background)):
        if distribution:
            mean = distribution.mean[:, None]
            isotropic -= sign * distribution.precision / 2
            linear += sign * (
                distribution.precision[:, None, None] * mean
                - mean @ distribution.axes.transpose(0, 2, 1) @ distribution.axes
            )
            axes.append(distribution.axes)
            square += [sign / 2] * distribution.axes.shape[1]
    padding = -len(square) % _LANES
    columns = np.concatenate([linear, *axes, np.zeros((count, padding, size))], axis=1)
    blocks = columns.reshape(count, -1, _LANES, size).transpose(0, 1, 3, 2)
    parts = (isotropic, blocks, np.pad(square, (0, padding)), np.arange(columns.shape[1]) == 0)
    return _QuadraticForm(*(np.ascontiguousarray(part, np.float32) for part in parts))


@dataclass(frozen=True, eq=False)
class _ProfileLevel:
    search: LocalSearch = field(metadata={"key": "probe"})
    foreground: LowRankGaussians = field(metadata={"key": "gaussians"})
    background: LowRankGaussians | None = field(metadata={"key": "surroundings"})
    """Of profiles beside the point. A candidate's distance from these raises its score."""
    length: int
    search_radius: int = field(metadata={"key": "reach"})

    def _validate(self, dimensions: int) -> None:
        require_integer("length", self.length, 3, MAX_LENGTH)
        require_integer("search_radius", self.search_radius, 1, MAX_SEARCH_RADIUS)
        shape = (self.point_count, self.length**dimensions)
        for distribution in (self.foreground, self.background or self.foreground):
            require_array("mean", distribution.mean, np.float32, shape)

    @cached_property
    def _quadratic_form(self) -> _QuadraticForm:
        return _build_quadratic_form(self.foreground, self.background)

    @property
    def point_count(self) -> int:
        return len(self.search.reference)


@dataclass(frozen=True, eq=False)
class ProfileLevel1D(_ProfileLevel):
    def __post_init__(self) -> None:
        self._validate(1)

    @cached_property
    def _offsets(self) -> Indices:
        return build_search_offsets(self.point_count, self.search_radius, 0)

    def suggest(self, sampler: ImageSampler, current: Fit) -> Fit:
        span = self.length + 2 * self.search_radius
        crop = self.search.extract_crop(sampler, current.points, span / 2)
        scores = _compute_scores(
            compute_gradients_1d(crop, span), self._offsets, 1, self.length, *self._quadratic_form
        )
        return self.search.move_points(crop, current, crop.normals, self._offsets, scores, -np.inf)


@dataclass(frozen=True, eq=False)
class ProfileLevel2D(_ProfileLevel):
    along_whisker: bool = False
    """Candidates lie at every second pixel of the normal and 1 pixel above and below, not in a square."""

    def __post_init__(self) -> None:
        self._validate(2)

    @cached_property
    def _square_offsets(self) -> Indices:
        return build_search_offsets(self.point_count, self.search_radius, self.search_radius)

    def get_offsets(self, crop: AlignedCrop) -> Indices:
        """Return the (n, c, 2) candidates, as integer offsets from each point."""
        if not self.along_whisker:
            return self._square_offsets
        pattern = build_search_offsets(1, max(self.search_radius // 2, 1), 1)
        normals = np.nan_to_num(crop.normals[:, None]).clip(-1, 1)
        return np.rint(2 * pattern[..., :1] * normals).astype(np.int64) + pattern * (0, 1)

    def suggest(self, sampler: ImageSampler, current: Fit) -> Fit:
        span = self.length + 2 * (
            max(self.search_radius, 2) + 1 if self.along_whisker else self.search_radius
        )
        crop = self.search.extract_crop(sampler, current.points, span / 2)
        offsets = self.get_offsets(crop)
        scores = _compute_scores(
            compute_gradients_2d(crop, span), offsets, self.length, self.length, *self._quadratic_form
        )
        return self.search.move_points(crop, current, crop.x_axes, offsets, scores, -np.inf)


def compute_gradients_1d(crop: AlignedCrop, span: int) -> Floats:
    """Return (n, 1, span) first differences along the normals."""
    gray = crop.sample_windows(crop.normals, 1, span + 1)
    return gray[:, :, 1:] - gray[:, :, :-1]


def compute_gradients_2d(crop: AlignedCrop, span: int) -> Floats:
    """Return (n, span, span) axis-aligned squares, correlated with [[0, 0, 0], [0, -2, 1], [0, 1, 0]]."""
    return _correlate_mask(crop.sample_windows(crop.x_axes, span + 1, span + 1))


@kernel
def _correlate_mask(gray: Floats) -> Floats:
    count, rows, columns = gray.shape
    masked = np.empty((count, rows - 1, columns - 1), np.float32)
    for i in range(count):
        for y in range(rows - 1):
            for x in range(columns - 1):
                masked[i, y, x] = gray[i, y, x + 1] + gray[i, y + 1, x] - np.float32(2) * gray[i, y, x]
    return masked


@kernel
def normalize_profiles(gradients: Floats) -> Floats:
    """Return the (n, d) normalized profiles of (n, rows, columns) gradients."""
    count, rows, columns = gradients.shape
    size = rows * columns
    profiles = np.zeros((count, size + _LANES), np.float32)
    for i in range(count):
        for j in range(size):
            profiles[i, j] = gradients[i, j // columns, j % columns]
        _normalize_profile(profiles, i * profiles.shape[1], size, rows > 1)
    return profiles[:, :size].copy()


@subkernel
def _normalize_profile(profiles: Floats, first: int, size: int, equalize: bool) -> float:
    """Normalize `size` values that are followed by 16 zeros, and return their squared norm."""
    sums = squares = broadcast16(0.0)
    for index in range(first, first + size, _LANES):
        sums = sums + vector_abs(load16(profiles, index))
    magnitude_sum = reduce_sum(sums) + 1e-3 * size  # or rounding error in a flat patch would be amplified
    constant = broadcast16(magnitude_sum * (EQUALIZER_CONSTANT / MEAN_MAGNITUDE / size if equalize else 1.0))
    for index in range(first, first + size, _LANES):
        values = load16(profiles, index)
        values = values / multiply_add(vector_abs(values), broadcast16(1.0 if equalize else 0.0), constant)
        squares = multiply_add(values, values, squares)
        store(profiles, index, values)
    return reduce_sum(squares)


@kernel
def _compute_scores(
    gradients: Floats,
    offsets: Indices,
    rows: int,
    length: int,
    isotropic: Floats,
    columns: Floats,
    square: Floats,
    linear: Floats,
) -> Floats:
    count, height, width = gradients.shape
    _, blocks, size, _ = columns.shape
    scores = np.empty(offsets.shape[:2], np.float32)
    candidates = offsets.shape[1]
    profiles = np.zeros((candidates + 5, size + 16), np.float32)
    projected = np.empty((candidates + 5, blocks * _LANES), np.float32)
    padded = np.zeros(height * width + 16, np.float32)  # rows are copied 16 at a time, past their ends
    for i in range(count):
        window = gradients[i].reshape(-1)
        for j in range(len(window)):
            padded[j] = window[j]
        for c in range(candidates):
            first = (
                ((height - rows) // 2 + offsets[i, c, 1]) * width + (width - length) // 2 + offsets[i, c, 0]
            )
            for y in range(rows):
                for x in range(0, length, 16):
                    store(profiles, c * (size + 16) + y * length + x, load16(padded, first + y * width + x))
            store(profiles, c * (size + 16) + size, broadcast16(0.0))
        for c in range(candidates):
            scores[i, c] = isotropic[i] * _normalize_profile(profiles, c * (size + 16), size, rows > 1)
        for block in range(blocks):
            for c in range(0, candidates, 6):
                _project_profiles(profiles, c, columns[i, block], projected, block)
        for c in range(candidates):
            score = broadcast16(0.0)
            for k in range(0, blocks * _LANES, _LANES):
                values = load16(projected, c * blocks * _LANES + k)
                score = multiply_add(
                    multiply_add(load16(square, k), values, load16(linear, k)), values, score
                )
            scores[i, c] += reduce_sum(score)
    return scores


@subkernel
def _project_profiles(profiles: Floats, first: int, columns: Floats, projected: Floats, block: int) -> None:
    """Multiply six profiles by a (d, 16) block: as many sums as AVX2 has registers for."""
    s0 = s1 = s2 = s3 = s4 = s5 = broadcast16(0.0)
    row = _index(first)
    for j in range(len(columns)):
        weight = load16(columns, j * _LANES)
        s0 = multiply_add(broadcast16(profiles[row, j]), weight, s0)
        s1 = multiply_add(broadcast16(profiles[row + _index(1), j]), weight, s1)
        s2 = multiply_add(broadcast16(profiles[row + _index(2), j]), weight, s2)
        s3 = multiply_add(broadcast16(profiles[row + _index(3), j]), weight, s3)
        s4 = multiply_add(broadcast16(profiles[row + _index(4), j]), weight, s4)
        s5 = multiply_add(broadcast16(profiles[row + _index(5), j]), weight, s5)
    for k, sums in enumerate((s0, s1, s2, s3, s4, s5)):
        store(projected, (first + k) * projected.shape[1] + block * _LANES, sums)
