import numpy as np
import pytest

from tests.support.synthetic_head import (
    CAMERA,
    CONFIDENCE,
    EYES_SHUT,
    JAW_OPEN,
    LEFT_BROW_UP,
    LEFT_EYE_SHUT,
    MEAN_SHAPE,
    SMILE,
    add_mirrored,
    analyze_frame,
    create_pose,
    list_active,
    list_unknown,
    mirror_displacement,
    occlude_points,
    project_face,
    shift_points,
)
from tracker import schema
from tracker.face.analyzer import FaceAnalyzer
from tracker.result import Face
lazy from tracker.models import analysis_expressions, analysis_synthesis

LIDS = [37, 38, 43, 44], [40, 41, 46, 47]
LOOK_DOWN = shift_points([68, 69], y=4) + shift_points(LIDS[0], y=2.8) + shift_points(LIDS[1], y=1)


@pytest.fixture
def analyzer():
    analyzer = FaceAnalyzer()
    analyze_frame(analyzer)
    analyzer.set_neutral()
    return analyzer


@pytest.mark.parametrize(("pitch", "yaw"), [(0, 0), (25, 0), (-25, 0), (0, 35), (15, -35)])
def test_a_resting_face_is_neutral_at_any_pose(analyzer, pitch, yaw):
    face = analyze_frame(analyzer, pose=create_pose(pitch, yaw))
    assert not {name for name in list_active(face.expression, 0.15) if not name.startswith("eyeLook")}
    assert not list_active(face.action_units, 0.9)
    assert face.emotions["emotion_neutral"] > 0.7
    assert sum(face.emotions.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("displacement", "expected", "unexpected"),
    [
        (SMILE, {"mouthSmileLeft", "mouthSmileRight"}, {"jawOpen", "mouthFrownLeft"}),
        (SMILE * (MEAN_SHAPE[:, :1] > 0), {"mouthSmileLeft"}, {"mouthSmileRight"}),
        (JAW_OPEN, {"jawOpen"}, {"mouthSmileLeft", "eyeBlinkLeft"}),
        (LEFT_BROW_UP, {"browOuterUpLeft"}, {"browOuterUpRight", "browDownLeft"}),
        (mirror_displacement(LEFT_BROW_UP), {"browOuterUpRight"}, {"browOuterUpLeft"}),
        (LEFT_EYE_SHUT, {"eyeBlinkLeft"}, {"eyeBlinkRight"}),
        (LOOK_DOWN, {"eyeLookDownLeft", "eyeLookDownRight"}, {"eyeBlinkLeft", "eyeBlinkRight"}),
        (0.5 * EYES_SHUT, {"eyeBlinkLeft", "eyeBlinkRight"}, {"eyeLookDownLeft", "eyeLookDownRight"}),
        (shift_points([68, 69], x=4), {"eyeLookOutLeft", "eyeLookInRight"}, {"eyeLookInLeft"}),
    ],
)
@pytest.mark.parametrize("yaw", [0, 20])
def test_a_movement_activates_its_blendshapes(analyzer, displacement, expected, unexpected, yaw):
    weights = analyze_frame(analyzer, displacement, create_pose(yaw=yaw)).expression
    assert expected <= list_active(weights)
    assert not unexpected & list_active(weights, 0.6 * min(weights[name] for name in expected))


@pytest.mark.parametrize(
    ("displacement", "units", "emotion"),
    [(SMILE, {12}, "happiness"), (JAW_OPEN + add_mirrored(LEFT_BROW_UP), {1, 2, 25, 27}, "surprise")],
)
def test_action_units_and_emotions_follow_facs(analyzer, displacement, units, emotion):
    face = analyze_frame(analyzer, displacement)
    assert all(face.action_units[f"AU{unit:02}_c"] == 1 for unit in units)
    assert all(1.5 < face.action_units[f"AU{unit:02}_r"] <= 5 for unit in units)
    assert face.emotions[f"emotion_{emotion}"] > 0.7


@pytest.mark.parametrize(
    ("displacement", "pose", "column", "sign"),
    [
        (shift_points([68, 69], x=4), create_pose(), "x", 1),
        (LOOK_DOWN, create_pose(), "y", 1),
        (0, create_pose(yaw=25), "x", -1),
        (0, create_pose(pitch=-25), "y", -1),
        (shift_points([68, 69], x=4), create_pose(roll=90), "y", 1),
    ],
)
def test_gaze_is_eye_rotation_plus_head_rotation(analyzer, displacement, pose, column, sign):
    gaze = analyze_frame(analyzer, displacement, pose).gaze
    assert 12 < sign * np.degrees(gaze[f"gaze_angle_{column}"]) < 35
    for eye in "01":
        assert np.linalg.norm([gaze[f"gaze_{eye}_{axis}"] for axis in "xyz"]) == pytest.approx(1)
        assert sign * gaze[f"gaze_{eye}_{column}"] > 0.15
        assert gaze[f"gaze_{eye}_z"] < -0.7


