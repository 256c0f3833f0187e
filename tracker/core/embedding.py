"""An identity embedding of a face, to link the tracks of one person within one recording.

The face is warped onto a template shape, its two halves are averaged by visibility, and their gradient
histograms are projected by a discriminant that models/identity_recipe.py learns.
"""

from collections.abc import Mapping
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Floats, Points
from asm.face68 import FACE68
from asm.jit import kernel
from asm.model import Model
from asm.sampling import ImageSampler

SAME_PERSON_SIMILARITY = 0.5
"""The dot product above which two embeddings are taken for one person. The recipe prints its error rates."""

TEXTURE_WIDTH, TEXTURE_HEIGHT = 64, 80
_CROP_SIZE = 112
_CELL_SIZE = 4
_SPLINE_SMOOTHING = 2e-3
_ORIENTATION_SELECTIVITY = np.float32(0.7)  # a bin responds to gradients within 45 degrees of its own
_ANGLES = (np.arange(8, dtype=np.float32) * np.float32(np.pi / 4))[:, None, None]
_COHORT_NEIGHBOR_COUNT = 16


class FeatureExtractor:
    """Shape-free appearance features. `template` is the (68, 2) shape in texture pixels."""

    def __init__(self, template: Points) -> None:
        margin = (_CROP_SIZE - np.array([TEXTURE_WIDTH, TEXTURE_HEIGHT])) / 2
        reference = (template + margin) @ [1, 1j]
        self._reference_center = reference.mean()
        self._reference = reference - self._reference_center
        self._spline_basis = _build_spline_basis(template)
        self._pool_rows = _build_pooling(TEXTURE_HEIGHT)
        self._pool_columns = _build_pooling(TEXTURE_WIDTH // 2).T
        rows, columns = (
            _build_pooling(length // _CELL_SIZE) for length in (TEXTURE_HEIGHT, TEXTURE_WIDTH // 2)
        )
        self._blur_rows, self._blur_columns = _CELL_SIZE * rows.T @ rows, _CELL_SIZE * columns.T @ columns

    def extract_features(self, sampler: ImageSampler, points: Points) -> Floats:
        texture = self._warp_to_template(sampler, points)
        halves = np.stack([texture, texture[:, ::-1]])[:, :, : TEXTURE_WIDTH // 2 + 1]
        right, left = self._describe_halves(halves)
        return left + np.float32((1 + compute_asymmetry(points)) / 2) * (right - left)

    def _warp_to_template(self, sampler: ImageSampler, points: Points) -> Floats:
        shape = points @ [1, 1j]
        scale = complex(np.vdot(self._reference, shape) / np.vdot(self._reference, self._reference))
        offset = complex(shape.mean() - scale * self._reference_center)
        crop = sampler.crop(
            (scale.real, scale.imag, offset.real, offset.imag), _CROP_SIZE, _CROP_SIZE
        ).ravel()
        in_crop = (shape - offset) / (scale or 1)
        coordinates = np.array([in_crop.real, in_crop.imag], np.float32)
        positions = np.einsum("ap,pg->ag", coordinates, self._spline_basis).clip(0, _CROP_SIZE - 1.001)
        (x, y), (column, row) = np.modf(positions)
        index = (row * _CROP_SIZE + column).astype(np.intp)
        upper = crop[index] * (1 - x) + crop[index + 1] * x
        lower = crop[index + _CROP_SIZE] * (1 - x) + crop[index + _CROP_SIZE + 1] * x
        return (upper + y * (lower - upper)).reshape(TEXTURE_HEIGHT, TEXTURE_WIDTH)

    def _describe_halves(self, halves: Floats) -> Floats:
        """(2, features): contrast-normalized orientation histograms, then coarse relative brightness."""
        dy, dx = np.array(np.gradient(halves, axis=(1, 2)))[:, :, None, :, :-1]
        inhibition = _ORIENTATION_SELECTIVITY * np.sqrt(dx * dx + dy * dy)
        responses = np.maximum(np.cos(_ANGLES) * dx + np.sin(_ANGLES) * dy - inhibition, 0)
        cells = self._pool_rows @ (responses @ self._pool_columns)
        energy = cells.sum(axis=1, keepdims=True)
        local_energy = (energy + self._blur_rows @ energy @ self._blur_columns) / 2
        histograms = np.sqrt(cells / (local_energy + 0.15 * energy.mean(axis=(2, 3), keepdims=True) + 0.02))

        brightness = np.log(self._pool_rows @ halves[:, :, :-1] @ self._pool_columns + 8)
        brightness -= brightness[:, 6:16, 3:].mean(axis=(1, 2), keepdims=True)  # the cheek and the nose
        contrast = brightness[:, 2:18, 1:].std(axis=(1, 2), keepdims=True) + 0.05
        return np.hstack(
            [histograms.reshape(2, -1), 0.6 * np.tanh(brightness / (2 * contrast)).reshape(2, -1)]
        )


class FaceEmbedder:
    """Immutable, so threads may share one. `arrays` are those of identity.npz."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._extractor, self._mean = FeatureExtractor(arrays["template"]), arrays["mean"]
        self._projection, self._cohort = (
            (arrays[name], arrays[f"{name}_scale"]) for name in ("projection", "cohort")
        )

    def compute_embedding(self, sampler: ImageSampler, points: Points) -> Floats:
        """A unit vector for the face at the (68, 2) `points`. Compare two by their dot product."""
        return self.project_features(self._extractor.extract_features(sampler, points))

    def warm_up(self) -> None:
        """Compile or load the kernel now."""
        self.project_features(self._mean)

    def project_features(self, features: Floats) -> Floats:
        vector = normalize_vectors(_multiply_quantized(*self._projection, features - self._mean))
        # Removing what similar cohort faces share equalizes the false match rate across demographic groups.
        distances = -_multiply_quantized(*self._cohort, vector)
        neighbors = np.argpartition(distances, _COHORT_NEIGHBOR_COUNT)[:_COHORT_NEIGHBOR_COUNT]
        weights, scales = self._cohort
        return normalize_vectors(vector - (weights[neighbors] * scales[neighbors]).mean(axis=0))


@kernel
def _multiply_quantized(weights: NDArray[np.int8], scales: Floats, vector: Floats) -> Floats:
    """`(weights * scales) @ vector`, with no float copy of the matrix to create at start-up."""
    result = np.empty(len(weights), np.float32)
    for row in range(len(weights)):
        total = np.float32(0)
        for column in range(len(vector)):
            total += np.float32(weights[row, column]) * vector[column]
        result[row] = total * scales[row, 0]
    return result


def create_embedder(model: Model) -> FaceEmbedder | None:
    """The bundled embedder, or None unless `model` has the 68 face points."""
    is_face68 = (model.scheme.name, model.scheme.point_count) == (FACE68.name, FACE68.point_count)
    return _load_embedder() if is_face68 else None


@cache
def _load_embedder() -> FaceEmbedder:
    with (resources.files("tracker.models") / "identity.npz").open("rb") as file, np.load(file) as arrays:
        return FaceEmbedder(arrays)


def compute_asymmetry(points: Points) -> float:
    """From -1 (only the subject's left half is visible) through 0 (frontal) to 1 (only the right half)."""
    axis = points[45] - points[36]
    right = max(float((points[28] - points[1]) @ axis), 1e-9) ** 2
    left = max(float((points[15] - points[28]) @ axis), 1e-9) ** 2
    return (right - left) / (right + left)


def normalize_vectors(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))


def _build_pooling(length: int) -> Floats:
    """(cells, length) triangular weights that average a row of pixels into overlapping cells."""
    centers = np.arange(_CELL_SIZE / 2 - 0.5, length, _CELL_SIZE)
    weights = np.maximum(1 - abs(np.arange(length) - centers[:, None]) / _CELL_SIZE, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _build_spline_basis(template: Points) -> Floats:
    """(points, pixels) thin-plate spline weights, which map landmark positions to texture pixel positions."""

    def evaluate_terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        knots = template.astype(x.dtype)
        squared = ((x - knots[:, :1]) ** 2 + (y - knots[:, 1:]) ** 2) / TEXTURE_WIDTH**2
        return np.vstack([squared * np.log(squared + 1e-12), x, y, np.ones_like(x)])

    count, terms = len(template), evaluate_terms(*template.T)
    system = np.hstack([terms, np.vstack([terms[count:].T, np.zeros((3, 3))])])
    system[range(count), range(count)] += _SPLINE_SMOOTHING
    y, x = np.indices((TEXTURE_HEIGHT, TEXTURE_WIDTH), np.float32).reshape(2, -1)
    return np.linalg.inv(system)[:count].astype(np.float32) @ evaluate_terms(x, y)
