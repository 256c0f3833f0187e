"""Each person's neutral face, from a sample of all their frames."""

import math
from collections.abc import Callable

import numpy as np

from tracker.face.neutral import Neutral
from tracker.offline.recording import Recording
from tracker.offline.row_store import Rows
from tracker.offline.windows import group_rows

MAX_SAMPLE_SIZE = 256
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def estimate_neutrals(recording: Recording, estimate: Callable[[Rows], Neutral]) -> dict[int, Neutral]:
    """Map each person id to `estimate` of their sample, which is held only until their last frame."""
    neutrals: dict[int, Neutral] = {}
    samples: dict[int, Rows] = {}
    for chunk in recording.iter_chunks():
        for person_id, indices in group_rows(chunk["person_id"]):
            rows = chunk[indices[_select_sample(chunk["frame"][indices])]]
            rows = np.concatenate([samples.get(person_id, rows[:0]), rows], dtype=rows.dtype)
            samples[person_id] = rows[_select_sample(rows["frame"])]
        end_time = chunk["timestamp"][-1]
        for person_id in [key for key in samples if recording.last_times.get(key, math.inf) < end_time]:
            neutrals[person_id] = estimate(samples.pop(person_id))
    return neutrals | {person_id: estimate(rows) for person_id, rows in samples.items()}


def _select_sample(frames: np.ndarray) -> np.ndarray:
    """Ascending indices of the frames that come first in a low-discrepancy order.

    They are evenly spread, and nearly the same ones when the recording is trimmed.
    """
    return np.sort(np.argsort(frames * _GOLDEN_RATIO % 1)[:MAX_SAMPLE_SIZE])
