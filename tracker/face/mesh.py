"""3-D points and the 478-vertex mesh, from geometry rows."""

from functools import cache

import numpy as np

from asm.arrays import Doubles, Indices
from tracker.face.camera import Camera
from tracker.face.layout import (
    ORIGIN,
    POINT_COUNT,
    POSE,
    SCALE,
    SHAPE,
    SHAPE_POINT_COUNT,
    STRETCH,
    VIEW_ROTATION,
)
from tracker.face.model import load_analysis_model, read_model_arrays

_JAW_POINT_COUNT = 17
# Between these sines of the yaw, the far jaw line changes from its own position to the silhouette's.
_SILHOUETTE_SINES = 0.2, 0.6


@cache
def get_mesh_triangles() -> Indices:
    """Return the mesh's (n, 3) vertex indices, counterclockwise as a viewer sees a frontal face.

    The eyes and the mouth are holes, and each iris is a fan.
    """
    triangles = read_model_arrays("mesh_triangles")[0].astype(np.int64)
    triangles.flags.writeable = False
    return triangles


def compute_points_3d(geometry: Doubles, camera: Camera) -> Doubles:
    """Return (n, 68, 3) mm in the camera's frame. Each point lies on the ray through its pixel."""
    pixels = _transform_to_image(geometry, _get_shapes(geometry)[:, :POINT_COUNT])
    slopes = (geometry[:, None, ORIGIN : ORIGIN + 2] - camera.center) / camera.focal_length
    offsets = pixels[..., :2] - geometry[:, None, ORIGIN : ORIGIN + 2]
    # The view's depth runs along the line of sight, and the camera's along its axis.
    squared_secants = 1 + (slopes**2).sum(axis=2)
    depths = pixels[..., 2] / np.sqrt(squared_secants) - (offsets * slopes).sum(axis=2) / squared_secants
    depths = geometry[:, POSE + 2, None] + depths / geometry[:, SCALE, None]
    rays = (pixels[..., :2] - camera.center) / camera.focal_length
    return np.dstack([rays * depths[..., None], depths])


def compute_mesh(geometry: Doubles) -> Doubles:
    """Return (n, 478, 3) pixels. z is the depth from the head's center, and grows away from the camera."""
    mean, matrix = _load_mesh_regression()
    shapes = _get_shapes(geometry).copy()
    jaws = shapes[:, :_JAW_POINT_COUNT]
    far_side_sines = geometry[:, VIEW_ROTATION + 6, None] * np.sign(np.arange(_JAW_POINT_COUNT) - 8)
    mirror_weights = np.interp(far_side_sines, _SILHOUETTE_SINES, (0, 1))[..., None]
    jaws += mirror_weights * (jaws[:, ::-1] * (-1, 1, 1) - jaws)
    return _transform_to_image(geometry, mean + matrix @ (shapes - load_analysis_model().mean_shape))


@cache
def _load_mesh_regression() -> list[Doubles]:
    return [array.astype(float) for array in read_model_arrays("mesh_mean", "mesh_matrix")]


def _get_shapes(geometry: Doubles) -> Doubles:
    return geometry[:, SHAPE:].reshape(-1, SHAPE_POINT_COUNT, 3)


def _transform_to_image(geometry: Doubles, vertices: Doubles) -> Doubles:
    transforms = geometry[:, VIEW_ROTATION:SCALE].reshape(-1, 3, 3) * geometry[:, SCALE, None, None]
    stretches = geometry[:, STRETCH : STRETCH + 2, None]
    transforms[:, :2] += stretches @ stretches.mT @ transforms[:, :2]
    pixels = vertices @ transforms.mT
    pixels[..., :2] += geometry[:, None, ORIGIN : ORIGIN + 2]
    return pixels
