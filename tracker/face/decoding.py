"""From the expression network's logits to the values of the schema, with NaN for what cannot be seen."""

import math
from functools import cache

import numpy as np

from asm.arrays import Doubles, Floats, Indices
from asm.jit import kernel, subkernel
from tracker.face.expression import GAZE_UNIT
from tracker.face.layout import (
    HIDDEN,
    LEFT_BROW,
    LEFT_EYE,
    MOUTH,
    POINT_REGIONS,
    REGION_COUNT,
    RIGHT_BROW,
    RIGHT_EYE,
    SHAPE,
    SLOPE,
    VIEW_ROTATION,
)
from tracker.face.measurements import MEASUREMENT_WEIGHTS
from tracker.face.model import load_analysis_model
from tracker.face.pose_solver import tilt_rotation
from tracker.schema import (
    AU_INTENSITY_NAMES,
    AU_PRESENCE_NAMES,
    BLENDSHAPE_NAMES,
    EMOTION_NAMES,
    GAZE_NAMES,
    MEASUREMENT_NAMES,
)

MAX_INTENSITY = 5.0
SHUT_CLOSURE = 0.6
"""An eye whose eyeBlink is above this has no pupil and no gaze."""

PRESENCE_LOSS_WEIGHT = 1.4
"""Training weights a present action unit by this, which multiplies the predicted odds."""
_PRESENCE_LOGIT = math.log(PRESENCE_LOSS_WEIGHT)  # a probability of 0.5

# A row of the decoding table: how to compute a value, from which logit or terms, and what it needs to see.
_KIND, _SOURCE, _STOP, _ANY_VISIBLE, _ALL_VISIBLE = range(5)
_WEIGHT, _INTENSITY, _PRESENCE, _GAZE, _EMOTION, _MEASUREMENT = range(6)
_RIGHT_PUPIL, _LEFT_PUPIL = REGION_COUNT, REGION_COUNT + 1  # further bits of a visibility mask
_SIDED_REGIONS = {
    "eyeLook": (_RIGHT_PUPIL, _LEFT_PUPIL),
    "eye": (RIGHT_EYE, LEFT_EYE),
    "cheekSquint": (RIGHT_EYE, LEFT_EYE),
    "brow": (RIGHT_BROW, LEFT_BROW),
    **dict.fromkeys(("AU01", "AU02", "AU04"), (RIGHT_BROW, LEFT_BROW)),
    **dict.fromkeys(("AU05", "AU06", "AU07", "AU45"), (RIGHT_EYE, LEFT_EYE)),
}
_GAZE_COUNT, _EMOTION_COUNT = len(GAZE_NAMES), len(EMOTION_NAMES)


