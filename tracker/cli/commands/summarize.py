"""`asmtrack summarize`: results to a table of people, a table of events and a report."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asm.errors import InputError
from asm.files import PathLike, expand_wildcards
from tracker.cli import exit_codes
from tracker.cli.console import format_count, print_message, show_progress
from tracker.cli.options import add_force_option, add_jobs_option, get_worker_count
lazy from tracker.batch.manifest import read_job_warnings
lazy from tracker.offline.summary.discovery import find_results
lazy from tracker.offline.summary.recording import RecordingSummary
lazy from tracker.offline.summary.study import write_study

BYTES_PER_WORKER = 30_000_000
"""The input that takes about as long to read as a worker takes to start."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results",
        nargs="+",
        metavar="RESULT",
        help="a .csv, .jsonl or .parquet result, or a directory of them",
    )
    add(
        "-o",
        "--output",
        required=True,
        metavar="DIRECTORY",
        help="for summary.csv, events.csv and report.html",
    )
    add(
        "--thumbnails",
        metavar="VIDEO_DIRECTORY",
        help="show each person's face in the report, from these videos",
    )
    add_jobs_option(parser)
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.thumbnails and not Path(args.thumbnails).is_dir():
        raise InputError(f"--thumbnails must be the directory of the videos, got {args.thumbnails}")
    video_directory = Path(args.thumbnails) if args.thumbnails else None
    return summarize_results(
        expand_wildcards(args.results), Path(args.output), video_directory, args.jobs, args.force
    )


def summarize_results(
    results: Sequence[PathLike],
    output_directory: Path,
    video_directory: Path | None,
    jobs: int | None,
    force: bool,
) -> int:
    """Write the outputs, with a progress bar and a closing message, and return the exit status."""
    files = [
        replace(file, source_warnings=read_job_warnings(file.path))
        for file in find_results(results, video_directory)
    ]
    total_size = sum(file.path.stat().st_size for file in files if file.path.is_file())
    worker_count = min(len(files), get_worker_count(jobs, total_size, BYTES_PER_WORKER))
    counts: Counter[str] = Counter()
    with show_progress() as progress:

        def report_recording(recording: RecordingSummary) -> None:
            counts.update(
                files=1,
                recordings=int(bool(recording.people)),
                failed=int(recording.has_failed),
                doubtful=int(any(person.warnings for person in recording.people)),
            )
            for message in recording.messages:
                print_message(f"asmtrack: {recording.name}: {message}")
            progress("Summarizing", counts["files"], len(files))

        paths = write_study(files, output_directory, report_recording, worker_count, force)
    failures = f" ({counts['failed']:,} unreadable)" if counts["failed"] else ""
    print_message(
        f"{format_count(counts['recordings'], 'recording')}, {counts['doubtful']:,} with warnings{failures}"
    )
    for path in paths:
        print_message(f"Wrote {path}")
    return exit_codes.FAILED if counts["failed"] else exit_codes.OK
