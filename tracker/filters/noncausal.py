"""A zero-phase landmark filter for recorded tracks: multiscale shrinkage along time.

Each shape is split into a similarity pose and a pose-free shape. Each part of the shape, and each pose
parameter, keeps the temporal details that exceed its noise level and loses the others. A blink or a jump is
large at every scale, so it passes. Points are complex, x + iy, and thresholds are in object sizes.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asm.arrays import Doubles, Floats, Points
from asm.scheme import Scheme

FILTER_MARGIN = 96
"""A frame's output does not depend on frames that are farther away than this."""

_MAX_SHAPE_SCALE_COUNT = 5
_POSE_RADIUS = 24  # frames
# (penalty order, cutoff in radians per frame). High orders pass fast head motion; low ones hold a still head.
_POSE_SCALES = ((6, 1.5), (6, 1.05), (5, 0.75), (4, 0.5), (3, 0.3), (2, 0.15), (1, 0.06))
_POSE_TAPER_LENGTH = 4  # frames at each end of a track, where a one-sided fit mistakes motion for noise


@dataclass(frozen=True)
class ShrinkageConfig:
    """Thresholds apply at the finest scale, and are multiplied by their decay at each coarser one."""

    max_displacement: float = 0.024
    """No point moves farther than this from its raw position."""
    time_span: float = 0.5
    """Seconds spanned by the coarsest scale of the shape."""
    part_threshold: float = 0.002
    detail_threshold: float = 0.0004
    """For the eyes, the mouth and the pupils."""
    pose_threshold: float = 0.0003
    shape_decay: float = 0.7
    pose_decay: float = 0.62
    part_noise_gain: float = 7.0
    """The threshold added per unit of noise, which is measured as the parts' median finest detail."""
    detail_noise_gain: float = 0.6
    """Low, because a blink or speech disturbs the other parts and so raises the noise."""
    noise_floor_gain: float = 2.5
    """The same for the lowest noise among nearby frames, which neither raises."""
    pose_noise_gain: float = 1.6
    shape_speed_gain: float = 0.045
    """The threshold added per object size moved in one frame, for motion blur."""
    pose_speed_gain: float = 0.02
    pose_weight_falloff: float = 2.0
    """A point's weight in the pose is exp(-falloff * squared radius): outlines are the noisiest points."""


