"""Chooses the levels on which a face is searched: as few as its motion and confidence allow."""

import math

from asm.arrays import Points
from asm.fit import MIN_FIT_CONFIDENCE, Fit
from asm.geometry import compute_bounding_box, transform_about_centroid
from asm.model import Model
from asm.sampling import ImageSampler
from asm.search import run_schedule
from tracker.config import TrackerConfig
from tracker.core.motion import MotionModel, compute_mean_distance

_CONVERGENCE_TOLERANCE = 0.0007  # face sizes
_CONFIDENCE_TOLERANCE = 0.02
_MIN_EXPECTED_CONFIDENCE = MIN_FIT_CONFIDENCE + 0.1
_MAX_STATIC_FRAME_COUNT = 3


class SearchPolicy:
    """The search state of one track."""

    __slots__ = ("_config", "_innovation", "_model", "static_frame_count")

    def __init__(self, model: Model, config: TrackerConfig) -> None:
        self._model, self._config, self._innovation = model, config, 0.0
        self.static_frame_count = 0
        """Above 0 if the last fit matched its prediction, so that the last descriptor is still valid."""

    def search_frame(self, sampler: ImageSampler, motion: MotionModel, confidence: float, time: float) -> Fit:
        """Search from the predicted shape. `confidence` is that of the previous fit."""
        model, config, start = self._model, self._config, motion.predict_shape(time)
        schedule = model.rest if self._innovation < config.fine_search_threshold else model.warm
        fit = run_schedule(model, sampler, start, schedule)
        innovation = self._innovation = compute_mean_distance(fit.points, start) / motion.size
        is_static = (
            innovation < config.static_threshold and abs(fit.confidence - confidence) < _CONFIDENCE_TOLERANCE
        )
        can_reuse_descriptor = is_static and self.static_frame_count < _MAX_STATIC_FRAME_COUNT
        self.static_frame_count = self.static_frame_count + 1 if can_reuse_descriptor else 0

        if fit.confidence >= _MIN_EXPECTED_CONFIDENCE and innovation < config.repeat_search_threshold:
            return fit
        if fit.accepted:
            fit = run_schedule(model, sampler, fit.points, model.warm)
        for origin in (start,) if start is motion.points else (start, motion.points):
            if fit.confidence < _MIN_EXPECTED_CONFIDENCE:
                retry = run_schedule(model, sampler, origin, model.cold, allow_early_exit=True)
                fit = retry if retry.confidence > fit.confidence else fit
        return fit


def search_other_rolls(model: Model, sampler: ImageSampler, points: Points) -> list[Fit]:
    """Search from `points` rotated by 90, 180 and 270 degrees."""
    starts = (transform_about_centroid(points, (0.0, 0.0), 1.0, index * math.pi / 2) for index in (1, 2, 3))
    return [run_schedule(model, sampler, start, model.cold, allow_early_exit=True) for start in starts]


def refine_until_converged(model: Model, sampler: ImageSampler, fit: Fit, max_step_count: int) -> Fit:
    tolerance = _CONVERGENCE_TOLERANCE * compute_bounding_box(fit.points).size
    for _ in range(max_step_count):
        previous, fit = fit, run_schedule(model, sampler, fit.points, model.rest)
        if compute_mean_distance(previous.points, fit.points) < tolerance:
            break
    return fit
