"""From images to blendshapes, through the tracker."""

import cv2
import numpy as np
import pytest

import tracker
from tests.support.faces import load_face_fixture, make_background, track_frames

CENTER, SIZE = (320, 240), 200


@pytest.fixture
def frame():
    return load_face_fixture("collins").render_onto(make_background(), CENTER, SIZE)


@pytest.fixture
def points():
    return load_face_fixture("collins").get_landmarks(CENTER, SIZE)


def paint_wink(frame, points):
    """The right eye painted over in the cheek's tone, with a line of lashes."""
    eye, mask = points[36:42], np.zeros(frame.shape, np.float32)
    cv2.ellipse(
        mask, (eye.mean(axis=0) - (0, 1), (1.3 * np.ptp(eye[:, 0]), 2.2 * np.ptp(eye[:, 1])), 0), 1, -1
    )
    mask = cv2.GaussianBlur(mask, (0, 0), 1.5)
    skin = np.full_like(frame, 0.85 * frame[round(points[29, 1]), round(points[41, 0])])
    shut = cv2.blendLinear(skin, frame, mask, 1 - mask)
    return cv2.polylines(
        shut, [(16 * points[[36, 41, 40, 39]]).astype(np.int32)], False, 50, 2, cv2.LINE_AA, 4
    )


@pytest.mark.parametrize(("mirror", "side", "other"), [(1, "Right", "Left"), (-1, "Left", "Right")])
def test_a_wink_activates_its_own_side_and_swaps_in_a_mirror(frame, points, mirror, side, other):
    frames = [frame] * 30 + [paint_wink(frame, points)] * 6 + [frame] * 4
    faces = [faces[0] for faces in track_frames(image[:, ::mirror] for image in frames)]
    assert faces[33].expression[f"eyeBlink{side}"] > 0.5
    assert max(face.expression[f"eyeBlink{other}"] for face in faces) < 0.3
    assert [blink.eye for face in faces for blink in face.events] == [side.lower()]


@pytest.mark.parametrize(("part", "name"), [(np.s_[42:48], "eyeBlinkLeft"), (np.s_[48:68], "jawOpen")])
def test_a_covered_region_is_unknown_until_it_is_visible(frame, points, part, name):
    (left, top), (right, bottom) = (
        points[part].min(axis=0).astype(int) - 18,
        points[part].max(axis=0).astype(int) + 18,
    )
    covered = frame.copy()
    covered[top:bottom, left:right] = make_background()[: bottom - top, : right - left]
    faces = [faces[0] for faces in track_frames([frame] * 5 + [covered] * 5 + [frame] * 3)]
    assert [faces[k].expression[name] is None for k in (4, 9, 12)] == [False, True, False]
    assert faces[9].expression["eyeBlinkRight"] < 0.5
    assert not any(face.events for face in faces)


def test_a_smile_reads_the_same_at_any_roll():
    angles = np.radians(np.arange(0, 181, 6))
    faces = [
        faces[0]
        for faces in track_frames(
            load_face_fixture("collins").render_onto(make_background(), CENTER, 150, angle)
            for angle in angles
        )
    ]
    assert min(face.expression["mouthSmileLeft"] for face in faces) > 0.4
    rolls = np.unwrap([face.pose.roll for face in faces])
    assert rolls - rolls[0] == pytest.approx(angles, abs=0.05)


def test_a_still_has_the_same_angles_wherever_it_lies_in_the_image():
    fixture = load_face_fixture("collins")
    images = [fixture.render_onto(make_background(), center, 150) for center in ((120, 130), (500, 340))]

    def compute_angle_difference(**options):
        first, second = (
            tracker.analyze_image(image, max_faces=1, **options).faces[0].pose for image in images
        )
        return np.degrees(np.abs(np.subtract(first[3:], second[3:]))).max()

    assert compute_angle_difference() < 3
    assert compute_angle_difference(fov=65) > 30


def track_failure_clip(data, name):
    with tracker.track(data / "failures" / name) as results:
        return [face for result in results for face in result.faces]


def test_glare_does_not_read_as_a_shut_eye(data):
    faces = track_failure_clip(data, "glare.mp4")
    closures = [face.expression[f"eyeBlink{side}"] or 0 for face in faces for side in ("Left", "Right")]
    assert len(faces) > 200
    assert max(closures) < 0.5
    assert not any(face.events for face in faces)


def test_sunglasses_give_unknown_eyes(data):
    faces = track_failure_clip(data, "sunglasses.mp4")
    assert len(faces) > 200
    assert np.mean([face.expression["eyeBlinkLeft"] is None for face in faces]) > 0.95


@pytest.mark.parametrize("angle", [90, 180])
def test_roll_of_a_face_on_its_side_or_upside_down(data, angle):
    rolls = [abs(face.pose.roll) for face in track_failure_clip(data, f"roll_{angle}.mp4")]
    assert np.degrees(np.median(rolls)) == pytest.approx(angle, abs=12)
