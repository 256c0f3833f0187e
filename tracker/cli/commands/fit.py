"""`asmtrack fit`: still images to points and face analysis."""

import argparse
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from tracker.cli import exit_codes
from tracker.cli.column_options import add_columns_option
from tracker.cli.console import format_count, print_message, show_progress
from tracker.cli.datasets import print_first_messages
from tracker.cli.options import (
    add_force_option,
    add_jobs_option,
    add_model_options,
    add_origin_option,
    add_search_options,
    get_worker_count,
    load_search_models,
    parse_positive_int,
)
from tracker.cli.runtime import allow_scipy, announce_compiling, optimize_imports
from tracker.cli.tracker_options import add_camera_options
lazy from asm.detection.adapters import CallableDetector
lazy from asm.files import PathLike, expand_wildcards
lazy from asm.formats.images import list_files
lazy from asm.outputs import check_outputs
lazy from asm.validation import require, require_range
lazy from tracker.batch.image_outputs import ImageWriter, create_points_writer, is_label_file
lazy from tracker.batch.image_paths import find_images
lazy from tracker.batch.image_table import TableWriter
lazy from tracker.batch.images import ImageFitResult, ImageFitter
lazy from tracker.bundled import open_detector
lazy from tracker.config import TrackerConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="IMAGE_OR_DIRECTORY")
    add(
        "-o",
        "--output",
        metavar="OUT",
        help="a directory for NAME.pts of each image, or one .tps or COCO .json file",
    )
    add(
        "--table",
        metavar="FILE",
        help="a CSV row for each image and face: `image`, then the columns of track",
    )
    add_columns_option(parser)
    add_camera_options(parser)
    add_model_options(parser)
    add(
        "--max-faces",
        type=parse_positive_int,
        default=1,
        metavar="N",
        help="per image, the largest first (default: 1)",
    )
    add("--keep-doubtful", action="store_true", help="write the best fit even if its confidence is too low")
    add("--draw", action="store_true", help="also write NAME.fit.jpg, with the points drawn")
    add_origin_option(parser)
    add_jobs_option(parser)
    add_force_option(parser)
    add_search_options(parser)
    group = parser.add_argument_group("starting from points instead of a detector")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--point",
        type=_parse_point,
        action="append",
        metavar="INDEX=X,Y",
        help="a known point; give 2 or more",
    )
    add("--start-from", type=Path, metavar="DIRECTORY", help="holds an initial NAME.pts for each image")
    group.add_argument("--indices", type=_parse_indices, metavar="I,J,...", help="the points in those files")


def _parse_point(text: str) -> tuple[int, tuple[float, float]]:
    if not (match := re.fullmatch(r"(\d{1,9})=(-?\d{1,6}\.?\d*),(-?\d{1,6}\.?\d*)", text.replace(" ", ""))):
        raise argparse.ArgumentTypeError(f"expected INDEX=X,Y such as 36=120,85.5, got {text!r}")
    return int(match[1]), (float(match[2]), float(match[3]))


def _parse_indices(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})+", text.replace(" ", "")):
        raise argparse.ArgumentTypeError(f"expected 2 or more indices such as 36,45,30, got {text!r}")
    return list(map(int, text.split(",")))


def run(args: argparse.Namespace) -> int:
    with optimize_imports():
        fitter = _create_fitter(args)
        table = _create_table_writer(args, fitter)
    require(args.output or args.table, "expected an output: -o OUT, --table FILE or both")
    has_directory = args.output and not is_label_file(args.output)
    require(has_directory or not args.draw, "--draw needs -o DIRECTORY for its images")
    inputs = [name for name in (args.model, args.stack_model, args.detector) if name]
    return fit_images(
        fitter, expand_wildcards(args.sources), args.output, inputs, args.jobs, args.force, table
    )


def _create_table_writer(args: argparse.Namespace, fitter: ImageFitter) -> ImageWriter | None:
    if args.table:
        config = TrackerConfig(focal_length=args.focal_length, fov=args.fov)
        return TableWriter(args.table, fitter.model, args.columns, config, args.force)
    is_default = all(value is None for value in (args.columns, args.focal_length, args.fov))
    require(is_default, "--columns, --focal-length and --fov need --table")
    return None


