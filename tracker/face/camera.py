"""The pinhole camera that head pose assumes."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from asm.arrays import Doubles, Points
from tracker.result import Pose

_NOSE_TIP = 30
_AXIS_LENGTH = 0.35  # of the points' extent
_AXES = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, -1)])


class Camera(NamedTuple):
    """A camera whose principal point is the image's center. Lengths are in pixels."""

    width: float
    height: float
    focal_length: float
    is_calibrated: bool
    """Whether the focal length was given. A guessed one never changes the face's shape."""
    is_centered: bool = True
    """Whether the image's center is on the optical axis. If not, angles are from the line of sight."""

    @property
    def center(self) -> tuple[float, float]:
        """The principal point."""
        return (self.width - 1) / 2, (self.height - 1) / 2


@lru_cache(maxsize=16)
def create_camera(
    width: int, height: int, focal_length: float | None = None, fov: float | None = None
) -> Camera:
    """Return the camera for `focal_length` in pixels or the horizontal `fov` in degrees.

    With neither, the focal length is OpenFace's default.
    """
    if fov is not None:
        focal_length = width / 2 / math.tan(math.radians(fov) / 2)
    default = (500 * width / 640 + 500 * height / 480) / 2
    return Camera(float(width), float(height), float(focal_length or default), focal_length is not None)


def project_points(points_3d: Doubles, pose: Pose, camera: Camera) -> Points:
    """Return the pixels of (n, 3) points that are given in mm along the head's axes."""
    transformed = points_3d @ pose.matrix[:3, :3].T + pose[:3]
    return camera.focal_length * transformed[:, :2] / np.maximum(transformed[:, 2:], 1) + camera.center


def project_pose_axes(pose: Pose, points: Points) -> Points:
    """Return (4, 2) pixels: the nose tip, then the ends of the head's x, y and forward axes."""
    axes = _AXES @ pose.matrix[:3, :3].T
    directions = axes[:, :2] - axes[:, 2:] * (pose.x / pose.z, pose.y / pose.z)
    return points[_NOSE_TIP] + _AXIS_LENGTH * np.ptp(points, axis=0).max() * directions
