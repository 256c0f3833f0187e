"""The 478-vertex mesh as a linear function of the 68 points and the pupils, and its triangles."""

import cv2
import numpy as np
from matplotlib.tri import Triangulation

from asm.arrays import Doubles, Indices
from asm.geometry3d import mirror_shapes_3d
from tracker.models.analysis_synthesis import OpenLabels, compute_lid_gaps, compute_lip_gaps
from tracker.models.face68_mesh import (
    EYE_CORNERS,
    INNER_LIPS,
    LOWER_LIDS,
    OVAL,
    PUPILS,
    SURFACE_VERTEX_COUNT,
    UPPER_LIDS,
)

_POINT_ERROR = 0.15  # mm; regularizes the regression
_PROJECTION_DEPTH = 130.0  # mm behind the face's center


def fit_mesh_regression(labels: OpenLabels, mean_shape: Doubles) -> tuple[Doubles, Doubles]:
    """Return the (478, 3) mean and the (478, 70) matrix: mesh = mean + matrix @ (shape - mean_shape)."""
    mean = labels.meshes[labels.is_resting].mean(axis=0).astype(float)
    mean = (mean + mirror_shapes_3d(mean, labels.mesh_mirror_order)) / 2
    inputs = (labels.shapes - mean_shape.astype("f4")).transpose(1, 0, 2).reshape(len(mean_shape), -1)
    targets = (labels.meshes - mean.astype("f4")).transpose(1, 0, 2).reshape(len(mean), -1)
    covariance = (inputs @ inputs.T) / inputs.shape[1] + _POINT_ERROR**2 * np.eye(len(inputs))
    matrix = np.linalg.solve(covariance, inputs @ targets.T / inputs.shape[1]).T
    # The smallest correction with which the mesh passes through the points.
    table = labels.point_table.astype(float)
    matrix += np.linalg.pinv(table, rcond=0.05) @ (np.eye(len(table)) - table @ matrix)
    for pupil, vertex in enumerate(PUPILS):
        matrix[vertex : vertex + 5] = np.eye(len(table))[68 + pupil]  # an iris moves rigidly
    return mean, matrix


def triangulate_mesh(labels: OpenLabels) -> Indices:
    """Return the Delaunay triangles of the unwrapped skin, and a fan for each iris."""
    is_open = (compute_lip_gaps(labels.shapes) > 12) & (compute_lid_gaps(labels.shapes).min(axis=1) > 8)
    mesh = labels.meshes[is_open].mean(axis=0).astype(float)
    mesh = (mesh + mirror_shapes_3d(mesh, labels.mesh_mirror_order)) / 2
    rays = mesh - (0, 0, _PROJECTION_DEPTH)
    flat = (rays[:, :2] / (np.linalg.norm(rays, axis=1) - rays[:, 2])[:, None]).astype("f4") * 1000
    triangles = Triangulation(*flat[:SURFACE_VERTEX_COUNT].T).triangles

    def select_inside(contour: list[int]) -> np.ndarray:
        centers = flat[triangles].mean(axis=1).tolist()
        return np.array([cv2.pointPolygonTest(flat[contour], center, False) > 0 for center in centers])

    is_skin = select_inside(OVAL) & ~select_inside(INNER_LIPS)
    for (outer, inner), upper, lower in zip(EYE_CORNERS, UPPER_LIDS, LOWER_LIDS, strict=True):
        is_skin &= ~select_inside([outer, *upper, inner, *lower[::-1]])
    irises = [(center, center + 1 + k, center + 1 + (k + 1) % 4) for center in PUPILS for k in range(4)]
    triangles = np.vstack([triangles[is_skin], irises])
    is_clockwise = np.linalg.det(flat[triangles[:, 1:]] - flat[triangles[:, :1]]) > 0
    return np.where(is_clockwise[:, None], triangles[:, ::-1], triangles)
