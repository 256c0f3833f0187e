"""Stores one tracker's observations, and a few views of each of its tracks."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from asm.files import PathLike
from asm.geometry import Box, compute_bounding_box
from asm.model import Model
from asm.sampling import ImageSampler
from tracker.core.embedding import compute_asymmetry, create_embedder
from tracker.core.observation import FrameObservations, Observation
from tracker.media.frame import Frame
from tracker.offline.linking import MAX_TRACK_VIEWS, TrackGroup, merge_views
from tracker.offline.row_store import RowStore, build_row_type
from tracker.schema import NO_FACE

_MAX_PREDECESSOR_COUNT = 64  # the latest tracks; it keeps the time linear
_MAX_FRAGMENT_GAP = 0.5  # seconds
_MAX_FACE_SPEED = 8.0  # face sizes per second
_MAX_LOG_SIZE_RATIO = 0.35
_MAX_FALSE_POSITIVE_DURATION = 0.5  # seconds
_HIGH_CONFIDENCE, _MIN_ESTABLISHED_FRAME_COUNT = 0.95, 10


@dataclass(slots=True, eq=False)
class RecordedTrack(TrackGroup):
    first_row: int = 0
    last_row: int = 0
    last_box: Box | None = None
    """Set when the track leaves the view."""
    first_time: float = 0.0
    last_time: float = 0.0
    is_false_positive: bool = True
    """So far the track is short and unconfident, in footage that gives another face a confident track."""

    def can_reach(self, box: Box, time: float) -> bool:
        """Whether this face can have moved from where it was last seen to `box` by `time`."""
        if self.last_box is None or not 0 < (gap := time - self.last_time) <= _MAX_FRAGMENT_GAP:
            return False
        distance = math.dist(box.center, self.last_box.center) / box.size
        return (
            distance < 0.5 + _MAX_FACE_SPEED * gap
            and abs(math.log(box.size / self.last_box.size)) < _MAX_LOG_SIZE_RATIO
        )


class Recorder:
    """The fits go to `store`. The embeddings stay in memory, in `tracks`, which is keyed by face id."""

    def __init__(self, model: Model, spool_directory: PathLike | None = None) -> None:
        auxiliary_count = sum(getattr(level, "predicts_auxiliary_point", 0) for level in model.levels)
        self.store = RowStore(build_row_type(model.scheme.point_count, auxiliary_count), spool_directory)
        self.tracks: dict[int, RecordedTrack] = {}
        self.frame_count = self.frames_with_face = 0
        self._model = model
        self._previous_ids: list[int] = []
        self._previous_faces: list[Observation] = []
        self._cut_row = 0

    def add_frame(self, frame: Frame, observations: FrameObservations) -> None:
        self.frame_count += 1
        self.frames_with_face += bool(observations.faces)
        size = observations.width, observations.height
        header = frame.number, observations.timestamp, *size, observations.is_primary_absent
        if observations.is_cut:
            self._cut_row = len(self.store)
        if (face_ids := [face.face_id for face in observations.faces]) != self._previous_ids:
            self._update_tracks(observations.faces, observations.timestamp)
        self._previous_ids, self._previous_faces = face_ids, observations.faces
        if not face_ids:
            self.store.append_row((*header, NO_FACE, NO_FACE, 0, 0, 0, 0))
        for face in observations.faces:
            fit, track = face.fit, self.tracks[face.face_id]
            values = fit.confidence, fit.points, fit.auxiliary_points, fit.point_confidence
            track.last_row, track.last_time = len(self.store), observations.timestamp
            self.store.append_row((*header, face.face_id, face.person_id, *values))
            if face.embedding is not None or not track.frame_count:
                self._add_view(track, frame, face)
            if track.is_false_positive:
                track.is_false_positive = (
                    fit.confidence < _HIGH_CONFIDENCE
                    and track.last_time - track.first_time < _MAX_FALSE_POSITIVE_DURATION
                    and any(map(self._is_established, observations.faces))
                )
            track.frame_count += 1

    def _is_established(self, face: Observation) -> bool:
        frame_count = self.tracks[face.face_id].frame_count
        return face.fit.confidence >= _HIGH_CONFIDENCE and frame_count >= _MIN_ESTABLISHED_FRAME_COUNT

    def _update_tracks(self, faces: list[Observation], time: float) -> None:
        """Record the evidence for linking that arises when a face enters or leaves the view."""
        for face in self._previous_faces:
            self.tracks[face.face_id].last_box = compute_bounding_box(face.fit.points)
        for face in faces:
            if face.face_id not in self.tracks:
                self.tracks[face.face_id] = RecordedTrack(
                    {face.face_id}, first_row=len(self.store), first_time=time
                )
                self._find_predecessors(face, time)
            elif face.face_id not in self._previous_ids:
                self._find_fragments(face, time)
            self.tracks[face.face_id].simultaneous_ids.update(
                other.face_id for other in faces if other is not face
            )

    def _find_predecessors(self, face: Observation, time: float) -> None:
        """Mark each track that was lost near the new `face`. One that it replaces at once indicates a cut."""
        box = compute_bounding_box(face.fit.points)
        for other_id, other in islice(reversed(self.tracks.items()), _MAX_PREDECESSOR_COUNT):
            is_lost = other_id not in self._previous_ids and self._cut_row <= other.last_row
            if is_lost and other.can_reach(box, time):
                self.tracks[face.face_id].consecutive_ids.add(other_id)
                other.consecutive_ids.add(face.face_id)

    def _find_fragments(self, face: Observation, time: float) -> None:
        """Mark each track that began while `face` was lost, and ended where `face` now returns."""
        track, box = self.tracks[face.face_id], compute_bounding_box(face.fit.points)
        for other_id, other in reversed(self.tracks.items()):
            if other.first_row <= track.last_row or self._cut_row > track.last_row:
                break
            if other.can_reach(box, time):
                track.adjacent_ids.add(other_id)
                other.adjacent_ids.add(face.face_id)

    def _add_view(self, track: RecordedTrack, frame: Frame, face: Observation) -> None:
        embedding = face.embedding
        # Stage 1 may have sampled a track only before reporting it, and a short one is not sampled again.
        if embedding is None and (embedder := create_embedder(self._model)):
            embedding = embedder.compute_embedding(ImageSampler(frame.gray), face.fit.points)
        if embedding is not None:
            view = np.append(embedding, abs(compute_asymmetry(face.fit.points))).astype(np.float16)
            track.views = merge_views(track.views, view[None], MAX_TRACK_VIEWS)
