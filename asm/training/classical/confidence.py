"""Trains the confidence level on the search's own fits: on the object, beside it, and on backgrounds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from asm.appearance.confidence import ConfidenceLevel, compute_descriptors, compute_sigmoid
from asm.appearance.local_search import LocalSearch, find_contour_neighbors
from asm.appearance.schedules import map_schedules
from asm.arrays import Doubles, Floats, Image, Mask, Points
from asm.datasets.dataset import Dataset, Sample
from asm.geometry import (
    Box,
    apply_similarity,
    compute_bounding_box,
    estimate_similarity,
    transform_about_centroid,
)
from asm.model import Model, Schedule, Stage
from asm.parallel import map_jobs
from asm.progress import Progress
from asm.sampling import ImageSampler
from asm.search import initialize_shape_from_box, run_schedule
from asm.training.augmentation import Augmenter, downscale_sample
from asm.training.backgrounds import get_background_images
from asm.training.config import MILD_AUGMENTATION
from asm.training.degradation import degrade_image
from asm.training.sample_source import TrainingSample
from asm.validation import require

_SCENES_PER_JOB = 60
_DESCRIPTOR_OBJECT_SIZE = 48.0
_AUGMENTED_OBJECT_SIZE = 96.0
# Errors are in object sizes. A fit that is neither positive nor negative trains only the point classifiers.
_MAX_POINT_ERROR = 0.07
_MAX_POSITIVE_ERROR = 0.06
_MIN_NEGATIVE_ERROR = 0.15
_RIDGE = 30.0


class _Scene(NamedTuple):
    sample: Sample
    is_labelled: Mask
    background: Image


class _FitExample(NamedTuple):
    descriptors: Floats
    is_correct: Mask
    is_labelled: Mask
    error: float


def add_confidence_level(
    model: Model,
    dataset: Dataset,
    backgrounds: Sequence[Image],
    scene_count: int,
    seed: int,
    jobs: int,
    progress: Progress,
) -> Model:
    """Return `model` with a last level that estimates the confidence of its fits.

    Each scene gives three fits: from a start on the object, from a distant start, and on a background.
    """
    rng = np.random.default_rng(seed)
    search = LocalSearch(
        model.shape_model.mean * _DESCRIPTOR_OBJECT_SIZE, find_contour_neighbors(model.scheme)
    )
    imputed = dataset.impute_missing_points()
    background_images = get_background_images(backgrounds, imputed)
    sample_indices, background_indices = (
        np.resize(rng.permutation(len(pool)), scene_count) for pool in (dataset, background_images)
    )
    scenes = []
    for index, k in zip(sample_indices, background_indices, strict=True):
        sample = downscale_sample(imputed.samples[index], _AUGMENTED_OBJECT_SIZE)
        is_tiled = not backgrounds and rng.random() < 0.5
        background = _shuffle_tiles(sample.image, rng) if is_tiled else background_images[int(k)]
        scenes.append(_Scene(sample, dataset.samples[index].is_labelled, background))
    tasks = [((seed, k), scenes[k : k + _SCENES_PER_JOB]) for k in range(0, scene_count, _SCENES_PER_JOB)]
    batches = map_jobs(
        partial(_generate_examples, model, search), tasks, jobs, task="Trial fits", progress=progress
    )
    examples = [example for batch in batches for example in batch]
    descriptors, is_correct, is_labelled, errors = map(np.array, zip(*examples, strict=True))
    require(
        (errors < _MAX_POSITIVE_ERROR).any(),
        "no training fit converged on its labels: check that every sample has the same point order",
    )

    is_first_fold = np.repeat(sample_indices % 2 == 0, len(examples) // scene_count)
    by_point = zip(descriptors.transpose(1, 0, 2), is_correct.T, is_labelled.T, strict=True)
    fitted = map_jobs(
        partial(_train_point_classifier, is_first_fold), by_point, jobs, task="Confidence", progress=progress
    )
    weights, predictions = (np.array(part, np.float32) for part in zip(*fitted, strict=True))
    is_unambiguous = (errors < _MAX_POSITIVE_ERROR) | (errors > _MIN_NEGATIVE_ERROR)
    gain, bias = fit_logistic_regression(
        predictions.mean(axis=0)[is_unambiguous, None], errors[is_unambiguous] < _MAX_POSITIVE_ERROR, 0.02
    ).tolist()
    level = ConfidenceLevel(search, weights[:, :-1].copy(), weights[:, -1].copy(), gain, bias)
    # The final constraint precedes this level, so that it scores the points that are reported.
    return map_schedules(
        replace(model, levels=(*model.levels, level)),
        lambda old: Schedule((*old.stages, Stage(len(model.levels), old.final_constraint))),
    )


def _train_point_classifier(
    is_first_fold: Mask, examples: tuple[Floats, Mask, Mask]
) -> tuple[Doubles, Doubles]:
    """Return a point's weights, and each example's prediction under two-fold cross-validation."""
    descriptors, is_correct, is_labelled = examples
    weights, predictions = np.zeros(descriptors.shape[1] + 1), np.empty(len(descriptors))
    for is_training in (is_first_fold, ~is_first_fold):
        fitted = fit_logistic_regression(
            descriptors[is_training & is_labelled], is_correct[is_training & is_labelled], _RIDGE
        )
        predictions[~is_training] = compute_sigmoid(descriptors[~is_training] @ fitted[:-1] + fitted[-1])
        weights += fitted / 2
    return weights, predictions


def fit_logistic_regression(features: np.ndarray, labels: np.ndarray, ridge: float) -> Doubles:
    """Return (d + 1,) weights for (m, d) features, the bias last, by Newton's method."""
    center = features.sum(axis=0) / max(len(features), 1)
    rows = np.column_stack([features - center, np.ones(len(features))])
    weights, penalty = np.zeros(rows.shape[1]), np.append(np.full(len(center), ridge), 0.01)
    for _ in range(20):
        probabilities = compute_sigmoid(rows @ weights)
        scaled = rows * np.sqrt(probabilities * (1 - probabilities))[:, None]
        gradient = rows.T @ (labels - probabilities) - penalty * weights
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalty), gradient)
        weights += step
        if step @ gradient < 0.05:
            break
    weights[-1] -= weights[:-1] @ center
    return weights


