import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_head import (
    CAMERA,
    CONFIDENCE,
    JAW_OPEN,
    SMILE,
    analyze_frame,
    create_pose,
    project_face,
)
from tracker.face.analysis import analyze_rows
from tracker.face.analyzer import FaceAnalyzer
from tracker.face.camera import create_camera, project_pose_axes
from tracker.result import Face


def compute_rotation_error(actual, expected):
    """Return the angle between two poses in degrees."""
    cosine = (np.vdot(actual.matrix[:3, :3], expected.matrix[:3, :3]) - 1) / 2
    return np.degrees(np.arccos(min(cosine, 1)))


@settings(max_examples=60)
@given(
    st.floats(-25, 25), st.floats(-50, 50), st.floats(-180, 180), st.floats(-120, 120), st.floats(450, 1500)
)
def test_pose_matches_the_projection(pitch, yaw, roll, x, z):
    expected, camera = create_pose(pitch, yaw, roll, (x, 30, z)), create_camera(640, 480, 500)
    actual = analyze_frame(FaceAnalyzer(), pose=expected, camera=camera).pose
    assert compute_rotation_error(actual, expected) < 7
    assert actual[:3] == pytest.approx(expected[:3], abs=0.07 * z)


@pytest.mark.parametrize("yaw", [-95, -88, -75, 75, 88, 95])
def test_yaw_is_continuous_through_the_profile(yaw):
    pose = analyze_frame(FaceAnalyzer(), pose=create_pose(yaw=yaw)).pose
    assert np.degrees(pose.yaw) == pytest.approx(yaw, abs=8)
    assert np.abs(np.degrees([pose.pitch, pose.roll])).max() < 20


@pytest.mark.parametrize("displacement", [SMILE, JAW_OPEN])
def test_expression_leaves_the_pose_unchanged(displacement):
    rest, moved = (analyze_frame(FaceAnalyzer(), item).pose for item in (0, displacement))
    assert compute_rotation_error(rest, moved) < 4


def test_signs_follow_openface():
    def get_forward_direction(**angles):
        face = analyze_frame(FaceAnalyzer(), pose=create_pose(**angles))
        nose, _, _, tip = project_pose_axes(face.pose, face.points)
        return tip - nose

    assert get_forward_direction(pitch=20)[1] > 10
    assert get_forward_direction(yaw=20)[0] < -10
    assert np.diff(project_face(pose=create_pose(roll=20))[[36, 45], 1]) > 10


def test_gallery_tiles_have_equal_angles_with_a_long_focal_length():
    def analyze_tiles(camera):
        pixels = project_face() + np.array([(x, y) for x in (-200, 0, 200) for y in (-150, 0, 150)])[:, None]
        return analyze_rows(pixels[:, :68], pixels[:, 68:], np.tile(CONFIDENCE, (9, 1)), camera, None)

    guessed, distant = analyze_tiles(CAMERA), analyze_tiles(create_camera(640, 480, 50_000))
    assert np.degrees(np.ptp(guessed.poses[:, 3:], axis=0)).max() > 30
    assert np.degrees(np.ptp(distant.poses[:, 3:], axis=0)).max() < 0.6
    assert np.ptp(guessed.values[:, :51], axis=0).max() < 0.01


def test_fov_is_horizontal():
    assert create_camera(640, 480, fov=90) == pytest.approx(create_camera(640, 480, 320))


def test_a_known_focal_length_removes_the_off_axis_stretch():
    camera, widths = create_camera(1920, 1080, fov=100), []
    for angle in (0, 40):
        position = 700 * np.sin(np.radians(angle)), 0, 700 * np.cos(np.radians(angle))
        face = analyze_frame(FaceAnalyzer(), pose=create_pose(yaw=angle, position=position), camera=camera)
        widths.append(face.measurements["mouth_width"])
        assert face.mesh[[468, 473], :2] == pytest.approx(face.pupils, abs=1)
    assert widths[1] == pytest.approx(widths[0], rel=0.03)


@pytest.mark.parametrize("value", [0.0, 1e300, np.nan, np.inf])
def test_degenerate_points_do_not_corrupt_the_analyzer(value):
    analyzer, points = FaceAnalyzer(), np.full((68, 2), value)
    analyzer.analyze_face(Face(0, 1.0, points, CONFIDENCE, points[:2]), 0.0, CAMERA)
    assert np.isfinite(analyze_frame(analyzer, time=0.1).values).all()


def test_a_wrong_point_count_is_refused():
    with pytest.raises(ValueError, match=r"got \(1, 30, 2\)"):
        analyze_rows(np.ones((1, 30, 2)), None, np.ones((1, 30)), CAMERA, None)
