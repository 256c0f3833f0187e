"""Still images as the frames of a video."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

from asm.errors import InputError
from asm.files import prefix_errors_with_path, read_bytes
from asm.formats.images import MAX_IMAGE_BYTES
from tracker.media.corruption import CorruptionReport
from tracker.media.frame import Frame
from tracker.media.still import decode_frame
from tracker.sources.time_range import DEFAULT_RATE, TimeRange

MAX_NAMED_FAILURES = 20
"""Further unreadable images are only counted."""


class ImageSequenceSource:
    """Frame n is the nth path, so an unreadable image leaves a gap in the frame numbers."""

    live = False
    is_multithreaded = False

    def __init__(self, path: Path, paths: Sequence[Path], time_range: TimeRange) -> None:
        self.path = path
        self.name = str(path)
        self.rate = time_range.fps or DEFAULT_RATE
        self._paths, self._time_range = paths, time_range
        self._report = CorruptionReport()
        self._indices = [index for index in range(len(paths)) if index / self.rate in time_range]
        if not self._indices:
            raise time_range.create_empty_range_error((len(paths) - 1) / self.rate)
        self.frame_count = len(self._indices)
        self.first_frame_number = self._indices[0] + 1

    def read_frames(self, stop: threading.Event) -> Generator[Frame]:
        """Yield the readable images in the time range. Raise InputError if there is none."""
        failure_count = 0
        for index in self._indices:
            try:
                with prefix_errors_with_path(path := self._paths[index]):
                    frame = decode_frame(read_bytes(path, MAX_IMAGE_BYTES), index + 1, index / self.rate)
            except InputError as error:
                failure_count += 1
                if failure_count == self.frame_count:
                    raise
                if failure_count <= MAX_NAMED_FAILURES:
                    self._report.add_message(f"frame {index + 1} skipped: {error}")
                else:
                    self._report.record_error("more image", "skipped as unreadable", index / self.rate)
            else:
                yield frame

    def split(self, part_count: int) -> list[ImageSequenceSource]:
        """Return up to `part_count` - 1 new sources, from evenly spaced frames to the end of the range."""
        offsets = sorted({self.frame_count * index // part_count for index in range(part_count)} - {0})
        ranges = (replace(self._time_range, start=self._indices[offset] / self.rate) for offset in offsets)
        return [ImageSequenceSource(self.path, self._paths, time_range) for time_range in ranges]

    def get_warnings(self) -> list[str]:
        """Return one line for each image that has been skipped."""
        return self._report.format_lines()

    def close(self) -> None:
        """Do nothing: each file is closed after it is read."""
