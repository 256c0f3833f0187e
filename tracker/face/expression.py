"""Runs the expression network on a pose-free shape and the person's neutral face."""

import numpy as np
from numpy.typing import NDArray

from asm.appearance.quantized_mlp import run_network
from asm.arrays import Doubles, Floats, Indices
from asm.jit import kernel, subkernel
from tracker.face.layout import (
    HIDDEN,
    NEUTRAL_SIZE,
    NEUTRAL_VIEW,
    POINT_COUNT,
    POINT_REGIONS,
    REGION_COUNT,
    REGION_SPANS,
    SCALE,
    SHAPE,
    VIEW_ROTATION,
)
from tracker.face.model import load_analysis_model

# The network's inputs: the points' displacement from the neutral face, then these.
PUPIL_INPUT = 2 * POINT_COUNT
NEUTRAL_INPUT = PUPIL_INPUT + 4
VIEW_INPUT = NEUTRAL_INPUT + NEUTRAL_SIZE
HIDDEN_INPUT = VIEW_INPUT + 2
PIXEL_SIZE_INPUT = HIDDEN_INPUT + REGION_COUNT
INPUT_SIZE = 292
"""Padded to a multiple of 4."""

GAZE_UNIT = 0.2
"""The gaze outputs times this are x and y of a unit vector along the head's axes."""

_UNITLESS_GAIN = 10.0  # gives unitless inputs the range of those in mm, since all share one quantizer
_MAX_PIXEL_SIZE = 5.0  # mm


def compute_logits(geometry: Doubles, neutral: Doubles) -> Floats:
    """Return the network's outputs for each row of `geometry`, against one `neutral` vector."""
    model = load_analysis_model()
    logits = np.empty((len(geometry), model.logit_count), np.float32)
    run_expression_network(*model.expression_network, model.mean_shape, geometry, neutral, logits)
    return logits


@subkernel
def encode_inputs(mean_shape: Doubles, row: Doubles, neutral: Doubles, inputs: Floats) -> None:
    """Fill the network's `inputs` from one geometry `row` and a neutral vector."""
    for i in range(POINT_COUNT):
        visibility = 1 - row[HIDDEN + POINT_REGIONS[i]]
        for axis in range(2):
            displacement = row[SHAPE + 3 * i + axis] - mean_shape[i, axis] - neutral[2 * i + axis]
            inputs[2 * i + axis] = visibility * displacement
    # Pupils are relative to the eye corners, not to the neutral: someone who reads is still looking down.
    for eye in range(2):
        pupil, corner = SHAPE + 3 * (POINT_COUNT + eye), SHAPE + 3 * REGION_SPANS[eye, 0]
        for axis in range(2):
            offset = row[pupil + axis] - (row[corner + axis] + row[corner + 9 + axis]) / 2
            inputs[PUPIL_INPUT + 2 * eye + axis] = (1 - row[HIDDEN + eye]) * offset
    for k in range(NEUTRAL_SIZE):
        inputs[NEUTRAL_INPUT + k] = neutral[k] * (1.0 if k < NEUTRAL_VIEW else _UNITLESS_GAIN)
    for axis in range(2):
        inputs[VIEW_INPUT + axis] = _UNITLESS_GAIN * row[VIEW_ROTATION + 6 + axis]
    for region in range(REGION_COUNT):
        inputs[HIDDEN_INPUT + region] = _UNITLESS_GAIN * row[HIDDEN + region]
    inputs[PIXEL_SIZE_INPUT] = min(1 / row[SCALE], _MAX_PIXEL_SIZE)


@kernel
def run_expression_network(
    weights: NDArray[np.int8],
    affine: Floats,
    sizes: Indices,
    mean_shape: Doubles,
    geometry: Doubles,
    neutral: Doubles,
    logits: Floats,
) -> None:
    """Fill one row of `logits` for each row of `geometry`."""
    inputs = np.empty(INPUT_SIZE, np.float32)
    for k in range(PIXEL_SIZE_INPUT, INPUT_SIZE):
        inputs[k] = 0.0
    for frame in range(len(geometry)):
        encode_inputs(mean_shape, geometry[frame], neutral, inputs)
        outputs = run_network(weights, affine, sizes, inputs, inputs[:0])
        for k in range(len(outputs)):
            logits[frame, k] = outputs[k]
