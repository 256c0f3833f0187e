"""Trains 1-D and 2-D profiles: a mean and a covariance per point and level."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from asm.appearance.base import Level
from asm.appearance.local_search import LocalSearch
from asm.appearance.profile import (
    LowRankGaussians,
    ProfileLevel1D,
    ProfileLevel2D,
    compute_gradients_1d,
    compute_gradients_2d,
    normalize_profiles,
)
from asm.arrays import Doubles, Floats, Image, Mask
from asm.datasets.dataset import Dataset
from asm.model import Model
from asm.parallel import map_jobs
from asm.progress import Progress, ignore_progress
from asm.training.classical.common import ClassicalTrainingSet, SampleBatch
from asm.training.classical.confidence import add_confidence_level
from asm.training.classical_settings import ProfileConfig

_BACKGROUND_RADIUS = 4.0  # pixels of the level
_RIDGE = 0.01  # of the mean variance; keeps a covariance from few images invertible


class _LevelSpec(NamedTuple):
    search: LocalSearch
    length: int
    is_2d: bool
    depth: int


def train_profile(
    dataset: Dataset,
    config: ProfileConfig,
    *,
    backgrounds: Sequence[Image] = (),
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> Model:
    """Train a profile model and its confidence. `backgrounds` are grayscale images without the object."""
    model = train_profile_search(dataset, config, seed=seed, jobs=jobs, progress=progress)
    return add_confidence_level(model, dataset, backgrounds, config.scenes, seed, jobs, progress)


def train_profile_search(
    dataset: Dataset,
    config: ProfileConfig,
    *,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> Model:
    """Train the search levels alone, so that fits have no confidence."""
    training_set = ClassicalTrainingSet(dataset, config, seed)
    kinds = ((config.levels_1d, config.length_1d, False), (config.levels_2d, config.length_2d, True))
    specs = [
        _LevelSpec(
            training_set.create_search(level, length, (length if is_2d else 1) / 4),
            length,
            is_2d,
            level,
        )
        for level in reversed(range(max(config.levels_1d, config.levels_2d)))
        for count, length, is_2d in kinds
        if level < count
    ]
    batches = map_jobs(
        partial(_extract_profiles, specs, config.contrast),
        training_set.batches,
        jobs,
        task="Profiles",
        progress=progress,
    )
    fit_level = partial(_fit_point_gaussians, config.rank, training_set.is_labelled)
    tasks = [[batch[k] for batch in batches] for k in range(len(batches[0]))]
    fitted = iter(map_jobs(fit_level, tasks, jobs, task="Covariances", progress=progress))
    levels: list[Level] = []
    for search, length, is_2d, _ in specs:
        foreground, background = next(fitted), next(fitted) if config.contrast else None
        if is_2d:
            levels.append(
                ProfileLevel2D(search, foreground, background, length, config.reach_2d, config.along_whisker)
            )
        else:
            levels.append(ProfileLevel1D(search, foreground, background, length, config.reach_1d))
    return training_set.build_model("profile", levels, [spec.depth for spec in specs])


def _extract_profiles(specs: list[_LevelSpec], contrast: bool, batch: SampleBatch) -> list[np.ndarray]:
    """Return for each level (n, m, d) profiles at the labels and, with `contrast`, others around them."""
    examples, rng = (
        list(batch.generate_examples([spec.depth for spec in specs])),
        np.random.default_rng((*batch.seed, 1)),
    )
    results = []
    for k, (search, length, is_2d, _) in enumerate(specs):
        foreground, background = [], []
        for sampler, points, guides in examples:
            crop = search.extract_crop(sampler, points, length / 2 + _BACKGROUND_RADIUS, guides[k])
            gradients = compute_gradients_2d if is_2d else compute_gradients_1d
            foreground.append(normalize_profiles(gradients(crop, length)))
            if contrast:
                shifts = rng.uniform(-_BACKGROUND_RADIUS, _BACKGROUND_RADIUS, points.shape)
                shifted = crop.points + (shifts if is_2d else shifts[:, :1] * crop.normals)
                background.append(normalize_profiles(gradients(replace(crop, points=shifted), length)))
        results += [
            np.stack(profiles, axis=1).astype(np.float16) for profiles in (foreground, background) if profiles
        ]
    return results


def _fit_point_gaussians(rank: int, is_labelled: Mask, batches: list[np.ndarray]) -> LowRankGaussians:
    by_point = zip(zip(*batches, strict=True), is_labelled, strict=True)
    fitted = [fit_gaussian(np.concatenate(parts)[mask], rank) for parts, mask in by_point]
    return LowRankGaussians(*(np.array(arrays, np.float32) for arrays in zip(*fitted, strict=True)))


def fit_gaussian(profiles: np.ndarray, rank: int) -> tuple[Floats, Doubles, float]:
    """Return the mean, axes and precision of (m, d) profiles, as `LowRankGaussians` holds them.

    The covariance keeps its `rank` leading eigenvectors; the other directions get their mean variance.
    """
    centered = profiles.astype(np.float32)
    mean = centered.mean(axis=0)
    centered -= mean
    variances, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64) / len(centered))
    variances = variances.clip(0) + _RIDGE * variances.mean() + 1e-6
    dropped_count = max(len(mean) - rank, 1)  # dropping one is exact, since its variance is then the mean
    precision = 1 / variances[:dropped_count].mean()
    return (
        mean,
        (axes[:, dropped_count:] * np.sqrt((precision - 1 / variances[dropped_count:]).clip(0))).T,
        precision,
    )
