"""Links the tracks of one recording into people, by appearance and by the frames that they share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Floats
from tracker.core.embedding import SAME_PERSON_SIMILARITY, normalize_vectors

MAX_TRACK_VIEWS, MAX_PERSON_VIEWS = 6, 12
MAX_GALLERY_SIZE = 1000
"""Only this many people, those longest in view, can receive further tracks. It keeps the time linear."""

_LINK_THRESHOLD = SAME_PERSON_SIMILARITY + 0.04  # the best of several views scores above one pair
_THRESHOLD_PER_DECADE = 0.04  # per tenfold number of candidates, each of which is a chance of a false match
_TYPICAL_IMPOSTOR_SCORE, _MAX_IMPOSTOR_EXCESS = 0.15, 0.2
_IMPOSTOR_PRIOR_COUNT, _MAX_IMPOSTOR_SAMPLE_SIZE = 4, 100
_ADJACENCY_BONUS = 0.35  # a fragment between two parts of a track has only blurred or occluded views
_CONSECUTIVE_BONUS = 0.12
_AMBIGUITY_MARGIN = 0.08
_CROSS_ANGLE_GAIN = 0.4  # all similarities, an impostor's too, fall as the camera angles differ
_MAX_ROUND_COUNT = 3

type Views = NDArray[np.float16]
"""(views, n + 1): in each row an embedding, then the magnitude of that view's `compute_asymmetry`."""


@dataclass(slots=True, eq=False)
class TrackGroup:
    """Tracks that show one person."""

    face_ids: set[int]
    frame_count: int = 0
    views: Views | None = None
    simultaneous_ids: set[int] = field(default_factory=set)
    """The face ids that share a frame with one of these tracks."""
    adjacent_ids: set[int] = field(default_factory=set)
    """The face ids whose path continues one of these tracks, with no cut between them."""
    consecutive_ids: set[int] = field(default_factory=set)
    """The face ids that vanished shortly before one of these tracks appeared nearby, or the reverse."""

    def merge(self, other: TrackGroup) -> None:
        self.face_ids |= other.face_ids
        self.simultaneous_ids |= other.simultaneous_ids
        self.adjacent_ids |= other.adjacent_ids
        self.consecutive_ids |= other.consecutive_ids
        self.frame_count += other.frame_count
        if other.views is not None:
            self.views = merge_views(self.views, other.views, MAX_PERSON_VIEWS)

    def is_simultaneous_with(self, other: TrackGroup) -> bool:
        return not self.simultaneous_ids.isdisjoint(other.face_ids)


def merge_views(first: Views | None, second: Views, max_count: int) -> Views:
    """Concatenate, then average the most similar pairs until at most `max_count` distinct views remain."""
    views = (second if first is None else np.vstack([first, second])).astype(np.float32)
    while len(views) > max_count:
        similarities = np.triu(1 + views[:, :-1] @ views[:, :-1].T, 1)
        kept, removed = divmod(int(similarities.argmax()), len(views))
        views[kept] = (views[kept] + views[removed]) / 2
        views[kept, :-1] = normalize_vectors(views[kept, :-1])
        views = np.delete(views, removed, axis=0)
    return views.astype(np.float16)


def link_tracks(tracks: Iterable[TrackGroup]) -> dict[int, int]:
    """Map each face id to a person id. People are numbered from 0 in the order of their lowest face id."""
    groups = list(tracks)
    threshold = _LINK_THRESHOLD + _estimate_impostor_excess(groups)
    for _ in range(_MAX_ROUND_COUNT):  # a merged group has more views, which may match another group's
        previous_count, groups = len(groups), _merge_groups(groups, threshold)
        if len(groups) == previous_count:
            break
    groups.sort(key=lambda group: min(group.face_ids))
    return {face_id: person_id for person_id, group in enumerate(groups) for face_id in group.face_ids}


