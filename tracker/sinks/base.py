"""The sink protocol."""

from typing import Protocol
from weakref import WeakKeyDictionary

lazy from tracker.media.frame import Frame
lazy from tracker.result import Result
lazy from tracker.sources.base import FrameSource

SOURCES_BY_TRACKER: WeakKeyDictionary[object, FrameSource] = WeakKeyDictionary()
"""The source that each session's tracker reads. `open_sinks` needs it even if the caller omits `source`."""


class Sink(Protocol):
    """Receives every frame with its result, in order, on the tracking thread.

    A sink that holds a resource is created by a context manager, which finalizes it on exit.
    """

    def write(self, frame: Frame, result: Result) -> None: ...
