"""Detection of a person's events: blinks, action-unit episodes, nods, shakes and absences."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asm.arrays import Doubles
from tracker.offline.summary.columns import (
    ACTION_UNIT_NAMES,
    ANGLE_COLUMNS,
    BLINK_COLUMNS,
    EYE_COLUMNS,
    SMILE_COLUMNS,
)
from tracker.offline.summary.series import FrameTimes, Mask, PersonSeries

SMILE_UNIT, BLINK_UNIT = "AU12", "AU45"
MIN_ACTIVE_INTENSITY = 1.0
"""For a result that has an action unit's intensity but not its presence."""
MAX_INTENSITY = 5.0
MIN_EPISODE_DURATION = MAX_EPISODE_PAUSE = 0.2
MIN_ABSENCE_DURATION = 0.5
TOLERANCE = 1e-4
"""Seconds by which rounded timestamps may differ."""
VELOCITY_WINDOW = 0.1
MIN_SWING_SPEED, MIN_SWING_ANGLE = 8.0, 3.0
"""Degrees per second, and degrees. A swing is one movement in one direction."""
MAX_SWING_DURATION, MAX_SWING_PAUSE = 0.6, 0.2
MIN_AXIS_RATIO = 1.5
"""How much farther the head must rotate about the gesture's axis than about the other one."""
GESTURES = {"nod": ("pitch", "yaw", 2), "shake": ("yaw", "pitch", 3)}
"""The axis, the other axis and the fewest swings. Two swings of yaw are only a glance."""


class Event(NamedTuple):
    """Times are in seconds."""

    start: float
    end: float
    kind: str
    peak: float = math.nan
    """An episode's highest intensity, or a gesture's range in degrees."""


def detect_events(person: PersonSeries, frames: FrameTimes) -> list[Event]:
    """Return all events in order of their start."""
    events = [*_list_blinks(person), *_detect_absences(person, frames)]
    events += _detect_episodes(person, "smile", *get_smile_activity(person))
    for name in ACTION_UNIT_NAMES:
        if name not in (SMILE_UNIT, BLINK_UNIT):
            events += _detect_episodes(
                person, name, get_unit_activity(person, name), person.rows[f"{name}_r"]
            )
    for kind in GESTURES:
        events += _detect_gestures(person, kind)
    return sorted(events, key=lambda event: event[:3])


def get_unit_activity(person: PersonSeries, name: str) -> Doubles:
    """Return 1 where an action unit is present, 0 where it is not, and NaN where that is unknown."""
    if person.rows.has_columns(f"{name}_c"):
        return person.rows[f"{name}_c"]
    return np.heaviside(person.rows[f"{name}_r"] - MIN_ACTIVE_INTENSITY, 1)


def get_smile_activity(person: PersonSeries) -> tuple[Doubles, Doubles]:
    """Return the presence of a smile, and its intensity from 0 to 5."""
    rows = person.rows
    if rows.has_columns(f"{SMILE_UNIT}_c") or rows.has_columns(f"{SMILE_UNIT}_r"):
        return get_unit_activity(person, SMILE_UNIT), rows[f"{SMILE_UNIT}_r"]
    intensity = MAX_INTENSITY * np.mean([rows[name] for name in SMILE_COLUMNS], axis=0)  # approximates AU12
    return np.heaviside(intensity - MIN_ACTIVE_INTENSITY, 1), intensity


def get_angle(person: PersonSeries, axis: str) -> Doubles:
    """Return degrees within 180 of their circular mean, so that an inverted head has no discontinuity."""
    radians = person.rows[ANGLE_COLUMNS[axis]]
    center = math.atan2(np.nansum(np.sin(radians)), np.nansum(np.cos(radians)))
    return np.degrees((radians - center + math.pi) % math.tau - math.pi + center)


def compute_velocity(times: Doubles, values: Doubles) -> Doubles:
    """Differentiate over a fixed window, so that noise counts alike at any frame rate."""
    before, after = (np.clip(times + sign * VELOCITY_WINDOW / 2, times[0], times[-1]) for sign in (-1, 1))
    return np.asarray((np.interp(after, times, values) - np.interp(before, times, values)) / (after - before))


