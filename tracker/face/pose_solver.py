"""Lifts the 2-D points to 3-D with a network, which gives the head's pose and the pose-free shape.

Positions in the image plane are complex numbers, so that one factor holds both scale and roll.
"""

import math

import numpy as np
from numpy.typing import NDArray

from asm.appearance.quantized_mlp import run_network
from asm.arrays import Doubles, Floats, Indices
from asm.jit import kernel, subkernel
from tracker.face.layout import (
    HIDDEN,
    LEFT_EYE,
    MOUTH,
    ORIGIN,
    POINT_COUNT,
    POSE,
    REGION_COUNT,
    REGION_SPANS,
    SCALE,
    SHAPE,
    SHAPE_POINT_COUNT,
    SLOPE,
    STRETCH,
    VIEW_ROTATION,
)

NORMALIZED_RADIUS = 50.0
"""The network's input points have this RMS distance from their center, which makes a unit about 1 mm."""
LENGTH_UNIT = 10.0
"""Mm per unit of the network's origin and depth outputs."""
# The network's outputs: the first two rows of the rotation, then these.
LOG_SCALE_OUTPUT, ORIGIN_OUTPUT, DEPTH_OUTPUT = 6, 7, 9

MIN_REGION_CONFIDENCE = 0.7
"""A region is hidden below this mean point confidence."""
_CONFIDENCE_HYSTERESIS = 0.05
_MIN_WINK_CONFIDENCE = 0.92  # glare on one lens narrows that eye, at a lower confidence than a wink has
_WINK_RATIO, _MIN_OPEN_RATIO = 0.72, 0.2
_MAX_FAR_SIDE_SINE = math.sin(math.radians(50))  # beyond it, the nose hides the far eye and brow
_GIMBAL_DAMPING = 0.13  # radians: the error of the yaw in profile
_MIN_FACING_COSINE = math.cos(math.radians(70))


@subkernel
def normalize_points(mean_shape: Doubles, points: Doubles, normalized: Floats) -> tuple[complex, complex]:
    """Remove position, size and roll. Returns (center, factor): point = center + factor * normalized."""
    center = 0j
    for i in range(POINT_COUNT):
        center += complex(points[i, 0], points[i, 1])
    center *= 1 / POINT_COUNT
    correlation, energy = 1e-30 + 0j, 1e-30
    for i in range(POINT_COUNT):
        offset = complex(points[i, 0], points[i, 1]) - center
        correlation += offset * complex(mean_shape[i, 0], -mean_shape[i, 1])
        energy += offset.real * offset.real + offset.imag * offset.imag
    size = math.sqrt(energy / POINT_COUNT) / NORMALIZED_RADIUS
    direction = correlation * (1 / math.hypot(correlation.real, correlation.imag))
    inverse = direction.conjugate() * (1 / size)
    for i in range(POINT_COUNT):
        position = (complex(points[i, 0], points[i, 1]) - center) * inverse
        normalized[2 * i], normalized[2 * i + 1] = position.real, position.imag
    return center, direction * size


@subkernel
def _is_narrower_eye(points: Doubles, eye: int) -> bool:
    """Whether the other eye is open, and this one's lids are much closer together than the other's."""
    own, other = REGION_SPANS[eye, 0], REGION_SPANS[1 - eye, 0]
    own_gap = _get_distance(points, own + 1, own + 5) + _get_distance(points, own + 2, own + 4)
    other_gap = _get_distance(points, other + 1, other + 5) + _get_distance(points, other + 2, other + 4)
    is_other_open = other_gap > 2 * _MIN_OPEN_RATIO * _get_distance(points, other, other + 3)
    return is_other_open and own_gap < _WINK_RATIO * other_gap


@subkernel
def _get_distance(points: Doubles, first: int, second: int) -> float:
    return math.hypot(points[first, 0] - points[second, 0], points[first, 1] - points[second, 1])


