"""One regression level's examples: initial shapes, the features there, and the moves to the labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asm.appearance.features import FEATURE_COUNT, extract_features
from asm.appearance.quantized_mlp import run_network
from asm.appearance.regression import RegressionLevel
from asm.arrays import Floats, Image, Indices, Points
from asm.jit import kernel
from asm.sampling import ImageSampler, Layout, clamp
from asm.shape_model import ShapeConstraint, ShapeModel
from asm.training.config import RegressionLevelConfig
from asm.training.sample_source import Shapes, as_complex, as_real, estimate_poses
from asm.training.shards import Shard

FEATURE_SCALE = 40
"""Features are stored as bytes, in steps of 1 / FEATURE_SCALE."""
PARAMETER_COUNT = 48

_MAX_DEVIATIONS = 4.0
_NOISE_MODE_COUNT = 40
_LARGE_OFFSET_FRACTION, _OUTLIER_FRACTION = 0.035, 0.025  # of initial shapes; the confidence learns from them


class LabelledImages(NamedTuple):
    """One row for each augmented image. A negative has no visible point."""

    samplers: Sequence[ImageSampler]
    shapes: Shapes
    """The scheme's points, then one auxiliary point for each detail."""
    visible: Floats
    weights: Floats
    is_mirrored: Floats


class Prediction(NamedTuple):
    shapes: Shapes
    fit_logits: Floats
    features: NDArray[np.uint8]
    parameters: Floats
    initial_shapes: Shapes
    poses: Shapes
    """(k, 1) the scale and rotation from the level's frame, in object sizes, to the image."""


class LevelSampler:
    def __init__(
        self,
        config: RegressionLevelConfig,
        indices: Indices,
        detail: int | None,
        shape_model: ShapeModel,
        shapes: Shapes,
    ) -> None:
        """`detail` indexes the scheme's details, or is None for a level that moves every point."""
        self.config, self.indices, self.detail = config, indices, detail
        self.reference = shape_model.mean * config.resolution
        self.constraint = ShapeConstraint(config.modes, _MAX_DEVIATIONS) if detail is None else None
        self._shape_model, self._mean = shape_model, as_complex(shape_model.mean)
        centroids, poses = estimate_poses(shapes, self._mean)
        aligned = (shapes - centroids) / poses
        self.basis = _compute_whitening(aligned[:, indices] * config.resolution, config.resolution)
        self._aligned_shapes = aligned.astype(np.complex64)

    def perturb_shapes(self, shapes: Shapes, rng: np.random.Generator) -> tuple[Shapes, NDArray[np.bool]]:
        """Add shape and pose noise to predictions. Also return which results are outliers.

        Labels are never the basis: such a level learns to trust its input, and drifts when it is iterated.
        """
        config, count = self.config, len(shapes)
        centroids, poses = estimate_poses(shapes, self._mean)
        shapes = (shapes - centroids) / poses
        others = self._aligned_shapes[rng.integers(len(self._aligned_shapes), size=count)]
        shapes += rng.random((count, 1)) ** 3 * config.max_shape_blend * (others - shapes)
        shapes += rng.random((count, 1)) * config.shape_noise * self._draw_shape_noise(count, rng)

        kind = rng.random((count, 1)) if self.detail is None else np.ones((count, 1))
        is_outlier = kind < _LARGE_OFFSET_FRACTION + _OUTLIER_FRACTION
        amount = np.where(
            is_outlier, 3 * config.pose_noise**0.7, config.pose_noise * rng.random((count, 1)) ** 0.8
        )
        scale, angle, x, y = rng.standard_normal((4, count, 1)) * np.where(
            kind < _OUTLIER_FRACTION / 2, 4.0, amount
        )
        # A detector can mistake the roll, so a shape that lies across the object must be rejected.
        is_rolled = (kind >= _OUTLIER_FRACTION / 2) & (kind < _OUTLIER_FRACTION)
        angle = np.where(is_rolled, rng.uniform(-np.pi, np.pi, (count, 1)), 0.2 * angle)
        return (
            shapes * np.exp(0.1 * scale + 1j * angle) + 0.08 * (x + 1j * y)
        ) * poses + centroids, is_outlier[:, 0]

    def predict_shapes(
        self, level: RegressionLevel, samplers: Sequence[ImageSampler], shapes: Shapes
    ) -> Prediction:
        count, point_count = len(shapes), len(self.indices)
        initial = as_real(shapes).copy()
        features = np.empty((count, point_count * FEATURE_COUNT), np.uint8)
        parameters = np.empty((count, PARAMETER_COUNT), np.float32)
        outputs, poses = (
            np.empty((count, 3 * point_count + 1), np.float32),
            np.empty((count, 1), np.complex128),
        )
        level_arguments = level.reference, level.indices, level.basis.ravel(), *level.network
        for row, sampler in enumerate(samplers):
            if self.constraint:
                initial[row] = self._shape_model.constrain(initial[row], self.constraint)
            arguments: Any = sampler.pixels, sampler.layout, initial[row], *level_arguments
            arguments += features[row], parameters[row], outputs[row]
            poses[row] = _run_level(*arguments)
        predicted = as_complex(initial).copy()
        predicted[:, self.indices] += as_complex(outputs[:, : 2 * point_count].reshape(count, -1, 2)) * poses
        return Prediction(
            predicted,
            outputs[:, -1],
            features.reshape(count, point_count, FEATURE_COUNT),
            parameters,
            as_complex(initial),
            poses * self.config.resolution,
        )

    def build_examples(self, images: LabelledImages, prediction: Prediction) -> Shard:
        """Lengths are in object sizes, in the level's frame."""
        indices, initial = self.indices, prediction.initial_shapes[:, self.indices]
        moves = (images.shapes[:, indices] - initial) / prediction.poses
        distance = np.abs(moves).mean(axis=1) / (0.06 + 0.3 * self.config.pose_noise)
        column = len(self._mean) + self.detail if self.detail is not None else 0
        auxiliary = (images.shapes[:, column] - initial.mean(axis=1)) / prediction.poses[:, 0]
        examples: Shard = {
            "parameters": prediction.parameters,
            "moves": as_real(moves),
            "move_weight": np.clip(2 - distance, 0, 1) * images.visible.any(axis=1),
            "visible": images.visible[:, indices],
            "weights": images.weights[:, indices],
            "is_mirrored": images.is_mirrored,
            "auxiliary": as_real(auxiliary),
            "auxiliary_weight": (images.weights * images.visible)[:, column] * (self.detail is not None),
        }
        return {name: array.astype(np.float32) for name, array in examples.items()} | {
            "features": prediction.features
        }

    def _draw_shape_noise(self, count: int, rng: np.random.Generator) -> Shapes:
        """Deformations with a mean square of 1, in which the minor modes weigh more than in the data."""
        modes, point_count = self._shape_model.components[:_NOISE_MODE_COUNT], len(self._mean)
        weights = np.sqrt(self._shape_model.standard_deviations[:_NOISE_MODE_COUNT])
        amounts = rng.standard_normal((count, len(modes))) * weights / np.linalg.norm(weights)
        return as_complex((amounts @ modes).reshape(count, point_count, 2)) * np.sqrt(point_count)


