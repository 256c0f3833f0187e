"""`asmtrack live`: a camera, stream or file to the window, the feed, an avatar program and recordings."""

import argparse
import re
from contextlib import ExitStack
from dataclasses import replace

from asm.errors import InputError
from asm.files import get_file_id
from asm.outputs import FORCE_HELP, check_outputs
from asm.signals import capture_stop_signals
from tracker.cli import exit_codes
from tracker.cli.column_options import add_columns_option
from tracker.cli.compilation import create_tracker
from tracker.cli.console import escape_control_characters, format_count, print_message
from tracker.cli.server_options import add_server_options, open_feed, print_server_urls
from tracker.cli.tracker_options import TrackerSpec, add_tracker_options
lazy from tracker.media.frame import Frame
lazy from tracker.result import Result
lazy from tracker.session import Tracking
lazy from tracker.sinks.base import Sink
lazy from tracker.sinks.feed import Feed
lazy from tracker.sinks.neutral import NeutralSink
lazy from tracker.sinks.registry import STDOUT, check_sink_paths, open_sinks
lazy from tracker.sinks.vmc import Vmc
lazy from tracker.sinks.window import NoDisplayError, Window
lazy from tracker.sources.cameras import format_camera_choices, list_cameras
lazy from tracker.sources.factory import open_live
lazy from tracker.tracker import Tracker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Keys in the window: 1-9 layers, M mirror, N set the neutral face, Q quit."
    add = parser.add_argument
    add(
        "source", nargs="?", default="0", help="a camera's number or name (default: 0), a URL or a video file"
    )
    add("--list-cameras", action="store_true", help="print the cameras and exit")
    add(
        "--size",
        type=parse_size,
        default="640x480",
        metavar="WxH",
        help="the camera resolution (default: 640x480)",
    )
    add("--loop", action="store_true", help="repeat a file")
    add(
        "--timeout",
        type=float,
        default=5.0,
        metavar="S",
        help="reconnect after S seconds with no frame (default: 5)",
    )
    add("--headless", action="store_true", help="open no window")
    add("--mirror", action=argparse.BooleanOptionalAction, help="mirror the view (default: for cameras)")
    add_columns_option(parser)
    add_tracker_options(parser)
    add = parser.add_argument_group("recording").add_argument
    add("-o", "--output", metavar="FILE", help=".csv, .jsonl, .parquet, or - for JSON lines on stdout")
    add("--render", metavar="VIDEO", help="a video with the overlay")
    add("--save-neutral", metavar="FILE", help="save the neutral face, for --neutral")
    add("--force", action="store_true", help=FORCE_HELP)
    add_server_options(parser)
    add = parser.add_argument_group("avatar programs").add_argument
    add(
        "--vmc", nargs="?", const="127.0.0.1", metavar="HOST:PORT", help="send VMC (default: 127.0.0.1:39539)"
    )
    add("--vmc-names", default="both", metavar="WHICH", help="arkit, vrm0, both (default) or perfect-sync")


def run(args: argparse.Namespace) -> int:
    if args.list_cameras:
        return _list_cameras()
    spec = TrackerSpec.from_args(args)
    _check_paths(args, spec)
    source = open_live(
        args.source, loop=args.loop, size=args.size, timeout=args.timeout, notify=print_message
    )
    tracker = create_tracker(spec.create_tracker)
    if args.save_neutral and not tracker.signal_names:
        raise InputError("--save-neutral needs a 68-point face model: this one gives no expression")
    name = escape_control_characters(source.name)
    mirrored = source.mirrored if args.mirror is None else args.mirror
    with ExitStack() as stack:
        # In write order: clients that wait for the result come before any drawing.
        feed = stack.enter_context(open_feed(args, tracker, name=name, mirrored=mirrored))
        sinks: list[Sink] = [feed]
        if args.vmc:
            sinks.append(stack.enter_context(Vmc(args.vmc, args.vmc_names)))
        if window := None if args.headless else _open_window(tracker, name, mirrored):
            stack.enter_context(window)
        session = stack.enter_context(Tracking(source, lambda: tracker))
        stop_request = stack.enter_context(capture_stop_signals())

        def should_stop() -> bool:
            return stop_request.is_set() or (window is not None and not window.poll_if_idle())

        with ExitStack() as files:
            sinks += files.enter_context(
                open_sinks(
                    args.output,
                    args.render,
                    tracker,
                    columns=args.columns,
                    point_confidence=args.point_confidence,
                    force=args.force,
                )
            )
            neutral_sink = None
            if args.save_neutral:
                neutral_sink = NeutralSink(args.save_neutral, tracker, _may_replace_neutral(args))
                sinks.append(files.enter_context(neutral_sink))
            session.run([*sinks, _AnnouncementSink(name, feed), *filter(None, [window])], should_stop)
        if not session.frame_count:
            raise KeyboardInterrupt
        _print_summary(session, args, bool(neutral_sink and neutral_sink.is_saved))
    for warning in session.damage:
        print_message(f"{name}: {warning}")
    return exit_codes.DAMAGED if session.damage else exit_codes.OK


class _AnnouncementSink:
    """Prints the addresses at the first frame, when the source is known to work."""

    def __init__(self, name: str, feed: Feed) -> None:
        self._name, self._feed, self._is_printed = name, feed, False

    def write(self, frame: Frame, result: Result) -> None:
        if not self._is_printed:
            self._is_printed = True
            print_message(f"Tracking {self._name}. Ctrl-C stops.")
            print_server_urls(self._feed)


def _print_summary(session: Tracking, args: argparse.Namespace, is_neutral_saved: bool) -> None:
    seconds = session.frame.timestamp if session.frame else 0.0
    rate = f", {(session.frame_count - 1) / seconds:.1f} a second" if seconds else ""
    print_message(
        f"{format_count(session.frame_count, 'frame')}, {session.frames_with_face:,} with a face, "
        f"{session.dropped:,} dropped{rate}"
    )
    for path in (args.output, args.render, is_neutral_saved and args.save_neutral):
        if path and path != STDOUT:
            print_message(f"Wrote {path}")
    if args.save_neutral and not is_neutral_saved:
        raise InputError(f"{args.save_neutral} was not written: no face was seen")


def parse_size(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"([1-9][0-9]{1,4})[xX]([1-9][0-9]{1,4})", text)):
        raise argparse.ArgumentTypeError(f"expected a size such as 1280x720, got {text!r}")
    return int(size[1]), int(size[2])


def _list_cameras() -> int:
    if not (cameras := list_cameras()):
        raise InputError(format_camera_choices())
    for camera in cameras:
        print(f"{camera.number}  {escape_control_characters(camera.name)}")
    return exit_codes.OK


def _check_paths(args: argparse.Namespace, spec: TrackerSpec) -> None:
    check_sink_paths(args.output, args.render, [args.source, *spec.list_files()], args.force)
    if args.save_neutral:
        inputs = [args.source, *replace(spec, neutral=None).list_files()]
        check_outputs(filter(None, (args.output, args.render, args.save_neutral)), inputs, force=True)
        check_outputs([args.save_neutral], [], force=_may_replace_neutral(args))


def _may_replace_neutral(args: argparse.Namespace) -> bool:
    """Naming one file in both --neutral and --save-neutral asks for its update."""
    return bool(args.force or (args.neutral and get_file_id(args.neutral) == get_file_id(args.save_neutral)))


def _open_window(tracker: Tracker, name: str, mirrored: bool) -> Window | None:
    try:
        return Window(tracker, name=name, mirrored=mirrored, notify=print_message)
    except NoDisplayError as error:
        print_message(f"{error}: serving only the page and the feed.")
        return None
