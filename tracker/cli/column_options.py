"""The `--columns` option."""

import argparse

from asm.errors import InputError
from tracker.schema import GROUP_NAMES, parse_groups


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    """Add `--columns`, whose value is a list of group names, or None."""
    help_text = f"the output's groups, from {', '.join(GROUP_NAMES)}, default and all"
    parser.add_argument(
        "--columns", type=_parse_columns, action="extend", metavar="GROUP,...", help=help_text
    )


def _parse_columns(text: str) -> list[str]:
    try:
        parse_groups(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return sorted(name.strip() for name in text.split(","))
