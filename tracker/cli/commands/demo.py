"""`asmtrack demo`: tracking, rendering and the report, on a clip that is generated locally."""

import argparse
from pathlib import Path

from asm.outputs import check_outputs, write_result
from tracker.cli.commands.summarize import summarize_results
from tracker.cli.commands.track import track_one
from tracker.cli.console import print_message
from tracker.cli.options import add_force_option
from tracker.cli.tracker_options import TrackerSpec
lazy from tracker.batch.job import TrackingJob
lazy from tracker.demo_clip import write_clip
lazy from tracker.offline.summary.study import OUTPUT_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="asmtrack-demo",
        metavar="DIRECTORY",
        help="where to write (default: %(default)s)",
    )
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    directory = Path(args.output)
    clip, table, overlay = (directory / f"demo{suffix}" for suffix in (".mp4", ".csv", ".overlay.mp4"))
    check_outputs([clip, table, overlay, *(directory / name for name in OUTPUT_NAMES)], [], force=args.force)
    print_message(f"Animating a portrait of Grace Hopper: {clip}")
    with write_result(clip, force=args.force) as temporary:
        write_clip(temporary)
    job = TrackingJob(clip, table, overlay, TrackerSpec().create_tracker, draw=["all"], force=args.force)
    exit_code = track_one(job, clip.name)
    print_message(f"Wrote {table}")
    print_message(f"Wrote {overlay}")
    exit_code = summarize_results([table], directory, None, 1, args.force) or exit_code
    print_message("Open report.html in a browser, and demo.overlay.mp4 in a video player.")
    print_message(
        "Next: `asmtrack live` for your camera, or `asmtrack track VIDEO -o out.csv --render out.mp4`."
    )
    return exit_code