@kernel
def _run_level(
    pixels: Image,
    layout: Layout,
    points: Points,
    reference: Points,
    indices: Indices,
    basis: Floats,
    weights: NDArray[np.int8],
    affine: Floats,
    sizes: Indices,
    stored_features: NDArray[np.uint8],
    stored_parameters: Floats,
    stored_outputs: Floats,
) -> complex:
    """Fill the last three arguments, and return the scale and rotation from level pixels to the image."""
    (a, b, _, _), features, parameters = extract_features(pixels, layout, points, reference, indices, basis)
    outputs = run_network(weights, affine, sizes, features, parameters)
    for index in range(len(features)):
        stored_features[index] = clamp(features[index] * np.float32(FEATURE_SCALE) + np.float32(0.5), 0, 255)
    for index in range(len(parameters)):
        stored_parameters[index] = parameters[index]
    for index in range(len(stored_outputs)):
        stored_outputs[index] = outputs[index]
    return complex(a, b)


def _compute_whitening(shapes: Shapes, resolution: float) -> Floats:
    """The leading directions in which (k, m) shapes vary about their centroids, scaled to unit variance."""
    centered = as_real(shapes - shapes.mean(axis=1, keepdims=True)).reshape(len(shapes), -1)
    _, singular, directions = np.linalg.svd(centered - centered.mean(axis=0), full_matrices=False)
    deviations = singular[:PARAMETER_COUNT, None] / np.sqrt(len(shapes))
    basis = directions[:PARAMETER_COUNT] * (deviations > 1e-6) / np.maximum(deviations, 0.005 * resolution)
    return np.pad(basis, ((0, PARAMETER_COUNT - len(basis)), (0, 0))).astype(np.float32)
