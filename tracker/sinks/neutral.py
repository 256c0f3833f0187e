"""Saves the tracked person's neutral face during a live run."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from asm.files import PathLike, report_write_errors
from asm.outputs import check_outputs, check_writable
lazy from tracker.face.neutral import Neutral
lazy from tracker.media.frame import Frame
lazy from tracker.result import Result
lazy from tracker.tracker import Tracker

SAVE_INTERVAL = 1.0
"""Seconds of media time between saves."""


class NeutralSink:
    """Replaces the file atomically every `SAVE_INTERVAL` and on exit, so that it survives SIGKILL."""

    def __init__(self, path: PathLike, tracker: Tracker, force: bool) -> None:
        check_writable(path)
        self.is_saved = False
        self._path, self._tracker, self._force = path, tracker, force
        self._neutral: Neutral | None = None
        self._next_time = -math.inf
        self._executor = ThreadPoolExecutor(1)  # waiting for the disk would delay the feed
        self._pending: Future[None] | None = None

    def write(self, frame: Frame, result: Result) -> None:
        if (
            result.faces
            and frame.timestamp >= self._next_time
            and (not self._pending or self._pending.done())
        ):
            self._next_time = frame.timestamp + SAVE_INTERVAL
            self._neutral = self._tracker.neutral() or self._neutral
            self._pending = self._executor.submit(self._save)  # an error recurs, and is raised, on exit

    def _save(self) -> None:
        if self._neutral:
            check_outputs([self._path], [], force=self._force or self.is_saved)
            with report_write_errors(self._path):
                self._neutral.save(self._path)
            self.is_saved = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._executor.shutdown()
        if self._neutral:
            self._neutral = self._tracker.neutral() or self._neutral
            self._save()
