"""Associates fits with tracks, by position, descriptor and identity embedding."""

import math

import numpy as np

from asm.arrays import Floats
from asm.fit import Fit
from asm.geometry import Box, compute_bounding_box
from asm.model import Model
from asm.sampling import ImageSampler
from asm.search import DUPLICATE_OVERLAP_THRESHOLD
from tracker.config import TrackerConfig
from tracker.core.embedding import SAME_PERSON_SIMILARITY, FaceEmbedder, create_embedder
from tracker.core.persons import CERTAIN_SIMILARITY
from tracker.core.track import Track

_EYE_AND_MOUTH_POINTS = slice(36, 68)
_MIN_VISIBILITY = 0.7  # below it, an embedding describes the occluder, which other people may share
_CLEAR_VIEW_CONFIDENCE = 0.95
_BLUR_SPEED = 2.0  # face sizes per second; the embedding of a faster face describes its motion blur
_OTHER_PERSON_SIMILARITY = 0.2  # two clear views with less embedding similarity show two people
_JUMP_CUT_SIMILARITY = SAME_PERSON_SIMILARITY + 0.05  # for a steady face that changes in one frame


class TrackAssociator:
    """The cheap descriptor decides most frames. The embedding is the check where an id could move."""

    def __init__(self, model: Model, config: TrackerConfig) -> None:
        self._model, self._config = model, config

    def compute_embedding(self, sampler: ImageSampler, fit: Fit) -> Floats | None:
        """Return None for a model of other objects, and for a face in sunglasses or a mask."""
        embedder = self._get_embedder()
        if embedder is None or fit.point_confidence[_EYE_AND_MOUTH_POINTS].mean() < _MIN_VISIBILITY:
            return None
        return embedder.compute_embedding(sampler, fit.points)

    def is_same_face(
        self, track: Track, sampler: ImageSampler, fit: Fit, descriptor: Floats, time: float, is_cut: bool
    ) -> bool:
        """Return whether `fit`, which the search followed from the last frame, continues `track`."""
        if not track.reid.is_same_identity(descriptor, fit.confidence, time, is_cut):
            return False
        is_blurred = not is_cut and track.motion.speed > _BLUR_SPEED * track.motion.size
        if (
            is_blurred
            or not (is_cut or track.reid.has_similarity_drop)
            or not _are_clear_views(track.fit, fit)
        ):
            return True
        similarity = _compute_embedding_similarity(track, self.compute_embedding(sampler, fit))
        threshold = _JUMP_CUT_SIMILARITY if track.reid.was_steady else _OTHER_PERSON_SIMILARITY
        return similarity is None or similarity >= threshold

    def compute_match_score(
        self,
        track: Track,
        fit: Fit,
        descriptor: Floats,
        embedding: Floats | None,
        time: float,
        *,
        is_after_cut: bool,
        is_static: bool,
        is_crowded: bool,
    ) -> float:
        """Return a positive score if the new `fit` is the face of the lost `track`.

        `is_static` says that the image under `fit` is as it was before the last loss of a track, and
        `is_crowded` that another face is near enough to occlude it.
        """
        box = compute_bounding_box(fit.points)
        distance = track.reid.compute_path_distance(box, time)
        is_far = distance > self._config.near_gate_distance
        is_emerging = is_crowded and distance < self._config.far_gate_distance  # from behind that face
        if is_static and not is_emerging and (is_far or not box.intersection(track.motion.box)):
            return -1.0
        score = track.reid.compute_match_score(
            descriptor, box, fit.confidence, time, is_after_cut, is_crowded
        )
        similarity = _compute_embedding_similarity(track, embedding)
        is_displaced, is_interrupted = is_far and not is_emerging, is_after_cut or track.reid.is_replaced
        if similarity is None:  # the descriptors of any two faces in sunglasses are similar
            is_doubtful = is_displaced or (is_interrupted and not track.embeddings)
            return -1.0 if is_doubtful and self._get_embedder() else score
        if (is_displaced or is_interrupted) and similarity < _JUMP_CUT_SIMILARITY:
            return -1.0
        if similarity >= CERTAIN_SIMILARITY and not (is_far or is_after_cut):
            return max(score, 0) + similarity
        is_other_person = similarity < _OTHER_PERSON_SIMILARITY and _are_clear_views(track.fit, fit)
        return -1.0 if is_other_person and not is_emerging else score

    def has_nearby_track(self, box: Box, tracks: list[Track]) -> bool:
        return any(
            math.dist(box.center, other.center) < self._config.occlusion_radius * (box.size + other.size) / 2
            for other in (track.motion.box for track in tracks)
            if other is not box
        )

    def _get_embedder(self) -> FaceEmbedder | None:
        return create_embedder(self._model) if self._config.use_embeddings else None


def overlaps_track(box: Box, tracks: list[Track]) -> bool:
    """Return whether `box` lies on the face of one of `tracks`."""
    return any(
        box.intersection_over_minimum(track.motion.box) > DUPLICATE_OVERLAP_THRESHOLD for track in tracks
    )


def _are_clear_views(first: Fit, second: Fit) -> bool:
    return min(first.confidence, second.confidence) >= _CLEAR_VIEW_CONFIDENCE


def _compute_embedding_similarity(track: Track, embedding: Floats | None) -> float | None:
    if embedding is None or not track.embeddings:
        return None
    return float(np.vecdot(track.embeddings, embedding).max())
