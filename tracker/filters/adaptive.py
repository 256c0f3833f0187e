"""A causal landmark filter: a change within the noise is averaged, and a larger one is followed at once.

The shape of each part is filtered in the moving head's own frame, and the head's pose separately. A moving
head therefore keeps a steady shape without lag, and a blink moves nothing but the lids. Points are complex,
x + iy, and thresholds are in object sizes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Doubles, Indices, Points
from asm.fit import Fit
from asm.jit import kernel, subkernel
from asm.scheme import Scheme
from tracker.config import TrackerConfig

Shape = NDArray[np.complex128]

MAX_GAP = 0.5
"""Seconds without a frame after which the filter restarts."""
_MIN_POINT_CONFIDENCE, _AUXILIARY_POINT_CONFIDENCE = 0.3, 0.9
_TREND_WEIGHT = 3.0  # averaging leaves this much less noise energy in a trend than in one frame's change
_POSE_CROSSTALK_FRACTION = 0.05  # of the disturbance that a blink causes in the rigid parts
_THRESHOLD, _IS_RIGID, _IS_EYE, _POINT_COUNT = range(4)  # the columns of a group's constants
_CHANGE, _TREND, _UNCERTAINTY, _GAIN = range(4)  # the columns of its statistics in one frame


class AdaptiveLandmarkFilter:
    """The filter of one track. Its points are the scheme's, followed by `auxiliary_count` others."""

    def __init__(self, scheme: Scheme, auxiliary_count: int, config: TrackerConfig) -> None:
        parts, labels = scheme.parts + scheme.details, np.full(scheme.point_count + auxiliary_count, -1)
        for index, part in enumerate(parts):
            labels[list(part.indices)] = index
        labels[scheme.point_count :] = len(parts) + np.arange(auxiliary_count)
        group_labels, self._group_indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
        is_rigid = group_labels < len(scheme.parts)
        self._groups = groups = np.zeros((len(group_labels) + 1, 4))  # the last row is the pose
        groups[:-1, _THRESHOLD] = np.where(is_rigid, config.part_threshold, config.detail_threshold)
        groups[:-1, _IS_RIGID], groups[:-1, _POINT_COUNT] = is_rigid, counts
        groups[-1, _THRESHOLD], groups[-1, _POINT_COUNT] = config.pose_threshold, len(labels)
        for eye in scheme.details[:auxiliary_count]:
            groups[self._group_indices[eye.indices[0]], _IS_EYE] = 1
        self._history = np.zeros((4, len(labels)), np.complex128)
        self._parameters = (
            float(config.max_smoothing_error),
            float(config.static_time_constant),
            float(config.trend_time_constant),
            float(config.motion_blur_gain),
            float(config.uncertainty_gain),
            float(config.blink_crosstalk_gain),
        )
        self._frame_count, self._blink_energy = 0, 0.0
        self.time = -math.inf
        """The time of the last frame."""

    def filter_fit(self, fit: Fit, size: float, time: float) -> tuple[Points, Points]:
        """Return the filtered points and auxiliary points of a face that is `size` pixels large.

        No point is farther than `max_smoothing_error` * `size` from its position in `fit`.
        """
        points, _, point_confidence, auxiliary_points, _ = fit
        elapsed, self.time = time - self.time, time
        self._frame_count = self._frame_count + 1 if 0 < elapsed < MAX_GAP else 1
        output, self._blink_energy = _filter_points(
            self._parameters,
            self._group_indices,
            self._groups,
            self._history,
            self._blink_energy,
            points,
            point_confidence,
            auxiliary_points,
            size,
            elapsed,
            self._frame_count,
        )
        return output[: len(points)], output[len(points) :]


