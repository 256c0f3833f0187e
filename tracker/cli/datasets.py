"""Loading of the labelled datasets that a command line names."""

import argparse
from collections.abc import Sequence

from tracker.cli.console import format_count, print_message, show_progress
lazy from asm.datasets.dataset import Dataset
lazy from asm.datasets.loading import DatasetError, load_dataset
lazy from asm.errors import InputError
lazy from asm.files import PathLike
lazy from asm.scheme import Scheme

MAX_LISTED_MESSAGES = 20


def add_labels_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="LABELS",
        help="a directory of images with .pts files, or an imglab .xml, a .tps or a COCO .json file",
    )


def read_dataset(paths: Sequence[PathLike], scheme: Scheme | PathLike | None, origin: int) -> Dataset:
    """`load_dataset`, with a progress bar, a line for each problem, and counts of skipped and masked data."""
    try:
        with show_progress() as progress:
            dataset = load_dataset(*paths, scheme=scheme, origin=origin, progress=progress)
    except DatasetError as error:
        if len(error.problems) == 1:
            raise
        print_first_messages(error.problems)
        raise InputError(f"the labels have {len(error.problems):,} problems") from None
    if skipped := dataset.skipped:
        print_message(f"Skipped {format_count(len(skipped), 'item')} without labels, such as {skipped[0]}")
    if incomplete := [sample for sample in dataset if not sample.is_labelled.all()]:
        missing_count = sum(int((~sample.is_labelled).sum()) for sample in incomplete)
        print_message(
            f"Masked {format_count(missing_count, 'missing point')} in "
            f"{format_count(len(incomplete), 'sample')}, such as {incomplete[0].name}"
        )
    return dataset


def print_first_messages(messages: Sequence[str]) -> None:
    """Print up to `MAX_LISTED_MESSAGES` lines, and the count of the rest."""
    for message in messages[:MAX_LISTED_MESSAGES]:
        print_message(message)
    if len(messages) > MAX_LISTED_MESSAGES:
        print_message(f"... and {len(messages) - MAX_LISTED_MESSAGES:,} more")
