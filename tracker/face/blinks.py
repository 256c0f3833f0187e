"""Blink events from the lids' closure over time.

A blink is a transient: the lids close much faster than they drift with gaze or expression, and open again.
Its amplitude counts from a baseline that follows the drift, so a blink whose shut frame was never sampled,
or that a small face shows only in part, is still found.
"""

import math

import numpy as np

from asm.arrays import Doubles
from tracker.result import Blink
from tracker.schema import BLENDSHAPE_NAMES

MAX_DURATION = 2.0
"""Seconds. Eyes that stay shut for longer are not blinking."""
BLINK_MARGIN = 3.0
"""Seconds of context that `detect_blinks` needs on each side of the rows of interest."""
CLOSURE_COLUMNS = [BLENDSHAPE_NAMES.index(f"eyeBlink{side}") for side in ("Left", "Right")]

_MAX_FRAME_GAP = 0.5  # seconds, beyond which what the eyes did is unknown
_MAX_DRIFT_RATE = 0.5  # of the closure, per second
_MIN_AMPLITUDE = 0.2
_MIN_SIGNAL_TO_NOISE = 6.0
_NOISE_TIME_CONSTANT = 1.0  # seconds
_FULL_CLOSURE = 0.6  # a wink, or a blink that lasts longer than a reflex, must reach it
_MAX_REFLEX_DURATION = 0.5  # seconds
_REOPENED_FRACTION = 0.55  # of the amplitude
_PAST_PEAK_FRACTION = 0.9
_MIN_BILATERAL_RATIO = 0.45  # of the two eyes' mean closures


class BlinkDetector:
    """The causal detector for one person. `noise` is the initial mean change of open lids per frame."""

    def __init__(self, noise: float = 0.0) -> None:
        self._time, self._noise = -math.inf, noise
        self._baseline = self._closure = math.nan
        self._start: float | None = None
        self._peak = self._eye_peak = self._left_sum = self._right_sum = 0.0

    def update(self, left: float, right: float, time: float) -> tuple[Blink, ...]:
        """Return the blink that ends at `time`, if any. A hidden eye's closure is NaN."""
        closure = right if left != left else left if right != right else (left + right) / 2
        if closure != closure:
            return ()
        elapsed, previous = time - self._time, self._closure
        self._time, self._closure = time, closure
        if not 0 <= elapsed <= _MAX_FRAME_GAP:
            self._start, self._baseline = None, closure
            return ()
        rise = closure - self._baseline
        if self._start is None:
            if rise < _MIN_AMPLITUDE or rise < _MIN_SIGNAL_TO_NOISE * self._noise:
                self._baseline += min(rise, _MAX_DRIFT_RATE * elapsed)
                change = min(abs(closure - previous), 2 * self._noise + 0.01)  # lid movements are outliers
                self._noise += (change - self._noise) * elapsed / _NOISE_TIME_CONSTANT
                return ()
            self._start = time
            self._peak = self._eye_peak = self._left_sum = self._right_sum = 0.0
        elif rise < _REOPENED_FRACTION * self._peak:
            return self.finish_blink(left, right, time)
        elif time - self._start > (MAX_DURATION if self._eye_peak > _FULL_CLOSURE else _MAX_REFLEX_DURATION):
            self._start, self._baseline = None, closure
            return ()
        self._peak, self._eye_peak = max(self._peak, rise), max(self._eye_peak, left, right)
        self._left_sum += left if left > 0 else 0.0
        self._right_sum += right if right > 0 else 0.0
        return ()

    @property
    def is_reopening(self) -> bool:
        """Whether a blink is in progress and past its peak."""
        return self._start is not None and self._closure - self._baseline < _PAST_PEAK_FRACTION * self._peak

    def finish_blink(self, left: float, right: float, time: float) -> tuple[Blink, ...]:
        """End the blink in progress at `time`, and return it unless it is implausible."""
        start, self._start, self._baseline = self._start, None, self._closure
        if start is None or not 0 < time - start <= MAX_DURATION:
            return ()
        weaker, stronger = sorted((self._left_sum, self._right_sum))
        if weaker >= _MIN_BILATERAL_RATIO * stronger:
            return (Blink("both", start, time - start),)
        eye, closure = ("left", left) if self._left_sum > self._right_sum else ("right", right)
        is_confirmed = self._eye_peak > _FULL_CLOSURE and not math.isnan(closure)
        return (Blink(eye, start, time - start),) if is_confirmed else ()


def detect_blinks(timestamps: Doubles, values: Doubles) -> list[tuple[int, Blink]]:
    """Return the blinks in one track's rows of analysis `values`, each with the row at which it ends.

    Looking ahead gives the noise level from the first row, and a blink that the last row cuts short
    while the lids reopen.
    """
    closures = values[:, CLOSURE_COLUMNS]
    changes = np.abs(np.diff(closures.mean(axis=1)))
    changes = changes[~np.isnan(changes)]
    detector = BlinkDetector(float(np.median(changes)) if len(changes) > 10 else 0.0)
    rows = np.column_stack([closures, timestamps]).tolist()
    blinks = [(index, blink) for index, row in enumerate(rows) for blink in detector.update(*row)]
    if detector.is_reopening:
        blinks += [(len(rows) - 1, blink) for blink in detector.finish_blink(*rows[-1])]
    return blinks
