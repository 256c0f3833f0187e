"""`asmtrack track` to a directory: a progress bar for each file, and a summary table."""

import argparse
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from importlib import resources
from itertools import takewhile
from pathlib import Path
from typing import Any

lazy from rich import box
lazy from rich.table import Column, Table

import tracker
from asm.errors import InputError
from asm.parallel import get_core_count
from asm.provenance import compute_digest
from tracker.batch.discovery import InputPath
from tracker.batch.job import JobResult, TrackingJob
from tracker.batch.process_executor import run_in_processes
from tracker.batch.scheduler import BatchItem, BatchScheduler, Executor
from tracker.cli import exit_codes, runtime
from tracker.cli.compilation import compile_if_cache_is_empty
from tracker.cli.console import create_progress, escape_control_characters, get_console, print_message
from tracker.cli.tracker_options import TrackerSpec
from tracker.sinks.registry import VIDEO_FORMATS
lazy from tracker.batch.dask_executor import run_on_dask
lazy from tracker.sinks.parquet import require_pyarrow

MAX_TABLE_ROWS = 40
"""A longer table lists only the files that failed or have warnings."""


def track_batch(
    inputs: list[InputPath], template: TrackingJob, spec: TrackerSpec, args: argparse.Namespace
) -> int:
    """Track each input into the directories of `template`, and return the exit status."""
    for directory in (Path(name) for name in (args.output, args.render) if name):
        if not directory.is_dir() and (directory.exists() or directory.suffix.lower() in VIDEO_FORMATS):
            raise InputError(f"{directory}: in a batch, -o and --render must both be directories")
    suffix = f".{args.format or 'csv'}"
    if suffix == ".parquet":
        require_pyarrow()
    core_count = args.jobs or get_core_count()
    template = replace(template, thread_count=1 if args.scheduler else max(core_count // len(inputs), 1))
    batch = BatchScheduler(inputs, template, suffix, _describe_settings(template, spec), spec.list_files())
    executor: Executor
    if args.scheduler:
        executor = partial(run_on_dask, address=args.scheduler)
    else:
        if batch.pending_items:
            compile_if_cache_is_empty(template.make_tracker)
        initializer = partial(runtime.prepare, tracking=True)
        executor = partial(run_in_processes, worker_count=core_count, initializer=initializer)
    try:
        _run_with_progress(batch, executor)
    except KeyboardInterrupt:
        print_message(
            f"{len(batch.pending_items):,} of {len(batch.items):,} files are left: run this again for them"
        )
        raise
    _print_table(batch.items, Path(args.output))
    states = {item.result.state for item in batch.items if item.result}
    if "failed" in states:
        return exit_codes.FAILED
    return exit_codes.DAMAGED if "damaged" in states else exit_codes.OK


def _describe_settings(template: TrackingJob, spec: TrackerSpec) -> dict[str, Any]:
    """A file counts by its content, so that a retrained model repeats the jobs and a moved one does not."""
    settings = asdict(spec)
    settings["model"] = spec.model or str(resources.files("tracker.models") / "face68.asm")
    for key, value in settings.items():
        if isinstance(value, str) and Path(value).is_file():
            settings[key] = compute_digest(value)
    job_options = {
        key: getattr(template, key)
        for key in ("start", "end", "fps", "point_confidence", "draw", "columns", "online")
    }
    return settings | job_options | {"version": tracker.__version__}


def _run_with_progress(batch: BatchScheduler, executor: Executor) -> None:
    with create_progress() as display, closing(batch.run(executor)) as events:
        total = len(batch.items)
        files_task = display.add_task("files", total=total, completed=total - len(batch.pending_items))
        tasks: dict[str, Any] = {}
        for item, event in events:
            match event:
                case JobResult():
                    display.advance(files_task)
                    if item.name in tasks:
                        display.remove_task(tasks.pop(item.name))
                    for warning in event.warnings:
                        print_message(f"asmtrack: {item.path}: {warning}")
                case str():
                    print_message(f"asmtrack: {event}")
                case (frame_count, expected_count):
                    if item.name not in tasks:
                        tasks[item.name] = display.add_task(escape_control_characters(item.name), total=None)
                    display.update(tasks[item.name], completed=frame_count, total=expected_count or None)


def _print_table(items: list[BatchItem], output_directory: Path) -> None:
    text_columns = (Column(title, overflow="fold") for title in ("source", "output", "result"))
    number_columns = (
        Column(title, justify="right") for title in ("frames", "with a face", "detector runs", "fps")
    )
    table = Table(*text_columns, *number_columns, box=box.SIMPLE_HEAD)
    state_counts: Counter[str] = Counter()
    levels = zip(*(item.path.parent.parts for item in items), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    for item in items:
        source = escape_control_characters(Path(*item.path.parts[common_depth:]))
        result = item.result or JobResult("failed")
        state = "skipped" if item.is_skipped else result.state
        state_counts[state] += 1
        if state == "failed":
            table.add_row(source, "", state, style="red")
        elif result.warnings or len(items) <= MAX_TABLE_ROWS:
            numbers = (
                result.frame_count,
                result.frames_with_face,
                result.detector_runs,
                result.frames_per_second,
            )
            table.add_row(
                source,
                escape_control_characters(item.job.output_paths[0].relative_to(output_directory.absolute())),
                "skipped, damaged" if item.is_skipped and result.warnings else state,
                *(f"{number:,.0f}" for number in numbers),
                style="yellow" if result.warnings else None,
            )
    if table.row_count:
        get_console().print(table)
    summary = ", ".join(f"{count:,} {state}" for state, count in state_counts.items())
    has_results = state_counts["failed"] < len(items)
    print_message(f"{summary}; results are in {output_directory}" if has_results else summary)