def _list_blinks(person: PersonSeries) -> Iterator[Event]:
    """One eye's closure is a wink only if the other eye is known to be open."""
    durations = np.nan_to_num([person.rows[name] for name in BLINK_COLUMNS])
    for index in np.flatnonzero(durations.max(axis=0) > 0).tolist():
        other_eye = int(durations[:, index].argmin())
        is_wink = durations[other_eye, index] == 0 and person.rows.has_columns(BLINK_COLUMNS[other_eye])
        if is_wink and person.rows.has_columns(EYE_COLUMNS[other_eye]):
            is_wink = not math.isnan(person.rows[EYE_COLUMNS[other_eye]][index])
        end = float(person.times[index])
        yield Event(end - float(durations[:, index].max()), end, "wink" if is_wink else "blink")


def _detect_absences(person: PersonSeries, frames: FrameTimes) -> Iterator[Event]:
    starts = np.append(frames.start, person.times + person.durations)
    ends = np.append(person.times, frames.end)
    is_long = ends - starts >= MIN_ABSENCE_DURATION - TOLERANCE
    for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True):
        yield Event(start, end, "absence")


def _detect_episodes(
    person: PersonSeries, kind: str, activity: Doubles, intensity: Doubles
) -> Iterator[Event]:
    if not (is_active := activity > 0).any():
        return
    starts, ends = person.times[is_active], (person.times + person.durations)[is_active]
    first_indices = np.flatnonzero(np.append(True, starts[1:] - ends[:-1] > MAX_EPISODE_PAUSE + TOLERANCE))
    peaks = np.fmax.reduceat(intensity[is_active], first_indices)
    starts, ends = starts[first_indices], np.maximum.reduceat(ends, first_indices)
    is_long = ends - starts >= MIN_EPISODE_DURATION - TOLERANCE
    for start, end, peak in np.column_stack([starts, ends, peaks])[is_long].tolist():
        yield Event(start, end, kind, peak)


def _detect_gestures(person: PersonSeries, kind: str) -> Iterator[Event]:
    axis, other_axis, min_swing_count = GESTURES[kind]
    all_angles, all_other_angles = get_angle(person, axis), get_angle(person, other_axis)
    is_known: Mask = ~np.isnan(all_angles + all_other_angles)
    for indices in person.split_continuous(is_known):
        if len(indices) <= min_swing_count:
            continue
        times, angles, other_angles = person.times[indices], all_angles[indices], all_other_angles[indices]
        for first, last, swing_count in _find_oscillations(times, angles):
            angle_range = float(np.ptp(angles[first : last + 1]))
            is_dominant = angle_range >= MIN_AXIS_RATIO * np.ptp(other_angles[first : last + 1])
            if swing_count >= min_swing_count and is_dominant:
                yield Event(float(times[first]), float(times[last]), kind, angle_range)


def _find_oscillations(times: Doubles, angles: Doubles) -> Iterator[tuple[int, int, int]]:
    """Return the first row, the last row and the swing count of each run of alternating swings."""
    velocity = compute_velocity(times, angles)
    directions = np.sign(velocity) * (np.abs(velocity) >= MIN_SWING_SPEED)
    boundaries = np.flatnonzero(np.diff(directions, prepend=2, append=2))
    directions = directions[boundaries[:-1]]
    # A swing starts and ends at the rows beside those in which the head moves.
    firsts, lasts = np.maximum(boundaries[:-1] - 1, 0), np.minimum(boundaries[1:], len(times) - 1)
    is_swing = directions * (angles[lasts] - angles[firsts]) >= MIN_SWING_ANGLE
    is_swing &= times[lasts] - times[firsts] <= MAX_SWING_DURATION + VELOCITY_WINDOW
    if not is_swing.any():
        return iter(())
    firsts, lasts, directions = firsts[is_swing], lasts[is_swing], directions[is_swing]
    is_new_run = (times[firsts[1:]] - times[lasts[:-1]] > MAX_SWING_PAUSE) | (
        directions[1:] == directions[:-1]
    )
    run_boundaries = np.flatnonzero(np.concatenate([[True], is_new_run, [True]]))
    run_firsts, run_lasts = firsts[run_boundaries[:-1]], lasts[run_boundaries[1:] - 1]
    return zip(run_firsts.tolist(), run_lasts.tolist(), np.diff(run_boundaries).tolist(), strict=True)
