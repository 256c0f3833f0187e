"""A regression level's network in JAX: its loss, and its export to the layers that the kernels run."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from asm.appearance.features import FEATURE_COUNT
from asm.appearance.quantized_mlp import QuantizedLinear
from asm.training.config import RegressionLevelConfig
from asm.training.optimizer import Statistics, TrainState, Weights, apply_normalized_relu, initialize_layer
from asm.training.regression.level_sampler import FEATURE_SCALE

MOVE_UNIT = 0.03  # object sizes, so that outputs are of order 1
_FEATURE_MEAN = 0.75
_MIRROR_BIAS_UNIT = 0.002  # small, so that plain and mirrored labels share all that they can
_AUXILIARY_WEIGHT = 0.3
# Errors, in object sizes, at which a point and a whole fit earn a confidence of one half.
_POINT_TOLERANCE, _FIT_TOLERANCE = 0.07, 0.1


def initialize_weights(
    config: RegressionLevelConfig, point_count: int, parameter_count: int, rng: np.random.Generator
) -> Weights:
    local, hidden = point_count * config.local_width, config.hidden_width
    return {
        **initialize_layer(
            "local", (point_count, config.local_width, FEATURE_COUNT), 4 * FEATURE_COUNT, local, rng
        ),
        **initialize_layer("first", (local + parameter_count, hidden), local, hidden, rng),
        **initialize_layer("second", (hidden + parameter_count, hidden), hidden, hidden, rng),
        "last.weights": np.zeros((hidden + parameter_count, 3 * point_count + 3), np.float32),
        "last.bias": np.zeros(3 * point_count + 3, np.float32),
        "mirror.weights": np.zeros((hidden + parameter_count, 2 * point_count), np.float32),
        "mirror.bias": np.zeros(2 * point_count, np.float32),
    }


@jax.custom_vjp
def _apply_local_layer(features: Any, weights: Any) -> Any:
    return jnp.einsum("pbf,plf->pbl", features, weights)


def _compute_local_gradient(features: Any, gradient: Any) -> tuple[None, Any]:
    # Without the barrier the compiler transposes the features, which are the largest array by far.
    return None, jax.lax.optimization_barrier(gradient.transpose(0, 2, 1)) @ features


_apply_local_layer.defvjp(
    lambda features, weights: (_apply_local_layer(features, weights), features), _compute_local_gradient
)


def forward(
    weights: Weights, features: Any, parameters: Any, statistics: Statistics, dropout: Any = 1.0
) -> Any:
    """The outputs for (batch, m, FEATURE_COUNT) features, and the bias of the moves in mirrored labels.

    Annotators err toward one side, and mirroring reverses that error, so it is learned apart and discarded.
    """
    local = _apply_local_layer(features.transpose(1, 0, 2) - _FEATURE_MEAN, weights["local.weights"])
    values = apply_normalized_relu(
        "local", local.transpose(1, 0, 2).reshape(len(parameters), -1), weights, statistics
    )
    values = jnp.concatenate([values * dropout, parameters], axis=1)
    for name in ("first", "second"):
        values = apply_normalized_relu(name, values @ weights[f"{name}.weights"], weights, statistics)
        values = jnp.concatenate([values, parameters], axis=1)
    return tuple(values @ weights[f"{name}.weights"] + weights[f"{name}.bias"] for name in ("last", "mirror"))


def compute_loss(
    config: RegressionLevelConfig,
    dropout_masks: Any,
    scores_fit: bool,
    weights: Weights,
    batch: dict[str, Any],
) -> Any:
    """`batch` has the arrays of `LevelSampler`. Each step reads other rows of `dropout_masks`."""
    statistics: Statistics = {}
    count, point_count = batch["visible"].shape
    dropout = jax.lax.dynamic_slice_in_dim(
        dropout_masks, batch["row"][0] % (len(dropout_masks) - count), count
    )
    features = batch["features"].astype(jnp.float32) / FEATURE_SCALE
    outputs, mirror_bias = forward(weights, features, batch["parameters"], statistics, dropout)
    moves = (
        MOVE_UNIT * outputs[:, : 2 * point_count]
        + _MIRROR_BIAS_UNIT * mirror_bias * batch["is_mirrored"][:, None]
    )
    point_logits, fit_logit = outputs[:, 2 * point_count : 3 * point_count], outputs[:, 3 * point_count]
    errors, point_weights = (
        _compute_length(moves.reshape(count, point_count, 2) - batch["moves"]),
        batch["weights"],
    )
    auxiliary_errors = (
        _compute_length(MOVE_UNIT * outputs[:, -2:] - batch["auxiliary"]) * batch["auxiliary_weight"]
    )
    regression_loss = batch["move_weight"] * (
        (errors * point_weights).mean(axis=1) + _AUXILIARY_WEIGHT * auxiliary_errors
    )

    errors = jax.lax.stop_gradient(errors)
    point_targets = batch["visible"] * jax.nn.sigmoid(6 * (1 - errors / _POINT_TOLERANCE))
    # Occluded points are uncertain in a good fit too, so they count less toward its error.
    error_weights = point_weights * (0.2 + batch["visible"]) + 1e-6
    fit_targets = jax.nn.sigmoid(10 * (1 - jnp.average(errors, 1, error_weights) / _FIT_TOLERANCE))
    fit_targets *= jnp.clip(8 * batch["visible"].mean(axis=1) - 1, 0, 1)
    confidence_loss = (optax.sigmoid_binary_cross_entropy(point_logits, point_targets) * point_weights).mean(
        axis=1
    )
    confidence_loss += (
        scores_fit * optax.sigmoid_binary_cross_entropy(fit_logit, fit_targets) * (2 - fit_targets)
    )
    losses = jnp.stack([regression_loss.mean() / MOVE_UNIT, confidence_loss.mean()])
    return losses[0] + config.confidence_loss_weight * losses[1], (statistics, losses)


def _compute_length(vectors: Any) -> Any:
    return jnp.sqrt((vectors**2).sum(axis=-1) + 1e-6)


def export_layers(state: TrainState, resolution: float) -> tuple[QuantizedLinear, ...]:
    """Layers whose moves are in the level's pixels, with normalization folded in."""
    weights, gain, bias = state.fold_normalization("local")
    weights = weights.reshape(-1, FEATURE_COUNT) * gain[:, None]
    # The offset is that of the rounded weights, so that rounding errs only on the features' variation.
    rounded = QuantizedLinear.quantize(weights, bias)
    offset = rounded.weights.sum(axis=1).ravel() * rounded.scales * _FEATURE_MEAN
    layers = [replace(rounded, bias=(bias - offset).astype(np.float32))]
    for name in ("first", "second"):
        weights, gain, bias = state.fold_normalization(name)
        layers.append(QuantizedLinear.quantize((weights * gain).T, bias))
    weights, bias = (np.asarray(state.weights[f"last.{name}"]) for name in ("weights", "bias"))
    units = np.full(len(bias), MOVE_UNIT * resolution)
    units[2 * (len(bias) // 3 - 1) : -2] = 1
    return (*layers, QuantizedLinear.quantize((weights * units).T, bias * units))
