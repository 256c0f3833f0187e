"""Stage 1: follows, starts and ends tracks."""

import math

from asm.arrays import Floats, Image
from asm.detection.base import Detector
from asm.fit import Fit
from asm.geometry import Box, compute_bounding_box
from asm.model import Model
from asm.sampling import ImageSampler
from asm.search import initialize_shape_from_box, run_schedule, search_with_rotation_retries
from tracker.config import TrackerConfig
from tracker.core.association import TrackAssociator, overlaps_track
from tracker.core.descriptor import DescriptorExtractor
from tracker.core.detection_scheduler import DetectionScheduler, ScanMode
from tracker.core.observation import FrameObservations, Observation
from tracker.core.persons import PersonRegistry
from tracker.core.scene_change import SceneChange, SceneChangeDetector
from tracker.core.search_policy import refine_until_converged, search_other_rolls
from tracker.core.selection import FaceSelector, list_other_person_ids
from tracker.core.timestamps import convert_timestamp
from tracker.core.track import UNASSIGNED_ID, Track, TrackState

_VISIBLE_STATES = (TrackState.ACTIVE, TrackState.TENTATIVE)
_MAX_TENTATIVE_COUNT = 3
_TENTATIVE_TIMEOUT, _TENTATIVE_RETRY_DELAY = 2.0, 3.0  # seconds
_MIN_CHECK_INTERVAL, _MAX_CHECK_INTERVAL = 0.3, 16.0  # seconds; between them, the track's age
_MAX_DOUBTFUL_CHECK_INTERVAL = 4.0
_MAX_EMBEDDING_COUNT = 8
_MIN_CONFIDENCE_GAIN = 0.04
_NEAR_MISS_TTL = 0.06  # seconds; doubled with each failure
_MAX_LOST_COUNT = 32  # beyond max_faces
_SLOTS_FILLED_MODES = (ScanMode.OFF, ScanMode.BACKGROUND)


