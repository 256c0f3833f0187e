"""Messages and progress bars, all on stderr. rich is imported only when something needs it."""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

lazy from rich import progress
lazy from rich.console import Console
lazy from rich.table import Column

from asm.progress import Progress, ignore_progress
from asm.urls import redact_url

_redactions: dict[str, str] = {}


class RedactingParser(argparse.ArgumentParser):
    """Hides the credentials in its arguments from its own errors and from every later message."""

    def parse_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        args = sys.argv[1:] if args is None else list(args)
        _redactions.clear()
        for argument in args:
            _register_credentials(argument.partition("=")[2] if argument.startswith("--") else argument)
        return super().parse_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        super().error(escape_control_characters(message))


def _register_credentials(argument: str) -> None:
    if (redacted := redact_url(argument)) == argument or Path(argument).exists():
        return
    for form in (argument, repr(argument)[1:-1], str(Path(argument))):
        _redactions[form] = redacted
    # A message may also hold one component of the argument, taken as a path.
    if match := re.search(r":(?!/)(.+)@", argument):
        _redactions[f"{match[1].rpartition('/')[2] or match[1]}@"] = "***@"


def escape_control_characters(text: object) -> str:
    """Return one line that is safe to print: control characters are escaped and credentials are hidden."""
    line = str(text)
    for secret in sorted(_redactions, key=len, reverse=True):
        line = line.replace(secret, _redactions[secret])
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], line)


def print_message(text: object) -> None:
    """Print one line, above any progress bars. A closed terminal does not end the run."""
    with suppress(OSError):
        print(escape_control_characters(text), file=sys.stderr, flush=True)


def format_count(count: int, noun: str) -> str:
    """Return for example "1 frame" or "1,200 frames"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


@cache
def get_console(stderr: bool = True) -> Console:
    """Return the console for tables. It parses no markup, and wraps lines only on a terminal."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def create_progress() -> progress.Progress:
    """Return transient progress bars, which are shown only on a terminal."""
    return progress.Progress(
        progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(max_width=40, no_wrap=True)
        ),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=get_console(),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a `Progress` that shows a bar for each task. A total of 0 means unknown."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    with create_progress() as display:
        tasks: dict[str, progress.TaskID] = {}

        def update_bar(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = display.add_task(escape_control_characters(task), total=total or None)
            display.update(tasks[task], completed=done, total=total or None)

        yield update_bar
