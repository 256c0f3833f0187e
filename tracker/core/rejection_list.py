"""Remembers the detections that were not faces, so that they are not searched again in every scan."""

from dataclasses import dataclass

import numpy as np

from asm.arrays import Floats
from asm.geometry import Box
from asm.sampling import ImageSampler

_SAME_BOX_IOU, _SAME_CONTENT_CORRELATION, _MIN_SCORE_INCREASE = 0.4, 0.7, 0.1
_THUMBNAIL_SIZE = 8
_RETENTION = 1.0  # seconds after expiry in which another failure doubles the duration


@dataclass(slots=True, eq=False)
class _Rejection:
    box: Box
    thumbnail: Floats
    duration: float
    expiry_time: float
    is_expired: bool = False


class RejectionList:
    def __init__(self) -> None:
        self._rejections: list[_Rejection] = []

    def add_box(
        self, sampler: ImageSampler, box: Box, time: float, min_duration: float, max_duration: float
    ) -> None:
        """Reject `box` for `min_duration` seconds, with exponential backoff up to `max_duration`."""
        duration = min_duration
        if previous := self._find_rejection(sampler, box):
            self._rejections.remove(previous)
            duration = max(duration, 2 * previous.duration)
        duration = min(duration, max_duration)
        self._rejections.append(_Rejection(box, _extract_thumbnail(sampler, box), duration, time + duration))

    def is_rejected(self, sampler: ImageSampler, box: Box) -> bool:
        """A rejection follows its box as the camera moves. It ends if the content or the score changes."""
        rejection = self._find_rejection(sampler, box)
        if not rejection or rejection.is_expired or box.score >= rejection.box.score + _MIN_SCORE_INCREASE:
            return False
        rejection.box = box._replace(score=rejection.box.score)
        return True

    def expire_boxes(self, time: float) -> list[Box]:
        """Return the boxes whose rejection has ended since the last call."""
        expired = [item for item in self._rejections if item.expiry_time <= time and not item.is_expired]
        for rejection in expired:
            rejection.is_expired = True
        self._rejections = [item for item in self._rejections if time < item.expiry_time + _RETENTION]
        return [rejection.box for rejection in expired]

    def _find_rejection(self, sampler: ImageSampler, box: Box) -> _Rejection | None:
        for rejection in self._rejections:
            is_same_box = box.iou(rejection.box) > _SAME_BOX_IOU
            if (
                is_same_box
                and _extract_thumbnail(sampler, box) @ rejection.thumbnail > _SAME_CONTENT_CORRELATION
            ):
                return rejection
        return None


def _extract_thumbnail(sampler: ImageSampler, box: Box) -> Floats:
    """Return the content of `box` as a vector with zero mean and unit length."""
    scale = box.size / _THUMBNAIL_SIZE
    values = sampler.crop(
        (scale, 0.0, box.x + scale / 2, box.y + scale / 2), _THUMBNAIL_SIZE, _THUMBNAIL_SIZE
    ).ravel()
    values -= values.mean()
    return values / (np.linalg.norm(values) + np.float32(1e-6))
