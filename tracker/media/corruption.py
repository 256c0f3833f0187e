"""Detection and reporting of corruption, much of which FFmpeg skips without an error."""

import math
from collections import deque
from itertools import takewhile
from pathlib import Path

import av
from av.container import InputContainer

from tracker.media.container import AVI, MATROSKA, MP4, RAW_JPEG_FORMATS
from tracker.media.timestamps import TimestampNormalizer
lazy from tracker.media.avi import AviChunkCounter
lazy from tracker.media.h264 import FrameGapDetector
lazy from tracker.media.mjpeg import has_zeroed_scan

EXACT_DURATION_FORMATS = (MATROSKA, "flv", "mxf")
"""Formats whose header states the duration, which FFmpeg otherwise estimates."""
UNDECODABLE = "packet", "skipped as undecodable"
UNREADABLE = "part", "of the file skipped as unreadable"
INCOMPLETE = "packet", "with bytes missing"
GIF_TRAILER = b"\0;"
MAX_PACKET_GAP = 256
"""An upper bound on the bytes between two packets of a valid file."""
ZEROED_SECTOR = bytes(512)
"""Cannot occur within an H.264 or HEVC unit, but decodes without an error as padding after one."""


class CorruptionReport:
    """The errors found in one source, grouped by kind."""

    def __init__(self) -> None:
        self.first_error_time: float | None = None
        self._ranges: dict[tuple[str, str], tuple[int, float, float]] = {}
        self._messages: list[str] = []

    def record_error(self, unit: str, reason: str, time: float | None) -> None:
        """Count one `unit`, such as "packet", that was affected at media time `time`."""
        time = time or 0.0
        count, first_time, _ = self._ranges.get((unit, reason), (0, time, time))
        self._ranges[unit, reason] = count + 1, first_time, time
        if self.first_error_time is None:
            self.first_error_time = time

    def add_message(self, message: str) -> None:
        self._messages.append(message)

    def format_lines(self) -> list[str]:
        """Return one line for each kind of error; none for a valid file."""
        return [
            f"{count} {unit}{'s' * (count > 1)} {reason}, "
            + (f"near {first:.2f} s" if first == last else f"from about {first:.2f} s to {last:.2f} s")
            for (unit, reason), (count, first, last) in list(self._ranges.items())
        ] + self._messages


