import pickle
from dataclasses import FrozenInstanceError

import cv2
import numpy as np
import pytest

import asm
from asm import InputError
from tests.support.faces import compute_nme, load_closed_eye_fixture, load_face_fixture, make_background
from tracker import Tracker
from tracker.config import TrackerConfig


def render_face(x=320, name="collins"):
    return load_face_fixture(name).render_onto(make_background(), (x, 240), 130)


def test_stored_observations_give_the_results_of_update():
    frames = [render_face(300 + 3 * index) for index in range(8)]
    direct, observer, analyzer = Tracker(), Tracker(), Tracker()
    stored = pickle.dumps([observer.observe(frame, index / 30) for index, frame in enumerate(frames)])
    for index, observations in enumerate(pickle.loads(stored)):
        expected, actual = direct.update(frames[index], index / 30), analyzer.analyze(observations)
        assert (actual.frame, actual.timestamp) == (expected.frame, expected.timestamp)
        assert np.array_equal(actual.faces[0].points, expected.faces[0].points)
        assert actual.faces[0].pose == expected.faces[0].pose
        assert actual.faces[0].expression == expected.faces[0].expression
    assert analyzer.detector_runs == 0


def test_color_gray_and_padded_frames_agree(portrait):
    gray = cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY)
    padded = np.pad(gray, ((0, 0), (0, 37)))[:, :-37]
    expected, *actual = (Tracker().update(image, 0).faces[0].points for image in (gray, padded, portrait))
    assert np.array_equal(actual[0], expected)
    assert compute_nme(actual[1], expected) < 0.5


@pytest.mark.parametrize("smooth", [False, True])
def test_modifying_a_result_does_not_affect_the_track(portrait, smooth):
    tracker = Tracker(smooth=smooth)
    points = tracker.update(portrait, 0).faces[0].points
    expected, points[:] = points.copy(), 0
    assert compute_nme(tracker.update(portrait, 0.03).faces[0].points, expected) < 1
    assert tracker.detector_runs == 1


def test_model_and_neutral_accept_paths(portrait, model, tmp_path):
    tracker = Tracker()
    tracker.update(portrait, 0)
    tracker.set_neutral()
    tracker.neutral().save(tmp_path / "neutral.json")
    asm.save_model(model, tmp_path / "model.asm")
    for convert in (str, lambda path: path):
        loaded = Tracker(convert(tmp_path / "model.asm"), neutral=convert(tmp_path / "neutral.json"))
        assert loaded.update(portrait, 0).faces
        assert loaded.neutral().measures == pytest.approx(tracker.neutral().measures, abs=1e-3)