def _create_fitter(args: argparse.Namespace) -> ImageFitter:
    if args.detector:
        allow_scipy()
    model, stacked = load_search_models(args, args.model)
    has_start = bool(args.point or args.start_from)
    require(not (has_start and args.detector), "--detector cannot be combined with --point or --start-from")
    require(args.start_from or not args.indices, "--indices needs --start-from, whose files it describes")
    if indices := args.indices or [index for index, _ in args.point or ()]:
        require(len(set(indices)) == len(indices) >= 2, f"expected 2 or more distinct indices, got {indices}")
        require_range("a start point's index", indices, 0, model.scheme.point_count - 1)
    return ImageFitter(
        model,
        None if has_start else open_detector(args.detector, model),
        stacked,
        max_faces=args.max_faces,
        min_size=args.min_size,
        origin=args.origin,
        keep_rejected=args.keep_doubtful,
        draw=args.draw,
        start_points=dict(args.point or ()),
        start_directory=args.start_from,
        start_indices=args.indices,
    )


class _NoReadableImageError(Exception):
    """Discards the outputs, which would replace earlier results with empty ones."""


def fit_images(
    fitter: ImageFitter,
    sources: Sequence[PathLike],
    output: PathLike | None,
    inputs: Sequence[PathLike],
    jobs: int | None,
    force: bool,
    table: ImageWriter | None = None,
) -> int:
    """Fit, write and report. An unreadable image does not stop the rest. Return the exit status."""
    announce_compiling()
    images, unsupported = find_images(sources)
    writers = [create_points_writer(output, images, fitter, force)] if output else []
    writers += [table] if table else []
    start_files = list_files(fitter.start_directory, (".pts",)) if fitter.start_directory else []
    if paths := [path for writer in writers for path in writer.list_paths_to_check()]:
        check_outputs(paths, [*inputs, *images, *start_files], force=force)
    try:
        fitted_count, failed_count, warnings = _fit_and_write(fitter, images, writers, jobs)
    except _NoReadableImageError:
        return exit_codes.FAILED
    print_first_messages(warnings)
    if unsupported:
        count = format_count(len(unsupported), "image")
        print_message(f"Skipped {count} of an unsupported format, such as {unsupported[0]}")
    stale_files = (path for writer in writers for path in writer.list_stale_files())
    print_first_messages([f"{path} is from an earlier run, and was kept" for path in stale_files])
    descriptions = " and ".join(writer.describe() for writer in writers)
    print_message(f"Fitted {fitted_count:,} of {format_count(len(images), 'image')}: {descriptions}")
    return exit_codes.DAMAGED if failed_count else exit_codes.OK


def _fit_and_write(
    fitter: ImageFitter, images: Sequence[Path], writers: Sequence[ImageWriter], jobs: int | None
) -> tuple[int, int, list[str]]:
    """Return the counts of fitted and of unreadable images, and the warnings."""
    # A user's function may hold the GIL, or not be thread-safe.
    use_processes = isinstance(fitter.detector, CallableDetector)
    worker_count = get_worker_count(jobs, len(images), 300 if use_processes else 2)
    warnings, fitted_count, failed_count = [], 0, 0
    with ExitStack() as stack:
        write_functions = [stack.enter_context(writer.open()) for writer in writers]
        progress = stack.enter_context(show_progress())
        results = stack.enter_context(closing(fitter.fit_files(images, worker_count, use_processes)))
        for done_count, (image, result) in enumerate(zip(images, results, strict=True), 1):
            for write_result in write_functions:
                write_result(image, result)
            if result.error:
                print_message(f"asmtrack: {result.error}")
            elif warning := _format_warning(result):
                warnings.append(f"{image}: {warning}")
            fitted_count, failed_count = fitted_count + bool(result.fits), failed_count + bool(result.error)
            progress("Fitting", done_count, len(images))
        if failed_count == len(images):
            raise _NoReadableImageError
    return fitted_count, failed_count, warnings


def _format_warning(result: ImageFitResult) -> str:
    if result.is_rejected:
        action = "written" if result.fits else "not written (see --keep-doubtful)"
        return f"the fit is doubtful, and was {action}"
    return "" if result.fits else "nothing found"
