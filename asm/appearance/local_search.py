"""The search that classical levels share: contour normals, a window at each point, and its best offset."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from asm.arrays import Doubles, Floats, Indices, Points
from asm.fit import Fit
from asm.geometry import Similarity, apply_similarity, estimate_similarity, invert_similarity
from asm.jit import kernel, subkernel
from asm.limits import MAX_CROP_SIDE
from asm.sampling import ImageSampler, clamp
from asm.scheme import Scheme
from asm.validation import require_array, require_range

MAX_SIZE = 1024
MAX_LENGTH = 31
MAX_SEARCH_RADIUS = 16

_index = np.uintp


def find_contour_neighbors(scheme: Scheme) -> Indices:
    """Return (n, 2) previous and next indices in each point's first part. With no neighbor, its own index."""
    neighbors = np.repeat(np.arange(scheme.point_count, dtype=np.int64), 2).reshape(-1, 2)
    for part in reversed([part for part in scheme.parts if len(part.indices) > 1]):
        contour = part.indices
        before, after = (
            (contour[-1], contour[0]) if part.closed and len(contour) > 2 else (contour[0], contour[-1])
        )
        neighbors[list(contour)] = np.column_stack([(before, *contour[:-1]), (*contour[1:], after)])
    return neighbors


@dataclass(frozen=True, eq=False)
class AlignedCrop:
    """A shape at a level's scale and without rotation, with the image around it."""

    pixels: Floats
    points: Points
    """In the crop's pixels."""
    normals: Points
    """(n, 2) unit vectors."""
    to_image: Similarity

    @cached_property
    def x_axes(self) -> Points:
        """(n, 2) directions for axis-aligned windows."""
        return np.repeat(np.array([[1.0, 0.0]]), len(self.points), axis=0)

    def sample_windows(self, directions: Points, rows: int, columns: int) -> Floats:
        """Return (n, rows, columns) gray values centered on the points, with rows along `directions`."""
        return _sample_windows(self.pixels, self.points, directions, rows, columns)


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """The geometry of a level, and its parameters for choosing among candidate offsets."""

    reference: Points
    """(n, 2): the mean shape at this level's size, in pixels."""
    neighbors: Indices = field(metadata={"key": "neighbours"})
    temperature: float = field(default=0.0, metadata={"key": "softness"})
    """Of the softmax that weights the candidates. With 0, the best candidate is chosen."""
    distance_penalty: float = field(default=0.0, metadata={"key": "toll"})
    """Subtracted from a candidate's score for each square pixel of its offset."""
    convergence_fraction: float = field(default=0.0, metadata={"key": "settled_share"})
    convergence_distance: float = field(default=0.0, metadata={"key": "settled_distance"})
    """The level has converged when `convergence_fraction` of the points move at most this many pixels."""

    def __post_init__(self) -> None:
        require_array("reference", self.reference, np.float64, (None, 2))
        require_range("the point count of reference", len(self.reference), 2, np.inf)
        require_range("reference", self.reference, -MAX_CROP_SIDE, MAX_CROP_SIDE)
        require_array("neighbors", self.neighbors, np.int64, self.reference.shape)
        require_range("neighbors", self.neighbors, 0, len(self.reference) - 1)
        require_range("temperature", self.temperature, 0, 1e6)
        require_range("distance_penalty", self.distance_penalty, 0, 1e6)
        require_range("convergence_fraction", self.convergence_fraction, 0, 1)
        require_range("convergence_distance", self.convergence_distance, 0, MAX_LENGTH)

    def extract_crop(
        self, sampler: ImageSampler, points: Points, radius: float, guide: Points | None = None
    ) -> AlignedCrop:
        """Return the image within `radius` of the points. `guide` sets the scale, roll and normals."""
        guide = points if guide is None else guide
        if not points.shape == guide.shape == self.reference.shape:
            require_array("points", points, np.float64, self.reference.shape)
            require_array("guide", guide, np.float64, self.reference.shape)
        to_image, width, height, crop_points, normals = _compute_crop_transform(
            self.reference, self.neighbors, points, guide, radius + 1.0
        )
        return AlignedCrop(sampler.crop(to_image, width, height), crop_points, normals, to_image)

    def move_points(
        self,
        crop: AlignedCrop,
        current: Fit,
        directions: Points,
        offsets: Indices,
        scores: Floats,
        min_score: float,
    ) -> Fit:
        """Move each point by the weighted mean of its (n, c, 2) `offsets`, along and across its direction.

        `scores` is (n, c). A point whose best score is below `min_score` does not move.
        """
        parameters = (
            float(self.temperature),
            float(self.distance_penalty),
            min_score,
            float(self.convergence_distance),
        )
        moved, static_count = _move_points(crop.points, directions, offsets, scores, parameters)
        is_converged = static_count >= self.convergence_fraction * len(moved)
        return current._replace(points=apply_similarity(crop.to_image, moved), converged=is_converged)


