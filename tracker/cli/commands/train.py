"""`asmtrack train`: labelled images to a model file."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
lazy import tomllib

from asm.errors import InputError
from tracker.cli import exit_codes
from tracker.cli.console import format_count, print_message, show_progress
from tracker.cli.datasets import add_labels_argument, read_dataset
from tracker.cli.options import (
    DETECTOR_HELP,
    add_force_option,
    add_jobs_option,
    add_origin_option,
    get_worker_count,
    parse_positive_int,
)
from tracker.cli.runtime import announce_compiling
lazy from asm.datasets.dataset import Dataset
lazy from asm.datasets.loading import list_dataset_files, load_backgrounds
lazy from asm.face68 import FACE68
lazy from asm.files import PathLike, expand_wildcards, report_write_errors
lazy from asm.formats.model_file import save_model
lazy from asm.formats.serialization import decode, encode
lazy from asm.model import Model
lazy from asm.outputs import check_outputs, write_result
lazy from asm.progress import Progress
lazy from asm.training.box_calibration import learn_placement, with_placement
lazy from asm.training.classical_settings import LI_ITO, THESIS
lazy from asm.training.config import DetectorConfig
lazy from asm.training.train import APPEARANCES, TrainConfig, train
lazy from asm.validation import require
lazy from tracker.bundled import get_scheme_detector, load_detector, open_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labels_argument(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the .asm file to write")
    add(
        "--appearance",
        choices=("regression", "profile", "boosted"),
        default="regression",
        help="regression, the default, needs the train extra",
    )
    add(
        "--parts",
        "--scheme",
        metavar="FILE",
        help="a .toml scheme or a .parts file (68 face points are built in)",
    )
    add("--backgrounds", metavar="DIRECTORY", help="images without the object (default: the area around it)")
    add(
        "--detector",
        metavar="DETECTOR",
        help=f"trained (train one; the default for regression), or the one to be used: {DETECTOR_HELP}",
    )
    add(
        "--validation", type=float, default=0.1, metavar="FRACTION", help="held out and scored (default: 0.1)"
    )
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same model (default: 0)")
    add(
        "--steps",
        type=parse_positive_int,
        metavar="N",
        help="updates of each regression level and of the detector",
    )
    add("--paper", action="store_true", help="profile, boosted: start from the paper's settings")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting, such as length_2d=13")
    add("--calibrate", metavar="MODEL", help="train nothing: copy MODEL, adding the placement for --detector")
    add_origin_option(parser)
    add_jobs_option(parser)
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    args.sources = expand_wildcards(args.sources)
    if args.calibrate:
        return _calibrate_model(args)
    config = _create_config(args)
    dataset = read_dataset(args.sources, args.parts, args.origin)
    config = apply_dataset_defaults(dataset, config, args.jobs)
    backgrounds = load_backgrounds(args.backgrounds) if args.backgrounds else ()
    other_inputs = [name for name in (args.parts, args.backgrounds, args.detector) if name]
    check_outputs([args.output], list_dataset_files(dataset, *args.sources, *other_inputs), force=args.force)
    return build_and_save_model(
        args.output,
        dataset,
        lambda progress: train(dataset, config, backgrounds=backgrounds, progress=progress),
        args.force,
    )


def apply_dataset_defaults(dataset: Dataset, config: TrainConfig, jobs: int | None) -> TrainConfig:
    """Set the worker count for the dataset's size, and the default detector of its scheme."""
    detector = config.detector or get_scheme_detector(dataset.scheme)
    return replace(config, detector=detector, jobs=get_worker_count(jobs, len(dataset), images_per_worker=50))


def build_and_save_model(
    path: PathLike, dataset: Dataset, build: Callable[[Progress], Model], force: bool
) -> int:
    """Call `build`, save its model, and report. Return the exit status."""
    announce_compiling()
    start_time = time.monotonic()
    # The output is opened first, so that an unwritable path is rejected before the training.
    with write_result(path, force=force) as temporary, show_progress() as progress:
        model = build(progress)
        with report_write_errors(path):
            save_model(model, temporary)
        size = temporary.stat().st_size
    points = f"{model.scheme.point_count} points{' of a face' * (model.scheme.name == FACE68.name)}"
    description = f"{model.appearance}, {points}, {size / 1e6:.1f} MB"
    print_message(
        f"Wrote {path} ({description}) from {format_count(len(dataset), 'sample')} "
        f"in {time.monotonic() - start_time:.0f} s"
    )
    for entry in model.metadata:
        if entry[:1] == ("validation error",):
            print_message(f"Validation error: {' '.join(entry[1:])}")
    return exit_codes.OK


def _calibrate_model(args: argparse.Namespace) -> int:
    if args.detector in (None, "trained"):
        raise InputError("--calibrate needs the --detector whose placement is to be learned")
    model, detector = open_model(args.calibrate), load_detector(args.detector)
    dataset = read_dataset(args.sources, model.scheme, args.origin)
    check_outputs(
        [args.output],
        list_dataset_files(dataset, *args.sources, args.calibrate, args.detector),
        force=args.force,
    )
    return build_and_save_model(
        args.output,
        dataset,
        lambda progress: with_placement(model, learn_placement(dataset, detector, args.jobs or 1, progress)),
        args.force,
    )


def _create_config(args: argparse.Namespace) -> TrainConfig:
    regression = args.appearance == "regression"
    trains_detector = args.detector == "trained" or (regression and args.detector is None)
    require(not (args.paper and regression), "--paper applies to --appearance profile or boosted")
    require(
        not args.steps or regression or trains_detector,
        "--steps applies to regression and a trained detector",
    )
    steps = [f"steps={args.steps}"] if args.steps else []
    appearance_overrides = [text for text in args.set if not text.startswith("detector.")]
    detector_overrides = [
        text.removeprefix("detector.") for text in args.set if text not in appearance_overrides
    ]
    require(trains_detector or not detector_overrides, "detector settings apply only with --detector trained")
    settings = (
        {"profile": THESIS, "boosted": LI_ITO}[args.appearance]
        if args.paper
        else APPEARANCES[args.appearance]()
    )
    detector: Any = None
    if trains_detector:
        detector = _apply_overrides(DetectorConfig(), steps + detector_overrides)
    elif args.detector:
        detector = load_detector(args.detector)
    return TrainConfig(
        _apply_overrides(settings, steps * regression + appearance_overrides),
        detector,
        args.validation,
        args.seed,
    )


def _apply_overrides(settings: Any, assignments: Sequence[str]) -> Any:
    """Each assignment is a line of TOML, so `detail.resolution=100` reaches a nested setting."""
    table = encode(settings, type(settings), list)
    for text in assignments:
        try:
            overrides = tomllib.loads(text.replace("=True", "=true").replace("=False", "=false"))
        except ValueError, RecursionError:
            raise InputError(f"--set takes KEY=VALUE with a number, true or false, got {text!r}") from None
        table = _merge_tables(table, overrides)
    return decode(table, type(settings))


def _merge_tables(base: Any, overrides: Any) -> Any:
    if isinstance(base, dict) and isinstance(overrides, dict):
        return base | {key: _merge_tables(base.get(key), value) for key, value in overrides.items()}
    return overrides
