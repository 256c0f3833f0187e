"""Rejects timestamps that are not in seconds, which would disable blinks, smoothing and detection."""

import math

from asm.errors import InputError

MIN_FRAME_INTERVAL, MAX_FRAME_INTERVAL = 1e-5, 2.0
"""Seconds. Milliseconds exceed the maximum at any rate below 500 frames per second."""
MAX_INVALID_INTERVAL_COUNT = 5
"""Consecutive intervals outside that range that are accepted as seeks, pauses or duplicate frames."""


def convert_timestamp(timestamp: float) -> float:
    """Return `timestamp` as a finite float, or raise `InputError`."""
    try:
        seconds = float(timestamp)
    except TypeError, ValueError, OverflowError:
        seconds = math.nan
    if math.isfinite(seconds):
        return seconds
    raise InputError(f"timestamp must be a finite number of seconds, got {timestamp!r}")


class TimestampValidator:
    def __init__(self) -> None:
        self._previous_timestamp = math.nan
        self._invalid_interval_count = -1  # the first frame has no interval

    def validate_timestamp(self, timestamp: float) -> None:
        """Raise `InputError` for as long as the intervals between timestamps stay implausible."""
        previous, self._previous_timestamp = self._previous_timestamp, timestamp
        if MIN_FRAME_INTERVAL <= timestamp - previous <= MAX_FRAME_INTERVAL:
            self._invalid_interval_count = 0
            return
        self._invalid_interval_count += 1
        if self._invalid_interval_count > MAX_INVALID_INTERVAL_COUNT:
            is_too_large = timestamp - previous > MAX_FRAME_INTERVAL
            raise InputError(
                f"timestamp must be in seconds and advance by {MIN_FRAME_INTERVAL:g} to "
                f"{MAX_FRAME_INTERVAL:g} per frame, got {self._invalid_interval_count} other steps in a row, "
                f"the last from {previous:.12g} to {timestamp:.12g}. "
                + ("Divide milliseconds by 1000. " if is_too_large else "Pass frame_index / frame_rate. ")
                + "For a time-lapse or unrelated images, use Tracker(check_timestamps=False)"
            )
