"""Trains an AdaBoosted histogram classifier per point and level."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from asm.appearance.boosted import (
    BoostedLevel,
    Quantized,
    compute_crop_radius,
    quantize_profiles,
    sample_search_windows,
)
from asm.appearance.local_search import LocalSearch, build_search_offsets
from asm.arrays import Floats, Image, Indices, Mask
from asm.datasets.dataset import Dataset
from asm.model import Model
from asm.parallel import map_jobs
from asm.progress import Progress, ignore_progress
from asm.training.classical.adaboost import train_adaboost
from asm.training.classical.common import ClassicalTrainingSet, SampleBatch
from asm.training.classical.confidence import add_confidence_level
from asm.training.classical_settings import BoostedConfig

_MIN_NEGATIVE_DISTANCE = 2.0  # pixels of the level


def train_boosted(
    dataset: Dataset,
    config: BoostedConfig,
    *,
    backgrounds: Sequence[Image] = (),
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> Model:
    """Train a boosted model and its confidence. `backgrounds` are grayscale images without the object."""
    model = train_boosted_search(dataset, config, seed=seed, jobs=jobs, progress=progress)
    return add_confidence_level(model, dataset, backgrounds, config.scenes, seed, jobs, progress)


def train_boosted_search(
    dataset: Dataset,
    config: BoostedConfig,
    *,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> Model:
    """Train the search levels alone, so that fits have no confidence."""
    training_set, point_count = ClassicalTrainingSet(dataset, config, seed), dataset.scheme.point_count
    depths = range(config.levels)[::-1]
    searches = [training_set.create_search(depth, config.length) for depth in depths]
    batches = map_jobs(
        partial(_extract_profiles, searches, config),
        training_set.batches,
        jobs,
        task="Profiles",
        progress=progress,
    )
    tasks = [
        ((seed, k), [batch[k] for batch in batches], training_set.is_labelled[k % point_count])
        for k in range(len(searches) * point_count)
    ]
    classifiers = map_jobs(
        partial(_train_classifier, config), tasks, jobs, task="Classifiers", progress=progress
    )
    feature_indices, bin_scores = (
        np.split(np.stack(parts), len(searches)) for parts in zip(*classifiers, strict=True)
    )
    levels = [
        BoostedLevel(
            search,
            feature_indices[k],
            bin_scores[k],
            config.length,
            config.width,
            config.sideways,
            config.no_move,
        )
        for k, search in enumerate(searches)
    ]
    return training_set.build_model("boosted", levels, depths)


def _extract_profiles(searches: list[LocalSearch], config: BoostedConfig, batch: SampleBatch) -> Quantized:
    """Return (levels * n, m, 1 + negatives, d): the profile at each label, then at offsets from it."""
    rng, point_count = np.random.default_rng((*batch.seed, 1)), len(searches[0].reference)
    sides = (config.length, config.width, config.sideways)
    negative_offsets = build_search_offsets(1, config.length, config.sideways)[0]
    negative_offsets = negative_offsets[np.hypot(*negative_offsets.T) >= _MIN_NEGATIVE_DISTANCE]
    weights = 1 / np.hypot(*negative_offsets.T)  # near offsets are the hard negatives
    shape = (len(batch.samples), len(searches), point_count, 1 + config.negatives)
    offsets = negative_offsets[rng.choice(len(negative_offsets), shape, p=weights / weights.sum())]
    offsets[..., 0, :] = 0
    profiles = np.empty(
        (len(searches), point_count, shape[0], shape[3], config.length * config.width), np.uint8
    )
    for k, (sampler, points, guides) in enumerate(batch.generate_examples(range(len(searches))[::-1])):
        for level, search in enumerate(searches):
            windows = sample_search_windows(
                search.extract_crop(sampler, points, compute_crop_radius(*sides), guides[level]), *sides
            )
            profiles[level, :, k] = quantize_profiles(windows, offsets[k, level], config.width, config.length)
    return profiles.reshape(-1, *profiles.shape[2:])


def _train_classifier(
    config: BoostedConfig, task: tuple[tuple[int, int], list[Quantized], Mask]
) -> tuple[Indices, Floats]:
    seed, profiles = task[0], np.concatenate(task[1])[task[2]]
    negatives = profiles[:, 1:].reshape(-1, profiles.shape[2])
    return train_adaboost(
        profiles[:, 0], negatives, config.rounds, config.triples, np.random.default_rng(seed)
    )
