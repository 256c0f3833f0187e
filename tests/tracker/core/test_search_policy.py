import cv2
import numpy as np
import pytest
import skimage.data

import asm
from asm.geometry import compute_bounding_box
from asm.sampling import ImageSampler
from tests.support.faces import compute_nme, list_face_ids, make_background, track_frames
from tests.support.synthetic_video import add_noise
from tracker import Tracker
from tracker.core.search_policy import search_other_rolls

CENTER = (320, 240)


def test_fading_face_is_dropped_within_five_frames(collins):
    opacities = [1] * 5 + list(np.linspace(1, 0, 15)) + [0] * 15
    results = track_frames(
        collins.render_onto(make_background(), CENTER, 140, opacity=value) for value in opacities
    )
    assert list_face_ids(results[:9]) == [[0]] * 9
    assert not any(results[24:])


@pytest.mark.parametrize("texture", ["flat", "grass"])
def test_confidence_falls_on_occluded_points(collins, texture):
    clear, expected = collins.render_onto(make_background(), CENTER, 160), collins.get_landmarks(CENTER, 160)
    (left, top), (right, bottom) = (
        (expected[48:].min(0) - 12).astype(int),
        (expected[48:].max(0) + 12).astype(int),
    )
    occluded, region = clear.copy(), np.s_[top:bottom, left:right]
    occluded[region] = 128 if texture == "flat" else skimage.data.grass()[region]
    results = track_frames([clear] * 5 + [occluded] * 10)
    assert list_face_ids(results) == [[0]] * 15
    before, after = results[4][0], results[-1][0]
    assert before.point_confidence[48:].min() > 0.7
    assert after.point_confidence[48:].mean() < 0.4
    assert after.point_confidence[36:48].min() > 0.6
    assert after.confidence < before.confidence - 0.04
    assert np.linalg.norm(after.points - expected, axis=1)[36:48].mean() < 2


def test_accelerating_face_is_followed_without_lag(hopper):
    centers = [(200 + 0.06 * index**2, 240) for index in range(70)]
    results = track_frames(hopper.render_onto(make_background(), center, 130) for center in centers)
    for (face,), center in zip(results, centers, strict=True):
        assert abs((face.points - hopper.get_landmarks(center, 130))[27:, 0].mean()) < 1


def test_roll_is_followed_through_360_degrees(collins):
    angles = np.radians(np.arange(0, 366, 6))
    results = track_frames(collins.render_onto(make_background(), CENTER, 130, angle) for angle in angles)
    assert list_face_ids(results) == [[0]] * len(angles)
    for (face,), angle in zip(results, angles, strict=True):
        assert compute_nme(face.points, collins.get_landmarks(CENTER, 130, angle)) < 4


def test_search_from_other_rolls_recovers_an_upside_down_start(collins, model):
    sampler = ImageSampler(collins.render_onto(make_background(), CENTER, 130))
    fits = search_other_rolls(model, sampler, collins.get_landmarks(CENTER, 130, np.pi))
    best_fit = max(fits, key=lambda fit: fit.confidence)
    assert best_fit.confidence > 0.92
    assert compute_nme(best_fit.points, collins.get_landmarks(CENTER, 130)) < 4


def test_face_is_followed_partly_out_of_the_frame(collins):
    (face,) = track_frames(collins.render_onto(make_background(), (x, 240), 140) for x in range(140, 25, -4))[
        -1
    ]
    assert face.id == 0
    assert face.points[:, 0].min() < -25
    assert compute_nme(face.points, collins.get_landmarks((28, 240), 140)) < 8
    assert face.point_confidence[face.points[:, 0] < -5].max() < 0.5


def test_looped_motion_does_not_drift(hopper):
    poses = [((320 + 60 * np.sin(t), 240), 130, 0.3 * np.cos(t)) for t in np.arange(50) * 2 * np.pi / 50]
    rng, tracker = np.random.default_rng(0), Tracker()
    frames = [add_noise(hopper.render_onto(make_background(), *pose), rng) for pose in poses]
    faces = [tracker.observe(frames[index % 50], index / 30).faces[0] for index in range(2000)]
    first_error, last_error = (
        np.mean(
            [
                compute_nme(face.fit.points, hopper.get_landmarks(*pose))
                for face, pose in zip(lap, poses, strict=True)
            ]
        )
        for lap in (faces[:50], faces[-50:])
    )
    assert last_error < first_error + 0.3
    assert {face.face_id for face in faces} == {0}


def test_textured_background_does_not_mislead_the_search(people, data, model):
    errors = []
    for subject, path in zip(people, sorted((data / "backgrounds").glob("*.jpg"))[::8], strict=False):
        frame = subject.render_onto(cv2.resize(asm.read_image(path), (640, 480)), CENTER, 130)
        expected = subject.get_landmarks(CENTER, 130)
        errors.append(compute_nme(asm.fit_box(model, frame, compute_bounding_box(expected)).points, expected))
    assert len(errors) == len(people)
    assert sum(error > 12 for error in errors) <= 2
