"""The numeric columns of summary.csv. Each statistic uses only the time in which its input is known."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from asm.arrays import Doubles, Indices
from tracker.offline.summary.columns import (
    ACTION_UNIT_NAMES,
    ANGLE_COLUMNS,
    BLINK_COLUMNS,
    EMOTION_COLUMNS,
    EYE_COLUMNS,
    GAZE_COLUMNS,
    POSITION_COLUMNS,
    Rows,
)
from tracker.offline.summary.events import (
    BLINK_UNIT,
    GESTURES,
    Event,
    compute_velocity,
    get_angle,
    get_smile_activity,
    get_unit_activity,
)
from tracker.offline.summary.quality import MIN_PERSON_SECONDS, REQUIRED_COLUMNS, FrameState
from tracker.offline.summary.series import FrameTimes, PersonSeries

MAX_CAMERA_GAZE_ANGLE = 10.0
"""Degrees between the gaze and the direction of the camera."""

type _Statistics = Iterator[tuple[str, float]]


def compute_statistics(
    person: PersonSeries, frames: FrameTimes, states: Indices, events: Sequence[Event]
) -> dict[str, float]:
    """Return every statistic by its column name, with NaN for those that the result cannot give."""
    return dict(
        [
            *_summarize_presence(person, frames, states),
            *_summarize_blinks(person, events),
            *_summarize_smiles(person, events),
            *_summarize_head(person, events),
            *_summarize_gaze(person),
            *_summarize_expression(person),
        ]
    )


def list_statistic_names() -> list[str]:
    """Return the keys of `compute_statistics`, in order."""
    zero = np.zeros(1)
    person = PersonSeries(0, Rows({"timestamp": zero}), zero, zero)
    return list(compute_statistics(person, FrameTimes(zero, zero), np.zeros(1, np.int64), []))


def get_emotion_activity(person: PersonSeries) -> Doubles:
    """Return an (emotion, row) array: 1 for each row's highest score, 0 for the others, NaN if unknown."""
    scores = np.array([person.rows[name] for name in EMOTION_COLUMNS])
    is_highest = np.arange(len(scores))[:, None] == scores.argmax(axis=0)
    return np.where(np.isnan(scores).any(axis=0), np.nan, is_highest)


def _summarize_presence(person: PersonSeries, frames: FrameTimes, states: Indices) -> _Statistics:
    yield "duration_s", frames.end - frames.start
    yield "frame_count", len(frames.times)
    yield "in_view_s", float(person.durations.sum())
    counts = np.bincount(states, minlength=len(FrameState))
    counts[FrameState.ABSENT] = len(frames.times) - len(states)
    for state in FrameState:
        is_checked = person.rows.has_columns(*REQUIRED_COLUMNS.get(state, ()))
        yield (
            f"{state.name.lower()}_fraction",
            int(counts[state]) / len(frames.times) if is_checked else math.nan,
        )


def _compute_rate(amount: float, observed_seconds: float) -> float:
    """A rate from a moment's observation would distort a mean over people, so it is unknown."""
    return amount / observed_seconds if observed_seconds >= MIN_PERSON_SECONDS else math.nan


def _count_events(events: Sequence[Event], kind: str, observed_seconds: float) -> _Statistics:
    count = sum(event.kind == kind for event in events) if observed_seconds > 0 else math.nan
    yield f"{kind}_count", count
    yield f"{kind}_rate_per_min", _compute_rate(60 * count, observed_seconds)


