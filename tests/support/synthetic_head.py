"""The mean 3-D face, with displacements in mm, as a camera sees it."""

import numpy as np

from tracker.face.analysis import analyze_rows
from tracker.face.camera import create_camera, project_points
from tracker.face.measurements import MIRROR_ORDER
from tracker.face.model import load_analysis_model
from tracker.result import Face, Pose

CAMERA = create_camera(640, 480)
RATE = 30
CONFIDENCE = np.full(68, 0.95)
MEAN_SHAPE = load_analysis_model().mean_shape


def create_pose(pitch=0, yaw=0, roll=0, position=(0, 0, 600)):
    return Pose(*position, *np.radians([pitch, yaw, roll]))


def shift_points(indices, x=0, y=0):
    displacement = np.zeros((70, 3))
    displacement[indices] = x, y, 0
    return displacement


def mirror_displacement(displacement):
    return displacement[MIRROR_ORDER] * (-1, 1, 1)


def add_mirrored(displacement):
    return displacement + mirror_displacement(displacement)


def _close_left_eye():
    displacement = shift_points([46, 47], y=-1) + shift_points([42, 45], y=0.6)
    displacement[[43, 44], 1] = (MEAN_SHAPE[[47, 46]] - MEAN_SHAPE[[43, 44]])[:, 1] - 1.5
    displacement[69] = (MEAN_SHAPE + displacement)[[43, 44, 46, 47]].mean(axis=0) - MEAN_SHAPE[69]
    return displacement


LEFT_EYE_SHUT = _close_left_eye()
EYES_SHUT = add_mirrored(LEFT_EYE_SHUT)
LEFT_BROW_UP = shift_points([23, 24, 25, 26], y=-6) + shift_points([22], y=-4)
SMILE = add_mirrored(
    shift_points([54, 64], x=6, y=-7)
    + shift_points([53, 55], x=4, y=-4)
    + shift_points([52, 56, 63, 65], 2, -2)
)
JAW_OPEN = (
    shift_points([56, 57, 58, 65, 66, 67], y=24)
    + shift_points([7, 8, 9, 55, 59], y=19)
    + shift_points([6, 10], y=13)
    + shift_points([5, 11], y=6)
    + add_mirrored(shift_points([54, 64], x=-2, y=10) + shift_points([53], y=3))
)


def project_face(displacement=0, pose=None, camera=CAMERA):
    """Return (70, 2) pixels: the points, then the pupils."""
    return project_points(MEAN_SHAPE + displacement, pose or create_pose(), camera)


def analyze_frame(analyzer, displacement=0, pose=None, time=0.0, confidence=CONFIDENCE, camera=CAMERA):
    pixels = project_face(displacement, pose, camera)
    return analyzer.analyze_face(Face(0, 1.0, pixels[:68], confidence, pixels[68:]), time, camera)


def expand_segments(segments, rate=RATE):
    """Each segment is (displacement, seconds). Returns one displacement for each frame."""
    return [displacement for displacement, seconds in segments for _ in range(round(seconds * rate))]


def run_segments(analyzer, *segments, rate=RATE, start=0.0, **options):
    """Return the face of each frame."""
    return [
        analyze_frame(analyzer, displacement, time=start + index / rate, **options)
        for index, displacement in enumerate(expand_segments(segments, rate))
    ]


def stack_frames(displacements):
    """Return the first four arguments of `analyze_rows`."""
    pixels = np.array([project_face(displacement) for displacement in displacements])
    return pixels[:, :68], pixels[:, 68:], np.tile(CONFIDENCE, (len(pixels), 1)), CAMERA


def analyze_displacements(displacements, neutral=None):
    return analyze_rows(*stack_frames(displacements), neutral)


def list_active(values, threshold=0.3):
    return {name for name, value in values.items() if value is not None and value > threshold}


def list_unknown(values):
    return {name for name, value in values.items() if value is None}


def occlude_points(indices):
    confidence = CONFIDENCE.copy()
    confidence[indices] = 0.1
    return confidence
