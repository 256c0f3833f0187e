"""`asmtrack serve`: track the images that WebSocket clients send."""

import argparse
import gc
import time
from contextlib import suppress

from tracker.cli import compilation, exit_codes
from tracker.cli.column_options import add_columns_option
from tracker.cli.console import print_message
from tracker.cli.server_options import add_server_options, get_server_options, print_server_urls
from tracker.cli.tracker_options import TrackerSpec, add_tracker_options
lazy from tracker.bundled import open_detector
lazy from tracker.server.tracking import TrackingServer
lazy from tracker.tracker import Tracker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For a phone's camera: asmtrack serve --host 0.0.0.0 --tls"
    add_tracker_options(parser)
    add_columns_option(parser)
    add_server_options(parser)


def run(args: argparse.Namespace) -> int:
    options, spec = get_server_options(args), TrackerSpec.from_args(args)
    template = compilation.create_tracker(spec.create_tracker)

    def create_tracker() -> Tracker:
        """Connections share the model, but not the detector: OpenCV's are not thread-safe."""
        detector = open_detector(spec.detector, template.model)
        return Tracker(
            template.model, detector=detector, neutral=template.given_neutral, config=template.config
        )

    with TrackingServer(create_tracker, **options) as server, suppress(KeyboardInterrupt):
        gc.freeze()  # a full collection of numba's objects would stall every connection
        print_message("Open the page to track your browser's camera. Ctrl-C stops.")
        print_server_urls(server, "track")
        while True:
            time.sleep(3600)  # unlike a lock, Ctrl-C interrupts this on Windows too
    return exit_codes.OK
