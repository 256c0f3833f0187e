"""Decides whether a fit continues a track, so that an id survives an occlusion and does not survive a cut."""

import math

from asm.arrays import Floats
from asm.geometry import Box
from tracker.config import TrackerConfig
from tracker.core.descriptor import compute_similarity

_CONFIDENCE_DECAY_RATE = 0.025  # per second, of the recent maximum
_CLEAR_VIEW_TOLERANCE = 0.015  # below that maximum
_UNOCCLUDED_CONFIDENCE = 0.965
_NOMINAL_FRAME_INTERVAL = 0.04  # seconds
_VELOCITY_TIME_CONSTANT = 0.1  # seconds
_SUSPICIOUS_SIMILARITY_DROP = 0.07
_STEADY_SIMILARITY = 0.92


class ReidState:
    """The latest view of a face, and its reference view: the last one in which it was not occluded."""

    def __init__(
        self, config: TrackerConfig, descriptor: Floats, box: Box, confidence: float, time: float
    ) -> None:
        self._config, self._mean_similarity, self._velocity = config, 0.9, 0j
        self._reference_confidence, self._reference_time = confidence, time
        self._reference_center = center = complex(*box.center)
        self.update_state(descriptor, center, box.size, confidence, time)
        self.has_similarity_drop = False
        """The last `is_same_identity` measured an abrupt change of appearance."""
        self.was_steady = False
        """The descriptor hardly changed in the frames before the latest one."""

    @property
    def is_occluded(self) -> bool:
        return self._confidence < self._reference_confidence - self._config.occlusion_confidence_drop

    def update_state(
        self, descriptor: Floats, center: complex, size: float, confidence: float, time: float
    ) -> None:
        self.descriptor, self._center, self._confidence, self._time = descriptor, center, confidence, time
        self.is_replaced = False
        elapsed = abs(time - self._reference_time)
        max_confidence = self._reference_confidence - _CONFIDENCE_DECAY_RATE * elapsed
        if confidence > max_confidence - _CLEAR_VIEW_TOLERANCE:
            self._velocity = (self._velocity * _VELOCITY_TIME_CONSTANT + center - self._reference_center) / (
                _VELOCITY_TIME_CONSTANT + elapsed
            )
            self._reference_descriptor, self._reference_time = descriptor, time
            self._reference_center, self._reference_size = center, size
            self._reference_confidence = confidence if confidence > max_confidence else max_confidence

    def is_same_identity(self, descriptor: Floats, confidence: float, time: float, is_cut: bool) -> bool:
        """Return whether the face that the search followed from the last frame is still this one."""
        config, similarity = self._config, compute_similarity(descriptor, self.descriptor)
        drop = self._mean_similarity - similarity
        self.was_steady = self._mean_similarity >= _STEADY_SIMILARITY
        self._mean_similarity -= 0.3 * drop
        self.has_similarity_drop = drop > _SUSPICIOUS_SIMILARITY_DROP
        if is_cut:
            return similarity >= config.strict_similarity
        if drop <= config.max_similarity_drop:
            return True
        margin = max(time - self._time - _NOMINAL_FRAME_INTERVAL, 0.0)
        margin += max(4 * (_UNOCCLUDED_CONFIDENCE - min(confidence, self._confidence)), 0.0)
        return similarity >= max(config.consecutive_similarity - margin, config.min_similarity)

    def record_mismatch(self, has_nearby_track: bool) -> None:
        """Record that the search ended on another face: a replacement, unless this one was being occluded."""
        self.is_replaced = not (has_nearby_track or self.is_occluded)

    def compute_reference_similarity(self, descriptor: Floats) -> float:
        return compute_similarity(descriptor, self._reference_descriptor)

    def compute_match_score(
        self, descriptor: Floats, box: Box, confidence: float, time: float, is_strict: bool, is_crowded: bool
    ) -> float:
        """Return the descriptor similarity minus its threshold; a positive score re-identifies this track.

        The threshold rises to `strict_similarity` with the distance from the predicted path, and falls
        with occlusion and with the time since the track was lost.
        """
        config = self._config
        similarity = max(
            self.compute_reference_similarity(descriptor), compute_similarity(descriptor, self.descriptor)
        )
        if is_strict or self.is_replaced:
            return similarity - config.strict_similarity
        confidence_drop = self._reference_confidence - confidence
        occlusion = (
            1 if is_crowded else _clip_unit_interval(confidence_drop / (2 * config.occlusion_confidence_drop))
        )
        gap = 1 if self.is_occluded else time - self._time  # a clear face that changes at once was replaced
        near_threshold = (1 - occlusion) * max(config.consecutive_similarity - 2 * gap, config.min_similarity)
        gate_width = config.far_gate_distance - config.near_gate_distance
        weight = _clip_unit_interval(
            (self.compute_path_distance(box, time) - config.near_gate_distance) / gate_width
        )
        return similarity - (1 - weight) * near_threshold - weight * config.strict_similarity

    def compute_path_distance(self, box: Box, time: float) -> float:
        """Return the distance, in face sizes, from `box` to the last position or to the predicted path."""
        center = complex(*box.center)
        offset, path = center - self._reference_center, self._velocity * (time - self._reference_time)
        projection = _clip_unit_interval((offset / path).real) * path if path else 0j
        distance = min(abs(offset - projection), abs(center - self._center))
        return distance / self._reference_size + abs(math.log(box.size / self._reference_size))


def _clip_unit_interval(value: float) -> float:
    return min(max(value, 0.0), 1.0)
