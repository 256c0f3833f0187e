"""Random access to labelled samples, from a dataset or from a generator of synthetic ones.

Shapes here are complex arrays, x + iy, so that a similarity is a product and a sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from asm.arrays import Doubles, Floats, Image, Points
from asm.datasets.dataset import Dataset
from asm.geometry import compute_bounding_box
from asm.scheme import Scheme
from asm.training.array_store import ArrayStore
from asm.training.config import RegressionConfig

Shapes = NDArray[np.complex128]

_RARITY_MODE_COUNT = 8
_PARTNER_CANDIDATE_COUNT = 64


@dataclass(frozen=True, eq=False)
class TrainingSample:
    image: Image
    points: Points
    """The scheme's points, then its auxiliary points. All are finite."""
    visible: Floats
    """1 for each point that can be seen, 0 where it is occluded or outside the image."""
    weights: Floats
    """Each point's weight in the loss: 0 where its label is missing."""
    is_mirrored: bool = False
    mask: Image | None = None
    """255 on the pixels that hold data, for a sample without a background."""
    surround: TrainingSample | None = None
    """A sample whose surroundings continue this one beyond the border of its image."""
    partner: TrainingSample | None = None
    """A sample of similar shape, to morph with."""

    @classmethod
    def from_labels(cls, image: Image, points: Points) -> Self:
        """A sample whose points are all visible and labelled."""
        ones = np.ones(len(points), np.float32)
        return cls(image, points, ones, ones)

    def resize(self, scale: float) -> Self:
        height, width = self.image.shape
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        image = np.asarray(cv2.resize(self.image, size, interpolation=cv2.INTER_AREA), np.uint8)
        mask = None if self.mask is None else np.asarray(cv2.resize(self.mask, size), np.uint8)
        points = (self.points + 0.5) * size / (width, height) - 0.5
        return replace(self, image=image, points=points, mask=mask)

    def limit_size(self, size: float) -> Self:
        """Downscale by averaging where the object is much larger than `size` pixels."""
        scale = size / compute_bounding_box(self.points).size
        return self if scale > 0.7 else self.resize(scale)


class SampleSource(Protocol):
    """Sources are pickled for worker processes, so keep their large arrays in an `ArrayStore`."""

    def draw_sample(self, rng: np.random.Generator) -> TrainingSample: ...