class PacketValidator:
    """Inspects the packets of every stream for lost data."""

    def __init__(
        self,
        path: Path,
        container: InputContainer,
        video: av.VideoStream,
        report: CorruptionReport,
        normalizer: TimestampNormalizer,
    ) -> None:
        self._container = container
        self._video = video
        self._video_index = video.index
        self._report = report
        self._normalizer = normalizer
        self._file_size = container.size or 0
        self._format = container.format.name
        self._time_bases = [float(stream.time_base or 0) for stream in container.streams]
        self._frame_interval = float(1 / (video.guessed_rate or 1))
        self._end_position: int | None = None
        self._end_time = 0.0
        self._corrupt_packet_time: float | None = None
        self._recent_pts: deque[int | None] = deque(maxlen=16)
        self._is_truncated = False
        self._gap_detector = FrameGapDetector() if self._format == "h264" else None
        self.avi_counter = AviChunkCounter(path, video) if self._format == AVI and path.is_file() else None

    def validate_packet(self, packet: av.Packet) -> bool:
        """Return whether to decode `packet`: it is video, and the end of the file has not truncated it."""
        stream_index = packet.stream_index
        is_video, time_base = stream_index == self._video_index, self._time_bases[stream_index]
        ticks = packet.pts
        if is_video and self.avi_counter:
            ticks = self._count_avi_chunk(self.avi_counter, packet)
        time = ((packet.dts or 0) if ticks is None else ticks) * time_base
        if self._format == MATROSKA:
            self._check_cluster(packet, time)
        elif self._format == "gif":
            self._is_truncated = GIF_TRAILER not in memoryview(packet)[-MAX_PACKET_GAP:].tobytes()
        elif self._format in ("h264", "hevc"):
            self._check_raw_packet(bytes(packet))
        elif self._format in RAW_JPEG_FORMATS and has_zeroed_scan(bytes(packet), ZEROED_SECTOR):
            self._report.record_error(*UNREADABLE, self._normalizer.last_time)
        end_time = time + ((packet.duration or 0) * time_base or self._frame_interval)
        if end_time > self._end_time:
            self._end_time = end_time
        if is_video and self._corrupt_packet_time is not None:
            self._resolve_corrupt_packet((packet.dts or 0) * time_base)
        if packet.is_corrupt:
            if (packet.pos or 0) + packet.size + MAX_PACKET_GAP >= self._file_size > 0:
                self._is_truncated = True
                return False
            if is_video and self._corrupt_packet_time is None:
                self._corrupt_packet_time = (packet.dts or 0) * time_base
        if is_video and not packet.is_discard:
            self._recent_pts.append(ticks)
        return is_video

    def check_end_of_file(self, last_frame: av.VideoFrame) -> None:
        """Report truncation, and the errors that only the last frame reveals."""
        if self._video.codec_context.thread_count > 1:
            self._check_decoder_drain(last_frame)
        if self._corrupt_packet_time is not None:
            self._resolve_corrupt_packet(math.inf)
        declared_duration, time_base = 0.0, self._time_bases[self._video_index]
        if self._format in EXACT_DURATION_FORMATS:
            declared_duration = (self._container.duration or 0) / av.time_base
            # A file without a duration has no index after its last packet either.
            trailing_size = self._file_size - (self._end_position or self._file_size)
            self._is_truncated |= not declared_duration and trailing_size > MAX_PACKET_GAP
        elif self._format == AVI and not (self.avi_counter and not self.avi_counter.is_reliable):
            declared_duration = self._video.frames * time_base
        elif self._format == MP4 and self._file_size and len(entries := self._video.index_entries):
            self._is_truncated |= entries[-1].pos + entries[-1].size > self._file_size
        if self._is_truncated or declared_duration - self._end_time > 0.1 + self._frame_interval:
            duration = declared_duration or (self._video.duration or 0) * time_base
            time = self._normalizer.last_time or 0.0
            suffix = f" of {duration:.2f} s" if duration > time + 2 * self._frame_interval else ""
            self._report.add_message(
                f"the file is truncated: nothing after {time:.2f} s{suffix} could be read"
            )

    def close(self) -> None:
        if self.avi_counter:
            self.avi_counter.close()

    def _count_avi_chunk(self, counter: AviChunkCounter, packet: av.Packet) -> int:
        """Return the packet's original chunk count."""
        previous_state = counter.lost_chunk_count, counter.is_reliable
        counter.update(packet)
        if (counter.lost_chunk_count, counter.is_reliable) != previous_state:
            self._report.record_error(*UNREADABLE, self._normalizer.last_time)
        return (packet.dts or 0) + counter.lost_chunk_count

    def _resolve_corrupt_packet(self, decode_time: float) -> None:
        """The corrupt flag is also set where transport streams were concatenated; time restarts there."""
        assert self._corrupt_packet_time is not None
        if decode_time > self._corrupt_packet_time + 2.5 * self._frame_interval:
            self._report.record_error(*INCOMPLETE, self._corrupt_packet_time - self._normalizer.origin)
        elif decode_time >= self._corrupt_packet_time:
            return
        self._corrupt_packet_time = None

    def _check_raw_packet(self, content: bytes) -> None:
        if (self._gap_detector and self._gap_detector.has_gap(content)) or ZEROED_SECTOR in content:
            self._report.record_error(*UNREADABLE, self._normalizer.last_time)

    def _check_cluster(self, packet: av.Packet, time: float) -> None:
        """After invalid bytes the Matroska demuxer skips to the next cluster, and only logs it."""
        position = packet.pos or 0
        if (
            self._end_position is not None
            and position - self._end_position > MAX_PACKET_GAP
            and time - self._end_time > self._frame_interval / 2
        ):
            self._report.record_error(*UNREADABLE, self._end_time - self._normalizer.origin)
        has_alpha = packet.has_sidedata("matroska_block_additional")  # stored outside the packet
        self._end_position = None if has_alpha else max(position, self._end_position or 0) + packet.size

    def _check_decoder_drain(self, last_frame: av.VideoFrame) -> None:
        """PyAV discards the frames in a threaded decoder if one of the last packets is invalid."""
        if self._format == AVI or last_frame.interlaced_frame or last_frame.pts not in self._recent_pts:
            return  # here a packet's pts need not be a frame's
        for pts in takewhile(lambda pts: pts != last_frame.pts, reversed(self._recent_pts)):
            if pts is not None and last_frame.pts is not None and pts > last_frame.pts:
                self._report.record_error(*UNDECODABLE, self._normalizer.last_time)
