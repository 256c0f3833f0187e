"""Conversion of a source's timestamps to media time, which starts at 0 and strictly increases."""

DUPLICATE_TIMESTAMP_STEP = 1e-3
"""Seconds inserted between frames with equal timestamps."""


class TimestampNormalizer:
    """Repairs missing, duplicate, outlying and restarting timestamps, and keeps all others."""

    def __init__(self, frame_interval: float) -> None:
        self.origin = 0.0
        """The source's timestamp of the first frame."""
        self.last_time: float | None = None
        """The latest value returned by `normalize`."""
        self._frame_interval = frame_interval
        self._offset: float | None = None
        self._has_advanced = False
        self._expected_time = 0.0

    def normalize(
        self, timestamp: float | None, duration: float = 0.0, next_timestamp: float | None = None
    ) -> float:
        """Return the next frame's media time. `next_timestamp` distinguishes an outlier from a gap."""
        time = self._expected_time if timestamp is None else self._repair_timestamp(timestamp, next_timestamp)
        self.last_time, self._expected_time = time, time + (duration or self._frame_interval)
        return time

    def _repair_timestamp(self, timestamp: float, next_timestamp: float | None) -> float:
        last_time = self.last_time
        if last_time is None or self._offset is None:
            self.origin = timestamp - self._expected_time
        else:
            time = timestamp + self._offset
            if next_timestamp is not None:
                next_time = next_timestamp + self._offset
                if not last_time < time <= next_time and next_time > last_time + DUPLICATE_TIMESTAMP_STEP:
                    return min(self._expected_time, (last_time + next_time) / 2)
            if time > last_time:
                self._has_advanced = True
                return time
            if self._has_advanced and time > last_time - self._frame_interval:
                return last_time + DUPLICATE_TIMESTAMP_STEP
        # The timestamps start, restart (as in concatenated recordings) or are constant.
        self._offset = self._expected_time - timestamp
        return self._expected_time