class NoncausalLandmarkFilter:
    """Stateless. Its points are the scheme's, followed by `auxiliary_count` others."""

    def __init__(
        self, scheme: Scheme, mean_shape: Points, auxiliary_count: int, config: ShrinkageConfig | None = None
    ) -> None:
        self._config = config or ShrinkageConfig()
        parts = scheme.parts + scheme.details
        labels = np.full(scheme.point_count + auxiliary_count, -1)
        for index, part in enumerate(parts):
            labels[list(part.indices)] = index
        labels[scheme.point_count :] = len(parts) + np.arange(auxiliary_count)
        group_labels, self._groups = np.unique(labels, return_inverse=True)
        self._is_detail = group_labels >= len(scheme.parts)
        membership = self._groups == np.arange(len(group_labels))[:, None]
        self._group_means = (membership / membership.sum(axis=1, keepdims=True)).astype(np.float32)

        reference = mean_shape @ [1, 1j] / np.ptp(mean_shape, axis=0).mean()
        weights = np.exp(-self._config.pose_weight_falloff * _square(reference - reference.mean()))
        weights /= weights.sum()
        reference -= weights @ reference
        self._radius = math.sqrt(weights @ _square(reference))
        self._pose_solver = np.stack([weights, weights * reference / self._radius**2])

    def smooth_track(self, points: Floats, frame_interval: float) -> Doubles:
        """Filter the (frames, points, 2) positions of consecutive frames, `frame_interval` seconds apart."""
        raw = points.astype(np.float64, order="C").view(np.complex128)[..., 0]
        if len(raw) < 3:
            return raw[..., None].view(np.float64)
        center, scale_rotation = np.vecdot(self._pose_solver[:, None], raw[:, : self._pose_solver.shape[1]])
        size = abs(scale_rotation)[:, None]
        shape = ((raw - center[:, None]) * (1 / scale_rotation[:, None])).astype(np.complex64)
        pose = np.c_[center.real, center.imag, np.log(size), np.unwrap(np.angle(scale_rotation))]
        pose_unit = np.c_[size, size, np.full((len(raw), 2), 1 / self._radius)]  # moves points by one size

        steps = ((np.diff(pose, axis=0) / pose_unit[1:]) ** 2).sum(axis=1, keepdims=True)
        # The lesser of two adjacent steps: a jump cut is one large step, and causes no blur.
        squared_speed = np.minimum(steps[1:], steps[:-1])[np.arange(-1, len(raw) - 1).clip(0, len(raw) - 3)]
        noise = np.sort(self._measure_groups(shape - _low_pass(shape, 1)))[:, [len(self._is_detail) // 2]]
        noise = _low_pass(_low_pass(noise, 1), 2)

        self._shrink_shape(shape, noise, squared_speed, frame_interval)
        x, y, log_size, angle = self._shrink_pose(pose, pose_unit, noise, squared_speed).T[..., None]
        displacement = shape * np.exp(log_size + 1j * angle) + (x + 1j * y - raw)
        landmarks = raw[:, : self._pose_solver.shape[1]]
        limit = (
            self._config.max_displacement
            * (np.ptp(landmarks.real, axis=1) + np.ptp(landmarks.imag, axis=1))[:, None]
            / 2
        )
        displacement *= limit / np.maximum(np.sqrt(_square(displacement)), limit)
        return (raw + displacement)[..., None].view(np.float64)

    def _shrink_shape(
        self, shape: NDArray[np.complex64], noise: Floats, squared_speed: Doubles, frame_interval: float
    ) -> None:
        """In place, on an undecimated binomial pyramid, which has no negative tap to ring around a blink."""
        config, noise_floor = self._config, noise
        for step in 4, 8:
            noise_floor = np.minimum(
                noise_floor, noise_floor[_get_neighbor_indices(len(noise), step)].min(axis=0)
            )
        variance = (
            config.noise_floor_gain**2 * noise_floor
            + np.where(self._is_detail, config.detail_threshold, config.part_threshold) ** 2
            + np.where(self._is_detail, config.detail_noise_gain, config.part_noise_gain) ** 2 * noise
            + config.shape_speed_gain**2 * squared_speed
        ).astype(np.float32)
        coarse = shape.copy()
        for scale in range(
            min(max(round(math.log2(config.time_span / frame_interval)), 1), _MAX_SHAPE_SCALE_COUNT)
        ):
            detail = coarse - _low_pass(coarse, 2**scale)
            coarse -= detail
            energy = _low_pass(self._measure_groups(detail), 2**scale)
            shape -= detail * _compute_noise_fraction(energy / variance)[:, self._groups]
            variance *= config.shape_decay**2

    def _shrink_pose(self, pose: Doubles, unit: Doubles, noise: Floats, squared_speed: Doubles) -> Doubles:
        config = self._config
        variance = (
            config.pose_threshold**2
            + config.pose_noise_gain**2 * noise
            + config.pose_speed_gain**2 * squared_speed
        )
        taper = np.minimum(np.arange(1, len(pose) + 1) / _POSE_TAPER_LENGTH, 1)[:, None]
        variance *= np.minimum(taper, taper[::-1]) ** 2
        levels = np.stack([pose, *(_smooth_whittaker(pose, *scale) for scale in _POSE_SCALES)], axis=1)
        details = levels[:, :-1] - levels[:, 1:]
        energy = _low_pass(_low_pass((details / unit[:, None]) ** 2, 1), 2)
        variance = variance[:, None] * config.pose_decay ** (2 * np.arange(len(_POSE_SCALES))[:, None])
        return pose - (details * _compute_noise_fraction(energy / variance)).sum(axis=1)

    def _measure_groups(self, detail: NDArray[np.complex64]) -> Floats:
        """(frames, groups) mean squared magnitudes."""
        return np.matvec(self._group_means, _square(detail))


def _square(values: NDArray[np.inexact]) -> Floats:
    return values.real**2 + values.imag**2


def _compute_noise_fraction(energy_ratio: NDArray[np.floating]) -> NDArray[np.floating]:
    """From 1 for details well below the threshold to 0 for those well above it."""
    return 1 / (1 + energy_ratio * energy_ratio)


def _low_pass[Value: np.inexact](signal: NDArray[Value], step: int) -> NDArray[Value]:
    """Convolve along time with [1, 2, 1] / 4, whose taps are `step` frames apart, mirroring at the ends."""
    before, after = _get_neighbor_indices(len(signal), step)
    return (signal + signal + signal[before] + signal[after]) * 0.25


def _get_neighbor_indices(length: int, step: int) -> NDArray[np.intp]:
    last = length - 1
    return abs((np.arange(last, last + length) + np.array([[-step], [step]])) % (2 * last) - last)


def _smooth_whittaker(signal: Doubles, order: int, cutoff: float) -> Doubles:
    """Penalized least squares in a sliding window. Unlike a convolution, it follows motion at both ends."""
    window = min(len(signal), 2 * _POSE_RADIUS + 1)
    matrix = _build_whittaker_matrix(window, order, cutoff)
    if window == len(signal):
        return matrix @ signal
    interior = np.vecdot(sliding_window_view(signal, window, axis=0), matrix[_POSE_RADIUS])
    return np.vstack(
        [matrix[:_POSE_RADIUS] @ signal[:window], interior, matrix[-_POSE_RADIUS:] @ signal[-window:]]
    )


@cache
def _build_whittaker_matrix(length: int, order: int, cutoff: float) -> Doubles:
    differences = np.diff(np.eye(length), order, axis=0) / (2 * math.sin(cutoff / 2)) ** order
    return np.linalg.inv(np.eye(length) + differences.T @ differences)
