"""The PCA shape model, which projects any set of points to a plausible shape."""

from dataclasses import dataclass, field

import numpy as np

from asm.arrays import Doubles, Points
from asm.geometry import align_procrustes, apply_similarity, estimate_similarity, invert_similarity
from asm.jit import kernel, subkernel
from asm.limits import MAX_POINTS
from asm.validation import require, require_array, require_range
lazy from asm.imputation import impute_missing_points


@dataclass(frozen=True)
class ShapeConstraint:
    """Restricts a shape to the first `mode_count` modes, each within `max_std` standard deviations."""

    mode_count: int = field(metadata={"key": "modes"})
    max_std: float = field(metadata={"key": "deviations"})

    def __post_init__(self) -> None:
        require_range("mode_count", self.mode_count, 0, 2 * MAX_POINTS)
        require_range("max_std", self.max_std, 0, 1000)


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A mean shape and its principal modes of variation."""

    mean: Points
    """(n, 2), centered on the origin, with a bounding box of size 1."""
    components: Doubles = field(metadata={"key": "modes"})
    """(k, 2n) orthonormal eigenvectors over x0, y0, x1, ..., by decreasing eigenvalue."""
    standard_deviations: Doubles = field(metadata={"key": "deviations"})
    """(k,) square roots of the eigenvalues."""

    def __post_init__(self) -> None:
        require_array("mean", self.mean, np.float64, (None, 2))
        require_range("the point count of mean", len(self.mean), 2, MAX_POINTS)
        require(np.ptp(self.mean, axis=0).max() > 0, "mean must have a positive extent, got 0")
        require_array("components", self.components, np.float64, (None, self.mean.size))
        require_array("standard_deviations", self.standard_deviations, np.float64, (len(self.components),))

    @classmethod
    def from_shapes(cls, shapes: Doubles, variance: float = 0.98) -> ShapeModel:
        """Keep the modes that explain the fraction `variance` of (m, n, 2) shapes. NaN points are imputed."""
        mean, aligned = align_procrustes(impute_missing_points(shapes))
        residuals = (aligned - mean).reshape(len(shapes), -1)
        _, singular_values, components = np.linalg.svd(residuals, full_matrices=False)
        deviations = singular_values / np.sqrt(max(len(shapes) - 1, 1))
        count = min(_count_components(deviations, variance), int((deviations > 1e-9).sum()))
        return cls(mean, np.ascontiguousarray(components[:count]), deviations[:count].copy())

    def count_modes_for_variance(self, fraction: float) -> int:
        """Return the number of leading modes that explain this `fraction` of the retained variance."""
        return _count_components(self.standard_deviations, fraction)

    def constrain(self, points: Points, constraint: ShapeConstraint) -> Points:
        """Return the shape within `constraint` that is nearest to the (n, 2) `points`."""
        if points.shape != self.mean.shape:
            require_array("points", points, np.float64, self.mean.shape)
        mode_count, max_std = constraint.mode_count, constraint.max_std
        return _constrain_shape(
            points, self.mean, self.components, self.standard_deviations, mode_count, max_std
        )


def _count_components(deviations: Doubles, fraction: float) -> int:
    cumulative = np.cumsum(deviations**2)
    if not len(cumulative):
        return 0
    return min(int(np.searchsorted(cumulative, fraction * cumulative[-1])) + 1, len(cumulative))


@kernel
def _constrain_shape(
    points: Points, mean: Points, components: Doubles, deviations: Doubles, mode_count: int, max_std: float
) -> Points:
    return project_shape(points, mean, components, deviations, mode_count, max_std)


@subkernel
def project_shape(
    points: Points, mean: Points, components: Doubles, deviations: Doubles, mode_count: int, max_std: float
) -> Points:
    """`ShapeModel.constrain`, for kernels."""
    shape, center = np.empty(mean.shape), mean.reshape(-1)
    flat = shape.reshape(-1)
    pose = estimate_similarity(mean, points)
    for _ in range(2):  # pose and shape parameters are nearly independent, so two alternations converge
        offset = apply_similarity(invert_similarity(pose), points).reshape(-1)
        for j in range(len(flat)):
            offset[j] -= center[j]
            flat[j] = center[j]
        for k in range(min(mode_count, len(components))):
            weight = 0.0
            for j in range(len(flat)):
                weight += components[k, j] * offset[j]
            weight = min(max(weight, -max_std * deviations[k]), max_std * deviations[k])
            for j in range(len(flat)):
                flat[j] += weight * components[k, j]
        pose = estimate_similarity(shape, points)
    return apply_similarity(pose, shape)
