"""`asmtrack eval`: a model's error on labelled images."""

import argparse
import json
from pathlib import Path

lazy from rich import box
lazy from rich.table import Column, Table

from tracker.cli import exit_codes
from tracker.cli.console import escape_control_characters, get_console, show_progress
from tracker.cli.datasets import add_labels_argument, read_dataset
from tracker.cli.options import (
    add_detector_option,
    add_force_option,
    add_jobs_option,
    add_origin_option,
    add_search_options,
    get_worker_count,
    load_search_models,
)
from tracker.cli.runtime import announce_compiling
lazy from asm.datasets.loading import list_dataset_files
lazy from asm.files import expand_wildcards
lazy from asm.outputs import check_outputs
lazy from asm.training import plots
lazy from asm.training.evaluation import (
    FAILURE_THRESHOLD,
    UNITS,
    EvaluationResult,
    evaluate,
    get_default_unit,
)
lazy from asm.validation import require
lazy from tracker.batch.image_outputs import write_result_bytes
lazy from tracker.bundled import open_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labels_argument(parser)
    add = parser.add_argument
    add("--model", action="append", metavar="FILE", help="repeat it to compare models (default: bundled)")
    add(
        "--start",
        choices=("box", "detector", "perturbed"),
        help="the labels' tight box (the default), the detector, or a perturbed mean shape",
    )
    add_detector_option(parser)
    add("--unit", choices=("corners", "eyes", "size", "pixels"), help="of error (default: the scheme's)")
    add("--seed", type=int, default=0, metavar="N", help="for the perturbed start (default: 0)")
    add("--json", action="store_true", help="print one JSON object, on one line, per model")
    add_origin_option(parser)
    add_jobs_option(parser)
    add_force_option(parser)
    add = parser.add_argument_group("plots (.png, .jpg, .svg or .pdf)").add_argument
    add("--curve", metavar="FILE", help="the cumulative error curves")
    add("--per-point", metavar="FILE", help="the mean error of each point")
    add("--worst", metavar="FILE", help="the first model's twelve worst fits")
    add_search_options(parser)


def run(args: argparse.Namespace) -> int:
    start = args.start or ("detector" if args.detector else "box")
    require(
        start == "detector" or not args.detector, f"--detector needs --start detector, got --start {start}"
    )
    options = args.model or ["bundled"]
    models = {option: load_search_models(args, option) for option in options}
    schemes = [model.scheme for model, _ in models.values()]
    point_counts = [scheme.point_count for scheme in schemes]
    require(len(set(point_counts)) == 1, f"the models must have the same point count, got {point_counts}")
    # One scheme scores them all, so that their errors can be compared.
    scheme = next((scheme for scheme in schemes if get_default_unit(scheme) != "size"), schemes[0])
    sources = expand_wildcards(args.sources)
    dataset = read_dataset(sources, scheme, args.origin)
    if plot_paths := [path for path in (args.curve, args.per_point, args.worst) if path]:
        for path in plot_paths:
            plots.check_figure_path(path)
        check_outputs(plot_paths, list_dataset_files(dataset, *sources, *options), force=args.force)

    announce_compiling()
    results = {}
    for name, (model, stacked) in models.items():
        with show_progress() as progress:
            results[name] = evaluate(
                model,
                dataset,
                start=start,
                detector=open_detector(args.detector, model) if start == "detector" else None,
                min_size=args.min_size,
                unit=args.unit,
                stacked=stacked,
                seed=args.seed,
                jobs=get_worker_count(args.jobs, len(dataset)),
                progress=progress,
            )
    if args.json:
        for name, result in results.items():
            print(json.dumps({"model": name} | result.summary()))
    else:
        _print_table(results)

    if len({Path(name).stem for name in results}) == len(results):
        results = {Path(name).stem: result for name, result in results.items()}
    for path, create_figure in (
        (args.curve, lambda: plots.error_curves(results)),
        (args.per_point, lambda: plots.point_error_chart(results)),
        (args.worst, lambda: plots.worst_fits(next(iter(results.values())), scheme)),
    ):
        if path:
            write_result_bytes(path, plots.render_figure(create_figure(), path), args.force)
    return exit_codes.OK


def _print_table(results: dict[str, EvaluationResult]) -> None:
    first = next(iter(results.values()))
    columns = {
        "mean_error": "mean",
        "median_error": "median",
        "failure_rate": f"over {FAILURE_THRESHOLD:g} (%)",
    }
    if first.start == "detector":
        columns = {"found_rate": "found (%)"} | columns
    else:
        columns = {"start_error": "start"} | columns | {"accepted_rate": "accepted (%)"}
    headings = (Column(heading, justify="right") for heading in columns.values())
    table = Table(Column("model", overflow="fold"), *headings, box=box.SIMPLE_HEAD, show_edge=False)
    for name, result in results.items():
        metrics = result.summary()
        table.add_row(
            escape_control_characters(name),
            *("-" if metrics[key] is None else f"{metrics[key]:.2f}" for key in columns),
        )
    print(f"Images: {len(first.dataset):,}. Start: {first.start}. Error in {UNITS[first.unit]}.")
    get_console(stderr=False).print(table)