def _summarize_blinks(person: PersonSeries, events: Sequence[Event]) -> _Statistics:
    rows = person.rows
    is_visible = ~np.isnan(np.fmax(*(rows[name] for name in BLINK_COLUMNS)))
    if eye_columns := list(filter(rows.has_columns, (*EYE_COLUMNS, f"{BLINK_UNIT}_r"))):
        is_visible = ~np.isnan([rows[name] for name in eye_columns]).all(axis=0)
    has_blinks = any(map(rows.has_columns, BLINK_COLUMNS))
    seconds = person.get_seconds(is_visible) if has_blinks or eye_columns else math.nan
    yield "eyes_visible_s", seconds
    yield from _count_events(events, "blink", seconds if has_blinks else 0.0)
    durations = [event.end - event.start for event in events if event.kind == "blink"]
    yield "blink_duration_mean_s", float(np.mean(durations)) if durations else math.nan
    yield "blink_duration_sd_s", float(np.std(durations)) if durations else math.nan


def _summarize_smiles(person: PersonSeries, events: Sequence[Event]) -> _Statistics:
    activity, _ = get_smile_activity(person)
    yield from _count_events(events, "smile", person.get_seconds(~np.isnan(activity)))
    yield from _summarize_activity(person, "smile", activity)


def _summarize_head(person: PersonSeries, events: Sequence[Event]) -> _Statistics:
    angles = {axis: get_angle(person, axis) for axis in ANGLE_COLUMNS}
    for axis, values in angles.items():
        yield from _summarize_values(person, axis, values, "_deg")
    yield "head_rotation_deg_per_s", _compute_mean_speed(person, list(angles.values()))
    yield (
        "head_translation_mm_per_s",
        _compute_mean_speed(person, [person.rows[name] for name in POSITION_COLUMNS]),
    )
    for kind in GESTURES:
        yield from _count_events(events, kind, person.get_seconds(~np.isnan(angles["pitch"] + angles["yaw"])))


def _compute_mean_speed(person: PersonSeries, coordinates: list[Doubles]) -> float:
    speeds = np.full(len(person.rows), np.nan)
    for indices in person.split_continuous(~np.isnan(coordinates).any(axis=0)):
        if len(indices) > 1:
            velocities = [compute_velocity(person.times[indices], values[indices]) for values in coordinates]
            speeds[indices] = np.linalg.norm(velocities, axis=0)
    return person.compute_mean_and_sd(speeds)[0]


def _summarize_gaze(person: PersonSeries) -> _Statistics:
    horizontal, vertical = (np.degrees(person.rows[name]) for name in GAZE_COLUMNS)
    yield from _summarize_values(person, "gaze_x", horizontal, "_deg")
    yield from _summarize_values(person, "gaze_y", vertical, "_deg")
    x, y, z = (person.rows[name] for name in POSITION_COLUMNS)
    offset = np.hypot(horizontal - np.degrees(np.arctan2(-x, z)), vertical - np.degrees(np.arctan2(-y, z)))
    camera_seconds = person.get_seconds(offset <= MAX_CAMERA_GAZE_ANGLE)
    yield "gaze_at_camera_fraction", _compute_rate(camera_seconds, person.get_seconds(~np.isnan(offset)))


def _summarize_expression(person: PersonSeries) -> _Statistics:
    for name in ACTION_UNIT_NAMES:
        yield from _summarize_values(person, name, person.rows[f"{name}_r"])
        yield from _summarize_activity(person, name, get_unit_activity(person, name))
    for name, activity in zip(EMOTION_COLUMNS, get_emotion_activity(person), strict=True):
        yield from _summarize_values(person, name, person.rows[name])
        yield from _summarize_activity(person, name, activity)


def _summarize_values(person: PersonSeries, name: str, values: Doubles, unit: str = "") -> _Statistics:
    mean, sd = person.compute_mean_and_sd(values)
    yield f"{name}_mean{unit}", mean
    yield f"{name}_sd{unit}", sd


def _summarize_activity(person: PersonSeries, name: str, activity: Doubles) -> _Statistics:
    known_seconds, active_seconds = person.get_seconds(~np.isnan(activity)), person.get_seconds(activity > 0)
    yield f"{name}_active_s", active_seconds if known_seconds else math.nan
    yield f"{name}_active_fraction", _compute_rate(active_seconds, known_seconds)
