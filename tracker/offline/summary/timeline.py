"""A person's timelines for the report, reduced to a fixed number of time bins of one character each."""

from collections.abc import Sequence

import numpy as np

from asm.arrays import Doubles, Indices
from tracker.offline.summary.columns import ACTION_UNIT_NAMES, EMOTION_COLUMNS, GAZE_COLUMNS
from tracker.offline.summary.events import GESTURES, Event, get_angle, get_smile_activity, get_unit_activity
from tracker.offline.summary.quality import FrameState
from tracker.offline.summary.series import FrameTimes, PersonSeries
from tracker.offline.summary.statistics import get_emotion_activity

MAX_BIN_COUNT = 200
MAX_UNIT_TIMELINES = 6
"""Only the most active action units get a timeline, to bound the report's size."""
# report.js decodes with the same values.
FIRST_CHARACTER, MAX_LEVEL, UNKNOWN_CHARACTER = ord("?"), 60, ord(" ")
MAX_ANGLE = 60.0


def build_timelines(
    person: PersonSeries, frames: FrameTimes, states: Indices, events: Sequence[Event]
) -> dict[str, str]:
    """Return each timeline that has data. A character is a level from 0 to `MAX_LEVEL`, or a space."""
    bin_count = min(MAX_BIN_COUNT, len(frames.times))
    edges = np.linspace(frames.start, frames.end, bin_count + 1)

    def find_bins(times: Doubles) -> Indices:
        return np.searchsorted(edges[1:-1], times, "right")

    bins = find_bins(person.times + person.durations / 2)

    def compute_means(values: Doubles) -> Doubles:
        is_known = ~np.isnan(values)
        counts = np.bincount(bins[is_known], minlength=bin_count)
        return np.asarray(
            np.bincount(bins[is_known], values[is_known], bin_count) / np.where(counts, counts, np.nan)
        )

    state_counts = np.array([np.bincount(bins[states == state], minlength=bin_count) for state in FrameState])
    frame_counts = np.bincount(find_bins(frames.times + frames.durations / 2), minlength=bin_count)
    state_counts[FrameState.ABSENT] = frame_counts - state_counts.sum(axis=0)
    levels = {"state": np.where(frame_counts, state_counts.argmax(axis=0), np.nan)}
    for kind in ("blink", *GESTURES):
        if times := [(event.start + event.end) / 2 for event in events if event.kind == kind]:
            levels[kind] = np.bincount(find_bins(np.array(times)), minlength=bin_count)
    angles = {axis: get_angle(person, axis) for axis in ("yaw", "pitch")}
    angles |= {name: np.degrees(person.rows[name]) for name in GAZE_COLUMNS}
    for name, values in angles.items():
        levels[name] = (compute_means(values) / MAX_ANGLE + 1) * MAX_LEVEL / 2
    emotion_means = np.array([compute_means(activity) for activity in get_emotion_activity(person)])
    levels["emotion"] = np.where(np.isnan(emotion_means[0]), np.nan, emotion_means.argmax(axis=0))
    levels["smile"] = MAX_LEVEL * compute_means(get_smile_activity(person)[0])
    activities = {
        name: get_unit_activity(person, name) for name in ACTION_UNIT_NAMES if name not in ("AU12", "AU45")
    }
    totals = {name: np.nansum(activity) for name, activity in activities.items()}
    for name in sorted(sorted(totals, key=lambda name: -totals[name])[:MAX_UNIT_TIMELINES]):
        if totals[name]:
            levels[name] = MAX_LEVEL * compute_means(activities[name])
    return {name: _encode_levels(values) for name, values in levels.items() if not np.isnan(values).all()}


def get_category_names() -> dict[str, list[str]]:
    """Return the meaning of each level of the categorical timelines."""
    return {
        "state": [state.name.lower().replace("_", " ") for state in FrameState],
        "emotion": [name.removeprefix("emotion_") for name in EMOTION_COLUMNS],
    }


def _encode_levels(levels: Doubles) -> str:
    codes = np.where(
        np.isnan(levels), UNKNOWN_CHARACTER, FIRST_CHARACTER + np.rint(levels.clip(0, MAX_LEVEL))
    )
    return codes.astype(np.uint8).tobytes().decode()