@cache
def build_decoding_tables() -> tuple[Indices, Doubles, Indices]:
    """Return the first three arguments of `decode_logits`."""
    get_index = load_analysis_model().output_names.index
    table = [(_WEIGHT, get_index(name), 0, _get_region_mask(name), 0) for name in BLENDSHAPE_NAMES]
    for kind, names in ((_INTENSITY, AU_INTENSITY_NAMES), (_PRESENCE, AU_PRESENCE_NAMES)):
        table += [(kind, get_index(name), 0, _get_region_mask(name), 0) for name in names]
    eye_masks = [1 << _RIGHT_PUPIL] * 3 + [1 << _LEFT_PUPIL] * 3 + [3 << _RIGHT_PUPIL] * 2
    table += [(_GAZE, index, 0, mask, 0) for index, mask in enumerate(eye_masks)]
    brows = _get_region_mask("brow")
    table += [(_EMOTION, get_index(name), 0, brows, 1 << MOUTH) for name in EMOTION_NAMES]
    terms: list[tuple[int, float]] = []
    regions = np.r_[POINT_REGIONS, _RIGHT_PUPIL, _LEFT_PUPIL]
    for name in MEASUREMENT_NAMES:
        weights = MEASUREMENT_WEIGHTS[name].ravel()
        indices = np.flatnonzero(weights)
        mask = int(np.bitwise_or.reduce(1 << regions[indices // 3]))
        table.append((_MEASUREMENT, len(terms), len(terms) + len(indices), mask, mask))
        terms += zip(SHAPE + indices, weights[indices], strict=True)
    sources = [
        get_index(name) for name in ("eyeBlinkRight", "eyeBlinkLeft", "gazeRight_x", "emotion_neutral")
    ]
    return np.array(table, np.int64), np.array(terms), np.array(sources, np.int64)


def _get_region_mask(name: str) -> int:
    """Return the regions of which at least one must be visible for this blendshape or action unit."""
    right, left = next(
        (pair for prefix, pair in _SIDED_REGIONS.items() if name.startswith(prefix)), (MOUTH, MOUTH)
    )
    return (0 if name.endswith("Left") else 1 << right) | (0 if name.endswith("Right") else 1 << left)


@kernel
def decode_logits(
    table: Indices,
    terms: Doubles,
    sources: Indices,
    geometry: Doubles,
    logits: Floats,
    has_pupils: bool,
    pupils: Doubles,
    values: Doubles,
) -> None:
    """Fill one row of `values` for each frame, and set the `pupils` of shut and hidden eyes to NaN."""
    gaze, rotation = np.empty(_GAZE_COUNT), np.empty((3, 3))
    for frame in range(len(geometry)):
        row, outputs, visible = geometry[frame], logits[frame], 0
        for region in range(REGION_COUNT):
            visible |= (row[HIDDEN + region] == 0) << region
        for eye in range(2):
            if has_pupils and row[HIDDEN + eye] == 0 and _sigmoid(outputs[sources[eye]]) <= SHUT_CLOSURE:
                visible |= 1 << (_RIGHT_PUPIL + eye)
            else:
                pupils[frame, eye, 0] = pupils[frame, eye, 1] = math.nan
        _compute_gaze(row, outputs[sources[2] :], visible, rotation, gaze)
        normalizer, largest = 0.0, outputs[sources[3]]
        for k in range(_EMOTION_COUNT):
            largest = max(largest, outputs[sources[3] + k])
        for k in range(_EMOTION_COUNT):
            normalizer += math.exp(outputs[sources[3] + k] - largest)

        for index in range(len(table)):
            kind, source, value = table[index, _KIND], table[index, _SOURCE], 0.0
            if not visible & table[index, _ANY_VISIBLE] or ~visible & table[index, _ALL_VISIBLE]:
                value = math.nan
            elif kind <= _INTENSITY:
                value = _sigmoid(outputs[source]) * (MAX_INTENSITY if kind == _INTENSITY else 1.0)
            elif kind == _PRESENCE:
                value = 1.0 if outputs[source] > _PRESENCE_LOGIT else 0.0
            elif kind == _GAZE:
                value = gaze[source]
            elif kind == _EMOTION:
                value = math.exp(outputs[source] - largest) / normalizer
            else:
                for term in range(source, table[index, _STOP]):
                    value += terms[term, 1] * row[int(terms[term, 0])]
            values[frame, index] = value


@subkernel
def _sigmoid(logit: np.float32) -> float:
    return 1 / (1 + math.exp(-logit))


@subkernel
def _compute_gaze(row: Doubles, outputs: Floats, visible: int, rotation: Doubles, gaze: Doubles) -> None:
    """Fill `gaze` with each eye's unit vector in the camera's frame, and the angles of their mean."""
    for k in range(9):
        rotation[k // 3, k % 3] = row[VIEW_ROTATION + k]
    tilt_rotation(rotation, complex(row[SLOPE], row[SLOPE + 1]))
    sum_x = sum_y = sum_z = 0.0
    for eye in range(2):
        x, y = GAZE_UNIT * outputs[2 * eye], GAZE_UNIT * outputs[2 * eye + 1]
        z = -math.sqrt(max(1 - x * x - y * y, 0.1))
        norm = math.sqrt(x * x + y * y + z * z)
        for axis in range(3):
            gaze[3 * eye + axis] = (
                rotation[axis, 0] * x + rotation[axis, 1] * y + rotation[axis, 2] * z
            ) / norm
        if visible & 1 << (_RIGHT_PUPIL + eye):
            sum_x, sum_y, sum_z = sum_x + gaze[3 * eye], sum_y + gaze[3 * eye + 1], sum_z + gaze[3 * eye + 2]
    gaze[6], gaze[7] = math.atan2(sum_x, -sum_z), math.atan2(sum_y, -sum_z)
