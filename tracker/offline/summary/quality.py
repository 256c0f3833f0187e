"""Classification of frames as usable or not, and the warnings that mark a recording as doubtful."""

from enum import IntEnum

import numpy as np

from asm.arrays import Doubles, Indices
from tracker.offline.summary.columns import ANGLE_COLUMNS, EYE_COLUMNS, MOUTH_COLUMN, POINT_INDICES, Rows
from tracker.offline.summary.events import get_angle
from tracker.offline.summary.series import FrameTimes, PersonSeries

MIN_CONFIDENCE = 0.7
MAX_ANGLE = 45.0
"""Degrees of yaw or pitch."""
MIN_EYE_DISTANCE = 30.0
"""Pixels between the outer eye corners, as they would be if the face were frontal."""
EYE_DISTANCE_PER_FACE_HEIGHT = 0.8
MIN_USABLE_FRACTION = 0.8
MIN_PERSON_SECONDS = 2.0
MIN_FRAME_RATE = 14.5
MAX_GAP_FRACTION = 0.05


class FrameState(IntEnum):
    """A person's state in a frame. The first reason that applies counts."""

    USABLE = 0
    ABSENT = 1
    LOW_CONFIDENCE = 2
    TURNED_AWAY = 3
    TOO_SMALL = 4
    EYES_HIDDEN = 5
    MOUTH_HIDDEN = 6


REQUIRED_COLUMNS = {
    FrameState.LOW_CONFIDENCE: ["confidence"],
    FrameState.TURNED_AWAY: [ANGLE_COLUMNS["yaw"]],
    FrameState.TOO_SMALL: [f"{axis}_{index}" for axis in "xy" for index in POINT_INDICES],
    FrameState.EYES_HIDDEN: list(EYE_COLUMNS),
    FrameState.MOUTH_HIDDEN: [MOUTH_COLUMN],
}
"""Without these, a reason cannot be checked."""


def classify_frames(person: PersonSeries) -> Indices:
    """Return the `FrameState` of each row. A reason whose columns are missing never applies."""
    rows = person.rows
    reasons = {
        FrameState.LOW_CONFIDENCE: rows["confidence"] < MIN_CONFIDENCE,
        FrameState.TURNED_AWAY: np.fmax(abs(get_angle(person, "yaw")), abs(get_angle(person, "pitch")))
        > MAX_ANGLE,
        FrameState.TOO_SMALL: compute_face_size(rows) < MIN_EYE_DISTANCE,
        FrameState.EYES_HIDDEN: np.isnan([rows[name] for name in EYE_COLUMNS]).any(axis=0),
        FrameState.MOUTH_HIDDEN: np.isnan(rows[MOUTH_COLUMN]),
    }
    conditions = [mask & rows.has_columns(*REQUIRED_COLUMNS[state]) for state, mask in reasons.items()]
    return np.select(conditions, list(map(int, reasons)), int(FrameState.USABLE))


def compute_face_size(rows: Rows) -> Doubles:
    """Return the frontal outer eye distance in pixels, or NaN without the 68 points."""
    right_eye, left_eye, nose, chin, last_point = (
        rows[f"x_{i}"] + 1j * rows[f"y_{i}"] for i in POINT_INDICES
    )
    size = np.maximum(abs(left_eye - right_eye), EYE_DISTANCE_PER_FACE_HEIGHT * abs(chin - nose))
    return np.where(np.isnan(last_point), np.nan, size)


def list_recording_warnings(rows: Rows, frames: FrameTimes, people: list[PersonSeries]) -> list[str]:
    """Return the warnings that apply to every person in the recording."""
    if not people:
        return [*rows.warnings, "no face was found"]
    warnings, recorded_seconds = list(rows.warnings), frames.durations.sum()
    face_fraction = len(np.unique(np.concatenate([person.times for person in people]))) / len(frames.times)
    if face_fraction < MIN_USABLE_FRACTION:
        warnings.append(f"no face in {1 - face_fraction:.0%} of the frames")
    if (gap_seconds := frames.end - frames.start - recorded_seconds) > MAX_GAP_FRACTION * recorded_seconds:
        warnings.append(f"no rows for {gap_seconds:.1f} s")
    if len(frames.times) < MIN_FRAME_RATE * recorded_seconds:
        warnings.append(
            f"only {len(frames.times) / recorded_seconds:.1f} frames per second: blinks may be missed"
        )
    if len(people) > 1 and not rows.has_columns("person_id"):
        warnings.append("no person_id column: each face_id counts as a person")
    return warnings


def list_person_warnings(person: PersonSeries, states: Indices) -> list[str]:
    """Return the warnings that apply to this person only."""
    warnings, counts = [], np.bincount(states, minlength=len(FrameState))
    if (seconds := person.durations.sum()) < MIN_PERSON_SECONDS:
        warnings.append(f"in view for only {seconds:.2g} s")
    if (usable_fraction := counts[FrameState.USABLE] / len(states)) < MIN_USABLE_FRACTION:
        reason = FrameState(1 + int(counts[1:].argmax())).name.lower().replace("_", " ")
        warnings.append(
            f"{1 - usable_fraction:.0%} of the frames in view are unusable (main reason: {reason})"
        )
    return warnings
