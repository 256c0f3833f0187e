"""Detects cuts and other abrupt changes from a grid of samples, at a cost independent of the frame size."""

from enum import Enum, auto

import numpy as np

from asm.arrays import Floats, Image
from asm.geometry import Box
from asm.jit import kernel
from asm.sampling import ImageSampler, Layout

_COLUMN_COUNT, _ROW_COUNT = 32, 24
_MAX_CHANGE_THRESHOLD, _MIN_CHANGE_THRESHOLD = 20.0, 6.0  # gray levels; lower in a dim frame
_RELATIVE_CHANGE_THRESHOLD = 0.3  # of the mean brightness
_ABRUPT_FRACTION, _CUT_FRACTION = 0.01, 0.4  # of the samples, above the fraction that usually changes
_NEW_CONTENT_FRACTION = 0.4
_MAX_BLACK_LEVEL = 16.0


class SceneChange(Enum):
    NONE = auto()
    ABRUPT = auto()
    """Something appeared or disappeared."""
    CUT = auto()
    UNLIT = auto()
    """The light is off for this frame, as in every second frame of a pulsed infrared camera."""


class SceneChangeDetector:
    def __init__(self, max_lit_ratio: float) -> None:
        self._max_lit_ratio = max_lit_ratio
        self._samples, self._previous_samples, self._snapshot = np.zeros(
            (3, _ROW_COUNT, _COLUMN_COUNT), np.float32
        )
        self._light = self._mean_changed_fraction = 0.0
        self._threshold = _MAX_CHANGE_THRESHOLD
        self._frame_size: tuple[int, int] | None = None

    def classify_change(self, sampler: ImageSampler) -> SceneChange:
        """Compare the frame with the last one that was not `UNLIT`."""
        if sampler.layout[:2] != self._frame_size:
            if self._frame_size:  # no position in the old frame holds in the new one
                self._samples[:], self._mean_changed_fraction = -2 * _MAX_CHANGE_THRESHOLD, 0.0
            self._frame_size = sampler.layout[:2]
        changed_fraction, brightness, darkest, self._threshold = _sample_and_compare(
            sampler.pixels, sampler.layout, self._samples, self._previous_samples
        )
        # Video frames have their black level at 0 or at 16, depending on their range.
        light = brightness - min(darkest, _MAX_BLACK_LEVEL)
        previous_light, self._light = self._light, light
        if light * self._max_lit_ratio < previous_light:
            return SceneChange.UNLIT
        self._samples, self._previous_samples = self._previous_samples, self._samples
        excess = changed_fraction - 1.5 * self._mean_changed_fraction
        if excess > _CUT_FRACTION:
            return SceneChange.CUT
        self._mean_changed_fraction += 0.4 * (changed_fraction - self._mean_changed_fraction)
        return SceneChange.ABRUPT if excess > _ABRUPT_FRACTION else SceneChange.NONE

    def save_previous_frame(self) -> None:
        """Make the frame before the current one the reference of `has_new_content`."""
        self._snapshot = self._previous_samples.copy()

    def has_new_content(self, sampler: ImageSampler, box: Box) -> bool:
        """Return whether much of `box` differs from the frame that `save_previous_frame` saved."""
        width, height, _, _ = sampler.layout
        rows = _get_sample_range(box.y / height, box.height / height, _ROW_COUNT)
        columns = _get_sample_range(box.x / width, box.width / width, _COLUMN_COUNT)
        differences = abs(self._samples[rows, columns] - self._snapshot[rows, columns])
        return bool((differences > self._threshold / 2).mean() > _NEW_CONTENT_FRACTION)


def _get_sample_range(start: float, length: float, count: int) -> slice:
    first = min(max(round(start * count), 0), count - 1)
    return slice(first, max(round((start + length) * count), first + 1))


@kernel
def _sample_and_compare(
    pixels: Image, layout: Layout, previous: Floats, samples: Floats
) -> tuple[float, float, float, float]:
    """Fill `samples`. Return the fraction that changed, their mean and minimum, and the threshold."""
    width, height, stride, channels = layout
    total, darkest, green = np.float32(0), np.float32(255), min(channels - 1, 1)
    for row in range(_ROW_COUNT):
        first = (2 * row + 1) * height // (2 * _ROW_COUNT) * stride + green
        for column in range(_COLUMN_COUNT):
            samples[row, column] = pixels[first + (2 * column + 1) * width // (2 * _COLUMN_COUNT) * channels]
            total, darkest = total + samples[row, column], min(darkest, samples[row, column])
    brightness, changed_count = float(total) / samples.size, 0
    threshold = min(
        max(_RELATIVE_CHANGE_THRESHOLD * brightness, _MIN_CHANGE_THRESHOLD), _MAX_CHANGE_THRESHOLD
    )
    for row in range(_ROW_COUNT):
        for column in range(_COLUMN_COUNT):
            changed_count += abs(samples[row, column] - previous[row, column]) > np.float32(threshold)
    return changed_count / samples.size, brightness, float(darkest), threshold