def build_search_offsets(point_count: int, along: int, across: int) -> Indices:
    """Return the (n, c, 2) integer offsets within these radii, shortest first, so that a tie moves least."""
    offsets = [(x, y) for y in range(-across, across + 1) for x in range(-along, along + 1)]
    offsets.sort(key=lambda step: np.hypot(*step))
    return np.tile(np.array(offsets, np.int64), (point_count, 1, 1))


@kernel
def _compute_crop_transform(
    reference: Points, neighbors: Indices, points: Points, guide: Points, margin: float
) -> tuple[Similarity, int, int, Points, Points]:
    a, b, tx, ty = estimate_similarity(reference, guide)
    crop_points, guide = (
        apply_similarity(invert_similarity((a, b, tx, ty)), points),
        apply_similarity(invert_similarity((a, b, tx, ty)), guide),
    )
    left = top = np.inf
    right = bottom = -np.inf
    for i in range(len(crop_points)):
        left, right = min(left, crop_points[i, 0] - margin), max(right, crop_points[i, 0] + margin)
        top, bottom = min(top, crop_points[i, 1] - margin), max(bottom, crop_points[i, 1] + margin)
    normals = np.empty(crop_points.shape)
    for i in range(len(crop_points)):
        crop_points[i, 0] -= left
        crop_points[i, 1] -= top
        before, after = neighbors[i, 0], neighbors[i, 1]
        x, y = guide[after, 0] - guide[before, 0], guide[after, 1] - guide[before, 1]
        length = np.sqrt(x * x + y * y)
        normals[i, 0], normals[i, 1] = (-y / length, x / length) if length > 1e-9 else (0.0, 1.0)
    width = int(clamp(right - left + 2.0, 2.0, float(MAX_CROP_SIDE)))
    height = int(clamp(bottom - top + 2.0, 2.0, float(MAX_CROP_SIDE)))
    return (a, b, tx + a * left - b * top, ty + b * left + a * top), width, height, crop_points, normals


@kernel
def _sample_windows(crop: Floats, points: Points, directions: Points, rows: int, columns: int) -> Floats:
    windows = np.empty((len(points), rows, columns), np.float32)
    flat, stride = crop.reshape(-1), _index(crop.shape[1])
    zero, last_x, last_y = np.float32(0), np.float32(crop.shape[1] - 1.01), np.float32(crop.shape[0] - 1.01)
    for i in range(len(points)):
        dx, dy = np.float32(directions[i, 0]), np.float32(directions[i, 1])
        for row in range(rows):
            along, across = -(columns - 1) / 2, row - (rows - 1) / 2
            first_x = np.float32(points[i, 0] + along * dx - across * dy)
            first_y = np.float32(points[i, 1] + along * dy + across * dx)
            for column in range(columns):
                x = clamp(first_x + dx * np.float32(column), zero, last_x)
                y = clamp(first_y + dy * np.float32(column), zero, last_y)
                windows[i, row, column] = _sample_bilinear(flat, stride, x, y)
    return windows


@subkernel
def _sample_bilinear(flat: Floats, stride: np.uintp, x: np.float32, y: np.float32) -> np.float32:
    floor_x, floor_y = np.int32(x), np.int32(y)
    x, y = x - np.float32(floor_x), y - np.float32(floor_y)
    index = _index(floor_y) * stride + _index(floor_x)
    upper = flat[index] + x * (flat[index + _index(1)] - flat[index])
    lower = flat[index + stride] + x * (flat[index + stride + _index(1)] - flat[index + stride])
    return upper + y * (lower - upper)


@kernel
def _move_points(
    points: Points,
    directions: Points,
    offsets: Indices,
    scores: Floats,
    parameters: tuple[float, float, float, float],
) -> tuple[Doubles, int]:
    temperature, distance_penalty, min_score, max_distance = parameters
    moved, static_count, penalized = points.copy(), 0, np.empty(scores.shape[1])
    for i in range(len(points)):
        best, max_score = 0, -np.inf
        for c in range(len(penalized)):
            penalized[c] = scores[i, c] - distance_penalty * (offsets[i, c, 0] ** 2 + offsets[i, c, 1] ** 2)
            max_score = max(max_score, scores[i, c])
            if penalized[c] > penalized[best]:
                best = c
        along = across = 0.0
        if max_score >= min_score:
            along, across, total = float(offsets[i, best, 0]), float(offsets[i, best, 1]), 1.0
            for c in range(len(penalized)):
                score_gap = penalized[best] - penalized[c]
                if c != best and score_gap < 8 * temperature:
                    weight = np.exp(-score_gap / temperature)
                    along, across = along + weight * offsets[i, c, 0], across + weight * offsets[i, c, 1]
                    total += weight
            along, across = along / total, across / total
        moved[i, 0] += along * directions[i, 0] - across * directions[i, 1]
        moved[i, 1] += along * directions[i, 1] + across * directions[i, 0]
        static_count += along * along + across * across <= max_distance * max_distance
    return moved, static_count
