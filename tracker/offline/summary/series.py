"""One person's rows as a time series, and statistics that are weighted by time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Doubles
from asm.errors import InputError
from tracker.offline.summary.columns import Rows

type Mask = NDArray[np.bool_]

MIN_GAP = 0.5
"""Seconds. A longer step between frames, if it is also over 3 median steps, is a gap in the recording."""


@dataclass(frozen=True)
class FrameTimes:
    """The distinct frames of a recording."""

    times: Doubles
    durations: Doubles
    """Seconds until the next frame; the median for the last frame and before a gap."""

    @classmethod
    def from_timestamps(cls, timestamps: Doubles) -> FrameTimes:
        times = np.unique(timestamps)
        steps = np.diff(times)
        median_step = float(np.median(steps)) if len(steps) else 0.0
        steps[steps > max(MIN_GAP, 3 * median_step)] = median_step
        return cls(times, np.append(steps, median_step))

    @property
    def start(self) -> float:
        return float(self.times[0])

    @property
    def end(self) -> float:
        return float(self.times[-1] + self.durations[-1])


@dataclass(frozen=True)
class PersonSeries:
    """The rows of one person, in time order."""

    person_id: int
    rows: Rows
    times: Doubles
    durations: Doubles

    def get_seconds(self, mask: Mask) -> float:
        """Return the total duration of the selected rows."""
        return float(self.durations[mask].sum())

    def compute_mean_and_sd(self, values: Doubles) -> tuple[float, float]:
        """Return the time-weighted mean and standard deviation of the known values, or NaNs."""
        is_known = ~np.isnan(values)
        if not is_known.any():
            return math.nan, math.nan
        weights, values = self.durations[is_known] + 1e-12, values[is_known]
        mean = np.average(values, weights=weights)
        return float(mean), math.sqrt(np.average((values - mean) ** 2, weights=weights))

    def split_continuous(self, mask: Mask) -> list[np.ndarray]:
        """Return the indices of each run of selected rows that has no gap and no change of track."""
        indices = np.flatnonzero(mask)
        gaps = self.times[indices[1:]] - (self.times + self.durations)[indices[:-1]]
        track_changes = np.abs(np.diff(self.rows["face_id"][indices])) > 0
        return np.split(indices, np.flatnonzero((gaps > 1e-6) | track_changes) + 1) if len(indices) else []


def split_people(rows: Rows, frames: FrameTimes) -> Iterator[PersonSeries]:
    """Group the rows with a face by `person_id`; without that column, by `face_id`."""
    id_column = next((name for name in ("person_id", "face_id") if rows.has_columns(name)), None)
    ids, timestamps = rows[id_column] if id_column else np.zeros(len(rows)), rows["timestamp"]
    has_face = ~np.isnan(ids) & (rows["success"] != 0)
    if not (id_column or rows.has_columns("success")):
        values = [column for name, column in rows.columns.items() if name not in ("frame", "timestamp")]
        has_face = ~np.isnan(values).all(axis=0) if values else has_face
    indices = np.flatnonzero(has_face)
    indices = indices[np.lexsort((timestamps[indices], ids[indices]))]
    for group in np.split(indices, np.flatnonzero(np.diff(ids[indices])) + 1) if len(indices) else []:
        person_id, times = int(ids[group[0]]), timestamps[group]
        if len(repeated := times[1:][np.diff(times) == 0]):
            raise InputError(
                f"{id_column or 'face'} {person_id} has several rows with timestamp {repeated[0]:g}: "
                "expected one recording in each file, with unrounded timestamps and its id columns"
            )
        durations = frames.durations[np.searchsorted(frames.times, times)]
        yield PersonSeries(person_id, rows.select_rows(group), times, durations)