class StoredSource:
    """Samples of a dataset. Unusual shapes, such as turned heads, are drawn up to four times as often."""

    def __init__(
        self,
        images: ArrayStore,
        points: Doubles,
        visible: Floats,
        weights: Floats,
        scheme: Scheme,
        frequencies: Doubles | float = 1.0,
    ) -> None:
        """`points`, `visible` and `weights` have one row for each image, as in `TrainingSample`."""
        self._images, self._points = images, ArrayStore([points], np.float32)
        self._visible, self._weights = visible.astype(np.float16), weights.astype(np.float16)
        self._mirror_order = get_mirror_order(scheme, points.shape[1])
        self._parameters = _compute_shape_parameters(as_complex(points[:, : scheme.point_count]))
        distances = (self._parameters**2 / (self._parameters.var(axis=0) + 1e-12)).mean(axis=1)
        self._cumulative = np.cumsum(frequencies * (1 + np.minimum(distances, 3)))

    @classmethod
    def from_dataset(cls, dataset: Dataset, size: float) -> Self:
        """Images are stored with the object about `size` pixels across."""
        count = dataset.scheme.point_count
        auxiliary_count = max(len(sample.auxiliary_points) for sample in dataset)
        shapes = np.full((len(dataset), count + auxiliary_count, 2), np.nan)
        for shape, sample in zip(shapes, dataset, strict=True):
            labels = np.vstack([sample.points, sample.auxiliary_points])
            shape[: len(labels)] = labels
        weights = np.isfinite(shapes[..., 0]).astype(np.float32)
        shapes[:, :count] = dataset.stack_shapes()
        shapes = np.where(np.isnan(shapes), shapes[:, :count].mean(axis=1, keepdims=True), shapes)
        samples = [
            TrainingSample(sample.image, shape, row, row).limit_size(size)
            for sample, shape, row in zip(dataset, shapes, weights, strict=True)
        ]
        images, points = ArrayStore(s.image for s in samples), np.stack([s.points for s in samples])
        return cls(images, points, np.ones_like(weights), weights, dataset.scheme)

    def draw_sample(self, rng: np.random.Generator) -> TrainingSample:
        index = draw_index(self._cumulative, rng)
        candidates = rng.integers(
            len(self._images), size=min(_PARTNER_CANDIDATE_COUNT, len(self._images) // 4 + 1)
        )
        distances = ((self._parameters[candidates] - self._parameters[index]) ** 2).sum(axis=1)
        is_mirrored = self._mirror_order is not None and rng.random() < 0.5
        partner = self._get_sample(candidates[distances.argmin()], is_mirrored)
        return replace(self._get_sample(index, is_mirrored), partner=partner)

    def _get_sample(self, index: int, is_mirrored: bool) -> TrainingSample:
        visible, weights = self._visible[index].astype(np.float32), self._weights[index].astype(np.float32)
        sample = TrainingSample(self._images[index], self._points[0][index].astype(float), visible, weights)
        return mirror_sample(sample, self._mirror_order) if is_mirrored else sample


class MixedSource:
    def __init__(self, *weighted_sources: tuple[float, SampleSource]) -> None:
        weights, self._sources = zip(*weighted_sources, strict=True)
        self._cumulative = np.cumsum(weights)

    def draw_sample(self, rng: np.random.Generator) -> TrainingSample:
        return self._sources[draw_index(self._cumulative, rng)].draw_sample(rng)


@dataclass(frozen=True)
class TrainingData:
    """Everything that the regression levels and the detector learn from."""

    scheme: Scheme
    source: SampleSource
    sample_count: int
    backgrounds: Sequence[Image]
    """Images without the object."""
    cutouts: Sequence[Image] = ()
    """(height, width, 2) gray and alpha images of things that occlude the object, such as hands."""

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, backgrounds: Sequence[Image], config: RegressionConfig | None = None
    ) -> Self:
        """Images are kept at the resolution that `config` needs."""
        size = (config or RegressionConfig()).get_image_size(bool(dataset.scheme.details))
        return cls(
            dataset.scheme, StoredSource.from_dataset(dataset, size), len(dataset), ArrayStore(backgrounds)
        )


def draw_index(cumulative_weights: Doubles, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1]))


def get_mirror_order(scheme: Scheme, count: int) -> NDArray[np.int64] | None:
    """The mirror permutation of `count` points: the scheme's, then one for each of its leading details."""
    order = scheme.get_mirror_order()
    if order is None:
        return None
    details = [set(detail.indices) for detail in scheme.details[: count - len(order)]]
    twins = [set(order[list(detail)].tolist()) for detail in details]
    auxiliary = [details.index(twin) if twin in details else index for index, twin in enumerate(twins)]
    return np.concatenate([order, len(order) + np.array(auxiliary, np.int64)])


def mirror_sample(sample: TrainingSample, order: NDArray[np.int64] | None) -> TrainingSample:
    points = sample.points[order] * (-1, 1) + (sample.image.shape[1] - 1, 0)
    mask = None if sample.mask is None else sample.mask[:, ::-1]
    return TrainingSample(
        sample.image[:, ::-1], points, sample.visible[order], sample.weights[order], True, mask
    )


def as_complex(points: np.ndarray) -> Shapes:
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[..., 0]


def as_real(shapes: Shapes) -> Doubles:
    return np.ascontiguousarray(shapes)[..., None].view(np.float64)


def estimate_poses(shapes: Shapes, mean: Shapes) -> tuple[Shapes, Shapes]:
    """(k, 1) centroids of (k, n) shapes, and the (k, 1) factors that scale and rotate `mean` onto them."""
    centroids, mean = shapes.mean(axis=1, keepdims=True), mean - mean.mean()
    return centroids, ((shapes - centroids) @ mean.conj() / np.vdot(mean, mean))[:, None]


def _compute_shape_parameters(shapes: Shapes) -> Floats:
    centroids, poses = estimate_poses(shapes, shapes[0])
    centroids, poses = estimate_poses(shapes, ((shapes - centroids) / poses).mean(axis=0))
    offsets = as_real((shapes - centroids) / poses).reshape(len(shapes), -1)
    offsets -= offsets.mean(axis=0)
    return (offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -_RARITY_MODE_COUNT:]).astype(np.float32)