def _generate_examples(
    model: Model, search: LocalSearch, task: tuple[tuple[int, int], list[_Scene]]
) -> list[_FitExample]:
    rng, point_count = np.random.default_rng(task[0]), model.scheme.point_count
    config = replace(MILD_AUGMENTATION, occlusion=0.3, truncation=0.075)
    augmenter = Augmenter(
        model.scheme, _AUGMENTED_OBJECT_SIZE, config, rng, [scene.background for scene in task[1]]
    )

    def run_fit(
        image: Image, start: Points, ground_truth: Points | None, visible: Floats | float = 1.0
    ) -> _FitExample:
        sampler = ImageSampler(image)
        points = run_schedule(model, sampler, start, model.cold).points
        errors = np.full(point_count, np.inf)
        if ground_truth is not None:
            errors = np.linalg.norm(points - ground_truth, axis=1) / compute_bounding_box(ground_truth).size
        is_correct, is_labelled = (errors < _MAX_POINT_ERROR) & (visible > 0), ~np.isnan(errors)
        descriptors = compute_descriptors(search, sampler, points)
        return _FitExample(descriptors, is_correct, is_labelled, float(errors[is_labelled].mean()))

    def perturb_shape(points: Points, amount: float) -> Points:
        x, y, scale, angle = rng.normal(0, amount, 4)
        size = compute_bounding_box(points).size
        return transform_about_centroid(points, (x * size, y * size), np.exp(scale), angle)

    def sample_random_start(image: Image) -> Points:
        size, (y, x) = min(image.shape) * rng.uniform(0.2, 0.8), rng.uniform(0.1, 0.9, 2) * image.shape
        return perturb_shape(
            initialize_shape_from_box(model, Box(x - size / 2, y - size / 2, size, size)), 0.1
        )

    examples, mean = [], model.shape_model.mean
    for sample, is_labelled, background in task[1]:
        augmented = augmenter.augment_sample(TrainingSample.from_labels(sample.image, sample.points))
        ground_truth, visible = np.where(is_labelled[:, None], augmented.points, np.nan), augmented.visible
        start = apply_similarity(estimate_similarity(mean, augmented.points), mean)
        examples.append(run_fit(augmented.image, perturb_shape(start, 0.02), ground_truth, visible))
        examples.append(run_fit(augmented.image, perturb_shape(start, 0.25), ground_truth, visible))
        if rng.random() < 0.05:  # a uniform frame
            background = np.full((64, 64), rng.integers(256), np.uint8)
        if rng.random() < 0.5:
            background = degrade_image(background, min(background.shape) / 2, rng)
        examples.append(run_fit(background, sample_random_start(background), None))
    return examples


def _shuffle_tiles(image: Image, rng: np.random.Generator) -> Image:
    """Return a background made of random rotated tiles, for an image that the object fills."""
    side = max(min(image.shape) // 5, 1)
    corners = rng.integers(np.array(image.shape) - side + 1, size=(6, 6, 2))
    tiles = [
        [np.rot90(image[y : y + side, x : x + side], int(rng.integers(4))) for y, x in row] for row in corners
    ]
    return np.block(tiles)
