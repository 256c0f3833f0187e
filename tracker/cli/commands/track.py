"""`asmtrack track`: video files to CSV, JSON lines or an overlay video."""

import argparse
import math
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from asm.errors import InputError
from asm.files import expand_wildcards
from asm.outputs import FORCE_HELP
from tracker.cli import exit_codes
from tracker.cli.column_options import add_columns_option
from tracker.cli.compilation import create_tracker
from tracker.cli.console import format_count, print_message, show_progress
from tracker.cli.options import parse_positive_int
from tracker.cli.tracker_options import TrackerSpec, add_tracker_options
lazy from asm.formats.images import list_files
lazy from tracker.batch.discovery import find_inputs
lazy from tracker.batch.job import TrackingJob, run_job
lazy from tracker.cli.commands.track_batch import track_batch
lazy from tracker.sinks.registry import check_sink_paths
lazy from tracker.sources.factory import is_live
lazy from tracker.sources.time_range import TimeRange

LAYERS = ("points", "parts", "pupils", "pose", "id", "signals", "gaze", "actions", "mesh", "all")
STDIN_PATH = "/dev/stdin"
RAW_STREAM_SUFFIXES = (".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a video, an image, a directory of either, a URL, or - for stdin",
    )
    add("-o", "--output", metavar="OUT", help="a .csv, .jsonl or .parquet file, - for stdout, or a directory")
    add("--render", metavar="VIDEO", help="an .mp4, .mov or .mkv file for the overlay; a directory if OUT is")
    add("--draw", type=parse_layers, action="extend", metavar="LAYERS", help=f"any of {','.join(LAYERS)}")
    add("--start", type=parse_time, default=0.0, metavar="TIME", help="the first time: seconds or [H:]M:S")
    add("--end", type=parse_time, metavar="TIME", help="stop just before this time")
    add("--fps", type=float, metavar="RATE", help="replace the timestamps with this rate (images: 30)")
    add("--online", action="store_true", help="write the causal values of the feed, with no second pass")
    add("--jobs", type=parse_positive_int, metavar="N", help="cores to use (default: all)")
    add("--force", action="store_true", help=f"{FORCE_HELP}; in a batch, also repeat finished jobs")
    add_columns_option(parser)
    add_tracker_options(parser)
    add = parser.add_argument_group("when OUT is a directory").add_argument
    add("--format", choices=("csv", "jsonl", "parquet"), help="the format of each result (default: csv)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")


def parse_layers(text: str) -> list[str]:
    if not set(names := text.split(",")) <= set(LAYERS):
        raise argparse.ArgumentTypeError(f"expected a list of layers from {','.join(LAYERS)}, got {text!r}")
    return names


def parse_time(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise argparse.ArgumentTypeError(f"expected a time such as 90, 1.5 or 1:30, got {text!r}")
    return math.fsum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def run(args: argparse.Namespace) -> int:
    if not (args.output or args.render):
        raise InputError(
            "no output given: use -o OUT.csv, -o OUT.jsonl, -o -, -o DIRECTORY or --render OUT.mp4"
        )
    if args.draw and not args.render:
        raise InputError("--draw selects the layers of a video, so it needs --render")
    TimeRange(args.start, math.inf if args.end is None else args.end, args.fps)
    spec = TrackerSpec.from_args(args)
    sources = [STDIN_PATH if source == "-" else source for source in expand_wildcards(args.sources)]
    job = TrackingJob(
        sources[0],
        args.output,
        args.render,
        spec.create_tracker,
        start=args.start,
        end=args.end,
        fps=args.fps,
        point_confidence=args.point_confidence,
        draw=args.draw,
        force=args.force,
        columns=args.columns,
        online=args.online,
        thread_count=args.jobs,
    )
    is_batch = is_directory_argument(args.output)
    if not is_batch:
        if args.scheduler:
            raise InputError("--scheduler needs an output directory: -o DIRECTORY")
        if args.format and Path(args.output or "").suffix.lower() not in ("", f".{args.format}"):
            raise InputError(f"--format {args.format} does not match the output {args.output}")
        if len(sources) == 1 and is_live(sources[0]):
            check_sink_paths(args.output, args.render, spec.list_files(), args.force)
            return track_one(job, "live")
    if any("://" in source and is_live(source) for source in sources):
        raise InputError("a stream cannot be part of a batch: track it alone, with -o OUT.csv")
    discovery = find_inputs(map(Path, sources))
    for warning in discovery.warnings:
        print_message(warning)
    raw_streams = [item.path for item in discovery.inputs if item.path.suffix.lower() in RAW_STREAM_SUFFIXES]
    if raw_streams and not args.fps:
        print_message(
            f"A raw stream such as {raw_streams[0]} has no timestamps. Its frames are counted, at 25 a "
            "second unless it states a rate or --fps gives one, so any lost frame makes later times early."
        )
    if is_batch:
        return track_batch(discovery.inputs, job, spec, args)
    if len(discovery.inputs) > 1:
        raise InputError(f"{len(discovery.inputs)} sources need an output directory: -o DIRECTORY")
    path = discovery.inputs[0].path
    inputs = [path, *spec.list_files(), *(list_files(path) if path.is_dir() else ())]
    check_sink_paths(args.output, args.render, inputs, args.force)
    return track_one(replace(job, source=path), path.name)


def is_directory_argument(name: str | None) -> bool:
    """Whether `name` is an existing directory, ends in a slash, or is a new name with no suffix."""
    if not name or name == "-":
        return False
    path = Path(name)
    return path.is_dir() or name.endswith(("/", os.sep)) or not (path.suffix or path.exists())


def track_one(job: TrackingJob, title: str) -> int:
    """Run one job in this process, with a progress bar and a summary, and return the exit status."""
    with show_progress() as progress:
        result = run_job(
            replace(job, make_tracker=partial(create_tracker, job.make_tracker)), partial(progress, title)
        )
    dropped = f", {result.dropped_frame_count:,} dropped" if result.dropped_frame_count else ""
    print_message(
        f"{format_count(result.frame_count, 'frame')}{dropped}, {result.frames_with_face:,} with a face, "
        f"{format_count(result.detector_runs, 'detector run')}, "
        f"{result.frames_per_second:,.0f} frames per second"
    )
    for warning in result.warnings:
        print_message(f"asmtrack: {title}: {warning}")
    return exit_codes.DAMAGED if result.warnings else exit_codes.OK
