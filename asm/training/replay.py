"""Gradient descent on batches drawn from the latest shards, which stay on the training device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from asm.training.optimizer import TrainState
from asm.training.shards import Shard

_MAX_CAPACITY = 128  # shards
_CAPACITY_FRACTION = 0.02  # of all shards, so that examples from early snapshots expire in a short training


class ReplayTrainer:
    """Each shard enters a ring buffer, and is followed by `reuse` passes' worth of updates."""

    def __init__(self, state: TrainState, batch: int, reuse: int, shard_count: int, rng: np.random.Generator):
        self._state, self._batch, self._reuse, self._rng = state, batch, reuse, rng
        self._capacity = int(np.clip(_CAPACITY_FRACTION * shard_count, 4, _MAX_CAPACITY))
        self._buffer: dict[str, Any] = {}
        self._shard_index = 0

        def train(variables: Any, buffer: Any, shard: Any, offset: Any, indices: Any, momentum: Any) -> Any:
            buffer = {
                name: jax.lax.dynamic_update_slice_in_dim(buffer[name], shard[name], offset, 0)
                for name in shard
            }

            def run_step(variables: tuple[Any, Any, Any], rows: Any) -> Any:
                batch = {name: array[rows] for name, array in buffer.items()} | {"row": rows}
                *updated, outputs = state.compute_update(*variables, batch, momentum)
                return tuple(updated), outputs

            # On a CPU, convolutions inside a loop lose their fast implementation.
            variables, outputs = jax.lax.scan(
                run_step, variables, indices, unroll=jax.default_backend() == "cpu"
            )
            return variables, buffer, outputs.mean(axis=0)

        self._train = jax.jit(train, donate_argnums=(0, 1))
        self.metrics: Any = None
        """The mean of the loss function's extra output over the latest updates."""

    def train_on_shard(self, shard: Shard) -> None:
        """Returns before the updates finish, so that the caller can generate the next shard meanwhile."""
        jax.block_until_ready(self.metrics)
        row_count = len(next(iter(shard.values())))
        if not self._buffer:
            self._buffer = {
                name: jnp.zeros((self._capacity * row_count, *array.shape[1:]), array.dtype)
                for name, array in shard.items()
            }
        offset = self._shard_index % self._capacity * row_count
        self._shard_index += 1
        filled = min(self._shard_index, self._capacity) * row_count
        indices = self._rng.integers(filled, size=(self._reuse, self._batch), dtype=np.int32)
        self._state.variables, self._buffer, self.metrics = self._train(
            self._state.variables, self._buffer, shard, offset, indices, max(1 / self._shard_index, 0.02)
        )
