"""Decides when the detector runs, on which sizes and regions, and which detections are worth a search."""

import math
from collections.abc import Iterator
from enum import Enum, auto

from asm.arrays import Image
from asm.detection.base import Detector
from asm.detection.cnn import SCALE_STEP, CnnDetector
from asm.geometry import Box
from asm.sampling import ImageSampler
from tracker.config import TrackerConfig
from tracker.core.rejection_list import RejectionList
from tracker.core.scale_band import Region, ScaleBand, detect_in_region
from tracker.core.scene_change import SceneChange

_LARGE_FACE_FRACTION = 0.2  # of the frame's shorter side; every face from this size is in the coarse band
# Seconds per 640x480 pixels of the frame:
_SWEEP_DURATION, _BACKGROUND_SWEEP_DURATION = 0.6, 2.0
_FULL_SCAN_INTERVAL = 0.4  # on average, between scans of all tiles in one frame

_CROWD_SWEEP_DURATION = 0.3  # seconds, while a small face is in view, which makes further ones likely
_REFRESH_INTERVAL = 1.0  # seconds between scans of the coarse band that skip nothing; twice that for a tile
_NORMAL_SCAN_INTERVAL, _BACKGROUND_SCAN_INTERVAL = 0.2, 1.0  # seconds
_DEFAULT_FRAME_INTERVAL = 1 / 30  # seconds by which the schedule advances if the timestamps do not
_MAX_CLOCK_STEP = 60.0
_LOCAL_SCAN_RADIUS = 3.0  # face sizes


class ScanMode(Enum):
    OFF = auto()
    BACKGROUND = auto()
    """Every slot is taken, but a face with a higher priority may exist."""
    NORMAL = auto()
    FAST = auto()
    """No face is in view, or one was just lost."""


