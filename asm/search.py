"""The one search loop, and the ways into it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from asm.appearance.cascade import UNCONSTRAINED, Cascade
from asm.appearance.regression import RegressionLevel
from asm.arrays import Doubles, Image, Points
from asm.detection.base import Detector
from asm.detection.cnn import MIN_THRESHOLD, SCALE_STEP, CnnDetector
from asm.detection.oriented_box import OrientedBox
from asm.fit import Fit
from asm.geometry import (
    Box,
    apply_similarity,
    compute_bounding_box,
    estimate_similarity,
    transform_about_centroid,
)
from asm.model import Model, Schedule, Stage
from asm.sampling import ImageSampler
from asm.validation import as_points, require, require_range

DUPLICATE_OVERLAP_THRESHOLD = 0.6
"""Two shapes whose boxes overlap by more than this lie on one object."""
_RETRY_CONFIDENCE_THRESHOLD = 0.95
_MAX_WEAK_DETECTION_COUNT, _WEAK_DETECTION_CONFIDENCE = 4, 0.8
_LARGE_ANGLE = 1.0  # radians

_fused_schedules: WeakKeyDictionary[Model, dict[int, tuple[Cascade, Doubles]]] = WeakKeyDictionary()


def run_schedule(
    model: Model, sampler: ImageSampler, start: Points, schedule: Schedule, allow_early_exit: bool = False
) -> Fit:
    """Coarse to fine: the shape model makes the shape plausible, then a level suggests a better one."""
    fit = Fit(start, 0.0, np.zeros(len(start)))
    if fused := _get_fused_schedules(model).get(id(schedule)):
        return fused[0].run_stages(sampler, fused[1], fit, allow_early_exit)
    constrain = model.shape_model.constrain
    for stage in schedule.stages:
        level = model.levels[stage.level]
        for _ in range(stage.max_iterations):
            if stage.limits:
                fit = Fit(constrain(fit.points, stage.limits), *fit[1:])
            fit = level.suggest(sampler, fit)
            if fit.converged:
                break
        if allow_early_exit and fit.confidence < stage.abort_threshold:
            return fit
    if schedule.final_constraint:
        fit = Fit(constrain(fit.points, schedule.final_constraint), *fit[1:])
    return fit


def _get_fused_schedules(model: Model) -> dict[int, tuple[Cascade, Doubles]]:
    """The model's schedules in the form that one kernel runs, if all its levels are regression levels."""
    if (fused := _fused_schedules.get(model)) is None:
        fused = _fused_schedules[model] = {}
        if len(levels := [level for level in model.levels if type(level) is RegressionLevel]) == len(
            model.levels
        ):
            cascade = Cascade(levels, model.shape_model)
            for schedule in (model.cold, model.warm, model.rest):
                if not schedule.final_constraint:
                    fused[id(schedule)] = (
                        cascade,
                        np.array([row for stage in schedule.stages for row in _list_iterations(stage)]),
                    )
    return fused


def _list_iterations(stage: Stage) -> list[tuple[float, ...]]:
    constraint = (stage.limits.mode_count, stage.limits.max_std) if stage.limits else UNCONSTRAINED
    thresholds = [0.0] * (stage.max_iterations - 1) + [stage.abort_threshold]
    return [(stage.level, *constraint, threshold) for threshold in thresholds]


def search_with_rotation_retries(model: Model, sampler: ImageSampler, start: Points) -> Fit:
    """Search all levels, then retry from rotated starts while the confidence is low.

    A small rotation skips the coarsest level, which context can mislead. A large one undoes a wrong roll.
    """
    fit = run_schedule(model, sampler, start, model.cold)
    for angle in model.retry_angles:
        if fit.confidence >= _RETRY_CONFIDENCE_THRESHOLD:
            break
        rotated = transform_about_centroid(start, (0.0, 0.0), 1.0, angle)
        if abs(angle) < _LARGE_ANGLE:
            retry = run_schedule(
                model, sampler, run_schedule(model, sampler, rotated, model.warm).points, model.warm
            )
        elif not fit.accepted:
            retry = run_schedule(model, sampler, rotated, model.cold, allow_early_exit=True)
        else:
            continue
        fit = max(fit, retry, key=lambda candidate: candidate.confidence)
    return fit


def fit_shape(model: Model, image: Image, start: Points, stacked: Model | None = None) -> Fit:
    """Search a still from a rough (n, 2) shape.

    `stacked` searches again from the result: the same model on every level, another on its fine levels.
    """
    sampler, start = ImageSampler(image), as_points(start)
    count = model.scheme.point_count
    require(len(start) == count, f"the start shape has {len(start)} points, and the model {count}")
    fit = search_with_rotation_retries(model, sampler, start)
    if stacked is None:
        return fit
    require(
        stacked.scheme.point_count == count,
        f"stacked has {stacked.scheme.point_count} points, expected {count}",
    )
    return run_schedule(stacked, sampler, fit.points, model.cold if stacked is model else stacked.warm)


