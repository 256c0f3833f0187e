"""Trains the detector on objects pasted into backgrounds, and on the false boxes that it finds."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from asm.detection.cnn import CELL, MEAN_SIZE, OUTPUT_COUNT, CnnDetector
from asm.detection.convolution import LANES, Conv2d
from asm.geometry import align_procrustes
from asm.progress import Progress, ignore_progress
from asm.training.config import DetectorConfig, get_step_count
from asm.training.detector.sampler import PATCH_SCALE, PATCH_SIDE, SIZE_TOLERANCE, DetectorPatchSampler
from asm.training.optimizer import Statistics, TrainState, Weights, apply_normalized_relu, initialize_layer
from asm.training.replay import ReplayTrainer
from asm.training.sample_source import TrainingData
from asm.training.shards import stream_shards

_CONTRAST_FLOOR = 1.0
_MEAN_SHAPE_COUNT = 300
_WEIGHT_DECAY = 0.03
_NEGATIVE_WEIGHT = 3.0  # frames hold far more background than patches do
_CALIBRATION_SCENE_COUNT = 200
_MAX_FALSE_POSITIVE_RATE = 3e-4  # of cells; each false box costs a search
_CELL_CENTERS = np.stack(np.meshgrid(*[np.arange(0, PATCH_SIDE, CELL)] * 2), axis=-1)
_GEOMETRY_WEIGHTS = np.array([0.5, 0.5, 1.5, 0.5, 0.5], np.float32)  # offset, log size, direction


def train_detector(
    data: TrainingData,
    config: DetectorConfig,
    *,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> CnnDetector:
    rng = np.random.default_rng(seed)
    shard_count = math.ceil(get_step_count(config.steps, data.sample_count) / config.reuse)
    shapes = [
        data.source.draw_sample(rng).points[: data.scheme.point_count] for _ in range(_MEAN_SHAPE_COUNT)
    ]
    sampler = DetectorPatchSampler(data, config, align_procrustes(np.stack(shapes))[0])
    steps = shard_count * config.reuse
    state = TrainState(
        initialize_weights(config, rng), compute_loss, steps, config.learning_rate, _WEIGHT_DECAY
    )
    trainer = ReplayTrainer(state, config.batch, config.reuse, shard_count, rng)
    shards = stream_shards(sampler.generate_shard, partial(export_detector, state), shard_count, seed, jobs)
    for done, shard in enumerate(shards, 1):
        trainer.train_on_shard(shard)
        progress("detector", done * config.reuse, steps)
    return _calibrate_scores(export_detector(state), sampler, rng)


def _calibrate_scores(
    detector: CnnDetector, sampler: DetectorPatchSampler, rng: np.random.Generator
) -> CnnDetector:
    """Lower all logits until few enough cells of the backgrounds exceed the threshold."""
    logits = [
        detector.forward(sampler.draw_negative_scene(rng))[..., 0] for _ in range(_CALIBRATION_SCENE_COUNT)
    ]
    excess = np.quantile(logits, 1 - _MAX_FALSE_POSITIVE_RATE) - math.log(
        detector.threshold / (1 - detector.threshold)
    )
    *hidden, head = detector.layers
    bias = head.bias.copy()
    bias[0] -= max(excess, 0)
    return replace(detector, layers=(*hidden, replace(head, bias=bias)))


def initialize_weights(config: DetectorConfig, rng: np.random.Generator) -> Weights:
    weights: Weights = {}
    inputs = 1
    for index, outputs in enumerate(config.channels):
        side = {0: 4, 5: 1}.get(index, 3)
        weights |= initialize_layer(
            str(index), (side, side, inputs, outputs), side * side * inputs, outputs, rng
        )
        inputs = outputs
    bias = np.array([-4] + [0] * (OUTPUT_COUNT - 1), np.float32)
    return weights | {"head.weights": np.zeros((inputs, OUTPUT_COUNT), np.float32), "head.bias": bias}


def forward(weights: Weights, patches: Any, statistics: Statistics) -> Any:
    """(batch, rows, columns, OUTPUT_COUNT) outputs for (batch, height, width, 1) normalized patches."""
    values = patches
    for name, stride in _list_layers(weights):
        kernel = weights[f"{name}.weights"]
        padding = [(int(len(kernel) > 1),) * 2] * 2
        values = jax.lax.conv_general_dilated(
            values, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        values = apply_normalized_relu(name, values, weights, statistics)
    return values @ weights["head.weights"] + weights["head.bias"]


def compute_loss(weights: Weights, batch: dict[str, Any]) -> Any:
    statistics: Statistics = {}
    outputs = forward(weights, batch["patches"][..., None].astype(jnp.float32) / PATCH_SCALE, statistics)
    objects = batch["objects"][:, None, None]
    offsets, log_size = (objects[..., :2] - _CELL_CENTERS) / CELL, jnp.log(objects[..., 2] / MEAN_SIZE + 1e-3)
    distances = jnp.linalg.norm(offsets, axis=-1)
    is_positive = (distances < 0.75) & (abs(log_size) < SIZE_TOLERANCE)
    is_counted = is_positive | (distances > 1.4) | (abs(log_size) > SIZE_TOLERANCE + 0.35)
    targets = jnp.broadcast_arrays(
        *jnp.unstack(offsets, axis=-1), log_size, jnp.cos(objects[..., 3]), jnp.sin(objects[..., 3])
    )
    classification_loss = optax.sigmoid_binary_cross_entropy(outputs[..., 0], is_positive)
    classification_loss *= is_counted * jnp.where(is_positive, 1, _NEGATIVE_WEIGHT)
    regression_loss = (jnp.abs(outputs[..., 1:] - jnp.stack(targets, axis=-1)) * _GEOMETRY_WEIGHTS).sum(
        -1
    ) * is_positive
    losses = jnp.stack([classification_loss.sum(), regression_loss.sum()]) / len(outputs)
    return losses.sum(), (statistics, losses)


def export_detector(state: TrainState) -> CnnDetector:
    layers = []
    for name, stride in _list_layers(state.weights):
        weights, gain, bias = state.fold_normalization(name)
        layers.append(Conv2d(weights * gain, bias, stride))
    weights, bias = (np.asarray(state.weights[f"head.{name}"]) for name in ("weights", "bias"))
    padding = (0, LANES - len(bias))
    head = Conv2d(np.pad(weights, ((0, 0), padding))[None, None], np.pad(bias, padding), 1)
    return CnnDetector((*layers, head), contrast_floor=_CONTRAST_FLOOR)


def _list_layers(weights: Weights) -> list[tuple[str, int]]:
    """Each hidden layer's name and stride. The first three halve the resolution, down to one cell."""
    count = sum(name.endswith(".gain") for name in weights)
    return [(str(index), 2 if index < 3 else 1) for index in range(count)]
