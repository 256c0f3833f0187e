"""Writing of a study's three outputs. Memory holds only the recordings that are being processed."""

import csv
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from asm.errors import InputError
from asm.files import report_write_errors
from asm.outputs import check_outputs, write_result
from asm.parallel import imap_jobs
from tracker.offline.summary.recording import RecordingSummary, ResultFile, summarize_recording
from tracker.offline.summary.report import ReportWriter
from tracker.offline.summary.statistics import list_statistic_names

OUTPUT_NAMES = ("summary.csv", "events.csv", "report.html")
EVENT_COLUMNS = ("recording", "person_id", "event", "start_s", "end_s", "duration_s", "peak")


def write_study(
    files: Sequence[ResultFile],
    output_directory: Path,
    on_recording: Callable[[RecordingSummary], None],
    jobs: int = 1,
    force: bool = False,
) -> list[Path]:
    """Write the outputs and return their paths. `on_recording` is called for each file, in order."""
    paths = [output_directory / name for name in OUTPUT_NAMES]
    check_outputs(paths, [file.path for file in files], force=force)
    # Excel reads non-ASCII names correctly only after a byte order mark.
    table_encoding = "utf-8" if all(file.name.isascii() for file in files) else "utf-8-sig"
    statistic_names, readable_count = list_statistic_names(), 0
    # Two stacks, so that every file is complete before the first is renamed.
    with ExitStack() as renames, report_write_errors(output_directory), ExitStack() as stack:
        summary_file, events_file, report_file = (
            stack.enter_context(
                renames.enter_context(write_result(path, force=force)).open(
                    "w", encoding=encoding, newline=""
                )
            )
            for path, encoding in zip(paths, (table_encoding, table_encoding, "utf-8"), strict=True)
        )
        summary, events = (
            csv.writer(file, quoting=csv.QUOTE_STRINGS) for file in (summary_file, events_file)
        )
        summary.writerow(["recording", "person_id", "warnings", *statistic_names])
        events.writerow(EVENT_COLUMNS)
        report = ReportWriter(report_file)
        for recording in stack.enter_context(closing(imap_jobs(summarize_recording, files, jobs, 4 * jobs))):
            for person in recording.people:
                key = recording.name, person.person_id
                values = (_round_number(person.statistics.get(name, math.nan)) for name in statistic_names)
                summary.writerow([*key, "; ".join(person.warnings), *values])
                events.writerows(
                    [*key, kind, *map(_round_number, (start, end, end - start, peak))]
                    for start, end, kind, peak in person.events
                )
            report.write_recording(recording)
            on_recording(recording)
            readable_count += bool(recording.people) and not recording.has_failed
        if not readable_count:
            raise InputError("none of the files is a readable result. For videos, run asmtrack track first")
        report.finish()
    return paths


def _round_number(value: float) -> float | None:
    return round(value, 4) + 0 if math.isfinite(value) else None  # adding 0 removes the sign of -0.0
