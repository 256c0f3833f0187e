from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
import skimage.data

from asm.detection.cnn import CnnDetector
from tests.benchmarks.tracking_clips import read_clip
from tests.support.faces import compute_nme, make_background, track_frames
from tracker import Tracker


def generate_pan(size, frame_count):
    scene = cv2.resize(skimage.data.coffee()[..., 1], (size[0] + 5 * frame_count, size[1]))
    return (scene[:, 5 * index : 5 * index + size[0]] for index in range(frame_count))


@pytest.mark.parametrize(
    ("size", "frame_size"), [(32, (640, 480)), (32, (3840, 2160)), (560, (640, 480)), (1500, (3840, 2160))]
)
def test_first_frame_finds_a_face_of_any_size(collins, size, frame_size):
    center = (frame_size[0] * 0.52, frame_size[1] * 0.55)
    frame = collins.render_onto(cv2.resize(skimage.data.brick(), frame_size), center, size)
    (face,) = Tracker().update(frame, 0).faces
    assert compute_nme(face.points, collins.get_landmarks(center, size)) < 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("frame_size", "size", "max_frame_count"),
    [
        ((640, 480), 32, 30),
        ((1920, 1080), 32, 30),
        ((640, 480), 96, 3),
        ((1920, 1080), 216, 3),
        ((640, 480), 330, 3),
    ],
)
def test_face_that_appears_during_a_pan_is_found_in_time(collins, frame_size, size, max_frame_count, seed):
    rng, tracker = np.random.default_rng(seed), Tracker()
    entry_index, center = rng.integers(5, 20), rng.uniform(0.6 * size, np.subtract(frame_size, 0.6 * size))
    for index, frame in enumerate(generate_pan(frame_size, entry_index + max_frame_count)):
        image = collins.render_onto(frame, center, size) if index >= entry_index else frame
        if faces := tracker.observe(image, index / 30).faces:
            break
    assert index >= entry_index
    assert compute_nme(faces[0].fit.points, collins.get_landmarks(center, size)) < 10


@pytest.mark.parametrize("absent_frame_count", [4, 11, 12, 90])
def test_small_face_that_returns_elsewhere_is_found_within_three_frames(hopper, absent_frame_count):
    frames = [hopper.render_onto(make_background(), (150, 150), 110)] * 5 + [
        make_background()
    ] * absent_frame_count
    results = track_frames(frames + [hopper.render_onto(make_background(), (480, 330), 60)] * 3)
    assert not any(results[5:-3])
    assert compute_nme(results[-1][0].points, hopper.get_landmarks((480, 330), 60)) < 6


def test_new_face_is_sought_only_while_a_slot_is_free(hopper, collins):
    one = hopper.render_onto(make_background(), (110, 240), 120)
    two = collins.render_onto(one, (320, 240), 100)
    frames, tracker = [one] * 20 + [two] * 10, Tracker(max_faces=2)
    counts = [len(tracker.update(frame, index / 30).faces) for index, frame in enumerate(frames)]
    assert (counts[:20], counts[27:]) == ([1] * 20, [2] * 3)
    run_count, three = tracker.detector_runs, hopper.render_onto(two, (530, 240), 120)
    assert {face.id for index in range(30, 70) for face in tracker.update(three, index / 30).faces} == {0, 1}
    assert tracker.detector_runs == run_count


def test_pan_scans_a_fraction_of_the_area(monkeypatch):
    areas, detect = [], CnnDetector.detect

    def record_area(detector, image, min_size, max_size):
        areas.append(image.size / min_size**2)
        return detect(detector, image, min_size, max_size)

    monkeypatch.setattr(CnnDetector, "detect", record_area)
    totals = []
    for tracker in (Tracker(), Tracker(skip_unchanged_blocks=False)):
        for index, frame in enumerate(generate_pan((1280, 720), 40)):
            assert not tracker.observe(frame, index / 30).faces
            if index == 0:
                areas.clear()
        totals.append(sum(areas))
    assert totals[0] < 0.5 * totals[1]


def test_custom_detector_receives_whole_frames():
    shapes = set()
    tracker = Tracker(detector=lambda image: shapes.add(image.shape))
    for index, frame in enumerate(generate_pan((1280, 720), 10)):
        tracker.update(frame, index / 30)
    assert shapes == {(720, 1280)}
    assert 2 <= tracker.detector_runs <= 6


def test_change_of_frame_size_finds_the_face_again(collins):
    tracker = Tracker()
    for index, frame_size in enumerate([(640, 480), (1280, 720), (320, 240)]):
        center = (0.8 * frame_size[0], 0.7 * frame_size[1])
        frame = collins.render_onto(make_background(frame_size), center, 50)
        (face,) = tracker.update(frame, index / 30).faces
        assert compute_nme(face.points, collins.get_landmarks(center, 50)) < 10


@pytest.mark.parametrize("quarter_turn_count", [1, 2, 3])
def test_rotation_retries_find_a_face_at_any_roll(collins, model, quarter_turn_count):
    model = replace(model, retry_angles=(0.0, np.pi, -np.pi / 2, np.pi / 2))
    pose = (320, 240), 130, quarter_turn_count * np.pi / 2
    (face,) = track_frames([collins.render_onto(make_background(), *pose)] * 15, model=model)[-1]
    assert compute_nme(face.points, collins.get_landmarks(*pose)) < 5


@pytest.mark.parametrize(("name", "expected_roll"), [("roll_90", 90), ("roll_180", 180)])
def test_rolled_face_is_found_within_half_a_second(data, name, expected_roll):
    frames = islice(read_clip(data / f"failures/{name}.mp4").frames, 15)
    (face,) = track_frames(frames)[-1]
    assert abs(abs(np.degrees(face.pose.roll)) - expected_roll) < 15


def test_tracker_rejects_non_face_image():
    cat = cv2.cvtColor(skimage.data.chelsea(), cv2.COLOR_RGB2GRAY)
    assert not any(track_frames([cat] * 10, max_faces=5))