@kernel
def estimate_geometry(
    weights: NDArray[np.int8],
    affine: Floats,
    sizes: Indices,
    mean_shape: Doubles,
    points: Doubles,
    pupils: Doubles,
    confidence: Doubles,
    width: float,
    height: float,
    focal_length: float,
    is_calibrated: bool,
    is_centered: bool,
    hidden: Doubles,
    geometry: Doubles,
) -> None:
    """Fill one `geometry` row for each of n frames of (n, 68, 2) `points` and (n, 2, 2) `pupils`.

    `hidden` carries each region's state from one frame to the next.
    """
    offsets, normalized = np.empty((SHAPE_POINT_COUNT, 2)), np.empty(2 * POINT_COUNT, np.float32)
    rotation = np.empty((3, 3))
    principal_point = complex((width - 1) / 2, (height - 1) / 2)
    for frame in range(len(geometry)):
        row = geometry[frame]
        centroid = 0j
        for i in range(POINT_COUNT):
            centroid += complex(points[frame, i, 0], points[frame, i, 1]) * (1 / POINT_COUNT)
        slope = (centroid - principal_point) * (1 / focal_length)
        secant = math.sqrt(1 + slope.real * slope.real + slope.imag * slope.imag)
        stretch = slope * (1 / math.sqrt(1 + secant)) if is_calibrated else 0j
        for i in range(SHAPE_POINT_COUNT):
            source = points[frame, i] if i < POINT_COUNT else pupils[frame, i - POINT_COUNT]
            offset = complex(source[0], source[1]) - centroid
            offset -= stretch * ((offset * stretch.conjugate()).real / secant)
            offsets[i, 0], offsets[i, 1] = offset.real, offset.imag

        _, factor = normalize_points(mean_shape, offsets, normalized)
        outputs = run_network(weights, affine, sizes, normalized, normalized[:0])
        size = math.hypot(factor.real, factor.imag)
        scale = size * math.exp(outputs[LOG_SCALE_OUTPUT])
        origin = factor * complex(outputs[ORIGIN_OUTPUT], outputs[ORIGIN_OUTPUT + 1]) * LENGTH_UNIT
        _decode_rotation(outputs, factor * (1 / size), rotation)
        for i in range(SHAPE_POINT_COUNT):
            x, y = (offsets[i, 0] - origin.real) / scale, (offsets[i, 1] - origin.imag) / scale
            z = LENGTH_UNIT * outputs[DEPTH_OUTPUT + i]
            for axis in range(3):
                z += rotation[2, axis] * mean_shape[i, axis]
            for axis in range(3):
                row[SHAPE + 3 * i + axis] = (
                    rotation[0, axis] * x + rotation[1, axis] * y + rotation[2, axis] * z
                )
        for k in range(9):
            row[VIEW_ROTATION + k] = rotation[k // 3, k % 3]
        origin += centroid + stretch * (origin * stretch.conjugate()).real
        row[SCALE], row[ORIGIN], row[ORIGIN + 1] = scale, origin.real, origin.imag
        row[STRETCH], row[STRETCH + 1] = stretch.real, stretch.imag

        for region in range(REGION_COUNT):
            start, stop, total = REGION_SPANS[region, 0], REGION_SPANS[region, 1], 0.0
            for i in range(start, stop):
                if -1 <= points[frame, i, 0] <= width and -1 <= points[frame, i, 1] <= height:
                    total += confidence[frame, i]
            threshold = MIN_REGION_CONFIDENCE + _CONFIDENCE_HYSTERESIS * hidden[region]
            if region <= LEFT_EYE and _is_narrower_eye(offsets, region):
                threshold = _MIN_WINK_CONFIDENCE
            far_side_sine = 0.0 if region == MOUTH else rotation[2, 0] if region % 2 else -rotation[2, 0]
            is_facing = far_side_sine < _MAX_FAR_SIDE_SINE and rotation[2, 2] > _MIN_FACING_COSINE
            hidden[region] = 0.0 if is_facing and total > (stop - start) * threshold else 1.0
            row[HIDDEN + region] = hidden[region]

        position = origin - principal_point
        slope = position * (1 / focal_length) if is_centered else 0j
        tilt_rotation(rotation, slope)
        row[SLOPE], row[SLOPE + 1] = slope.real, slope.imag
        row[POSE], row[POSE + 1] = position.real / scale, position.imag / scale
        row[POSE + 2] = focal_length / scale
        row[POSE + 3], row[POSE + 4], row[POSE + 5] = _compute_angles(rotation)


@subkernel
def _compute_angles(rotation: Doubles) -> tuple[float, float, float]:
    """Return pitch, yaw and roll, with the pitch within 90 degrees and the yaw continuous past the profile.

    In profile, pitch and roll turn about the same axis, so a small error would swing both. There, the
    pitch is damped and the roll takes its part.
    """
    x, y, z = rotation[0, 2], rotation[1, 2], rotation[2, 2]
    pitch = math.atan2(-y * z, z * z + (_GIMBAL_DAMPING * x) ** 2)
    sine, cosine = math.sin(pitch), math.cos(pitch)
    across, down = (
        cosine * rotation[1, 0] + sine * rotation[2, 0],
        cosine * rotation[1, 1] + sine * rotation[2, 1],
    )
    return pitch, math.atan2(x, cosine * z - sine * y), math.atan2(across, down)


@subkernel
def _decode_rotation(outputs: Floats, roll: complex, rotation: Doubles) -> None:
    """Orthonormalize the network's two rows, keeping the second's direction, and apply `roll`."""
    norm = math.sqrt(outputs[3] ** 2 + outputs[4] ** 2 + outputs[5] ** 2)
    overlap = (outputs[0] * outputs[3] + outputs[1] * outputs[4] + outputs[2] * outputs[5]) / (norm * norm)
    energy = 0.0
    for k in range(3):
        rotation[0, k] = outputs[k] - overlap * outputs[3 + k]
        energy += rotation[0, k] * rotation[0, k]
    for k in range(3):
        column = roll * complex(rotation[0, k] / math.sqrt(energy), outputs[3 + k] / norm)
        rotation[0, k], rotation[1, k] = column.real, column.imag
    for k in range(3):
        i, j = (k + 1) % 3, (k + 2) % 3
        rotation[2, k] = rotation[0, i] * rotation[1, j] - rotation[0, j] * rotation[1, i]


@subkernel
def tilt_rotation(rotation: Doubles, slope: complex) -> None:
    """Apply the shortest rotation that takes (0, 0, 1) to the line of sight (slope, 1)."""
    cosine = 1 / math.sqrt(1 + slope.real * slope.real + slope.imag * slope.imag)
    x, y = slope.real * cosine, slope.imag * cosine
    for k in range(3):
        along = rotation[0, k] * x + rotation[1, k] * y
        shift = rotation[2, k] - along / (1 + cosine)
        rotation[0, k] += x * shift
        rotation[1, k] += y * shift
        rotation[2, k] = cosine * rotation[2, k] - along