class DetectionScheduler:
    """Scans for large faces every few frames, and sweeps the frame for small ones tile by tile.

    Only a `CnnDetector` is given crops. Any other detector gets whole frames, at the rate of the coarse band.
    """

    def __init__(self, detector: Detector, config: TrackerConfig) -> None:
        self.detector, self._config = detector, config
        self.run_count = 0
        """The number of frames in which the detector ran."""
        self._frame_size = (0, 0)
        self._bands: list[ScaleBand] = []  # coarse, then fine
        self._timestamp = self._elapsed = self._clock = 0.0  # unlike the timestamps, the clock is monotonic
        self._last_run_time = -math.inf
        self._skipped_frame_count = self._tile_index = self._refresh_tile_index = 0
        self._due_tile_count = 0.0
        self._coarse_time = self._coarse_refresh_time = -math.inf
        self._full_scan_time = self._tile_refresh_time = -math.inf
        self._rejections = RejectionList()

    def advance_clock(self, timestamp: float) -> None:
        """Call on every frame, before `detect_if_due`."""
        self._elapsed = abs(timestamp - self._timestamp) or _DEFAULT_FRAME_INTERVAL
        self._timestamp = timestamp
        self._clock += self._elapsed if self._elapsed < _MAX_CLOCK_STEP else _MAX_CLOCK_STEP

    def reject_box(self, sampler: ImageSampler, box: Box, min_duration: float, max_duration: float) -> None:
        """Skip detections at `box` for some seconds: longer each time, and not if their score rises."""
        self._rejections.add_box(sampler, box, self._clock, min_duration, max_duration)

    def is_rejected(self, sampler: ImageSampler, box: Box) -> bool:
        return self._rejections.is_rejected(sampler, box)

    def request_rescan(self, box: Box) -> None:
        """Scan `box` again even if it does not change."""
        for band in self._bands:
            band.mask.invalidate_box(box)

    def detect_if_due(
        self,
        image: Image,
        sampler: ImageSampler,
        mode: ScanMode,
        change: SceneChange,
        occupied_boxes: list[Box],
        lost_boxes: list[Box],
    ) -> Iterator[list[Box]]:
        """Yield this frame's detections, large ones first. Stop iterating to skip the remaining scans."""
        if sampler.layout[:2] != self._frame_size:
            self._create_bands(*sampler.layout[:2])
            change = SceneChange.CUT
        if mode is ScanMode.BACKGROUND:
            change = SceneChange.NONE
        is_reset = change is SceneChange.CUT or (change is SceneChange.ABRUPT and lost_boxes)
        for box in self._rejections.expire_boxes(math.inf if is_reset else self._clock):
            self.request_rescan(box)

        if self._is_coarse_scan_due(mode, change):
            self._coarse_time, self._skipped_frame_count = self._clock, 0
            yield self._scan_coarse_band(image, sampler, mode, change, occupied_boxes)
            if len(self._bands) > 1 and mode is ScanMode.FAST:
                yield self._scan_regions(image, list(self._list_local_regions(lost_boxes)))
            if lost_boxes and self._bands[-1].relative_area == 1 and mode is ScanMode.FAST:
                self._due_tile_count = len(self._bands[-1].tiles)  # a small frame is cheap to scan whole
        if len(self._bands) > 1:
            regions = self._list_fine_regions(sampler, mode, change, bool(lost_boxes), occupied_boxes)
            yield self._scan_regions(image, regions)

    def detect_near(self, image: Image, box: Box) -> list[Box]:
        """Return the detections around `box`, down to half its size."""
        if not isinstance(self.detector, CnnDetector):
            return []
        region = _get_region_around(box, box.size)
        return detect_in_region(self.detector, image, region, box.size / 2, box.size * SCALE_STEP**2 / 2)

    def _create_bands(self, width: int, height: int) -> None:
        min_size, shorter_side = max(self._config.min_size, 10), min(width, height)
        fine_level_count = int(math.log(max(_LARGE_FACE_FRACTION * shorter_side / min_size, 1), SCALE_STEP))
        coarse_size = min_size * SCALE_STEP**fine_level_count
        self._bands = [ScaleBand(width, height, coarse_size, 1.2 * shorter_side, is_tiled=False)]
        if fine_level_count and isinstance(self.detector, CnnDetector):
            self._bands.append(ScaleBand(width, height, min_size, coarse_size, is_tiled=True))
        self._frame_size, self._full_scan_time = (width, height), -math.inf
        self._tile_index = self._refresh_tile_index = 0

    def _is_coarse_scan_due(self, mode: ScanMode, change: SceneChange) -> bool:
        self._skipped_frame_count += 1
        age = self._clock - self._coarse_time
        if mode is ScanMode.BACKGROUND:
            return age >= _BACKGROUND_SCAN_INTERVAL
        if change is SceneChange.CUT or age >= _NORMAL_SCAN_INTERVAL:
            return True
        is_due = self._skipped_frame_count >= self._config.coarse_scan_frame_interval
        return mode is ScanMode.FAST and (is_due or change is SceneChange.ABRUPT)

    def _scan_coarse_band(
        self,
        image: Image,
        sampler: ImageSampler,
        mode: ScanMode,
        change: SceneChange,
        occupied_boxes: list[Box],
    ) -> list[Box]:
        is_refresh_due = self._clock - self._coarse_refresh_time >= _REFRESH_INTERVAL
        is_forced = change is SceneChange.CUT or (is_refresh_due and mode is not ScanMode.BACKGROUND)
        if is_forced:
            self._coarse_refresh_time = self._clock
        is_forced |= not self._config.skip_unchanged_blocks
        regions = self._bands[0].list_changed_regions(sampler, 0, occupied_boxes, is_forced)
        if regions and not isinstance(self.detector, CnnDetector):
            self._count_run()
            return self.detector.detect(image, self._config.min_size)
        return self._scan_regions(image, regions)

    def _list_local_regions(self, lost_boxes: list[Box]) -> Iterator[tuple[Region, float]]:
        """Yield the surroundings of each lost face that is too small for the coarse band."""
        for box in lost_boxes:
            size = max(box.size / math.sqrt(SCALE_STEP), self._config.min_size)
            if size < self._bands[0].min_size:
                yield _get_region_around(box, _LOCAL_SCAN_RADIUS * size), size

    def _list_fine_regions(
        self,
        sampler: ImageSampler,
        mode: ScanMode,
        change: SceneChange,
        is_face_missing: bool,
        occupied_boxes: list[Box],
    ) -> list[tuple[Region, float]]:
        band, regions = self._bands[1], []
        tile_count, area = len(band.tiles), band.relative_area
        if mode is ScanMode.BACKGROUND:
            duration = _BACKGROUND_SWEEP_DURATION * area
        else:
            duration = min(_SWEEP_DURATION * area, self._config.max_sweep_duration)
            if any(box.size < self._bands[0].min_size for box in occupied_boxes):
                duration = min(duration, _CROWD_SWEEP_DURATION)
        self._due_tile_count += min(self._elapsed / duration, 1) * tile_count
        is_urgent = change is SceneChange.CUT or (
            change is SceneChange.ABRUPT and (is_face_missing or area == 1)
        )
        interval = _FULL_SCAN_INTERVAL * area
        if is_urgent and self._clock - self._full_scan_time >= interval:  # a token bucket that holds two
            self._full_scan_time = max(self._full_scan_time + interval, self._clock - interval)
            self._due_tile_count = tile_count

        due_count, self._due_tile_count = divmod(self._due_tile_count, 1)
        for _ in range(min(int(due_count), tile_count)):
            is_forced = not self._config.skip_unchanged_blocks
            is_refresh_due = self._clock - self._tile_refresh_time >= 2 * _REFRESH_INTERVAL
            if (
                is_refresh_due
                and self._tile_index == self._refresh_tile_index
                and mode is not ScanMode.BACKGROUND
            ):
                self._tile_refresh_time, is_forced = self._clock, True
                self._refresh_tile_index = (self._tile_index + 1) % tile_count
            regions += band.list_changed_regions(sampler, self._tile_index, occupied_boxes, is_forced)
            self._tile_index = (self._tile_index + 1) % tile_count
        return regions

    def _scan_regions(self, image: Image, regions: list[tuple[Region, float]]) -> list[Box]:
        if regions:
            self._count_run()
        return [
            box
            for region, size in regions
            for box in detect_in_region(self.detector, image, region, size, size * SCALE_STEP)
        ]

    def _count_run(self) -> None:
        if self._last_run_time != self._clock:
            self.run_count, self._last_run_time = self.run_count + 1, self._clock


def _get_region_around(box: Box, radius: float) -> Region:
    x, y = box.center
    return int(y - radius), int(y + radius), int(x - radius), int(x + radius)
