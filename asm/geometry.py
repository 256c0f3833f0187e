"""Similarities, Procrustes alignment and boxes."""

from typing import NamedTuple

import numpy as np

from asm.arrays import Doubles, Points
from asm.jit import kernel

Similarity = tuple[float, float, float, float]
"""(a, b, tx, ty), which maps (x, y) to (a x - b y + tx, b x + a y + ty)."""


class Box(NamedTuple):
    """An axis-aligned rectangle in pixels, with a detector's score from 0 to 1."""

    x: float
    y: float
    width: float
    height: float
    score: float = 1.0

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def size(self) -> float:
        """The mean of width and height, which is the definition of an object's size."""
        return (self.width + self.height) / 2

    def intersection(self, other: Box) -> float:
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0.0) * max(height, 0.0)

    def iou(self, other: Box) -> float:
        area = self.intersection(other)
        return area and area / (self.width * self.height + other.width * other.height - area)

    def intersection_over_minimum(self, other: Box) -> float:
        """Return the fraction of the smaller box's area that lies inside the larger."""
        area = self.intersection(other)
        return area and area / min(self.width * self.height, other.width * other.height)


@kernel
def _compute_extent(points: Points) -> tuple[float, float, float, float]:
    left = top = np.inf
    right = bottom = -np.inf
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]  # NaN fails every comparison
        left, right = x if x < left else left, x if x > right else right
        top, bottom = y if y < top else top, y if y > bottom else bottom
    return left, top, right - left, bottom - top


def compute_bounding_box(points: Points) -> Box:
    """Return the tight box of (n, 2) points. NaN points are ignored."""
    return Box(*_compute_extent(points))


@kernel
def estimate_similarity(source: Points, target: Points) -> Similarity:
    """Return the least-squares similarity from `source` to `target`. Both are (n, 2)."""
    count = min(len(source), len(target))
    sx = sy = tx = ty = 0.0
    for i in range(count):
        sx, sy = sx + source[i, 0], sy + source[i, 1]
        tx, ty = tx + target[i, 0], ty + target[i, 1]
    sx, sy, tx, ty = sx / count, sy / count, tx / count, ty / count
    dot = cross = norm = 0.0
    for i in range(count):
        x, y, u, v = source[i, 0] - sx, source[i, 1] - sy, target[i, 0] - tx, target[i, 1] - ty
        dot, cross, norm = dot + x * u + y * v, cross + x * v - y * u, norm + x * x + y * y
    a, b = (dot / norm, cross / norm) if norm > 0 else (1.0, 0.0)
    return a, b, tx - a * sx + b * sy, ty - b * sx - a * sy


@kernel
def invert_similarity(similarity: Similarity) -> Similarity:
    a, b, tx, ty = similarity
    norm = max(a * a + b * b, 1e-24)
    a, b = a / norm, -b / norm
    return a, b, b * ty - a * tx, -b * tx - a * ty


@kernel
def apply_similarity(similarity: Similarity, points: Points) -> Points:
    a, b, tx, ty = similarity
    transformed = np.empty((len(points), 2))
    for i in range(len(points)):
        transformed[i, 0] = a * points[i, 0] - b * points[i, 1] + tx
        transformed[i, 1] = b * points[i, 0] + a * points[i, 1] + ty
    return transformed


def transform_about_centroid(
    points: Points, shift: tuple[float, float], scale: float, angle: float
) -> Points:
    """Scale and rotate (radians, clockwise on screen) about the centroid, then shift by pixels."""
    x, y = points.mean(axis=0)
    a, b = scale * np.cos(angle), scale * np.sin(angle)
    return apply_similarity((a, b, x + shift[0] - a * x + b * y, y + shift[1] - b * x - a * y), points)


def align_procrustes(shapes: Doubles) -> tuple[Points, Doubles]:
    """Align (m, n, 2) shapes to each other until their mean converges.

    Return the mean, centered on the origin with a box of size 1 and the shapes' average rotation,
    and the (m, n, 2) shapes in its tangent space.
    """
    centered = shapes - shapes.mean(axis=1, keepdims=True)
    unaligned_mean = (centered / np.linalg.norm(centered, axis=(1, 2), keepdims=True)).mean(axis=0)
    mean = centered[0]
    for _ in range(100):
        aligned = np.stack([apply_similarity(estimate_similarity(shape, mean), shape) for shape in centered])
        previous, mean = mean, aligned.mean(axis=0)
        mean /= np.linalg.norm(mean)
        if np.abs(mean - previous).max() < 1e-9:
            break
    a, b, _, _ = estimate_similarity(mean, unaligned_mean)
    mean = transform_about_centroid(mean, (0.0, 0.0), 1.0, np.arctan2(b, a))
    mean /= compute_bounding_box(mean).size
    return mean, np.stack(
        [apply_similarity(invert_similarity(estimate_similarity(mean, shape)), shape) for shape in centered]
    )
