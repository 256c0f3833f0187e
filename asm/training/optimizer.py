"""What the trainers that use JAX share: batch normalization and the optimizer."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

Weights = dict[str, Any]
"""Arrays by name. Those whose names end in "weights" decay."""
Statistics = dict[str, Any]
"""The mean and variance that each normalized layer sees, by its name."""

_EPSILON = 1e-5


def initialize_layer(
    name: str, shape: tuple[int, ...], inputs: int, outputs: int, rng: np.random.Generator
) -> Weights:
    return {
        f"{name}.weights": rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(inputs)),
        f"{name}.gain": np.ones(outputs, np.float32),
        f"{name}.bias": np.zeros(outputs, np.float32),
    }


def apply_normalized_relu(name: str, values: Any, weights: Weights, statistics: Statistics) -> Any:
    """Normalize by the layer's known statistics, or by the batch's, which are then recorded; apply ReLU."""
    if name not in statistics:
        flat = values.reshape(-1, values.shape[-1])
        statistics[name] = jnp.stack([flat.mean(axis=0), flat.var(axis=0)])
    mean, variance = statistics[name]
    gain = weights[f"{name}.gain"] * jax.lax.rsqrt(variance + _EPSILON)
    return jax.nn.relu((values - mean) * gain + weights[f"{name}.bias"])


class TrainState:
    """Minimizes `loss(weights, batch)`, which returns (loss, (statistics, any further output))."""

    def __init__(self, weights: Weights, loss: Callable[..., Any], steps: int, rate: float, decay: float):
        schedule = optax.warmup_cosine_decay_schedule(rate / 25, rate, steps // 20 + 1, steps + 2)
        decay_mask = {name: name.endswith("weights") for name in weights}
        self._optimizer = optax.adamw(schedule, b2=0.98, weight_decay=decay, mask=decay_mask)
        self._loss = loss
        self.weights, self._optimizer_state = weights, jax.jit(self._optimizer.init)(weights)
        self.statistics: Statistics = {
            name.removesuffix(".gain"): np.zeros((2, len(gain)), np.float32)
            for name, gain in weights.items()
            if name.endswith(".gain")
        }
        self._update = jax.jit(self.compute_update, donate_argnums=(0, 1))
        self._step_count, self._outputs = 0, None

    @property
    def variables(self) -> tuple[Weights, Any, Statistics]:
        """The first three arguments and results of `compute_update`."""
        return self.weights, self._optimizer_state, self.statistics

    @variables.setter
    def variables(self, variables: tuple[Weights, Any, Statistics]) -> None:
        self.weights, self._optimizer_state, self.statistics = variables

    def compute_update(
        self, weights: Weights, state: Any, statistics: Statistics, batch: Any, momentum: Any
    ) -> Any:
        """One pure update. `momentum` is the batch's weight in the running statistics."""
        gradients, (latest, outputs) = jax.grad(self._loss, has_aux=True)(weights, batch)
        changes, state = self._optimizer.update(gradients, state, weights)
        statistics = {name: (1 - momentum) * statistics[name] + momentum * latest[name] for name in latest}
        return optax.apply_updates(weights, changes), state, statistics, outputs

    def step(self, batch: Any) -> Any:
        """Returns before the update is done, so that the caller makes a batch on the other core."""
        jax.block_until_ready(self._outputs)
        self._step_count += 1
        self.weights, self._optimizer_state, self.statistics, self._outputs = self._update(
            *self.variables, batch, max(1 / self._step_count, 0.03)
        )
        return self._outputs

    def fold_normalization(self, name: str) -> tuple[Any, Any, Any]:
        """A layer's weights, and the gain and bias for each output that replace its normalization."""
        mean, variance = np.asarray(self.statistics[name])
        gain = np.asarray(self.weights[f"{name}.gain"]) / np.sqrt(variance + _EPSILON)
        return (
            np.array(self.weights[f"{name}.weights"]),
            gain,
            np.asarray(self.weights[f"{name}.bias"]) - mean * gain,
        )
