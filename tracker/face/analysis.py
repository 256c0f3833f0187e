"""Face analysis of many frames at once, for the second pass and for stills."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asm.arrays import Doubles, Floats, Indices
from tracker.face.camera import Camera
from tracker.face.decoding import build_decoding_tables, decode_logits
from tracker.face.expression import compute_logits
from tracker.face.layout import GEOMETRY_SIZE, POINT_COUNT, POSE, REGION_COUNT, VIEW_ROTATION
from tracker.face.mesh import compute_mesh, compute_points_3d
from tracker.face.model import load_analysis_model
from tracker.face.neutral import Neutral
from tracker.face.neutral_estimator import POPULATION_NEUTRAL, estimate_recording_neutral
from tracker.face.pose_solver import estimate_geometry

_LID_POINTS = np.array([[37, 38, 40, 41], [43, 44, 46, 47]])


@dataclass(slots=True, eq=False)
class RowAnalysis:
    """The analysis of n frames of one person."""

    values: Doubles
    """(n, values) in the schema's order, with NaN for unknown."""
    pupils: Doubles | None
    """(n, 2, 2), with NaN for an eye that is shut or hidden."""
    geometry: Doubles
    camera: Camera

    @property
    def poses(self) -> Doubles:
        """(n, 6), with the fields of `Pose`."""
        return self.geometry[:, POSE:VIEW_ROTATION]

    def compute_points_3d(self) -> Doubles:
        """Return (n, 68, 3) mm in the camera's frame."""
        return compute_points_3d(self.geometry, self.camera)

    def compute_mesh(self) -> Doubles:
        """Return (n, 478, 3) pixels."""
        return compute_mesh(self.geometry)

    def select_rows(self, rows: slice | Indices) -> Self:
        """Return the analysis of these frames alone."""
        pupils = None if self.pupils is None else self.pupils[rows]
        return type(self)(self.values[rows], pupils, self.geometry[rows], self.camera)


def analyze_rows(
    points: Doubles,
    pupils: Doubles | None,
    point_confidence: Doubles,
    camera: Camera,
    neutral: Neutral | None,
) -> RowAnalysis:
    """Analyze (n, 68, 2) `points`, (n, 2, 2) `pupils` and (n, 68) `point_confidence`, in time order.

    Without a `neutral`, expression is relative to the population's.
    """
    geometry = compute_geometry(points, pupils, point_confidence, camera, np.zeros(REGION_COUNT))
    logits = compute_logits(geometry, neutral.vector if neutral else POPULATION_NEUTRAL)
    return decode_rows(geometry, logits, pupils, camera)


def estimate_neutral(
    points: Doubles, pupils: Doubles | None, point_confidence: Doubles, camera: Camera
) -> Neutral:
    """Return a person's neutral face from a sample of frames that is spread over a recording."""
    geometry = compute_geometry(points, pupils, point_confidence, camera, np.zeros(REGION_COUNT))
    return Neutral.from_vector(estimate_recording_neutral(geometry))


def compute_geometry(
    points: Doubles, pupils: Doubles | None, point_confidence: Doubles, camera: Camera, hidden: Doubles
) -> Doubles:
    """Return one geometry row for each frame. `hidden` holds each region's state, and is updated."""
    count, model = len(points), load_analysis_model()
    if points.shape != (count, POINT_COUNT, 2) or point_confidence.shape != (count, POINT_COUNT):
        raise ValueError(
            f"points and point_confidence must have the shapes (n, {POINT_COUNT}, 2) and (n, {POINT_COUNT}), "
            f"got {points.shape} and {point_confidence.shape}"
        )
    if pupils is None:
        pupils = points[:, _LID_POINTS].mean(axis=2)
    elif pupils.shape != (count, 2, 2):
        raise ValueError(f"pupils must have the shape {(count, 2, 2)}, got {pupils.shape}")
    geometry = np.empty((count, GEOMETRY_SIZE))
    weights, affine, sizes = model.pose_network
    estimate_geometry(
        weights,
        affine,
        sizes,
        model.mean_shape,
        np.ascontiguousarray(points, float),
        np.ascontiguousarray(pupils, float),
        np.ascontiguousarray(point_confidence, float),
        *camera,
        hidden,
        geometry,
    )
    return geometry


def decode_rows(geometry: Doubles, logits: Floats, pupils: Doubles | None, camera: Camera) -> RowAnalysis:
    """Return the analysis for the expression network's `logits`."""
    tables, count, has_pupils = build_decoding_tables(), len(geometry), pupils is not None
    values = np.empty((count, len(tables[0])))
    masked_pupils = np.array(pupils, float, order="C") if has_pupils else np.empty((count, 2, 2))
    decode_logits(*tables, geometry, logits, has_pupils, masked_pupils, values)
    return RowAnalysis(values, masked_pupils if has_pupils else None, geometry, camera)