def initialize_shape_from_box(model: Model, box: Box, detector: str = "") -> Points:
    """The mean shape in a box from the named detector, or by default in a tight box."""
    shape = model.get_box_calibration(detector).place_shape(model.shape_model.mean, box)
    if isinstance(box, OrientedBox) and box.direction:
        rotation, center = box.direction / abs(box.direction), complex(*box.center)
        shift = center - rotation * center
        return apply_similarity((rotation.real, rotation.imag, shift.real, shift.imag), shape)
    return shape


def fit_box(model: Model, image: Image, box: Box, stacked: Model | None = None) -> Fit:
    """Search a still from a tight box around the object."""
    box = Box(*box)
    require(
        box.width >= 0 and box.height >= 0 and box.size > 0,
        f"box must have a positive size, got {tuple(box)}",
    )
    return fit_shape(model, image, initialize_shape_from_box(model, box), stacked)


def fit_points(
    model: Model, image: Image, given: Mapping[int, Sequence[float]], stacked: Model | None = None
) -> Fit:
    """Search a still from a few known points, such as eyes and nose, given as {index: (x, y)}."""
    mean = model.shape_model.mean
    require(len(given) >= 2, f"given must hold at least 2 points, got {len(given)}")
    require_range("an index in given", list(given), 0, len(mean) - 1)
    known = as_points(list(given.values()))
    require(compute_bounding_box(known).size > 0, "given must hold 2 distinct positions, but all coincide")
    return fit_shape(
        model, image, apply_similarity(estimate_similarity(mean[list(given)], known), mean), stacked
    )


def fit_image(
    model: Model,
    image: Image,
    detector: Detector | None = None,
    min_size: float = 32,
    stacked: Model | None = None,
    max_count: int | None = None,
) -> list[Fit]:
    """Find and fit the objects in a still. Return the accepted fits, the largest first.

    With `max_count`, only that many are returned, and a trained detector skips the smaller sizes, which
    cost most, once it has them.
    """
    detector = detector or model.detector
    require(detector, "detector is required, since this model has no detector of its own")
    assert detector

    def fit_detection(box: Box) -> Fit:
        return fit_shape(model, image, initialize_shape_from_box(model, box, detector.name), stacked)

    fits: list[Fit] = []
    is_incremental = max_count and isinstance(detector, CnnDetector)
    for sizes in _list_size_ranges(image, min_size) if is_incremental else [(min_size,)]:
        for box in detector.detect(image, *sizes):
            if not any(
                _is_same_object(box, fit) and fit.confidence >= _RETRY_CONFIDENCE_THRESHOLD for fit in fits
            ):
                fits.append(fit_detection(box))
        fits = _suppress_duplicates(fit for fit in fits if fit.accepted)
        if max_count and len(fits) >= max_count:
            break
    if not fits and isinstance(detector, CnnDetector):
        # A video has further frames in which to find a hard face. A still has only the weaker detections.
        boxes = replace(detector, threshold=max(detector.threshold / 10, MIN_THRESHOLD)).detect(
            image, min_size
        )
        candidates = map(fit_detection, boxes[:_MAX_WEAK_DETECTION_COUNT])
        fits = _suppress_duplicates(fit for fit in candidates if fit.confidence >= _WEAK_DETECTION_CONFIDENCE)
    return sorted(fits, key=lambda fit: -compute_bounding_box(fit.points).size)[:max_count]


def _list_size_ranges(image: Image, min_size: float) -> Sequence[tuple[float, ...]]:
    """Ranges of two pyramid levels each, from the largest sizes to `min_size`."""
    bounds = [min_size]
    while bounds[-1] * SCALE_STEP**4 < min(image.shape[:2]):
        bounds.append(bounds[-1] * SCALE_STEP**2)
    return list(pairwise([*bounds, np.inf]))[::-1]


def _is_same_object(box: Box, fit: Fit) -> bool:
    return box.intersection_over_minimum(compute_bounding_box(fit.points)) > DUPLICATE_OVERLAP_THRESHOLD


def _suppress_duplicates(fits: Iterable[Fit]) -> list[Fit]:
    distinct: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: -fit.confidence):
        if not any(_is_same_object(compute_bounding_box(fit.points), other) for other in distinct):
            distinct.append(fit)
    return distinct
