import numpy as np
import pytest

import tracker
from asm.errors import InputError
from asm.scheme import Part, Scheme
from tests.support.synthetic_results import RESTING_VALUES, SMILE
from tests.support.video_files import make_images
from tracker.drawing.canvas import Canvas
from tracker.drawing.overlay import FACE_COLORS, Layer, Overlay
from tracker.result import Face, Pose, Result, pack_values

TRIANGLE = Scheme(3, parts=(Part("outline", (0, 1, 2), closed=True),))
CORNERS = np.array([[300.0, 100.0], [500.0, 100.0], [300.0, 300.0]])
PUPILS = np.array([[350.0, 150.0], [450.0, 150.0]])


def render_overlay(
    layers, points=CORNERS, size=(640, 480), mirrored=False, scheme=TRIANGLE, pupils=PUPILS, **values
):
    pose, packed = Pose(0, 0, 500, 0, 0, 0), pack_values(RESTING_VALUES | values)
    face = Face(7, 0.9, points, np.ones(3), pupils, pose, packed, person_id=1)
    image = np.zeros((size[1], size[0], 3), np.uint8)
    return Overlay(scheme, layers, mirrored).draw(image, Result(1, 0, 640, 480, [face]))


def compute_centroid(image):
    weights = image[..., 0].astype(float)
    return [np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]]


@pytest.fixture(scope="module")
def tracked_face():
    face_tracker = tracker.Tracker()
    result = face_tracker.update(make_images(1, (640, 480))[0], 0)
    result.faces[0].values = pack_values(RESTING_VALUES | SMILE | {"gaze_0_x": 0.5})
    return face_tracker, result


@pytest.fixture
def drawn_texts(monkeypatch):
    texts = []
    monkeypatch.setattr(Canvas, "draw_text", lambda _, text, *arguments: texts.append(text))
    return texts


@pytest.mark.parametrize("layer", Layer)
def test_each_layer_changes_a_small_part_of_the_image(tracked_face, layer):
    face_tracker, result = tracked_face
    image = Overlay(face_tracker, layer).draw(np.zeros((480, 640, 3), np.uint8), result)
    assert 0 < image.any(axis=2).mean() < 0.15


def test_lines_follow_the_parts_in_the_color_of_the_person():
    assert render_overlay(Layer.PARTS)[200, 300].tolist() == list(FACE_COLORS[1])
    assert not render_overlay(Layer.PARTS, scheme=Scheme(3, parts=(Part("open", (0, 1, 2)),)))[200, 300].any()


def test_points_move_by_fractions_of_a_pixel():
    before, after = (compute_centroid(render_overlay(Layer.POINTS, CORNERS + shift)) for shift in (0, 0.4))
    np.testing.assert_allclose(np.subtract(after, before), 0.4, atol=0.05)


def test_points_scale_with_the_image():
    centroid = compute_centroid(render_overlay(Layer.POINTS, size=(320, 240)))
    np.testing.assert_allclose(centroid, CORNERS.mean(axis=0) / 2 - 0.25, atol=0.1)


def test_mirroring_applies_to_points_but_not_to_text():
    centroid = compute_centroid(render_overlay(Layer.POINTS, mirrored=True))
    assert centroid[0] == pytest.approx(639 - CORNERS[:, 0].mean(), abs=0.1)
    assert np.array_equal(render_overlay(Layer.SIGNALS, mirrored=True), render_overlay(Layer.SIGNALS))


def test_closed_eye_has_no_pupil_and_no_gaze_ray():
    gaze = {"gaze_0_y": 0.5, "gaze_0_z": -0.87, "gaze_1_x": None}
    image = render_overlay(Layer.PUPILS | Layer.GAZE, pupils=PUPILS * [[1], [np.nan]], **gaze)
    rows, columns = np.nonzero(image.any(axis=2))
    np.testing.assert_allclose(
        [columns.min(), columns.max(), rows.min(), rows.max()], [350, 350, 150, 230], atol=3
    )


@pytest.mark.parametrize(
    ("values", "expected_actions"),
    [({}, []), (SMILE | {"AU06_c": 1.0}, ["happiness", "AU06  AU12"]), (dict.fromkeys(SMILE), [])],
)
def test_labels_name_the_person_and_the_present_actions(drawn_texts, values, expected_actions):
    render_overlay(Layer.ID | Layer.ACTIONS, **values)
    assert drawn_texts == ["person 1  #7  0.90", *expected_actions]


def test_face_far_outside_a_tiny_image_draws_nothing():
    assert not render_overlay(Layer.POINTS | Layer.PARTS | Layer.SIGNALS, CORNERS * 1e9, size=(8, 6)).any()


def test_tracker_model_and_scheme_give_the_same_overlay(tracked_face):
    face_tracker, result = tracked_face
    sources = face_tracker, face_tracker.model, face_tracker.model.scheme
    first, *others = (Overlay(source).draw(np.zeros((480, 640, 3), np.uint8), result) for source in sources)
    assert all(np.array_equal(first, other) for other in others)


def test_invalid_argument_is_named():
    with pytest.raises(TypeError, match="scheme must be a Scheme, a Model or a Tracker, got str"):
        Overlay("face68")
    with pytest.raises(InputError, match=r"image must be .* got uint8 \(4, 4\)"):
        Overlay(TRIANGLE).draw(np.zeros((4, 4), np.uint8), Result(1, 0, 4, 4, []))
    with pytest.raises(InputError, match=r"one of points, .* got 'nose'"):
        Layer.from_names(["nose"])