def test_a_shut_eye_has_no_pupil_and_no_gaze(analyzer):
    face = analyze_frame(analyzer, LEFT_EYE_SHUT)
    assert np.isnan(face.pupils).tolist() == [[False, False], [True, True]]
    assert list_unknown(face.gaze) == {"gaze_1_x", "gaze_1_y", "gaze_1_z"}
    assert list_unknown(face.expression) == {f"eyeLook{name}Left" for name in ("In", "Out", "Up", "Down")}
    assert list_unknown(analyze_frame(analyzer, EYES_SHUT).gaze) == set(schema.GAZE_NAMES)


def test_hidden_eyes_are_unknown_and_leave_the_mouth_readable(analyzer):
    face = analyze_frame(analyzer, EYES_SHUT + SMILE, confidence=occlude_points(range(36, 48)))
    assert list_unknown(face.expression) == {
        n for n in face.expression if n.startswith(("eye", "cheekSquint"))
    }
    assert {name[:4] for name in list_unknown(face.action_units)} == {"AU05", "AU06", "AU07", "AU45"}
    assert np.isnan(face.pupils).all()
    assert face.expression["mouthSmileLeft"] > 0.4


def test_a_hidden_mouth_has_no_emotion(analyzer):
    face = analyze_frame(analyzer, confidence=occlude_points(range(48, 68)))
    assert list_unknown(face.emotions) == set(schema.EMOTION_NAMES)
    assert face.expression["jawOpen"] is face.measurements["lip_gap"] is None
    assert face.expression["eyeBlinkLeft"] < 0.1


@pytest.mark.parametrize(("yaw", "far", "near"), [(62, "Right", "Left"), (-62, "Left", "Right")])
def test_the_far_side_of_a_turned_head_is_unknown(analyzer, yaw, far, near):
    unknown = list_unknown(analyze_frame(analyzer, pose=create_pose(yaw=yaw)).expression)
    assert {f"eyeBlink{far}", f"browDown{far}"} <= unknown
    assert not {f"eyeBlink{near}", "jawOpen"} & unknown


def test_points_outside_the_image_are_hidden(analyzer):
    face = analyze_frame(analyzer, pose=create_pose(position=(0, 280, 600)))
    assert face.expression["jawOpen"] is None
    assert face.expression["browInnerUp"] is not None


def test_a_model_without_pupils_has_no_gaze(analyzer):
    face = analyzer.analyze_face(Face(0, 1.0, project_face()[:68], CONFIDENCE), 0.0, CAMERA)
    assert face.pupils is None
    assert list_unknown(face.gaze) == set(schema.GAZE_NAMES)
    assert face.expression["eyeBlinkLeft"] < 0.15


@pytest.mark.parametrize("pose", [create_pose(), create_pose(15, 30, 70, (50, 0, 900))])
def test_measurements_are_in_mm_at_any_pose(analyzer, pose):
    rest, moved = (analyze_frame(analyzer, item, pose).measurements for item in (0, JAW_OPEN + LEFT_BROW_UP))
    assert 56 < rest["pupil_distance"] < 68
    expected = {
        "lip_gap": 24,
        "jaw_drop": 19,
        "brow_height_left": 6,
        "brow_height_right": 0,
        "mouth_width": -4,
    }
    assert {name: moved[name] - rest[name] for name in expected} == pytest.approx(expected, abs=3.5)


def test_each_blendshape_follows_its_own_movement(analyzer, data):
    """On the scans' displacements, with the variation between people that the recipe simulates."""
    rng, count = np.random.default_rng(1), 20
    synthesizer = analysis_synthesis.FaceSynthesizer(
        analysis_synthesis.OpenLabels(data / "open"), data / "open"
    )
    subjects = synthesizer.draw_subjects(count, 0, rng)
    subjects.shapes[:] = synthesizer.mean_shape
    covered = set()
    for index, movement in enumerate(analysis_expressions.MOVEMENTS):
        movements = np.zeros((count, len(analysis_expressions.MOVEMENTS), 2))
        movements[:, index] = 0.9
        expressions = analysis_expressions.Expressions(movements, np.zeros((count, 2)), np.zeros((count, 7)))
        shapes = synthesizer.deform_shapes(
            subjects, expressions, analysis_synthesis.Gaze(np.zeros((count, 2))), rng
        )
        faces = [analyze_frame(analyzer, shape - synthesizer.mean_shape).expression for shape in shapes]
        stem = next(iter(analysis_expressions.UNIT_BLENDSHAPES.get(movement, [movement])))
        for name in {stem, f"{stem}Left", f"{stem}Right"} & set(schema.BLENDSHAPE_NAMES):
            assert np.mean([face[name] for face in faces]) > 0.1, name
            covered.add(name)
    assert all(name.startswith(("eyeLook", "eyeBlink")) for name in set(schema.BLENDSHAPE_NAMES) - covered)
