"""`asmtrack compile`: fills the kernel cache, so that no later run compiles."""

import argparse
import os
from pathlib import Path
lazy import compileall
lazy from tempfile import TemporaryDirectory

import asm
import tracker
from asm.cache_storage import INSTALLATION_CACHE
from asm.errors import InputError
from tracker.cli import exit_codes
from tracker.cli.compilation import create_tracker
from tracker.cli.console import print_message
from tracker.cli.tracker_options import TrackerSpec, add_tracker_options
lazy from asm.kernel_cache import get_cache_directory
lazy from tracker import demo_clip
lazy from tracker.batch.job import TrackingJob, run_job

_FRAME_COUNT, _FRAME_SIZE = 12, (320, 240)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Kernels go to ASMTRACK_CACHE_DIR, or else into the installation, for all of its users."
    add_tracker_options(parser)


def run(args: argparse.Namespace) -> int:
    if not (os.getenv("ASMTRACK_CACHE_DIR") or os.getenv("NUMBA_CACHE_DIR")):
        os.environ["ASMTRACK_CACHE_DIR"] = str(INSTALLATION_CACHE)  # which every user reads
    if (cache_directory := get_cache_directory()) is None:
        raise InputError("no cache directory can be written: set ASMTRACK_CACHE_DIR to a writable directory")
    spec = TrackerSpec.from_args(args)
    face_tracker = create_tracker(spec.create_tracker)
    face_tracker.warm_up()
    # Real runs cover the remaining kernels and argument types: BGR input, stills, drawing and every column.
    for index, image in enumerate(demo_clip.generate_images(_FRAME_COUNT, _FRAME_SIZE)):
        face_tracker.update(image, index / 30)
    tracker.analyze_image(image, model=face_tracker.model, detector=spec.detector).to_dict("all")
    with TemporaryDirectory() as directory:
        clip, table, video = (Path(directory, name) for name in ("clip.mp4", "out.csv", "out.mp4"))
        demo_clip.write_clip(clip, _FRAME_COUNT, _FRAME_SIZE)
        run_job(
            TrackingJob(clip, table, video, spec.create_tracker, draw=["all", "mesh"]), lambda *counts: None
        )
    for package in (asm, tracker):  # an editable or read-only installation may have no bytecode
        compileall.compile_dir(package.__path__[0], quiet=2)
    print_message(f"The compiled kernels are in {cache_directory}")
    return exit_codes.OK
