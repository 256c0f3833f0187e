"""Runs a sequence of regression levels in one kernel call, which saves a tenth of a tracked frame's time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from asm.appearance.features import extract_features
from asm.appearance.quantized_mlp import run_network
from asm.arrays import Doubles, Floats, Image, Indices, Points
from asm.fit import Fit
from asm.jit import kernel, subkernel
from asm.sampling import ImageSampler, Layout
from asm.shape_model import ShapeModel, project_shape

if TYPE_CHECKING:
    from asm.appearance.regression import RegressionLevel

UNCONSTRAINED = -1, 0.0
"""The mode count and `max_std` of a stage that does not constrain its input."""


class Cascade:
    """Levels packed into a few flat arrays, since each argument of a kernel costs time on every call."""

    SINGLE_STAGE = np.array([[0, *UNCONSTRAINED, 0.0]])

    def __init__(self, levels: Sequence[RegressionLevel], shape_model: ShapeModel | None = None) -> None:
        parts = [(level.indices, level.basis.ravel(), *level.network[:2]) for level in levels]
        offsets = np.cumsum([[0] * 4, *([len(array) for array in part] for part in parts)], axis=0)
        modes = (
            (shape_model.mean, shape_model.components, shape_model.standard_deviations)
            if shape_model
            else None
        )
        self._arguments: tuple[Any, ...] = (
            *(modes or (np.empty((0, 2)), np.empty((0, 0)), np.empty(0))),
            np.stack([level.reference for level in levels]),
            *map(np.concatenate, zip(*parts, strict=True)),
            offsets,
            np.stack([level.network[2] for level in levels]),
            np.array(
                [(level.predicts_auxiliary_point, level.visibility_exponent) for level in levels], np.float64
            ),
        )

    def run_stages(self, sampler: ImageSampler, stages: Doubles, start: Fit, allow_early_exit: bool) -> Fit:
        """Each row of `stages` is one iteration: level index, mode count, `max_std`, abort threshold."""
        arguments: Any = (
            sampler.pixels,
            sampler.layout,
            stages,
            allow_early_exit,
            *start[:4],
            *self._arguments,
        )
        return Fit(*_run_stages(*arguments))


@kernel
def _run_stages(
    pixels: Image,
    layout: Layout,
    stages: Doubles,
    allow_early_exit: bool,
    points: Points,
    confidence: float,
    point_confidence: Doubles,
    auxiliary_points: Points,
    mean: Points,
    components: Doubles,
    standard_deviations: Doubles,
    references: Doubles,
    indices: Indices,
    bases: Floats,
    weights: NDArray[np.int8],
    affine: Floats,
    offsets: Indices,
    sizes: Indices,
    options: Doubles,
) -> tuple[Points, float, Doubles, Points]:
    if len(points) != references.shape[1] or len(point_confidence) != len(points):
        raise ValueError("the shape and the level differ in point count")
    points, point_confidence = points.copy(), point_confidence.copy()
    auxiliary, auxiliary_count = np.empty((len(auxiliary_points) + len(stages), 2)), len(auxiliary_points)
    for k in range(auxiliary_count):
        auxiliary[k, 0], auxiliary[k, 1] = auxiliary_points[k, 0], auxiliary_points[k, 1]
    for stage in range(len(stages)):
        level, mode_count = int(stages[stage, 0]), int(stages[stage, 1])
        if mode_count >= 0:
            points = project_shape(
                points, mean, components, standard_deviations, mode_count, stages[stage, 2]
            )
        first, end = offsets[level], offsets[level + 1]
        moved, basis = indices[first[0] : end[0]], bases[first[1] : end[1]]
        (a, b, _, _), features, parameters = extract_features(
            pixels, layout, points, references[level], moved, basis
        )
        outputs = run_network(weights[first[2] :], affine[first[3] :], sizes[level], features, parameters)
        x, y, mean_confidence = _move_points(points, point_confidence, moved, outputs, a, b, layout)
        count = len(moved)
        if count == len(points):
            confidence = mean_confidence ** options[level, 1] / (1 + np.exp(-outputs[3 * count]))
            auxiliary_count = 0
        elif options[level, 0]:  # a detail sees too little to judge the fit
            auxiliary[auxiliary_count, 0] = x + a * outputs[3 * count + 1] - b * outputs[3 * count + 2]
            auxiliary[auxiliary_count, 1] = y + b * outputs[3 * count + 1] + a * outputs[3 * count + 2]
            auxiliary_count += 1
        if allow_early_exit and confidence < stages[stage, 3]:
            break
    return points, confidence, point_confidence, auxiliary[:auxiliary_count]


@subkernel
def _move_points(
    points: Points,
    point_confidence: Doubles,
    indices: Indices,
    outputs: Floats,
    a: float,
    b: float,
    layout: Layout,
) -> tuple[float, float, float]:
    """Update both arrays in place. Return the points' centroid before the move, and their mean confidence."""
    count = len(indices)
    center_x = center_y = mean_confidence = 0.0
    for k, index in enumerate(indices):
        center_x, center_y = center_x + points[index, 0] / count, center_y + points[index, 1] / count
        points[index, 0] += a * outputs[2 * k] - b * outputs[2 * k + 1]
        points[index, 1] += b * outputs[2 * k] + a * outputs[2 * k + 1]
        score = 1 / (1 + np.exp(-outputs[2 * count + k]))
        is_in_frame = (
            -0.5 <= points[index, 0] < layout[0] - 0.5 and -0.5 <= points[index, 1] < layout[1] - 0.5
        )
        point_confidence[index] = is_in_frame * (
            score if count == len(points) else (score + point_confidence[index]) / 2
        )
        mean_confidence += score / count
    return center_x, center_y, mean_confidence
