from collections import Counter

import numpy as np
import pytest

from tests.support.synthetic_head import (
    CAMERA,
    JAW_OPEN,
    LEFT_EYE_SHUT,
    MEAN_SHAPE,
    analyze_frame,
    create_pose,
)
from tracker.face.analyzer import FaceAnalyzer
from tracker.face.camera import create_camera
from tracker.face.mesh import get_mesh_triangles

POSES = create_pose(), create_pose(15, 35, 100, (120, -40, 700))


@pytest.mark.parametrize("pose", POSES)
def test_points_3d_project_onto_the_points_and_match_the_head(pose):
    face = analyze_frame(FaceAnalyzer(), pose=pose, camera=create_camera(640, 480, 500))
    projected = CAMERA.focal_length * face.points_3d[:, :2] / face.points_3d[:, 2:] + CAMERA.center
    assert projected == pytest.approx(face.points)
    errors = face.points_3d - face.points_3d.mean(axis=0) - MEAN_SHAPE[:68] @ pose.matrix[:3, :3].T
    assert np.linalg.norm(errors, axis=1).mean() < 4
    assert face.points_3d.mean(axis=0) == pytest.approx(face.pose[:3], abs=5)


@pytest.mark.parametrize("pose", POSES)
def test_mesh_has_mediapipe_vertex_order_and_follows_the_points(pose):
    face = analyze_frame(FaceAnalyzer(), JAW_OPEN + LEFT_EYE_SHUT, pose)
    vertices, points = [33, 133, 362, 263, 61, 291, 13, 14, 152], [36, 39, 42, 45, 48, 54, 62, 66, 8]
    assert face.mesh[vertices, :2] == pytest.approx(face.points[points], abs=2)
    right_gap, left_gap = np.linalg.norm(face.mesh[[159, 386], :2] - face.mesh[[145, 374], :2], axis=1)
    assert left_gap < 0.3 * right_gap
    assert face.mesh[4, 2] < face.mesh[[234, 454], 2].mean() - 30


def test_triangles_form_an_oriented_surface_with_three_holes():
    triangles = get_mesh_triangles()
    assert set(triangles.ravel()) == set(range(478))
    edges = Counter(zip(triangles.ravel(), np.roll(triangles, 1, axis=1).ravel(), strict=True))
    assert max(edges.values()) == 1
    # The Euler characteristic of a disk with three holes is -2, and each iris adds 1.
    assert 478 - len({frozenset(edge) for edge in edges}) + len(triangles) == 0
    corners = analyze_frame(FaceAnalyzer(), JAW_OPEN).mesh[triangles, :2]
    assert np.mean(np.linalg.det(corners[:, 1:] - corners[:, :1]) < 0) > 0.93


def test_a_later_frame_leaves_an_unread_mesh_unchanged():
    analyzer = FaceAnalyzer()
    first = analyze_frame(analyzer)
    analyze_frame(analyzer, JAW_OPEN, time=0.1)
    assert first.mesh == pytest.approx(analyze_frame(FaceAnalyzer()).mesh)
