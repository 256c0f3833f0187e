"""Estimates of missing points, from the points that are labelled and the shapes' covariance."""

import numpy as np

from asm.arrays import Doubles
from asm.validation import require

_MEAN_ITERATION_COUNT = 8
# One per iteration. Starting with many components would fit the first, poor estimates and preserve them.
_COMPONENT_COUNTS = (1, 2, 2, 2, 3, 3, 4, 6, 8, 12, 16, 24)


def impute_missing_points(shapes: Doubles) -> Doubles:
    """Return (m, n, 2) `shapes` with each NaN point replaced by its probabilistic PCA estimate.

    Labelled points are unchanged. Each shape needs 2 distinct labelled points, and each point one label.
    """
    is_labelled = ~np.isnan(shapes).any(axis=2)
    if is_labelled.all():
        return shapes
    unlabelled = np.flatnonzero(~is_labelled.any(axis=0)).tolist()
    require(not unlabelled, f"each point must be labelled in at least 1 sample, got none for {unlabelled}")
    # As complex numbers, a similarity is one multiplication and one addition.
    points = np.where(is_labelled, shapes[..., 0] + 1j * shapes[..., 1], 0)
    mean = _estimate_mean_shape(points, is_labelled)
    estimates = np.tile(mean, (len(points), 1))
    incomplete_rows = np.flatnonzero(~is_labelled.all(axis=1))
    for component_count in _COMPONENT_COUNTS:
        scale, offset = _fit_similarities(estimates, points, is_labelled)
        aligned = np.where(is_labelled, (points - offset) / scale, estimates)
        mean = aligned.mean(axis=0)
        residuals = (aligned - mean).view(np.float64)
        basis, noise_variance = _fit_components(residuals, component_count)
        for row in incomplete_rows:
            is_known = np.repeat(is_labelled[row], 2)
            known_basis = basis[:, is_known]
            normal_matrix = known_basis @ known_basis.T + noise_variance * np.eye(len(basis))
            weights = np.linalg.solve(normal_matrix, known_basis @ residuals[row, is_known])
            estimates[row] = mean + (weights @ basis).view(np.complex128)
    scale, offset = _fit_similarities(estimates, points, is_labelled)
    imputed = (scale * estimates + offset).view(np.float64).reshape(shapes.shape)
    return np.where(is_labelled[..., None], shapes, imputed)


def _estimate_mean_shape(points: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """Start from the most complete shape, and extend it by the shapes that share 2 or more of its points."""
    first = is_labelled.sum(axis=1).argmax()
    mean, is_known = points[first], is_labelled[first]
    for _ in range(_MEAN_ITERATION_COUNT):
        rows = (is_labelled & is_known).sum(axis=1) >= 2
        scale, offset = _fit_similarities(points[rows], mean, is_labelled[rows] & is_known)
        counts = is_labelled[rows].sum(axis=0)
        mean = ((scale * points[rows] + offset) * is_labelled[rows]).sum(axis=0) / np.maximum(counts, 1)
        is_known = counts > 0
    unrelated = np.flatnonzero(~is_known).tolist()
    require(not unrelated, f"points {unrelated} must be labelled together with 2 of the other points")
    return (mean - mean.mean()) / mean.std()


def _fit_similarities(
    source: np.ndarray, target: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 1) scale and offset for which `scale * source + offset` fits `target` under `mask`."""
    weights = mask / mask.sum(axis=1, keepdims=True)
    source_center, target_center = ((weights * z).sum(axis=1, keepdims=True) for z in (source, target))
    centered = source - source_center
    covariance = (weights * centered.conj() * (target - target_center)).sum(axis=1, keepdims=True)
    scale = covariance / np.maximum((weights * np.abs(centered) ** 2).sum(axis=1, keepdims=True), 1e-24)
    return scale, target_center - scale * source_center


def _fit_components(residuals: Doubles, count: int) -> tuple[Doubles, float]:
    """Return the leading components, scaled by their standard deviations, and the residual variance."""
    _, singular_values, components = np.linalg.svd(residuals, full_matrices=False)
    variances = singular_values**2 / len(residuals)
    count = min(count, len(variances) // 4)
    noise_variance = max(variances[count:].mean(), 1e-4 * variances[0], 1e-12)
    return components[:count] * np.sqrt(variances[:count, None]), float(noise_variance)
