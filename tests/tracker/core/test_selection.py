from itertools import islice

import numpy as np
import pytest

from tests.benchmarks.tracking_clips import read_clip
from tests.support.faces import load_closed_eye_fixture, load_face_fixture, make_background
from tests.support.synthetic_video import add_noise
from tracker import Tracker


def render_scene(left=None, right=None, left_size=130):
    frame = make_background()
    for subject, center, size in ((left, (160, 240), left_size), (right, (470, 240), 150)):
        frame = subject.render_onto(frame, center, size) if subject else frame
    return frame


def make_blinking_frames(frame_count, right=None, left_size=130):
    opened, closed = (
        render_scene(load("collins"), right, left_size)
        for load in (load_face_fixture, load_closed_eye_fixture)
    )
    return [closed if 8 <= index % 15 < 13 else opened for index in range(frame_count)]


def list_reported_faces(frames):
    """Return each frame's (side, person_id), or None."""
    tracker, rng, reported = Tracker(), np.random.default_rng(0), []
    for index, frame in enumerate(frames):
        faces = tracker.observe(add_noise(frame, rng), index / 30).faces
        assert len(faces) <= 1
        reported += [
            ("left" if face.fit.points[30, 0] < 320 else "right", face.person_id) for face in faces
        ] or [None]
    return reported


def test_short_occlusion_does_not_give_the_slot_to_a_bystander(hopper):
    frames = make_blinking_frames(5) + make_blinking_frames(15, hopper)
    reported = list_reported_faces(frames + [render_scene(right=hopper)] * 20 + frames[5:10])
    assert reported == [("left", 0)] * 20 + [None] * 20 + [("left", 0)] * 5


@pytest.mark.parametrize(("absent_frame_count", "max_delay"), [(45, 3), (100, 31)])
def test_slot_returns_to_the_primary_person(hopper, collins, absent_frame_count, max_delay):
    frames = [render_scene(collins)] * 5 + [render_scene(collins, hopper)] * 5
    frames += [render_scene(right=hopper)] * absent_frame_count + [render_scene(collins, hopper)] * 35
    reported = list_reported_faces(frames)
    assert set(reported[10:39]) == {None}
    assert set(reported[42:-35]) == {("right", 1)}
    assert set(reported[-35 + max_delay :]) == {("left", 0)}


def test_face_that_appears_after_a_loss_is_reported_at_once(hopper, collins):
    frames = [render_scene(collins)] * 5 + [render_scene()] * 5 + [render_scene(right=hopper)] * 2
    assert list_reported_faces(frames)[-2:] == [("right", 1)] * 2


def test_later_arrival_becomes_the_primary_person_after_the_timeout(hopper, collins):
    tracker, second = Tracker(), render_scene(right=hopper)
    tracker.observe(render_scene(collins), 0.0)
    tracker.observe(render_scene(), 0.1)
    is_absent = [tracker.observe(second, time).is_primary_absent for time in (0.2, 0.3, 29.0, 31.0)]
    assert is_absent == [True, True, True, False]


def test_primary_person_is_preferred_after_a_cut(hopper, collins):
    second_shot = hopper.render_onto(
        collins.render_onto(255 - make_background(), (130, 330), 100), (450, 200), 190
    )
    assert (
        list_reported_faces([render_scene(right=collins)] * 5 + [second_shot] * 2)[-2:] == [("left", 0)] * 2
    )


@pytest.mark.parametrize("entry_frame", [0, 40])
def test_live_face_replaces_a_larger_photograph(hopper, entry_frame):
    reported = list_reported_faces(
        [render_scene(right=hopper)] * entry_frame + make_blinking_frames(90, hopper, 110)
    )
    assert reported[0] == ("right", 0)
    assert set(reported[entry_frame + 65 :]) == {("left", 1)}


def test_photograph_does_not_replace_a_photograph(hopper, collins):
    assert set(list_reported_faces([render_scene(collins, hopper, 110)] * 90)) == {("right", 0)}


def test_live_face_does_not_replace_a_live_face(hopper):
    frames = make_blinking_frames(20)
    frames += [np.hstack([frame[:, :320], frame[:, :320]]) for frame in make_blinking_frames(70)]
    assert set(list_reported_faces(frames)) == {("left", 0)}


def test_still_person_keeps_the_slot_among_others(data):
    clip, tracker = read_clip(data / "video/clips/openface_multi_face.avi"), Tracker()
    results = [
        tracker.observe(frame, index / 30).faces for index, frame in enumerate(islice(clip.frames, 240))
    ]
    assert [[face.face_id for face in faces] for faces in results] == [[0]] * 240


def test_poster_clip_reports_only_the_person(data):
    clip, tracker = read_clip(data / "failures/poster.mp4"), Tracker()
    results = [tracker.observe(frame, index / 30).faces for index, frame in enumerate(clip.frames)]
    assert all(results[:45] + results[63:])
    assert {(face.face_id, face.size > 100) for faces in results for face in faces} == {(0, True)}
