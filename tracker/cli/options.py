"""Options that several commands share."""

import argparse
import re

lazy from asm.appearance.schedules import with_search
lazy from asm.model import Model
lazy from asm.outputs import FORCE_HELP
lazy from asm.parallel import get_core_count
lazy from asm.validation import require
lazy from tracker.bundled import open_model

DETECTOR_HELP = (
    "whole (the whole image), a Viola-Jones cascade (.xml), YuNet (.onnx), another model (.asm), "
    "boxes for stills (.csv), or MODULE:FUNCTION"
)


def parse_positive_int(text: str) -> int:
    if not (re.fullmatch("[0-9]{1,9}", text) and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _parse_percentage(text: str) -> float:
    if parse_positive_int(text) > 100:
        raise argparse.ArgumentTypeError(f"expected an integer from 1 to 100, got {text}")
    return int(text) / 100


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="FILE", help="a trained .asm model (default: the bundled model)")
    add_detector_option(parser)


def add_detector_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--detector", metavar="DETECTOR", help=f"{DETECTOR_HELP} (default: the model's)")


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help=FORCE_HELP)


def add_origin_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--zero-based",
        dest="origin",
        action="store_const",
        const=0,
        default=1,
        help="in .pts files the top-left pixel is (0, 0), not (1, 1)",
    )


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=parse_positive_int, metavar="N", help="parallel workers (default: up to one per core)"
    )


def get_worker_count(requested: int | None, image_count: int, images_per_worker: int = 300) -> int:
    """Return `requested`, or as many processes as amortize their start-up time."""
    return requested or max(1, min(get_core_count(), image_count // images_per_worker))


def add_search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("search").add_argument
    add(
        "--min-size",
        type=parse_positive_int,
        default=32,
        metavar="PX",
        help="minimum object size to detect (default: 32)",
    )
    add("--stacked", action="store_true", help="search again from the first result")
    add("--stack-model", metavar="FILE", help="search again on this model's fine levels")
    add(
        "--variance",
        type=_parse_percentage,
        metavar="PERCENT",
        help="profile, boosted: shape variance to use",
    )
    add("--only-1d", action="store_true", help="profile: omit the 2-D levels")
    add("--always-move", action="store_true", help="boosted: move a point even on a negative score")


def load_search_models(args: argparse.Namespace, option: str | None) -> tuple[Model, Model | None]:
    """Return the model that `option` names, with the search options applied, and the stacked model."""
    model = open_model(option)
    if args.variance or args.only_1d or args.always_move:
        no_move = False if args.always_move else None
        model = with_search(model, variance=args.variance, only_1d=args.only_1d, no_move=no_move)
    if args.stack_model is None:
        return model, model if args.stacked else None
    stacked = open_model(args.stack_model)
    expected, actual = model.scheme.point_count, stacked.scheme.point_count
    require(actual == expected, f"--stack-model has {actual} points, expected the model's {expected}")
    return model, stacked
