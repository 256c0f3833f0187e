"""Trains the regression levels side by side, so that each learns from the errors of the one before."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from asm.appearance.regression import RegressionLevel
from asm.detection.cnn import CnnDetector
from asm.model import Model, Schedule, Stage
from asm.progress import Progress, ignore_progress
from asm.shape_model import ShapeModel
from asm.training.config import RegressionConfig, get_step_count
from asm.training.optimizer import TrainState
from asm.training.regression.batch_sampler import CascadeSampler
from asm.training.regression.level_sampler import PARAMETER_COUNT, LevelSampler
from asm.training.regression.network import compute_loss, export_layers, initialize_weights
from asm.training.replay import ReplayTrainer
from asm.training.sample_source import TrainingData, as_complex
from asm.training.shards import stream_shards

_MAX_SHAPE_COUNT = 4000  # drawn for the shape model
_RETRY_ANGLES = (0.0, -0.5, 0.5, math.pi, -math.pi / 2, math.pi / 2)
_ABORT_THRESHOLD = 0.03  # the confidence below which a search from a detector's box may stop
_VISIBILITY_EXPONENT = 0.25  # a fit with half its points occluded keeps 84% of its confidence


@threadpool_limits.wrap(1)  # idle BLAS threads spin, on the core that the networks need
def train_regression(
    data: TrainingData,
    config: RegressionConfig,
    *,
    detector: CnnDetector | None = None,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> Model:
    """The confidence learns to reject the false boxes of `detector`. `jobs` processes generate examples."""
    rng, point_count = np.random.default_rng(seed), data.scheme.point_count
    shard_count = math.ceil(get_step_count(config.steps, data.sample_count) / config.reuse)
    shapes, auxiliary_count = [], 0
    for _ in range(min(20 * data.sample_count, _MAX_SHAPE_COUNT)):
        sample = data.source.draw_sample(rng)
        shapes.append(sample.points[:point_count])
        auxiliary_count = max(auxiliary_count, len(sample.points) - point_count)
    shape_model = ShapeModel.from_shapes(np.stack(shapes), 0.9995)
    sampler = CascadeSampler(data, config, shape_model, as_complex(np.stack(shapes)), detector)
    states = [_create_train_state(level, config, shard_count * config.reuse, rng) for level in sampler.levels]
    trainers = [
        ReplayTrainer(state, _get_batch_size(level, config), config.reuse, shard_count, rng)
        for level, state in zip(sampler.levels, states, strict=True)
    ]

    def export_levels() -> tuple[RegressionLevel, ...]:
        return tuple(
            RegressionLevel(
                level.reference,
                level.indices,
                level.basis,
                export_layers(state, level.config.resolution),
                level.detail is not None and level.detail < auxiliary_count,
                _VISIBILITY_EXPONENT,
            )
            for level, state in zip(sampler.levels, states, strict=True)
        )

    for done, shard in enumerate(
        stream_shards(sampler.generate_shard, export_levels, shard_count, seed, jobs), 1
    ):
        for index, trainer in enumerate(trainers):
            prefix = f"{index}."
            trainer.train_on_shard(
                {key.removeprefix(prefix): shard[key] for key in shard if key.startswith(prefix)}
            )
        progress("levels", done * config.reuse, shard_count * config.reuse)
    schedules = _build_schedules(sampler.levels)
    return Model(
        "regression", data.scheme, shape_model, export_levels(), *schedules, retry_angles=_RETRY_ANGLES
    )


def _get_batch_size(level: LevelSampler, config: RegressionConfig) -> int:
    return config.batch if level.detail is None else config.batch // 2


def _create_train_state(
    level: LevelSampler, config: RegressionConfig, steps: int, rng: np.random.Generator
) -> TrainState:
    point_count = len(level.indices)
    is_kept = rng.random((config.batch + 509, point_count * level.config.local_width)) >= config.dropout
    loss = partial(compute_loss, level.config, is_kept / np.float32(1 - config.dropout), level.detail is None)
    weights = initialize_weights(level.config, point_count, PARAMETER_COUNT, rng)
    return TrainState(weights, loss, steps, config.learning_rate, config.weight_decay)


def _build_schedules(levels: Sequence[LevelSampler]) -> tuple[Schedule, Schedule, Schedule]:
    whole = [(index, level.constraint) for index, level in enumerate(levels) if level.detail is None]
    details = [Stage(index, None) for index in range(len(whole), len(levels))]
    cold = [Stage(index, constraint, 2, _ABORT_THRESHOLD) for index, constraint in whole]
    warm = [Stage(index, constraint) for index, constraint in whole[-2:]]
    return Schedule((*cold, *details)), Schedule((*warm, *details)), Schedule((warm[-1], *details))
