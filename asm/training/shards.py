"""Training examples made on worker processes, in shards, from a recent snapshot of the model.

A shard depends only on the seed, its index and its snapshot, so the number of workers changes nothing.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from asm.parallel import imap_jobs

Shard = dict[str, np.ndarray]
"""Arrays by name, with one row for each example. Every shard of a stream has the same shapes."""

_MAX_LOOKAHEAD = 32
_SNAPSHOT_COUNT = 150


def stream_shards(
    generate_shard: Callable[[Any, np.random.Generator], Shard],
    take_snapshot: Callable[[], Any],
    count: int,
    seed: int,
    jobs: int,
) -> Iterator[Shard]:
    """Yield `count` results of `generate_shard(snapshot, rng)`. Each is valid until two more are taken."""
    lookahead = min(count // 100 + 1, _MAX_LOOKAHEAD)
    snapshot_interval = count // _SNAPSHOT_COUNT + 1
    first = generate_shard(take_snapshot(), np.random.default_rng([seed, 0]))  # compiles for the workers too
    yield first
    with TemporaryDirectory(prefix="asmtrack-", ignore_cleanup_errors=True) as directory:
        dtype = np.dtype([(name, array.dtype, array.shape) for name, array in first.items()], align=True)
        slots = np.memmap(Path(directory, "shards"), dtype, "w+", shape=lookahead + 3)
        writer = _ShardWriter(generate_shard, seed, Path(directory, "shards"), dtype)

        def list_tasks() -> Iterator[tuple[int, Path]]:
            for index in range(1, count):
                if (index - 1) % snapshot_interval == 0:
                    path = Path(directory, f"snapshot-{index}")
                    path.write_bytes(pickle.dumps(take_snapshot()))
                yield index, path

        with closing(imap_jobs(writer, list_tasks(), min(jobs, lookahead + 1), lookahead)) as written:
            for slot in written:
                yield {name: np.asarray(slots[name][slot]) for name in first}


class _ShardWriter:
    """Writes shards to a ring of slots in a mapped file: they are too large for a pipe."""

    def __init__(self, generate_shard: Callable[..., Shard], seed: int, path: Path, dtype: np.dtype) -> None:
        self._generate_shard, self._seed, self._path, self._dtype = generate_shard, seed, path, dtype
        self._snapshot_path: Path | None = None

    @cached_property
    def _slots(self) -> np.ndarray:
        cv2.setNumThreads(1)  # the images are too small to share between threads
        return np.memmap(self._path, self._dtype, "r+")

    def __call__(self, task: tuple[int, Path]) -> int:
        index, snapshot_path = task
        if snapshot_path != self._snapshot_path:
            self._snapshot, self._snapshot_path = pickle.loads(snapshot_path.read_bytes()), snapshot_path
        slot = index % len(self._slots)
        for name, array in self._generate_shard(
            self._snapshot, np.random.default_rng([self._seed, index])
        ).items():
            self._slots[name][slot] = array
        return slot
