"""The `asmtrack` command: selects a subcommand, and turns its errors into one line and an exit status."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from tracker.cli import exit_codes
from tracker.cli.console import RedactingParser, print_message
from tracker.errors import USER_ERRORS, format_error
lazy import tracker
lazy from tracker.cli import runtime

COMMANDS = {
    "demo": "track a built-in clip; write a CSV, an overlay video and a report",
    "track": "track video files to CSV, JSON lines, Parquet or an overlay video",
    "summarize": "summarize results as tables of people and events, and a report",
    "live": "track a camera or a stream, with an overlay and a real-time feed",
    "serve": "track frames that clients send; its page uses the browser's camera",
    "fit": "fit points to still images and write .pts files",
    "train": "train a model on labelled images",
    "eval": "measure a model's error on labelled images",
    "show": "print a model as text, or draw its shape modes",
    "dasm": "run a DASM configuration file",
    "compile": "compile the kernels now, for example while building a container image",
}
_TRACKING_COMMANDS = ("compile", "demo", "fit", "live", "serve", "summarize", "track")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. The default, `sys.argv`, also tunes the process."""
    is_own_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    name = arguments[0] if arguments else None
    args = _build_parser(name).parse_args(arguments or ["--help"])
    if is_own_process:
        runtime.prepare(tracking=name in _TRACKING_COMMANDS)
    code = _run_command(args)
    if is_own_process:
        runtime.finish()
    return code


def _build_parser(selected_name: str | None) -> argparse.ArgumentParser:
    parser = RedactingParser(
        prog="asmtrack",
        description="Track face landmarks, head pose and expression in video.",
        epilog="Start with `asmtrack demo`. `asmtrack COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"asmtrack {tracker.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == selected_name:
            module = importlib.import_module(f"tracker.cli.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    return parser


def _run_command(args: argparse.Namespace) -> int:
    try:
        code: int = args.run_command(args)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit raises
        return exit_codes.CLOSED_PIPE
    except KeyboardInterrupt:
        print_message("asmtrack: interrupted")
        return exit_codes.INTERRUPTED
    except USER_ERRORS as error:
        print_message(f"asmtrack: {format_error(error)}")
        return exit_codes.FAILED


if __name__ == "__main__":
    sys.exit(main())