@kernel
def _filter_points(
    parameters: tuple[float, float, float, float, float, float],
    group_indices: Indices,
    groups: Doubles,
    history: Shape,
    blink_energy: float,
    points: Points,
    point_confidence: Doubles,
    auxiliary_points: Points,
    size: float,
    elapsed: float,
    frame_count: int,
) -> tuple[Points, float]:
    max_error, static_time_constant, trend_time_constant, blur_gain, uncertainty_gain, crosstalk_gain = (
        parameters
    )
    shape, output, shape_trend, pose_trend = history[0], history[1], history[2], history[3]
    count, pose = len(group_indices), len(groups) - 1
    if len(points) + len(auxiliary_points) != count or len(point_confidence) != len(points):
        raise ValueError("the number of points differs from that of the filter")
    measured, weights, statistics = (
        np.empty(count, np.complex128),
        np.empty(count),
        np.zeros((len(groups), 4)),
    )
    for i in range(count):
        if i < len(points):
            measured[i], confidence = complex(points[i, 0], points[i, 1]), point_confidence[i]
        else:
            measured[i] = complex(auxiliary_points[i - len(points), 0], auxiliary_points[i - len(points), 1])
            confidence = _AUXILIARY_POINT_CONFIDENCE
        weights[i] = max(confidence, _MIN_POINT_CONFIDENCE) ** 4
        statistics[group_indices[i], _UNCERTAINTY] += (1 - confidence) / groups[
            group_indices[i], _POINT_COUNT
        ]
        if frame_count == 1:
            shape[i] = output[i] = measured[i]
            shape_trend[i] = pose_trend[i] = 0

    if frame_count > 1:
        trend_gain = 1 - np.exp(-elapsed / trend_time_constant)
        static_gain = max(1 / frame_count, 1 - np.exp(-elapsed / static_time_constant))
        _downweight_outliers(shape, measured, weights)
        factor, shift = _estimate_weighted_similarity(shape, measured, weights)
        step_energy = 0.0
        for i in range(count):
            step_energy += _square(factor * shape[i] + shift - shape[i]) / (count * size**2)
            shape[i] = factor * shape[i] + shift
            shape_trend[i] += trend_gain * (measured[i] - shape[i] - shape_trend[i])
            scale = 1 / (groups[group_indices[i], _POINT_COUNT] * size**2)
            statistics[group_indices[i], _CHANGE] += scale * _square(measured[i] - shape[i])
            statistics[group_indices[i], _TREND] += scale * _square(shape_trend[i])

        blink_energy *= 1 - trend_gain
        for group in range(pose):
            uncertainty = uncertainty_gain * statistics[group, _UNCERTAINTY]
            noise = groups[group, _THRESHOLD] ** 2 + uncertainty**2
            excess = groups[group, _IS_EYE] * (statistics[group, _CHANGE] - noise)
            blink_energy, statistics[group, _UNCERTAINTY] = (
                max(blink_energy, crosstalk_gain**2 * excess),
                noise,
            )
        for group in range(pose):
            disturbance = blur_gain**2 * step_energy + blink_energy * groups[group, _IS_RIGID]
            noise = statistics[group, _UNCERTAINTY] + disturbance
            statistics[group, _GAIN] = _compute_gain(
                statistics[group, _CHANGE], statistics[group, _TREND], noise, static_gain
            )
        for i in range(count):
            shape[i] += statistics[group_indices[i], _GAIN] * (measured[i] - shape[i])

        # Filter the pose, starting from the filtered shape at the pose of the last output.
        factor, shift = _estimate_weighted_similarity(shape, output, weights)
        change = trend = 0.0
        for i in range(count):
            output[i] = factor * shape[i] + shift
            pose_trend[i] += trend_gain * (shape[i] - output[i] - pose_trend[i])
            change += _square(shape[i] - output[i]) / (count * size**2)
            trend += _square(pose_trend[i]) / (count * size**2)
        noise = groups[pose, _THRESHOLD] ** 2 + _POSE_CROSSTALK_FRACTION * blink_energy
        gain = _compute_gain(change, trend, noise, static_gain)
        for i in range(count):
            output[i] += gain * (shape[i] - output[i])

    result = np.empty((count, 2))
    for i in range(count):
        point = _limit_distance(output[i], measured[i], max_error * size)
        result[i, 0], result[i, 1] = point.real, point.imag
    return result, blink_energy


@subkernel
def _downweight_outliers(source: Shape, target: Shape, weights: Doubles) -> None:
    """One step of iteratively reweighted least squares, so that a part that moves does not shift the pose."""
    factor, shift = _estimate_weighted_similarity(source, target, weights)
    total_weight = total_distance = 0.0
    for i in range(len(source)):
        total_weight += weights[i]
        total_distance += weights[i] * math.sqrt(_square(factor * source[i] + shift - target[i]))
    floor = (0.5 * total_distance / total_weight) ** 2 + 1e-6
    for i in range(len(source)):
        weights[i] /= _square(factor * source[i] + shift - target[i]) + floor


@subkernel
def _compute_gain(
    change_energy: float, trend_energy: float, noise_energy: float, static_gain: float
) -> float:
    """Return the fraction of a change to follow: from `static_gain` within the noise to 1 well above it."""
    evidence = (max(change_energy, _TREND_WEIGHT * trend_energy) / noise_energy) ** 2
    return static_gain + (1 - static_gain) * evidence / (1 + evidence)


@subkernel
def _limit_distance(point: complex, center: complex, radius: float) -> complex:
    squared_distance = _square(point - center)
    if squared_distance <= radius**2:
        return point
    return center + (point - center) * (radius / math.sqrt(squared_distance))


@subkernel
def _square(value: complex) -> float:
    return value.real**2 + value.imag**2


@subkernel
def _estimate_weighted_similarity(source: Shape, target: Shape, weights: Doubles) -> tuple[complex, complex]:
    """Return the factor and the shift that map `source` to `target`."""
    total, source_center, target_center = 0.0, 0j, 0j
    for i in range(len(source)):
        total += weights[i]
        source_center, target_center = (
            source_center + weights[i] * source[i],
            target_center + weights[i] * target[i],
        )
    source_center, target_center = source_center * (1 / total), target_center * (1 / total)
    product, norm = 0j, 1e-30
    for i in range(len(source)):
        product += weights[i] * (source[i] - source_center).conjugate() * (target[i] - target_center)
        norm += weights[i] * _square(source[i] - source_center)
    return product * (1 / norm), target_center - product * (1 / norm) * source_center
