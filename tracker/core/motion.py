"""A constant-velocity model of a face's position, scale and roll."""

import cmath
import math

from asm.arrays import Points
from asm.geometry import apply_similarity, compute_bounding_box, estimate_similarity
from asm.jit import kernel
from tracker.config import TrackerConfig

_MAX_PREDICTION_INTERVAL = 0.2  # seconds
_MAX_LOG_SCALE_STEP = 0.2


class MotionModel:
    """Holds a track's latest shape, its `box`, `center` and `size`, and the `time` at which it was seen."""

    __slots__ = (
        "_config",
        "_log_scale_rotation_rate",
        "_velocity",
        "box",
        "center",
        "points",
        "size",
        "time",
    )

    def __init__(self, config: TrackerConfig, points: Points, time: float) -> None:
        self._config, self.points, self.time = config, points, time
        self.center = self._velocity = self._log_scale_rotation_rate = 0j
        self.update_state(points, time)

    def update_state(self, points: Points, time: float) -> None:
        a, b, x, y = estimate_similarity(self.points, points)
        factor, shift, elapsed = complex(a, b), complex(x, y), time - self.time
        if 0 < elapsed <= _MAX_PREDICTION_INTERVAL and factor:
            self._velocity = (factor * self.center + shift - self.center) / elapsed
            self._log_scale_rotation_rate = cmath.log(factor) / elapsed
        else:
            self._velocity = self._log_scale_rotation_rate = 0j
        self.points, self.time, self.box = points, time, compute_bounding_box(points)
        left, top, width, height, _ = self.box
        self.center, self.size = complex(left + width / 2, top + height / 2), (width + height) / 2

    @property
    def speed(self) -> float:
        """Pixels per second."""
        return abs(self._velocity)

    def predict_shape(self, time: float) -> Points:
        """Return the shape expected at `time`, or `points` itself if the face is static."""
        interval = self._config.velocity_damping * (time - self.time)
        step, log_factor = self._velocity * interval, self._log_scale_rotation_rate * interval
        is_static = (
            abs(step) + abs(log_factor) * self.size / 2 < self._config.static_threshold * self.size / 2
        )
        if is_static or not 0 < interval <= _MAX_PREDICTION_INTERVAL:
            return self.points
        log_scale = min(max(log_factor.real / 2, -_MAX_LOG_SCALE_STEP), _MAX_LOG_SCALE_STEP)
        factor = cmath.exp(complex(log_scale, log_factor.imag))
        shift = self.center + step - factor * self.center
        return apply_similarity((factor.real, factor.imag, shift.real, shift.imag), self.points)


@kernel
def compute_mean_distance(first: Points, second: Points) -> float:
    total = 0.0
    for i in range(len(first)):
        total += math.sqrt((first[i, 0] - second[i, 0]) ** 2 + (first[i, 1] - second[i, 1]) ** 2)
    return total / len(first)
