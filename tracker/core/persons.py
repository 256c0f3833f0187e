"""Assigns the causal `person_id`, from the identity embeddings of tracks."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from asm.arrays import Floats
from tracker.core.embedding import SAME_PERSON_SIMILARITY, normalize_vectors
from tracker.core.track import UNASSIGNED_ID, Track

CERTAIN_SIMILARITY = SAME_PERSON_SIMILARITY + 0.1
"""Stricter than the second pass, since a causal decision cannot be undone."""
MAX_PERSON_COUNT = 256
"""The most recently seen people are remembered."""
_REVISION_TIMEOUT = 2.0  # seconds: the first view of a face that enters the frame is often a partial one


@dataclass(slots=True)
class _Person:
    first_face_id: int
    embedding_sum: Floats | None = None
    covisible_ids: set[int] = field(default_factory=set)


class PersonRegistry:
    def __init__(self) -> None:
        self._persons: dict[int, _Person] = {}
        self._id_counter = itertools.count()

    def compute_similarity(self, person_id: int, embedding: Floats) -> float:
        person = self._persons.get(person_id)
        if person is None or person.embedding_sum is None:
            return -1.0
        return float(normalize_vectors(person.embedding_sum) @ embedding)

    def assign_person(self, track: Track, other_ids: Collection[int]) -> None:
        """Set `track.person_id` as the track becomes active. It is none of `other_ids`, who are in view."""
        if track.person_id not in self._persons or track.person_id in other_ids:
            track.person_id = self._find_person(track, other_ids)
            if track.person_id == UNASSIGNED_ID:
                track.person_id = next(self._id_counter)
                self._persons[track.person_id] = _Person(track.face_id)
            for embedding in track.embeddings:
                self._accumulate_embedding(track.person_id, embedding)
        self._record_covisibility(track.person_id, other_ids)
        if len(self._persons) > MAX_PERSON_COUNT + len(other_ids):
            del self._persons[next(person_id for person_id in self._persons if person_id not in other_ids)]

    def update_person(self, track: Track, other_ids: Collection[int]) -> None:
        """Add the track's newest embedding. A person who is new may now match an earlier one."""
        if not (person := self._persons.get(track.person_id)):
            return
        is_new = person.first_face_id == track.face_id
        if is_new and track.check_time - track.start_time < _REVISION_TIMEOUT:
            excluded_ids = {track.person_id, *person.covisible_ids, *other_ids}
            if (person_id := self._find_person(track, excluded_ids)) != UNASSIGNED_ID:
                del self._persons[track.person_id]
                track.person_id = person_id
                self._record_covisibility(person_id, person.covisible_ids)
        self._accumulate_embedding(track.person_id, track.embeddings[-1])

    def _find_person(self, track: Track, excluded_ids: Collection[int]) -> int:
        if not track.embeddings:
            return UNASSIGNED_ID
        embedding = normalize_vectors(np.sum(track.embeddings, axis=0))
        candidates = [
            (self.compute_similarity(person_id, embedding), person_id)
            for person_id in self._persons
            if person_id not in excluded_ids
        ]
        similarity, person_id = max(candidates, default=(-1.0, UNASSIGNED_ID))
        return person_id if similarity >= CERTAIN_SIMILARITY else UNASSIGNED_ID

    def _accumulate_embedding(self, person_id: int, embedding: Floats) -> None:
        person = self._persons[person_id] = self._persons.pop(person_id)  # the order is that of last use
        person.embedding_sum = embedding if person.embedding_sum is None else person.embedding_sum + embedding

    def _record_covisibility(self, person_id: int, other_ids: Collection[int]) -> None:
        person = self._persons[person_id] = self._persons.pop(person_id)
        person.covisible_ids = {*person.covisible_ids, *other_ids} & self._persons.keys()
        for other_id in person.covisible_ids:
            self._persons[other_id].covisible_ids.add(person_id)
