"""Estimates a person's neutral face: the mean of their frames, each weighted by its probability of rest.

The expression network gives that probability twice: against the population's neutral, which rules out a held
smile, and against the current estimate, which rules out what is an expression only for this person.
"""

import math

import numpy as np

from asm.arrays import Doubles, Floats
from asm.jit import kernel
from tracker.face.expression import compute_logits
from tracker.face.layout import (
    HIDDEN,
    MOUTH,
    NEUTRAL_SIZE,
    NEUTRAL_UNCERTAINTY,
    NEUTRAL_VIEW,
    POINT_COUNT,
    POINT_REGIONS,
    REGION_COUNT,
    SHAPE,
    VIEW_ROTATION,
)
from tracker.face.model import load_analysis_model

POPULATION_NEUTRAL = np.r_[np.zeros(NEUTRAL_UNCERTAINTY), np.ones(REGION_COUNT)]
"""The neutral vector of a person who has not been seen."""
UPDATE_INTERVAL = 0.09
"""Seconds between the frames that update a causal estimate."""

_PRIOR_WEIGHT = 0.01  # seconds of rest that the population's neutral counts for
_TIME_CONSTANT = 30.0  # seconds of rest over which earlier frames decay
_TURN_SCALE = 0.15  # a frame's weight falls by a factor of e for each such fall in the cosine of the turn
_MIN_PERSONAL_PROBABILITY = 0.02  # lets a wrong estimate recover
_RECORDING_ITERATIONS = 3
_RECORDING_FRAME_DURATION = 1 / 30
_REGION_WEIGHTS = NEUTRAL_UNCERTAINTY  # the sums have a neutral vector's layout, with weights at this offset
_VIEW_WEIGHT = NEUTRAL_SIZE


class NeutralEstimator:
    """`vector` is the current estimate. A region that is fixed stays as it is."""

    def __init__(self) -> None:
        model = load_analysis_model()
        self.vector = POPULATION_NEUTRAL.copy()
        self._mean_shape, self._rest_index = model.mean_shape, model.output_names.index("rest_upper")
        self._sums, self._is_fixed = np.zeros(NEUTRAL_SIZE + 1), np.zeros(REGION_COUNT, bool)
        self.is_learning = True

    def fix_regions(self, vector: Doubles, regions: np.ndarray) -> None:
        """Take the regions of this boolean mask from the neutral `vector`, and stop learning them."""
        if regions.any():
            selected = np.r_[regions[POINT_REGIONS].repeat(2), True, True, regions]
            self.vector[selected] = vector[selected]
            self._is_fixed |= regions
            self.is_learning = not self._is_fixed.all()

    def add_frames(
        self, geometry: Doubles, population_logits: Floats, logits: Floats, duration: float
    ) -> None:
        """Count each row of `geometry` for `duration` seconds. `logits` are against the current estimate."""
        _accumulate_frames(
            self._mean_shape,
            geometry,
            population_logits,
            logits,
            self._rest_index,
            duration,
            self._is_fixed,
            self._sums,
            self.vector,
        )


def estimate_recording_neutral(geometry: Doubles) -> Doubles:
    """Return the neutral vector for rows of `geometry` that are spread over a whole recording."""
    logits = population_logits = compute_logits(geometry, POPULATION_NEUTRAL)
    vector = POPULATION_NEUTRAL
    for iteration in range(_RECORDING_ITERATIONS):
        if iteration:
            logits = compute_logits(geometry, vector)
        estimator = NeutralEstimator()
        estimator.add_frames(geometry, population_logits, logits, _RECORDING_FRAME_DURATION)
        vector = estimator.vector
    return vector


@kernel
def _accumulate_frames(
    mean_shape: Doubles,
    geometry: Doubles,
    population_logits: Floats,
    logits: Floats,
    rest_index: int,
    duration: float,
    is_fixed: np.ndarray,
    sums: Doubles,
    neutral: Doubles,
) -> None:
    weights, decays = np.empty(REGION_COUNT), np.empty(REGION_COUNT)
    for frame in range(len(geometry)):
        row, view_weight = geometry[frame], 0.0
        frontality = math.exp((row[VIEW_ROTATION + 8] - 1) / _TURN_SCALE)
        for region in range(REGION_COUNT):
            index = rest_index + (region == MOUTH)
            population = 1 / (1 + math.exp(-population_logits[frame, index]))
            personal = _MIN_PERSONAL_PROBABILITY + 1 / (1 + math.exp(-logits[frame, index]))
            weight = duration * frontality * population * population * personal
            weights[region] = weight if weight > 0 and row[HIDDEN + region] == 0 else 0.0
            decays[region] = 1 - weights[region] / _TIME_CONSTANT
            sums[_REGION_WEIGHTS + region] = decays[region] * sums[_REGION_WEIGHTS + region] + weights[region]
            view_weight += weights[region] / REGION_COUNT
        if view_weight == 0:
            continue
        for i in range(POINT_COUNT):
            region = POINT_REGIONS[i]
            for axis in range(2):
                offset = row[SHAPE + 3 * i + axis] - mean_shape[i, axis]
                sums[2 * i + axis] = decays[region] * sums[2 * i + axis] + weights[region] * offset
        decay = 1 - view_weight / _TIME_CONSTANT
        sums[_VIEW_WEIGHT] = decay * sums[_VIEW_WEIGHT] + view_weight
        for axis in range(2):
            sums[NEUTRAL_VIEW + axis] = (
                decay * sums[NEUTRAL_VIEW + axis] + view_weight * row[VIEW_ROTATION + 6 + axis]
            )

    for region in range(REGION_COUNT):
        weights[region] = 1 / (_PRIOR_WEIGHT + sums[_REGION_WEIGHTS + region])
        if not is_fixed[region]:
            neutral[NEUTRAL_UNCERTAINTY + region] = _PRIOR_WEIGHT * weights[region]
    for k in range(NEUTRAL_VIEW):
        if not is_fixed[POINT_REGIONS[k // 2]]:
            neutral[k] = sums[k] * weights[POINT_REGIONS[k // 2]]
    if not is_fixed[MOUTH]:
        for axis in range(2):
            neutral[NEUTRAL_VIEW + axis] = sums[NEUTRAL_VIEW + axis] / (_PRIOR_WEIGHT + sums[_VIEW_WEIGHT])
