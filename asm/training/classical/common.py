"""What the profile and boosted trainers share: sample batches, level geometry and schedules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from asm.appearance.base import Level
from asm.appearance.local_search import MAX_SIZE, LocalSearch, find_contour_neighbors
from asm.arrays import Floats, Points
from asm.datasets.dataset import Dataset, Sample
from asm.geometry import compute_bounding_box, transform_about_centroid
from asm.model import Model, Schedule, Stage
from asm.sampling import ImageSampler
from asm.scheme import Scheme
from asm.shape_model import ShapeConstraint, ShapeModel
from asm.training.augmentation import Augmenter
from asm.training.classical_settings import ClassicalConfig
from asm.training.config import MILD_AUGMENTATION
from asm.training.sample_source import TrainingSample
from asm.validation import require, require_range

_BATCH_SIZE = 256  # fixed, so that results do not depend on the number of jobs
_MIN_LEVEL_SIZE = 4
_MAX_BIAS_SAMPLES = 500
_POSE_NOISE = 0.03  # radians at level 0


@dataclass(frozen=True, eq=False)
class SampleBatch:
    """The samples of one job."""

    samples: tuple[Sample, ...]
    is_augmented: bool
    size: float
    shape_model: ShapeModel
    seed: tuple[int, ...]

    def generate_examples(self, depths: Sequence[int]) -> Iterator[tuple[ImageSampler, Points, list[Points]]]:
        """Yield each image, its labels, and for each depth a guide: a shape with a search's typical error."""
        rng = np.random.default_rng(self.seed)
        augmenter = Augmenter(Scheme(len(self.shape_model.mean)), self.size, MILD_AUGMENTATION, rng)
        for sample in self.samples:
            example = TrainingSample.from_labels(sample.image, sample.points)
            example = augmenter.augment_sample(example) if self.is_augmented else example
            guides = []
            for depth in depths:
                scale, angle = rng.normal(0, _POSE_NOISE * (1 + depth), 2)
                constraint = ShapeConstraint(len(self.shape_model.components) >> (depth + 1), 3.0)
                constrained = self.shape_model.constrain(example.points, constraint)
                guides.append(transform_about_centroid(constrained, (0, 0), np.exp(scale / 2), angle))
            yield ImageSampler(example.image), example.points, guides


class ClassicalTrainingSet:
    """The shape model, the standard size and the sample batches, from which either trainer starts."""

    def __init__(self, dataset: Dataset, config: ClassicalConfig, seed: int) -> None:
        require_range("the sample count", len(dataset), 2, np.inf)
        self._config, self._scheme = config, dataset.scheme
        mirrored = dataset.with_mirrors()
        masks = np.stack([sample.is_labelled for sample in mirrored])
        samples = mirrored.impute_missing_points().samples
        originals, mirrors = samples[: len(dataset)], samples[len(dataset) :]
        self.size = compute_standard_size(originals, config)
        self.shape_model = ShapeModel.from_shapes(mirrored.stack_shapes(), config.kept_variance)
        samples = (*originals, *_correct_mirror_bias(originals, mirrors, self.create_search(0, 1)))
        repeated = [index % len(samples) for index in range(config.examples - len(samples))]
        self.is_labelled = np.concatenate([masks, masks[repeated]]).T
        """(n, m) for the batches' samples in order. An imputed point only orients its neighbors' profiles."""
        self.batches = [
            SampleBatch(
                group[start : start + _BATCH_SIZE],
                is_augmented,
                self.size,
                self.shape_model,
                (seed, is_augmented, start),
            )
            for is_augmented, group in ((False, samples), (True, tuple(samples[index] for index in repeated)))
            for start in range(0, len(group), _BATCH_SIZE)
        ]

    def create_search(self, depth: int, length: int, score_unit: float = 1.0) -> LocalSearch:
        """Return the geometry of the level at `depth`, for profiles of this `length`."""
        size, config = self.size / 2**depth, self._config
        require(
            size >= _MIN_LEVEL_SIZE,
            f"the object's size at level {depth} must be at least {_MIN_LEVEL_SIZE} px, got {size:.1f}: "
            "use fewer levels",
        )
        return LocalSearch(
            self.shape_model.mean * size,
            find_contour_neighbors(self._scheme),
            temperature=score_unit * config.softness,
            distance_penalty=score_unit * config.toll / (1 + depth),
            convergence_fraction=float(config.settled_share),
            convergence_distance=float(config.settled_move * length),
        )

    def build_model(self, appearance: str, levels: Sequence[Level], depths: Sequence[int]) -> Model:
        """Return a model without confidence that searches `levels`, coarse to fine, at their `depths`.

        The warm schedule has the finest two depths, and the rest schedule the finest.
        """
        config = self._config
        mode_count = self.shape_model.count_modes_for_variance(config.variance)

        def build_stage(index: int, depth: int) -> Stage:
            constraint = ShapeConstraint(max(int(mode_count * config.taper**depth), 1), config.deviations)
            return Stage(index, constraint, config.passes)

        def build_schedule(max_depth: int) -> Schedule:
            stages = (build_stage(index, depth) for index, depth in enumerate(depths) if depth <= max_depth)
            return Schedule(
                tuple(stages), ShapeConstraint(mode_count + config.extra_modes, config.deviations)
            )

        schedules = build_schedule(max(depths)), build_schedule(1), build_schedule(0)
        return Model(appearance, self._scheme, self.shape_model, tuple(levels), *schedules)


def _correct_mirror_bias(
    originals: Sequence[Sample], mirrors: Sequence[Sample], search: LocalSearch
) -> list[Sample]:
    """Shift the mirrored labels along x until the mean gradients around them match the originals'.

    Labels often have a subpixel offset from their features, which mirroring reverses.
    """
    if not mirrors:
        return []

    def compute_mean_gradients(samples: Sequence[Sample]) -> Floats:
        crops = (
            search.extract_crop(ImageSampler(sample.image), sample.points, 8)
            for sample in samples[:_MAX_BIAS_SAMPLES]
        )
        return np.mean([np.diff(crop.sample_windows(crop.x_axes, 15, 15)) for crop in crops], axis=0)

    expected, actual = compute_mean_gradients(originals), compute_mean_gradients(mirrors)
    slope = np.gradient((expected + actual) / 2, axis=2)
    shift = np.clip((slope * (expected - actual)).sum() / ((slope * slope).sum() + 1e-9), -2, 2)
    relative_shift = np.array([shift / compute_bounding_box(search.reference).size, 0])
    return [
        replace(sample, points=sample.points + relative_shift * compute_bounding_box(sample.points).size)
        for sample in mirrors
    ]


def compute_standard_size(samples: Sequence[Sample], config: ClassicalConfig) -> float:
    """Return the object's size in pixels at level 0."""
    if not (config.standard_width or config.standard_height):
        return config.size
    bounds = np.array([config.standard_height or np.inf, config.standard_width or np.inf])
    sizes = [
        compute_bounding_box(sample.points).size * (bounds / sample.image.shape).min() for sample in samples
    ]
    size = float(np.median(sizes))
    require_range("the object's size in an image of standard_width and standard_height", size, 16, MAX_SIZE)
    return size
