"""Decides which faces are reported when there are more than `max_faces`."""

import itertools
import math

from asm.sampling import Layout
from tracker.config import TrackerConfig
from tracker.core.detection_scheduler import ScanMode
from tracker.core.persons import CERTAIN_SIMILARITY, PersonRegistry
from tracker.core.track import UNASSIGNED_ID, Track, TrackState

_MAX_OUTSIDE_FRACTION = 0.2  # a face that is lost farther outside the frame has left it
_MAX_SPEED_EXCESS = 0.3  # face sizes per second; a photograph moves only as the camera does


class FaceSelector:
    """A lost face keeps its slot for a time. With one slot, the primary person and live faces have priority.

    The primary person is the first one reported in a shot, or the one who replaced them.
    """

    def __init__(self, config: TrackerConfig, persons: PersonRegistry) -> None:
        self._config, self._persons = config, persons
        self._face_id_counter = itertools.count()
        self._primary: Track | None = None
        self.last_cut_time = -math.inf

    @property
    def is_primary_absent(self) -> bool:
        primary = self._primary
        return primary is not None and primary.state is not TrackState.ACTIVE and self._config.max_faces == 1

    def get_scan_mode(self, tracks: list[Track]) -> ScanMode:
        """Return how urgently the detector must look for another face."""
        if len(tracks) == 1 and tracks[0].state is TrackState.ACTIVE:
            active = tracks
        else:
            active = [track for track in tracks if track.state is TrackState.ACTIVE]
        if len(active) < self._config.max_faces:
            is_face_missing = not active or any(track.state is TrackState.LOST for track in tracks)
            return ScanMode.FAST if is_face_missing else ScanMode.NORMAL
        if self._config.max_faces > 1:
            return ScanMode.OFF
        if (primary := self._primary) and primary is not active[0]:
            # Only a bystander is known to be someone else. Another face may be the primary person.
            if (
                active[0].is_bystander
                or active[0].motion.time - active[0].state_time < self._config.primary_timeout
            ):
                return ScanMode.FAST if primary.state is TrackState.LOST else ScanMode.BACKGROUND
            self._primary = active[0]
        return ScanMode.BACKGROUND if active[0].liveness.is_photograph else ScanMode.OFF

    def select_tracks(self, tracks: list[Track], layout: Layout, time: float) -> None:
        """Activate the tentative tracks that get a slot."""
        active = [track for track in tracks if track.state is TrackState.ACTIVE]
        tentative = [track for track in tracks if track.state is TrackState.TENTATIVE]
        tentative.sort(key=lambda track: self._get_priority(track, time), reverse=True)
        reserved_count = sum(self._reserves_slot(track, layout, time) for track in tracks)
        for track in tentative:
            if len(active) + reserved_count * track.is_bystander >= self._config.max_faces:
                if self._config.max_faces > 1 or not active or not self._can_replace(track, active[0], time):
                    continue
                active.pop().set_state(TrackState.TENTATIVE, time)
                self._primary = track
            self._activate_track(track, tracks, time)
            active.append(track)

    def _activate_track(self, track: Track, tracks: list[Track], time: float) -> None:
        if track.face_id == UNASSIGNED_ID:
            track.face_id = next(self._face_id_counter)
        self._persons.assign_person(track, list_other_person_ids(track, tracks))
        track.set_state(TrackState.ACTIVE, time)
        primary = self._primary
        if not primary or primary.person_id == track.person_id:
            self._primary = track
        elif not track.is_bystander:  # a face that was there before shows that the shot has not changed
            is_superseded = primary.reid.is_replaced or primary.motion.time < self.last_cut_time
            self._primary = track if is_superseded else primary

    def _reserves_slot(self, track: Track, layout: Layout, time: float) -> bool:
        if (
            track.state is not TrackState.LOST
            or time - track.state_time >= self._config.slot_reservation_timeout
        ):
            return False
        x, y, width, height, _ = track.motion.box
        return min(x, y, layout[0] - x - width, layout[1] - y - height) > -_MAX_OUTSIDE_FRACTION * width

    def _get_priority(self, track: Track, time: float) -> tuple[bool, bool, bool, float]:
        is_known = track.face_id != UNASSIGNED_ID
        salience = track.motion.size * track.fit.confidence**2
        return self._is_primary(track), track.liveness.is_live(time), is_known, salience

    def _is_primary(self, track: Track) -> bool:
        if track is self._primary:
            return True
        if not self._primary or track.is_bystander or not track.embeddings:
            return False
        return (
            self._persons.compute_similarity(self._primary.person_id, track.embeddings[-1])
            >= CERTAIN_SIMILARITY
        )

    def _can_replace(self, track: Track, incumbent: Track, time: float) -> bool:
        if self._primary and _outranks_photograph(incumbent, self._primary, time):
            self._primary = incumbent
        is_returning = incumbent is not self._primary and self._is_primary(track)
        return is_returning or _outranks_photograph(track, incumbent, time)


def _outranks_photograph(track: Track, other: Track, time: float) -> bool:
    """Return whether `track` is a live face and `other` a photograph."""
    return (
        track.liveness.is_live(time)
        and other.liveness.is_photograph
        and other.motion.speed < track.motion.speed + _MAX_SPEED_EXCESS * other.motion.size
    )


def list_other_person_ids(track: Track, tracks: list[Track]) -> set[int]:
    """Return the people who were in view together with `track`, and so cannot be its person."""
    return {
        other.person_id
        for other in tracks
        if other is not track and (other.state is not TrackState.LOST or track.is_bystander)
    } - {UNASSIGNED_ID}
