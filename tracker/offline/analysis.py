"""`analyze`: both passes over a file, from Python."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asm.errors import InputError
from asm.files import PathLike
from asm.urls import is_url, redact_url
from tracker.offline.second_pass import SecondPass
from tracker.session import Tracking
from tracker.sources.factory import is_live, open_file
lazy from tracker.table import Table
lazy from tracker.tracker import Tracker


def analyze(
    source: PathLike,
    *,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
    columns: str | Iterable[str] | None = None,
    jobs: int | None = None,
    **options: Any,
) -> Table:
    """Track a video file or a directory of images with both passes, as `asmtrack track` does.

    `start`, `end` and `fps` are those of `track`, and `columns` names the column groups. `jobs` limits
    the threads that share a long file, by default to the cores. The other options are those of `Tracker`.
    A `detector` is called from one thread only.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be the path of one file or directory, got {type(source).__name__}")
    if is_url(os.fspath(source)) or (Path(source).exists() and is_live(source)):
        raise InputError(
            f"source must be a file, got the live source {redact_url(source)}: use tracker.track"
        )
    if "online" in options:
        raise InputError("online is not an option of analyze: use tracker.track(source).to_table()")

    def make_tracker() -> Tracker:
        return Tracker(**options)

    make_part_tracker = None if options.get("detector") else make_tracker
    with (
        Tracking(open_file(source, start, end, fps), make_tracker) as session,
        SecondPass(session, make_part_tracker, jobs) as second_pass,
    ):
        second_pass.record()
        blocks = list(second_pass.iter_blocks())
    settings = {"online": False, "start": start, "end": end, "fps": fps}
    return Table(
        blocks,
        session.tracker,
        source=session.source,
        columns=columns,
        settings=settings,
        warnings=second_pass.warnings,
    )
