"""`asmtrack show`: a model as text, and a plot of its shape modes."""

import argparse

from tracker.cli import exit_codes
from tracker.cli.options import add_force_option, parse_positive_int
lazy from asm.formats.model_text import model_text
lazy from asm.outputs import check_outputs
lazy from asm.training.plots import render_figure, shape_modes
lazy from tracker.batch.image_outputs import write_result_bytes
lazy from tracker.bundled import open_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a .asm file (default: the bundled face model)")
    add("--full", action="store_true", help="print every number, not just each array's type and shape")
    add(
        "--modes",
        metavar="FILE",
        help="print nothing, and draw the shape modes to a .png, .jpg, .svg or .pdf",
    )
    add("--count", type=parse_positive_int, default=6, metavar="N", help="modes to draw (default: 6)")
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    model = open_model(args.model)
    if args.modes:
        check_outputs([args.modes], [args.model] if args.model else [], force=args.force)
        write_result_bytes(args.modes, render_figure(shape_modes(model, args.count), args.modes), args.force)
    else:
        for line in model_text(model, args.full):
            print(line)
    return exit_codes.OK
