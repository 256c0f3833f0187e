"""Gives each chunk of rows the context that a look-ahead operation needs, one track at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from asm.arrays import Indices
from tracker.offline.row_store import Rows
from tracker.schema import NO_FACE

MAX_FRAME_INTERVAL = 0.5
"""Seconds between two frames beyond which they are unrelated."""


def iter_neighborhoods[Chunk](chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk | None, Chunk, Chunk | None]]:
    """Yield (previous, current, next) for each chunk, with None beyond the ends."""
    previous = current = None
    for following in chain(chunks, [None]):
        if current is not None:
            yield previous, current, following
        previous, current = current, following


def prefetch_chunks[Chunk](chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Yield `chunks`, computing each next one on a thread while the caller uses the current one."""
    with ThreadPoolExecutor(1, "asmtrack-second-pass") as executor:
        future = executor.submit(next, chunks, None)
        while (chunk := future.result()) is not None:
            future = executor.submit(next, chunks, None)
            yield chunk


def group_rows(keys: np.ndarray) -> Iterator[tuple[int, Indices]]:
    """Yield each face or person id in `keys` with its indices, in ascending order. Skip `NO_FACE`."""
    order = np.argsort(keys, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(indices) and (key := int(keys[indices[0]])) != NO_FACE:
            yield key, indices


def iter_runs(rows: Rows) -> Iterator[Indices]:
    """Yield the row indices of each uninterrupted run of frames of one face."""
    frames, timestamps = rows["frame"], rows["timestamp"]
    for _, indices in group_rows(rows["face_id"]):
        intervals = np.diff(timestamps[indices])
        is_continuous = (np.diff(frames[indices]) == 1) & (intervals > 0) & (intervals < MAX_FRAME_INTERVAL)
        yield from np.split(indices, np.flatnonzero(~is_continuous) + 1)
