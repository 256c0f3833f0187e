"""The protocol that every frame source implements."""

import threading
from collections.abc import Generator
from pathlib import Path
from typing import Protocol

lazy from tracker.media.frame import Frame


class FrameSource(Protocol):
    """A source is opened on the caller's thread, then read and closed on a `FrameReader`'s."""

    @property
    def live(self) -> bool:
        """Whether frames arrive in real time, so that only the newest one is kept."""

    @property
    def name(self) -> str:
        """A name for messages. It holds no password."""

    @property
    def path(self) -> Path | None:
        """The file or directory that is read; None for a camera or a URL."""

    @property
    def frame_count(self) -> int:
        """The estimated number of frames, or 0 if it is unknown."""

    def read_frames(self, stop: threading.Event) -> Generator[Frame]:
        """Yield every frame in order. A source that blocks must return soon after `stop` is set."""

    def get_warnings(self) -> list[str]:
        """Return one line for each kind of corruption found so far."""

    def close(self) -> None:
        """Release the source's resources."""