class TrackManager:
    """Turns the frames of one stream into raw fits with a `face_id` and a `person_id`."""

    def __init__(self, model: Model, detector: Detector, config: TrackerConfig) -> None:
        self._model, self._config = model, config
        self._scheduler = DetectionScheduler(detector, config)
        self._scene = SceneChangeDetector(config.max_lit_ratio)
        self._extractor = DescriptorExtractor(model.shape_model.mean)
        self._associator = TrackAssociator(model, config)
        self._persons = PersonRegistry()
        self._selector = FaceSelector(config, self._persons)
        self._tracks: list[Track] = []

    @property
    def detector_runs(self) -> int:
        """The number of frames in which the detector ran."""
        return self._scheduler.run_count

    def update(self, image: Image, timestamp: float) -> FrameObservations:
        """Track one uint8 frame, gray or BGR, shown at `timestamp` seconds."""
        sampler, time = ImageSampler(image), convert_timestamp(timestamp)
        width, height, _, _ = sampler.layout
        if self._config.focal_length:
            self._config.validate_camera(width)
        change = self._scene.classify_change(sampler)
        if change is SceneChange.UNLIT:
            return FrameObservations(time, width, height, False, [], self._selector.is_primary_absent)
        if is_cut := change is SceneChange.CUT:
            self._selector.last_cut_time = time

        self._scheduler.advance_clock(time)
        is_face_lost = self._update_tracks(sampler, time, is_cut)
        if is_face_lost and not is_cut:
            change = SceneChange.ABRUPT
        # After a cut every large face competes for the slots, not only one that a search ran into.
        mode = ScanMode.FAST if is_face_lost and is_cut else self._update_states(sampler, time)
        if mode is not ScanMode.OFF:
            self._detect_faces(image, sampler, time, mode, change, is_face_lost)
        faces, is_primary_absent = [], self._selector.is_primary_absent
        for track in self._tracks:
            if track.state is TrackState.ACTIVE:
                self._check_track(image, sampler, track, time)
                embedding, track.new_embedding = track.new_embedding, None
                faces.append(
                    Observation(track.face_id, track.person_id, track.fit, track.motion.size, embedding)
                )
            elif track.state is TrackState.TENTATIVE and is_primary_absent:
                self._check_track(image, sampler, track, time)
        if len(faces) > 1:
            faces.sort(key=lambda face: face.face_id)
        return FrameObservations(time, width, height, is_cut, faces, is_primary_absent)

    def _update_tracks(self, sampler: ImageSampler, time: float, is_cut: bool) -> bool:
        """Follow each visible track into this frame. Return whether an active one was lost."""
        visible, followed, failed = self._list_visible_tracks(), [], []
        for track in visible:
            fit = track.search_policy.search_frame(sampler, track.motion, track.fit.confidence, time)
            if not fit.accepted:
                failed.append(track)
            elif track.search_policy.static_frame_count and not is_cut:
                followed.append((track, fit, track.reid.descriptor))
            else:
                followed.append((track, fit, self._extractor.extract_descriptor(sampler, fit.points)))
        if len(followed) > 1:  # of two tracks on one face, the more similar one keeps it
            followed.sort(key=lambda entry: -entry[0].reid.compute_reference_similarity(entry[2]))
        continued: list[Track] = []
        mismatched_fits = []
        for track, fit, descriptor in followed:
            if continued and overlaps_track(compute_bounding_box(fit.points), continued):
                failed.append(track)
            elif descriptor is track.reid.descriptor or self._associator.is_same_face(
                track, sampler, fit, descriptor, time, is_cut
            ):
                track.update_state(fit, descriptor, time)
                continued.append(track)
            else:
                track.reid.record_mismatch(self._associator.has_nearby_track(track.motion.box, visible))
                failed.append(track)
                mismatched_fits.append(fit)
        if not failed:
            return False

        if is_face_lost := any(track.state is TrackState.ACTIVE for track in failed):
            self._scene.save_previous_frame()
            for track in continued:
                track.is_bystander = True
        for track in failed:
            track.set_state(TrackState.LOST if track.state is TrackState.ACTIVE else TrackState.REMOVED, time)
            self._scheduler.request_rescan(track.motion.box)
        for fit in mismatched_fits:
            self._start_track(sampler, run_schedule(self._model, sampler, fit.points, self._model.cold), time)
        return is_face_lost

    def _update_states(self, sampler: ImageSampler, time: float) -> ScanMode:
        """Assign the free slots, remove the tracks that have timed out, and return the scan mode."""
        tracks = self._tracks
        if all(track.state is TrackState.ACTIVE for track in tracks):
            return self._selector.get_scan_mode(tracks)
        self._selector.select_tracks(tracks, sampler.layout, time)
        mode = self._selector.get_scan_mode(tracks)
        for track in tracks:
            is_timed_out = abs(time - track.state_time) > _TENTATIVE_TIMEOUT
            if (
                track.state is TrackState.LOST
                and not 0 <= time - track.motion.time <= self._config.lost_track_timeout
            ):
                track.set_state(TrackState.REMOVED, time)
            elif track.state is TrackState.TENTATIVE and mode is ScanMode.OFF:
                track.set_state(TrackState.REMOVED, time)
                self._scheduler.request_rescan(track.motion.box)
            elif track.state is TrackState.TENTATIVE and mode is ScanMode.BACKGROUND and is_timed_out:
                track.set_state(TrackState.REMOVED, time)
                self._scheduler.reject_box(
                    sampler, track.motion.box, _TENTATIVE_RETRY_DELAY, _TENTATIVE_RETRY_DELAY
                )
        self._tracks = [track for track in tracks if track.state is not TrackState.REMOVED]
        return mode

    def _detect_faces(
        self,
        image: Image,
        sampler: ImageSampler,
        time: float,
        mode: ScanMode,
        change: SceneChange,
        is_face_lost: bool,
    ) -> None:
        lost = [track for track in self._tracks if track.state is TrackState.LOST]

        def get_detection_priority(box: Box) -> tuple[bool, float]:
            distances = (track.reid.compute_path_distance(box, time) for track in lost)
            return min(distances, default=math.inf) < self._config.near_gate_distance, box.size * box.score**2

        occupied_boxes = [track.motion.box for track in self._list_visible_tracks()]
        lost_boxes = [track.motion.box for track in lost]
        for boxes in self._scheduler.detect_if_due(image, sampler, mode, change, occupied_boxes, lost_boxes):
            for box in sorted(boxes, key=get_detection_priority, reverse=True):
                self._search_detection(sampler, box, time, is_expected=get_detection_priority(box)[0])
            if (boxes or is_face_lost) and self._update_states(sampler, time) in _SLOTS_FILLED_MODES:
                return

    def _search_detection(self, sampler: ImageSampler, box: Box, time: float, is_expected: bool) -> None:
        """`is_expected` says that `box` is on the path of a lost track."""
        if self._scheduler.is_rejected(sampler, box):
            return
        if self._can_start_track(box):
            fit = self._fit_detection(sampler, box)
            if not (self._start_track(sampler, fit, time) or is_expected):
                max_ttl = self._config.rejection_ttl
                self._scheduler.reject_box(
                    sampler, box, _NEAR_MISS_TTL if fit.accepted else max_ttl / 2, max_ttl
                )
                return
        self._scheduler.request_rescan(box)

    def _fit_detection(self, sampler: ImageSampler, box: Box) -> Fit:
        start = initialize_shape_from_box(self._model, box, self._scheduler.detector.name)
        if box.score >= self._config.high_detection_score:
            return search_with_rotation_retries(self._model, sampler, start)
        return run_schedule(self._model, sampler, start, self._model.cold, allow_early_exit=True)

    def _redetect_track(self, image: Image, sampler: ImageSampler, track: Track, time: float) -> None:
        """Replace a doubtful fit by a better one: a search can stay at a wrong roll or scale indefinitely."""
        fits = search_other_rolls(self._model, sampler, track.fit.points)
        fits += [
            self._fit_detection(sampler, box)
            for box in self._scheduler.detect_near(image, track.motion.box)[:1]
        ]
        fit = max(fits, key=lambda fit: fit.confidence)
        if fit.confidence > max(
            track.fit.confidence + _MIN_CONFIDENCE_GAIN, self._config.redetection_threshold
        ):
            box, others = compute_bounding_box(fit.points), self._list_visible_tracks()
            others.remove(track)
            if overlaps_track(box, [track]) and not overlaps_track(box, others):
                track.replace_fit(fit, self._extractor.extract_descriptor(sampler, fit.points), time)

    def _start_track(self, sampler: ImageSampler, fit: Fit, time: float) -> bool:
        """Give a confident fit its lost track or a new one, as tentative. Return whether it got one."""
        config, box = self._config, compute_bounding_box(fit.points)
        if fit.confidence < config.reactivation_threshold or not self._can_start_track(box):
            return False
        fit = refine_until_converged(self._model, sampler, fit, config.max_refinement_steps)
        lost = [track for track in self._tracks if track.state is TrackState.LOST]
        can_activate = fit.confidence >= config.track_activation_threshold
        if not (can_activate or (lost and fit.accepted)):
            return False
        descriptor = self._extractor.extract_descriptor(sampler, fit.points)
        embedding = self._associator.compute_embedding(sampler, fit)
        is_static = bool(lost) and not self._scene.has_new_content(sampler, box)
        is_crowded = self._associator.has_nearby_track(box, self._list_visible_tracks())
        scores = {
            track: self._associator.compute_match_score(
                track,
                fit,
                descriptor,
                embedding,
                time,
                is_after_cut=track.motion.time < self._selector.last_cut_time,
                is_static=is_static,
                is_crowded=is_crowded,
            )
            for track in lost
        }
        track = max(scores, key=scores.__getitem__, default=None)
        if track and scores[track] > 0:
            track.update_state(fit, descriptor, time)
            track.set_state(TrackState.TENTATIVE, time)
            track.is_bystander = False
        elif not can_activate:
            return False
        else:
            self._tracks.append(track := Track(self._model, config, fit, descriptor, time))
            track.is_bystander = is_static and not overlaps_track(box, lost)
            if len(lost) > config.max_faces + _MAX_LOST_COUNT:
                lost[0].set_state(TrackState.REMOVED, time)
        self._add_embedding(track, embedding, time)
        return True

    def _check_track(self, image: Image, sampler: ImageSampler, track: Track, time: float) -> None:
        """Verify the fit and sample an embedding, at intervals that grow with the track's age."""
        elapsed, age = abs(time - track.check_time), track.check_time - track.start_time
        is_doubtful = track.fit.confidence < self._config.redetection_threshold
        max_interval = _MAX_DOUBTFUL_CHECK_INTERVAL if is_doubtful else _MAX_CHECK_INTERVAL
        if (
            elapsed >= _MIN_CHECK_INTERVAL
            and (elapsed >= age or elapsed >= max_interval)
            and not track.reid.is_occluded
        ):
            if is_doubtful:
                self._redetect_track(image, sampler, track, time)
            self._add_embedding(track, self._associator.compute_embedding(sampler, track.fit), time)

    def _add_embedding(self, track: Track, embedding: Floats | None, time: float) -> None:
        track.new_embedding, track.check_time = embedding, time
        if embedding is not None:
            track.embeddings = [*track.embeddings[1 - _MAX_EMBEDDING_COUNT :], embedding]
            if track.person_id != UNASSIGNED_ID:
                self._persons.update_person(track, list_other_person_ids(track, self._tracks))

    def _list_visible_tracks(self) -> list[Track]:
        return [track for track in self._tracks if track.state in _VISIBLE_STATES]

    def _can_start_track(self, box: Box) -> bool:
        visible = self._list_visible_tracks()
        return len(visible) < self._config.max_faces + _MAX_TENTATIVE_COUNT and not overlaps_track(
            box, visible
        )
