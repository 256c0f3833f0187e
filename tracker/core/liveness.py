"""Tells a live face from a photograph: every view of a photograph is an affine image of the first."""

import math

import numpy as np

from asm.arrays import Points
from asm.scheme import Scheme

_WINDOW_DURATION, _MAX_WINDOW_LENGTH = 0.09, 16  # shapes are averaged over a window to suppress noise
_MEASUREMENT_DURATION = 10.0  # seconds, after which a new reference shape is taken
_LIVE_TIMEOUT = 2 * _MEASUREMENT_DURATION
_EXTREME_POINT_COUNT = 4  # as many as a blink moves
# Thresholds in face sizes, each with a noise floor in pixels. Between them a face is of neither kind.
_LIVE_THRESHOLD, _LIVE_NOISE_FLOOR = 0.009, 0.8
_STATIC_THRESHOLD, _STATIC_NOISE_FLOOR = 0.0045, 0.25
_MIN_STATIONARY_DURATION, _MIN_RIGID_DURATION = 1.0, 3.0  # seconds: a person may hold one expression


class LivenessEstimator:
    def __init__(self, scheme: Scheme) -> None:
        detail_indices = [index for part in scheme.details for index in part.indices]
        self._indices = detail_indices or list(range(scheme.point_count))
        self._live_time = self._window_start = -math.inf
        self._window: list[Points] = []
        self._projection: Points | None = None  # onto the complement of the reference's affine images
        self._reference_center = np.zeros(2)
        self._duration = self._deformation = self._displacement = 0.0
        self.is_photograph = False
        """The face has not moved at all for a second, or has been rigid for longer."""

    def is_live(self, time: float) -> bool:
        """Return whether the face has recently blinked, spoken or turned."""
        return time - self._live_time < _LIVE_TIMEOUT

    def add_sample(self, points: Points, size: float, time: float) -> None:
        """Add an unoccluded view: an occlusion deforms the fit of a photograph too."""
        if time - self._live_time < _MEASUREMENT_DURATION:
            return
        if not self._window:
            self._window_start = time
        self._window.append(points)
        if (elapsed := abs(time - self._window_start)) < _WINDOW_DURATION and len(
            self._window
        ) < _MAX_WINDOW_LENGTH:
            return
        shape = sum(self._window[1:], self._window[0])[self._indices] / len(self._window)
        self._window, self._window_start = [points], time
        if self._projection is None or self._duration > _MEASUREMENT_DURATION:
            basis = np.linalg.qr(np.column_stack([np.ones(len(shape)), shape]))[0]
            self._projection, self._reference_center = (
                np.eye(len(shape)) - basis @ basis.T,
                shape.mean(axis=0),
            )
            self._duration = self._deformation = self._displacement = 0.0
            return
        residuals = sorted(np.hypot(*(self._projection @ shape).T).tolist())[-_EXTREME_POINT_COUNT:]
        self._duration += elapsed
        self._deformation = max(self._deformation, sum(residuals) / _EXTREME_POINT_COUNT)
        self._displacement = max(self._displacement, math.dist(shape.mean(axis=0), self._reference_center))
        if self._deformation > math.hypot(_LIVE_THRESHOLD * size, _LIVE_NOISE_FLOOR):
            self._live_time, self._projection, self._window = time, None, []
        tolerance = math.hypot(_STATIC_THRESHOLD * size, _STATIC_NOISE_FLOOR)
        is_stationary = self._displacement < tolerance and self._duration >= _MIN_STATIONARY_DURATION
        is_rigid = self._deformation < tolerance and self._duration >= _MIN_RIGID_DURATION
        self.is_photograph = (is_stationary or is_rigid) and not self.is_live(time)
