"""The summary of one result file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asm.errors import InputError
from tracker.errors import format_error
from tracker.offline.summary.csv_reader import NotAResultError
from tracker.offline.summary.events import Event, detect_events
from tracker.offline.summary.quality import classify_frames, list_person_warnings, list_recording_warnings
from tracker.offline.summary.readers import read_result
from tracker.offline.summary.series import FrameTimes, split_people
from tracker.offline.summary.statistics import compute_statistics
from tracker.offline.summary.timeline import build_timelines
lazy from tracker.offline.summary.thumbnails import create_thumbnail


@dataclass(frozen=True)
class VideoMatch:
    """The source of a result's thumbnails."""

    path: Path | None
    warning: str = ""
    """Why there is no `path`, or why it may be another video."""


@dataclass(frozen=True)
class ResultFile:
    """One input of a summary."""

    path: Path
    name: str
    is_named: bool = True
    """False if it was found in a directory, where files that are not results are skipped."""
    video: VideoMatch | None = None
    """None unless thumbnails are requested."""
    source_warnings: Sequence[str] = ()
    """The corruption that tracking found in the video."""


@dataclass
class PersonSummary:
    """One row of summary.csv. A recording without a face has one, with no `person_id`."""

    person_id: int | None
    warnings: list[str]
    statistics: dict[str, float] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    timelines: dict[str, str] = field(default_factory=dict)
    thumbnail: str | None = None


@dataclass
class RecordingSummary:
    """The people of one recording. A file that is skipped has none."""

    name: str
    people: list[PersonSummary] = field(default_factory=list)
    start: float = math.nan
    messages: list[str] = field(default_factory=list)
    has_failed: bool = False


def summarize_recording(file: ResultFile) -> RecordingSummary:
    """Summarize one file. An unusable file gives a summary that names the cause."""
    try:
        return _summarize_rows(file)
    except (InputError, OSError) as error:
        reason = format_error(error).removeprefix(f"{file.path}: ")
        if isinstance(error, NotAResultError) and not file.is_named:
            return RecordingSummary(file.name, messages=[f"skipped: {reason}"])
        people = [PersonSummary(None, [f"unreadable: {reason}"])]
        return RecordingSummary(file.name, people, messages=[reason], has_failed=True)


def _summarize_rows(file: ResultFile) -> RecordingSummary:
    rows = read_result(file.path)
    frames = FrameTimes.from_timestamps(rows["timestamp"])
    people = list(split_people(rows, frames))
    warnings = [*file.source_warnings, *list_recording_warnings(rows, frames, people)]
    summary = RecordingSummary(file.name, start=frames.start, messages=list(rows.warnings))
    if people and file.video and file.video.warning:
        summary.messages.append(file.video.warning)
    for person in people:
        states, events = classify_frames(person), detect_events(person, frames)
        summary.people.append(
            PersonSummary(
                person.person_id,
                warnings + list_person_warnings(person, states),
                compute_statistics(person, frames, states, events),
                events,
                build_timelines(person, frames, states, events),
            )
        )
        if file.video and file.video.path:
            try:
                summary.people[-1].thumbnail = create_thumbnail(file.video.path, person, states)
            except InputError as error:
                summary.messages.append(f"no thumbnail of person {person.person_id}: {error}")
    if not people:
        statistics = {
            "duration_s": frames.end - frames.start,
            "frame_count": len(frames.times),
            "in_view_s": 0,
        }
        summary.people = [
            PersonSummary(None, warnings, statistics | {"usable_fraction": 0, "absent_fraction": 1})
        ]
    return summary