def _merge_groups(groups: list[TrackGroup], threshold: float) -> list[TrackGroup]:
    """One greedy round, longest first: each group joins its unambiguous match or starts a new person."""
    gallery, unlinked = _Gallery(min(len(groups), MAX_GALLERY_SIZE), threshold), []
    for group in sorted(groups, key=lambda group: -group.frame_count):
        if not gallery.add_group(group):
            unlinked.append(group)
    return gallery.people + unlinked


def _estimate_impostor_excess(groups: list[TrackGroup]) -> float:
    """How far this recording's impostors score above typical ones, as when all share a room and a look.

    It is weighted by the fraction of pairs that are impostors: with one person, low scores are hard views.
    """
    views = [group.views[0, :-1] for group in groups if group.views is not None]
    if len(views) < 2:
        return 0.0
    sample = np.array(views[:: math.ceil(len(views) / _MAX_IMPOSTOR_SAMPLE_SIZE)], np.float32)
    scores = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    excess = np.sum(scores[scores < _LINK_THRESHOLD] - _TYPICAL_IMPOSTOR_SCORE)
    return min(max(float(excess) / (len(scores) + _IMPOSTOR_PRIOR_COUNT), 0.0), _MAX_IMPOSTOR_EXCESS)


class _Gallery:
    def __init__(self, capacity: int, threshold: float) -> None:
        self.people: list[TrackGroup] = []
        self._capacity, self._threshold = capacity, threshold
        self._views: Floats = np.empty((0, MAX_PERSON_VIEWS, 0), np.float32)  # padded with zero rows
        self._view_counts = np.zeros(capacity, np.float32)

    def add_group(self, group: TrackGroup) -> bool:
        """Return False if `group` has no views, or matches nobody while the gallery is full."""
        if group.views is None:
            return False
        if not self.people:
            self._views = np.zeros((self._capacity, MAX_PERSON_VIEWS, group.views.shape[1]), np.float32)
        if (index := self._find_match(group, group.views)) is not None:
            self.people[index].merge(group)
        elif (index := len(self.people)) < self._capacity:
            self.people.append(group)
        else:
            return False
        views = self.people[index].views
        assert views is not None
        self._views[index, : len(views)], self._view_counts[index] = views, len(views)
        return True

    def _find_match(self, group: TrackGroup, views: Views) -> int | None:
        if not self.people:
            return None
        scores = self._compute_scores(views.astype(np.float32))
        threshold = self._threshold + _THRESHOLD_PER_DECADE * math.log10(len(scores))
        for face_ids, bonus in (
            (group.adjacent_ids, _ADJACENCY_BONUS),
            (group.consecutive_ids, _CONSECUTIVE_BONUS),
        ):
            if face_ids:
                scores[[not face_ids.isdisjoint(person.face_ids) for person in self.people]] += bonus
        indices = np.flatnonzero(scores > threshold - _AMBIGUITY_MARGIN)
        ranked = sorted(indices.tolist(), key=lambda index: -scores[index])
        candidates = [index for index in ranked if not self.people[index].is_simultaneous_with(group)]
        if not candidates or scores[candidates[0]] <= threshold:
            return None
        best, *rivals = candidates
        is_ambiguous = any(  # as with twins, who are provably two people and match equally well
            scores[rival] > scores[best] - _AMBIGUITY_MARGIN
            and self.people[rival].is_simultaneous_with(self.people[best])
            for rival in rivals
        )
        return None if is_ambiguous else best

    def _compute_scores(self, views: Floats) -> Floats:
        """For each person, the mean best similarity of the views of one side, whichever side scores higher.

        A mean, unlike a maximum, is not decided by one occluded or blurred view on each side.
        """
        count = len(self.people)
        stored = self._views[:count].reshape(count * MAX_PERSON_VIEWS, -1)
        similarities = stored[:, :-1] @ views[:, :-1].T
        similarities *= 1 + _CROSS_ANGLE_GAIN * (stored[:, -1:] - views[:, -1]) ** 2
        similarities = similarities.reshape(count, MAX_PERSON_VIEWS, len(views))
        forward = similarities.max(axis=1).mean(axis=1)
        return np.maximum(forward, similarities.max(axis=2).sum(axis=1) / self._view_counts[:count])
