import numpy as np

from tracker.core.embedding import normalize_vectors
from tracker.offline import linking
from tracker.offline.linking import TrackGroup, link_tracks, merge_views

IDENTITIES = normalize_vectors(np.random.default_rng(0).normal(size=(400, 256)))


def make_track(face_id, identity, simultaneous_ids=(), frame_count=10):
    noise = normalize_vectors(np.random.default_rng([1, face_id]).normal(size=(2, 256)))
    views = np.c_[normalize_vectors(IDENTITIES[identity] + 0.5 * noise), [0, 0]].astype(np.float16)
    return TrackGroup({face_id}, frame_count, views, set(simultaneous_ids))


def list_person_ids(tracks):
    person_ids = link_tracks(tracks)
    return [person_ids[face_id] for face_id in sorted(person_ids)]


def test_people_are_numbered_by_first_appearance():
    tracks = [
        make_track(index, identity, frame_count=index) for index, identity in enumerate([7, 3, 7, 5, 3])
    ]
    assert list_person_ids(tracks) == [0, 1, 0, 2, 1]


def test_simultaneous_faces_are_never_one_person():
    assert list_person_ids([make_track(0, 7, {1}), make_track(1, 7, {0})]) == [0, 1]


def test_simultaneous_faces_are_not_linked_through_a_third_track():
    tracks = [make_track(0, 7, frame_count=99), make_track(1, 7, {2}), make_track(2, 7, {1})]
    _, second, third = list_person_ids(tracks)
    assert second != third


def test_track_that_matches_both_twins_is_split():
    tracks = [make_track(0, 7, {1}, 99), make_track(1, 7, {0}, 98), make_track(2, 7)]
    assert list_person_ids(tracks) == [0, 1, 2]


def test_track_without_views_is_its_own_person():
    assert list_person_ids([make_track(0, 7), TrackGroup({1}, 5), make_track(2, 7)]) == [0, 1, 0]


def test_no_tracks_give_no_people():
    assert link_tracks([]) == {}


def test_many_people_are_recovered_exactly():
    identities = [*range(200), *np.random.default_rng(0).integers(200, size=400)]
    assert list_person_ids([make_track(*pair) for pair in enumerate(identities)]) == identities


def test_full_gallery_splits_and_still_links_its_members(monkeypatch):
    monkeypatch.setattr(linking, "MAX_GALLERY_SIZE", 2)
    tracks = [make_track(index, index % 3, frame_count=99 - index) for index in range(6)]
    assert list_person_ids(tracks) == [0, 1, 2, 0, 1, 3]


def test_merge_views_keeps_the_distinct_view():
    common = np.vstack([make_track(face_id, 0).views for face_id in range(5)])
    distinct = make_track(9, 1).views[:1]
    views = merge_views(distinct, common, 3)
    assert len(views) == 3
    np.testing.assert_array_equal(views[0], distinct[0])


def test_adjacency_links_a_weak_match_but_not_an_impostor():
    fragment, impostor = make_track(1, 8), make_track(2, 9)
    fragment.views[:, :-1] = normalize_vectors(0.45 * IDENTITIES[7] + IDENTITIES[8])
    assert list_person_ids([make_track(0, 7, frame_count=99), fragment]) == [0, 1]
    fragment.adjacent_ids, impostor.adjacent_ids = {0}, {0}
    assert list_person_ids([make_track(0, 7, frame_count=99), fragment, impostor]) == [0, 0, 1]


def test_consecutive_tracks_link_at_a_lower_similarity():
    def make_pair(consecutive_ids):
        embeddings = IDENTITIES[0], normalize_vectors(IDENTITIES[0] + 1.8 * IDENTITIES[1])
        first, second = (np.append(embedding, 0)[None].astype(np.float16) for embedding in embeddings)
        assert 0.45 < first[0] @ second[0] < 0.54
        return [TrackGroup({0}, 20, first), TrackGroup({1}, 10, second, consecutive_ids=consecutive_ids)]

    assert list_person_ids(make_pair(set())) == [0, 1]
    assert list_person_ids(make_pair({0})) == [0, 0]


def test_threshold_rises_when_all_impostors_are_similar():
    def make_similar_track(face_id, shared_weight):
        embedding = normalize_vectors(shared_weight * IDENTITIES[-1] + IDENTITIES[face_id])
        return TrackGroup({face_id}, 10, np.append(embedding, 0)[None].astype(np.float16))

    def make_close_pair():
        return [make_similar_track(face_id, 1.3) for face_id in (0, 1)]  # a similarity of about 0.63

    assert list_person_ids(make_close_pair()) == [0, 0]
    others = [make_similar_track(face_id, 0.75) for face_id in range(2, 10)]  # about 0.36
    assert list_person_ids(make_close_pair() + others) == list(range(10))
