"""The one frame loop: source -> tracker -> sinks, for `track`, `live`, batches and the Python API."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any, Self

from asm.errors import InputError
from asm.files import PathLike
from tracker.sinks.base import SOURCES_BY_TRACKER, Sink
from tracker.sources.factory import is_live, open_file, open_live
from tracker.sources.reader import FrameReader
lazy from tracker.core.observation import FrameObservations
lazy from tracker.media.frame import Frame
lazy from tracker.result import Result
lazy from tracker.sources.base import FrameSource
lazy from tracker.table import Table
lazy from tracker.tracker import Tracker

POLL_INTERVAL = 0.1
"""Seconds between checks for a stop request while no frame arrives."""


class Tracking:
    """A single-use iterator of the results of one source. `track` creates it.

    Leaving its `with` block, closing it or dropping the last reference stops the decoder.
    """

    def __init__(self, source: FrameSource, make_tracker: Callable[[], Tracker]) -> None:
        # A file is decoded while numba and the model load. A live source would only drop those frames.
        early_reader = None if source.live else FrameReader(source)
        try:
            self.tracker = make_tracker()
            if source.live:
                self.tracker.warm_up()
        except BaseException:
            (early_reader or source).close()
            raise
        self.source = SOURCES_BY_TRACKER[self.tracker] = source
        self.frame: Frame | None = None
        """The frame that the latest result describes."""
        self.frame_count = 0
        """The number of results so far."""
        self.frames_with_face = 0
        """How many of them hold a face."""
        self._reader = early_reader or FrameReader(source)
        self._is_finished = False
        self._should_stop: Callable[[], bool] = lambda: False

    @property
    def dropped(self) -> int:
        """The number of frames of a live source that were skipped because the caller was busy."""
        return self._reader.dropped_frame_count

    @property
    def damage(self) -> list[str]:
        """Warnings about corrupt input so far, one line for each kind."""
        return self.source.get_warnings()

    def with_frames(self) -> Iterator[tuple[Frame, Result]]:
        """Iterate over each frame together with its result."""
        return ((frame, self._track_frame(frame)) for frame in self._iter_frames())

    def iter_observations(self) -> Iterator[tuple[Frame, FrameObservations]]:
        """Iterate over each frame together with its raw fits, unfiltered and not analyzed."""
        return ((frame, self.tracker.observe(frame.gray, frame.timestamp)) for frame in self._iter_frames())

    def run(self, sinks: Sequence[Sink], should_stop: Callable[[], bool] | None = None) -> None:
        """Write each frame and its result to `sinks`, in their order, until the source ends.

        `should_stop` is called before each frame, and every `POLL_INTERVAL` while none arrives.
        """
        self._should_stop = should_stop or self._should_stop
        for frame, result in self.with_frames():
            for sink in sinks:
                sink.write(frame, result)

    def to_table(self, columns: str | Iterable[str] | None = None) -> Table:
        """Read the remaining results into a `Table`. `columns` names its column groups."""
        table = Table(self, self.tracker, source=self.source, columns=columns)
        table.warnings = self.damage
        return table

    def to_pandas(self, columns: str | Iterable[str] | None = None) -> Any:
        """Read the remaining results into a `pandas.DataFrame` with the CSV's columns."""
        return self.to_table(columns).to_pandas()

    def to_arrow(self, columns: str | Iterable[str] | None = None) -> Any:
        """Read the remaining results into a `pyarrow.Table` with the CSV's columns."""
        return self.to_table(columns).to_arrow()

    def close(self) -> None:
        """Stop the decoder and close the source."""
        self._is_finished = True
        self._reader.close()

    def __iter__(self) -> Self:
        if self._is_finished:
            raise InputError(
                "these results were already read to the end or closed: call tracker.track again, "
                "or store them with list(results) inside the with block"
            )
        return self

    def __next__(self) -> Result:
        return self._track_frame(self._read_frame())

    def __repr__(self) -> str:
        return f"Tracking(source={self.source.name!r}, frame_count={self.frame_count})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _iter_frames(self) -> Iterator[Frame]:
        return iter(iter(self)._read_frame, None)

    def _read_frame(self) -> Frame:
        try:
            while not self._should_stop():
                if (frame := self._reader.read_frame(POLL_INTERVAL)) is not None:
                    self.frame = frame
                    return frame
        except StopIteration:
            self._is_finished = True
        raise StopIteration

    def _track_frame(self, frame: Frame) -> Result:
        result = self.tracker.update(frame.gray, frame.timestamp)
        result.frame = frame.number
        self.frame_count += 1
        self.frames_with_face += bool(result.faces)
        return result


def track(
    source: PathLike | int | FrameSource,
    *,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
    **options: Any,
) -> Tracking:
    """Track a video file, a directory of images, a camera (by index or name), a URL or an open source.

    `start` and `end` are seconds from a file's first frame, and `fps` replaces the file's timestamps.
    The other options are those of `Tracker`. Results are causal: `analyze` adds the second pass.
    """

    options.setdefault("check_timestamps", False)  # a source's timestamps are in seconds

    def make_tracker() -> Tracker:
        return Tracker(**options)

    return Tracking(open_source(source, start, end, fps), make_tracker)


def open_source(
    source: PathLike | int | FrameSource,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
) -> FrameSource:
    """Open a path, a camera or a URL. A source that is already open is returned unchanged."""
    if not (isinstance(source, int | str | os.PathLike) or hasattr(source, "read_frames")):
        raise InputError(
            f"source must be a path, a camera, a URL or an open source, got {type(source).__name__}: "
            "for arrays, use Tracker.update or analyze_image"
        )
    for name, value in {"start": start, "end": end, "fps": fps}.items():
        if not (isinstance(value, Real) or (value is None and name != "start")):
            raise InputError(f"{name} must be a number, got {value!r}")
    if isinstance(source, str | os.PathLike) and not is_live(source):
        return open_file(source, start, end, fps)
    if start or end is not None or fps is not None:
        raise InputError(
            f"start, end and fps apply only to a file path, got {start=}, {end=}, {fps=} with another source"
        )
    return open_live(source) if isinstance(source, int | str | os.PathLike) else source
