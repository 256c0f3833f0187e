from itertools import pairwise

import cv2
import numpy as np
import pytest
import skimage.data

from tests.benchmarks.tracking_clips import read_clip
from tests.support.faces import compute_nme, list_face_ids, make_background, track_frames
from tracker import Tracker

CENTER = (320, 240)


def test_twelve_faces_in_a_grid_each_keep_one_id(hopper, collins):
    cells = [((hopper, collins)[(x + y) % 2], 85 + 155 * x, 85 + 155 * y) for x in range(4) for y in range(3)]
    grid = make_background()
    for subject, x, y in cells:
        grid = subject.render_onto(grid, (x, y), 75)
    tracker, assignments = Tracker(max_faces=12), set()
    for shift in range(15):
        faces = tracker.observe(np.roll(grid, shift, axis=1), shift / 30).faces
        assert len({face.person_id for face in faces}) == 12
        for face in faces:
            errors = [
                compute_nme(face.fit.points, subject.get_landmarks((x + shift, y), 75))
                for subject, x, y in cells
            ]
            assert min(errors) < 6
            assignments.add((face.face_id, np.argmin(errors)))
    assert len(assignments) == 12
    assert tracker.detector_runs == 1


def track_crossing(far, near, offsets, y=235):
    background = make_background()
    frames = (
        near.render_onto(far.render_onto(background, (320 + x, y), 110), (320 - x, 245), 120) for x in offsets
    )
    return [sorted(faces, key=lambda face: face.points[0, 0]) for faces in track_frames(frames, max_faces=3)]


@pytest.mark.parametrize(("speed", "is_swapped"), [(4, False), (12, False), (12, True)])
def test_crossing_tracks_keep_ids(hopper, collins, speed, is_swapped):
    (far, near), offsets = (collins, hopper) if is_swapped else (hopper, collins), range(-160, 160, speed)
    results = track_crossing(far, near, offsets)
    far_id, near_id = list_face_ids(results)[0]
    assert list_face_ids(results)[-1] == [near_id, far_id]
    for x, faces in zip(offsets, results, strict=True):
        shapes = {face.id: face.points for face in faces}
        assert compute_nme(shapes.pop(near_id), near.get_landmarks((320 - x, 245), 120)) < 6
        assert not shapes or compute_nme(shapes.pop(far_id), far.get_landmarks((320 + x, 235), 110)) < 25
        assert not shapes


def test_many_crossing_pairs_keep_ids(people):
    rng = np.random.default_rng(1)
    for _ in range(10):
        far, near = (people[index] for index in rng.choice(len(people), 2, replace=False))
        face_ids = list_face_ids(
            track_crossing(far, near, range(-130, 130, rng.choice([4, 8, 12])), rng.uniform(215, 255))
        )
        assert face_ids[0] == face_ids[-1][::-1]
        assert len(set().union(*face_ids)) == 2


@pytest.mark.parametrize("background_changes", [False, True])
def test_cut_to_another_face_at_the_same_position_gives_a_new_id(hopper, collins, background_changes):
    second = collins.render_onto(
        255 - make_background() if background_changes else make_background(), CENTER, 150
    )
    results = track_frames([hopper.render_onto(make_background(), CENTER, 150)] * 10 + [second] * 10)
    assert list_face_ids(results) == [[0]] * 10 + [[1]] * 10
    assert compute_nme(results[10][0].points, collins.get_landmarks(CENTER, 150)) < 3


@pytest.mark.parametrize("shift", [0, 80, 200])
def test_cuts_between_many_people_give_new_ids(people, shift):
    background = make_background()
    for first, second in pairwise(people[:20]):
        frames = [first.render_onto(background, CENTER, 140)] * 3 + [
            second.render_onto(background, (320 + shift, 240), 140)
        ]
        assert list_face_ids(track_frames(frames))[2:] == [[0], [1]]


def test_id_does_not_move_to_an_identical_face_that_was_already_in_view(collins):
    left = collins.render_onto(make_background(), (160, 240), 130)
    both, right = (collins.render_onto(frame, (480, 240), 120) for frame in (left, make_background()))
    tracker = Tracker()
    frames = [left] * 3 + [both] * 5 + [right] * 40
    faces = [face for index, frame in enumerate(frames) for face in tracker.observe(frame, index / 30).faces]
    identities = {(face.face_id, face.person_id, face.fit.points[30, 0] > 320) for face in faces}
    assert identities == {(0, 0, False), (1, 1, True)}


def test_id_survives_a_passing_post(hopper, collins):
    for subject in (hopper, collins):
        frames, post = (
            [subject.render_onto(make_background(), CENTER, 140) for _ in range(45)],
            skimage.data.gravel(),
        )
        for index, frame in enumerate(frames):
            frame[:, 100 + 8 * index : 190 + 8 * index] = post[:480, :90]
        results = track_frames(frames)
        assert results[-1]
        assert set().union(*list_face_ids(results)) == {0}


def test_id_survives_a_short_occlusion_and_a_flash(collins):
    clear = collins.render_onto(make_background(), CENTER, 120)
    occluded = cv2.rectangle(clear.copy(), (220, 120), (420, 360), 90, -1)
    flash = cv2.convertScaleAbs(clear, alpha=1.3, beta=25)
    results = track_frames([clear] * 5 + [occluded] * 15 + [clear] * 5 + [flash, clear])
    assert list_face_ids(results) == [[0]] * 5 + [[]] * 15 + [[0]] * 7


@pytest.mark.parametrize("black_level", [0, 16])
def test_pulsed_illumination_gives_one_id_in_every_lit_frame(collins, black_level):
    frames = [collins.render_onto(make_background(), (300 + 2 * index, 240), 130) for index in range(30)]
    results = track_frames(
        frame // 15 + black_level if index % 2 else frame for index, frame in enumerate(frames)
    )
    assert list_face_ids(results) == [[0], []] * 15


@pytest.mark.parametrize(
    ("name", "expected_face_count", "expected_person_ids"),
    [("pulsed_infrared", 1, [0]), ("alternating_speakers", 4, [0, 1, 0, 1])],
)
def test_ids_on_failure_clips(data, name, expected_face_count, expected_person_ids):
    clip, tracker = read_clip(data / f"failures/{name}.mp4"), Tracker()
    faces = [
        face for index, frame in enumerate(clip.frames) for face in tracker.observe(frame, index / 30).faces
    ]
    assert len({face.face_id for face in faces}) == expected_face_count
    assert [person_id for _, person_id in sorted({face[:2] for face in faces})] == expected_person_ids
