"""The requested part of a file."""

import math
from dataclasses import dataclass

from asm.errors import InputError
from asm.limits import MAX_FRAME_PIXELS

DEFAULT_RATE = 30
"""Frames per second, for sources without timestamps."""
MIN_RATE, MAX_RATE = 0.001, 100_000
TIME_TOLERANCE = 5e-7
"""Times are written to the microsecond, and a time copied from the output must select its own frame."""


@dataclass(frozen=True)
class TimeRange:
    """The half-open interval from `start` to `end`, in seconds since the first frame."""

    start: float = 0.0
    end: float = math.inf
    fps: float | None = None
    """A constant frame rate that replaces the file's timestamps."""

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(f"start must be at least 0 and before end, got {self.start:g} and {self.end:g}")
        if self.fps is not None and not MIN_RATE <= self.fps <= MAX_RATE:
            raise InputError(f"fps must be from {MIN_RATE} to {MAX_RATE:,}, got {self.fps:g}")

    def __contains__(self, time: float) -> bool:
        return self.start - TIME_TOLERANCE <= time < self.end - TIME_TOLERANCE

    def is_before(self, time: float) -> bool:
        """Return whether `time` precedes the range."""
        return time < self.start - TIME_TOLERANCE

    def is_after(self, time: float) -> bool:
        """Return whether `time` follows the range."""
        return time >= self.end - TIME_TOLERANCE

    def estimate_frame_count(self, total_count: int, rate: float) -> int:
        """Return how many of a file's `total_count` frames lie in the range, at a constant `rate`."""
        return max(0, round(min(total_count, self.end * rate) - self.start * rate))

    def create_empty_range_error(self, last_time: float | None) -> InputError:
        """Return the error for a source that was read up to `last_time` and gave no frame."""
        if last_time is None:
            return InputError(
                f"no frame can be decoded: the file is corrupt, or over the limit of {MAX_FRAME_PIXELS:,} px"
            )
        if self.is_before(last_time):
            return InputError(f"start is {self.start:g} s, after the last frame at {last_time:.3f} s")
        return InputError(f"there is no frame from {self.start:g} s to {self.end:g} s")
