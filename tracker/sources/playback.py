"""Real-time playback of a file, in place of a camera."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing

from tracker.media.frame import Frame
from tracker.sources.base import FrameSource
from tracker.sources.time_range import DEFAULT_RATE

MAX_LATENESS = 1.0
"""Seconds. After a longer stall, playback resumes at its position instead of catching up."""


class RealTimeFileSource:
    """With `loop`, frame numbers and times keep increasing across repetitions."""

    live = True
    mirrored = False
    frame_count = 0

    def __init__(self, open_source: Callable[[], FrameSource], name: str, loop: bool = False) -> None:
        self.name = name
        self._source = open_source()
        self.path = self._source.path
        self._open_source = open_source
        self._loop = loop
        self._first_pass_warnings: list[str] = []

    def read_frames(self, stop: threading.Event) -> Generator[Frame]:
        """Yield each frame at its media time."""
        with closing(self._repeat_frames(stop)) as frames:
            yield from pace_frames(frames, stop)

    def get_warnings(self) -> list[str]:
        """Return one line for each kind of corruption found in the file."""
        return self._first_pass_warnings or self._source.get_warnings()

    def close(self) -> None:
        """Close the file."""
        self._source.close()

    def _repeat_frames(self, stop: threading.Event) -> Generator[Frame]:
        number_offset, time_offset = 0, 0.0
        while True:
            frame = None
            with closing(self._source.read_frames(stop)) as frames:
                for frame in frames:
                    frame.number += number_offset
                    frame.timestamp += time_offset
                    yield frame
            if frame is None or not self._loop or stop.is_set():
                return
            number_offset, time_offset = frame.number, frame.timestamp + (frame.duration or 1 / DEFAULT_RATE)
            self._first_pass_warnings = self.get_warnings()
            self._source.close()
            self._source = self._open_source()


def pace_frames(frames: Iterable[Frame], stop: threading.Event) -> Generator[Frame]:
    """Delay each frame until its media time."""
    origin = -math.inf
    for frame in frames:
        now = time.perf_counter()
        if origin + frame.timestamp < now - MAX_LATENESS:
            origin = now - frame.timestamp
        if stop.wait(origin + frame.timestamp - now):
            return
        frame.arrival = time.perf_counter()
        yield frame