def test_set_neutral_changes_only_the_requested_face():
    frame = load_face_fixture("hopper").render_onto(render_face(160), (480, 240), 130)
    tracker = Tracker(max_faces=2)
    tracker.update(frame, 0)
    previous = [tracker.neutral(face_id).measures for face_id in (0, 1)]
    assert tracker.set_neutral(1) == [1]
    assert tracker.neutral(0).measures == previous[0]
    assert tracker.neutral(1).measures != previous[1]
    assert (tracker.set_neutral(7), tracker.neutral(7), tracker.set_neutral()) == ([], None, [0, 1])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"max_faces": 0}, "max_faces must be an integer of at least 1, got 0"),
        ({"max_faces": 1.5}, "max_faces .* got 1.5"),
        ({"min_size": "32"}, "min_size .* got '32'"),
        ({"min_size": float("nan")}, "min_size .* got nan"),
        ({"focal_length": -1}, "focal_length .* got -1"),
        ({"fov": 180}, "fov must be a number of degrees between 0 and 180, got 180"),
        ({"fov": 60, "focal_length": 500}, "focal_length or fov"),
        ({"smooth": "no"}, "smooth must be True or False, got 'no'"),
        ({"neutral": 3}, "neutral must be a Neutral or a path, got int"),
        ({"model": 3}, "model must be a Model or a path, got int"),
        ({"max_face": 2}, "unknown option 'max_face'.*max_faces"),
    ],
)
def test_invalid_option_is_named(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Tracker(**options)


def test_focal_length_in_millimeters_is_rejected(portrait):
    with pytest.raises(
        InputError, match=r"focal_length must be in pixels, at least 69 .* 512 pixels wide, got 35"
    ):
        Tracker(focal_length=35).update(portrait, 0)


def test_repr_shows_the_options():
    expected = "Tracker(model='default', detector='trained', max_faces=2, min_size=32, smooth=True, fov=60)"
    assert repr(Tracker(max_faces=2, fov=60)) == expected


def test_options_override_the_frozen_config():
    config = Tracker(config=TrackerConfig(max_faces=3, min_size=50), min_size=64).config
    assert (config.max_faces, config.min_size) == (3, 64)
    with pytest.raises(FrozenInstanceError):
        config.max_faces = 1


@pytest.mark.parametrize("timestamps", [[0] * 4, [3, 2, 1, 0], [0, 100, 200, 300], [0, 1e-9, 2e-9, 0.1]])
def test_a_few_irregular_timestamps_are_accepted(timestamps):
    tracker, fixture = Tracker(), load_face_fixture("collins")
    for index, timestamp in enumerate(timestamps):
        (face,) = tracker.update(render_face(300 + 4 * index), timestamp).faces
        assert face.id == 0
        assert compute_nme(face.points, fixture.get_landmarks((300 + 4 * index, 240), 130)) < 3


@pytest.mark.parametrize(
    ("step", "expected_message"),
    [
        (1000 / 30, "Divide milliseconds"),
        (1000 / 240, "Divide"),
        (1e9 / 30, "Divide"),
        (0, "frame_rate"),
        (-1, "from"),
    ],
)
def test_timestamps_in_another_unit_are_rejected(step, expected_message):
    tracker, frame = Tracker(), np.zeros((8, 8), np.uint8)
    for index in range(6):
        tracker.update(frame, index * step)
    with pytest.raises(InputError, match=f"timestamp must be in seconds.*{expected_message}"):
        tracker.update(frame, 6 * step)
    assert tracker.update(frame, 6 * step + 0.03).frame == 7


def test_unchecked_constant_timestamps_still_detect_a_second_face():
    tracker, first = Tracker(max_faces=2, check_timestamps=False), render_face(160)
    tracker.update(first, 0)
    both = load_face_fixture("hopper").render_onto(first, (480, 240), 130)
    assert [len(tracker.update(both, 0).faces) for _ in range(60)][-1] == 2


@pytest.mark.parametrize("timestamp", [float("nan"), float("inf"), None, "noon"])
def test_invalid_timestamp_leaves_the_tracker_usable(portrait, timestamp):
    tracker = Tracker()
    tracker.update(portrait, 0)
    with pytest.raises(InputError, match="timestamp must be a finite number of seconds, got"):
        tracker.update(portrait, timestamp)
    result = tracker.update(portrait, 0.03)
    assert (result.frame, result.faces[0].id) == (2, 0)


@pytest.mark.parametrize(
    "image", [None, np.zeros((9, 9)), np.zeros((9, 9, 2), np.uint8), np.zeros((0, 9), np.uint8)]
)
def test_invalid_image_is_rejected(image):
    with pytest.raises(InputError, match=r"image must be|limit"):
        Tracker().update(image, 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 2, 3), (17, 17, 4)])
def test_tiny_frames_have_no_face(shape, portrait):
    tracker = Tracker()
    tracker.update(portrait, 0)
    for index in range(1, 6):
        assert not tracker.update(np.full(shape, 99, np.uint8), index / 30).faces


def test_blink_moves_the_lids_and_neither_nose_nor_brows():
    opened, closed = (
        load("collins").render_onto(make_background(), (320, 240), 170)
        for load in (load_face_fixture, load_closed_eye_fixture)
    )
    frames = [opened] * 30 + [closed] * 3 + [opened] * 5
    filtered, raw = (
        np.array([tracker.update(frame, index / 30).faces[0].points for index, frame in enumerate(frames)])
        for tracker in (Tracker(), Tracker(smooth=False))
    )

    def compute_lid_gaps(points):
        return (points[:, [40, 41, 46, 47], 1] - points[:, [37, 38, 43, 44], 1]).mean(axis=1)

    gaps, raw_gaps = compute_lid_gaps(filtered), compute_lid_gaps(raw)
    assert gaps[30:33].max() < 0.6 * gaps[29]
    assert np.abs(gaps - raw_gaps)[29:].max() < 0.1 * raw_gaps[29]
    assert np.linalg.norm(filtered[30:, 17:36] - filtered[29, 17:36], axis=2).max() < 0.005 * 170
