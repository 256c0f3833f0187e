from types import SimpleNamespace

import numpy as np

from tests.support.faces import make_background
from tracker import Tracker
from tracker.core.persons import MAX_PERSON_COUNT, PersonRegistry
from tracker.core.track import UNASSIGNED_ID

EMBEDDINGS = np.eye(2 * MAX_PERSON_COUNT, dtype=np.float32)


def start_track(registry, face_id, embedding, other_ids=()):
    track = SimpleNamespace(face_id=face_id, person_id=UNASSIGNED_ID, embeddings=[embedding], start_time=0.0)
    registry.assign_person(track, other_ids)
    return track


def add_embedding(registry, track, embedding, time):
    track.embeddings, track.check_time = [*track.embeddings, embedding], time
    registry.update_person(track, ())


def test_returning_person_regains_the_person_id(hopper, collins):
    tracker, identities = Tracker(), []
    for shot, (subject, x) in enumerate([(collins, 200), (hopper, 300), (collins, 450), (hopper, 150)]):
        (face,) = tracker.observe(
            subject.render_onto(make_background(), (x, 240), 110 + 10 * shot), 10 * shot
        ).faces
        identities.append((face.face_id, face.person_id))
        tracker.observe(make_background(), 10 * shot + 1)
    assert identities == [(0, 0), (1, 1), (2, 0), (3, 1)]


def test_uncertain_match_gives_a_new_person():
    registry = PersonRegistry()
    start_track(registry, 0, EMBEDDINGS[0])
    assert start_track(registry, 1, 0.55 * EMBEDDINGS[0] + 0.835 * EMBEDDINGS[1]).person_id == 1


def test_faces_seen_together_are_never_merged():
    registry = PersonRegistry()
    start_track(registry, 0, EMBEDDINGS[0])
    twin = start_track(registry, 1, EMBEDDINGS[0], other_ids={0})
    add_embedding(registry, twin, EMBEDDINGS[0], 0.5)
    assert twin.person_id == 1


def test_reactivated_track_gives_up_a_person_who_is_in_view():
    registry = PersonRegistry()
    lost = start_track(registry, 0, EMBEDDINGS[0])
    assert start_track(registry, 1, EMBEDDINGS[0]).person_id == 0
    registry.assign_person(lost, {0})
    assert lost.person_id == 1


def test_partial_first_view_is_revised_only_in_the_first_seconds():
    for time, expected_person_id in ((0.5, 0), (5.0, 1)):
        registry = PersonRegistry()
        start_track(registry, 0, EMBEDDINGS[0])
        track = start_track(registry, 1, EMBEDDINGS[1])
        add_embedding(registry, track, EMBEDDINGS[0], time)
        assert track.person_id == expected_person_id


def test_only_the_most_recent_people_are_remembered():
    registry, count = PersonRegistry(), MAX_PERSON_COUNT + 1
    for index in range(count):
        start_track(registry, index, EMBEDDINGS[index])
    assert start_track(registry, count, EMBEDDINGS[1]).person_id == 1
    assert start_track(registry, count + 1, EMBEDDINGS[0]).person_id == count
