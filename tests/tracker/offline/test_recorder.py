import pytest

from tests.support.scripted_session import ScriptedSession
from tracker.offline.parts import Part, record_parts


def record_tracks(script):
    part = Part(ScriptedSession(script, range(1, 61)), 1, None)
    record_parts([part], lambda frame_count: None)
    return part.recorder.tracks


@pytest.mark.parametrize(("fragment_x", "expected_ids"), [(130, {0}), (400, set())])
def test_fragment_is_adjacent_only_if_the_track_resumes_where_it_ended(fragment_x, expected_ids):
    tracks = record_tracks(lambda number: {"b": fragment_x} if 20 < number < 40 else {"a": 100})
    assert tracks[1].adjacent_ids == expected_ids


def test_face_that_replaces_another_is_not_adjacent():
    tracks = record_tracks(lambda number: {"b": 100} if number > 20 else {"a": 100})
    assert not tracks[0].adjacent_ids and not tracks[1].adjacent_ids


def test_one_shared_frame_makes_tracks_simultaneous():
    tracks = record_tracks(
        lambda number: ({"a": 100} if number <= 20 else {}) | ({"b": 300} if number >= 20 else {})
    )
    assert [track.simultaneous_ids for track in tracks.values()] == [{1}, {0}]
