"""A video file as a source: every decodable frame, as a player displays it, with its media time."""

import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import av
from av.codec import Capabilities
from av.stream import Discard

from asm.errors import InputError
from asm.files import prefix_errors_with_path
from tracker.media.container import (
    AVI,
    MP4,
    RAW_JPEG_FORMATS,
    get_codec_thread_count,
    has_timestamps,
    open_container,
    select_video_stream,
)
from tracker.media.corruption import UNDECODABLE, UNREADABLE, CorruptionReport, PacketValidator
from tracker.media.display_transform import DisplayTransform
from tracker.media.frame import Frame
from tracker.media.timestamps import TimestampNormalizer
from tracker.sources.time_range import DEFAULT_RATE, TIME_TOLERANCE, TimeRange
lazy from tracker.media.keyframes import Keyframe, find_keyframes, seek_to_packet

MIN_THREADED_PIXELS = 500_000
"""A smaller frame decodes on one thread about as fast as it is tracked."""
THREAD_CAPABILITIES = Capabilities.frame_threads | Capabilities.slice_threads | Capabilities.auto_threads
MIN_SEEK_FRAMES = 60
"""Decoding fewer frames costs less than finding a keyframe."""
MAX_READ_FAILURES = 100
STRICTLY_DECODED_FORMATS = ("hevc", *RAW_JPEG_FORMATS)
"""Raw streams in which a decoding error is the only sign of lost frames, so it must not be concealed."""

type _Timing = tuple[int, float, float]
"""A frame's number, media time and duration."""


class VideoFileSource:
    """Frames keep the numbers and times that they have in the whole file."""

    live = False

    def __init__(self, path: Path, time_range: TimeRange, keyframe: Keyframe | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.time_range = time_range
        self.first_frame_number = keyframe.number if keyframe else 1
        """The number of the frame at which decoding starts."""
        self._keyframe = keyframe
        self._report = CorruptionReport()
        with prefix_errors_with_path(path):
            self._container = container = open_container(path)
            try:
                self._stream = stream = select_video_stream(container)
            except InputError:
                container.close()
                raise
        rates = (stream.guessed_rate, stream.average_rate, DEFAULT_RATE)
        rate = time_range.fps or next(float(rate) for rate in rates if rate and rate < 1000)
        self.rate = Fraction(rate).limit_denominator(1001)
        total_count = stream.frames or round((container.duration or 0) / av.time_base * self.rate)
        self.frame_count = time_range.estimate_frame_count(total_count, rate)
        codec = stream.codec_context
        supports_threads = bool(codec.codec.capabilities & THREAD_CAPABILITIES)
        self.is_multithreaded = supports_threads and codec.width * codec.height > MIN_THREADED_PIXELS
        """Whether the decoder already uses several cores."""
        codec.thread_type, codec.thread_count = (
            "AUTO",
            get_codec_thread_count() if self.is_multithreaded else 1,
        )
        if container.format.name in STRICTLY_DECODED_FORMATS:
            codec.options = codec.options | {"err_detect": "explode"}
        self._is_avi = container.format.name == AVI
        self._counts_frames = bool(time_range.fps) or not has_timestamps(container)
        self._normalizer = TimestampNormalizer(float(1 / self.rate))
        self._validator = PacketValidator(path, container, stream, self._report, self._normalizer)
        if container.format.name == MP4:  # its index reveals truncation, so other streams need no validation
            for other_stream in container.streams:
                if other_stream is not stream:
                    other_stream.discard = Discard.all

    @property
    def origin(self) -> float:
        """The file's own timestamp of its first frame, once a frame has been read."""
        return self._normalizer.origin

    def read_frames(self, stop: threading.Event) -> Generator[Frame]:
        """Yield the frames in the time range."""
        is_empty, time_range = True, self.time_range
        with prefix_errors_with_path(self.path):
            try:
                for av_frame, (number, timestamp, duration) in self._read_displayed_frames(stop):
                    if timestamp in time_range:
                        is_empty = False
                        yield Frame(number, timestamp, av_frame, time.perf_counter(), duration)
            except av.FFmpegError as error:
                raise InputError(f"the frames cannot be converted: {error.strerror}") from None
            if is_empty and not stop.is_set():
                raise time_range.create_empty_range_error(self._normalizer.last_time)

    def split(self, part_count: int) -> list[VideoFileSource]:
        """Return up to `part_count` - 1 new sources, from evenly spaced keyframes to the end of the range."""
        start, duration = self.time_range.start, float(self.frame_count / self.rate)
        times = [start + duration * index / part_count for index in range(1, part_count)]
        return [
            VideoFileSource(self.path, replace(self.time_range, start=keyframe.timestamp), keyframe)
            for keyframe in find_keyframes(self.path, times, self.time_range.fps)
            if keyframe.timestamp > start + TIME_TOLERANCE
        ]

    def get_warnings(self) -> list[str]:
        """Return one line for each kind of corruption found so far."""
        warnings, counter = self._report.format_lines(), self._validator.avi_counter
        error_time = self._report.first_error_time
        if error_time is not None and (self._counts_frames or (counter and not counter.is_reliable)):
            warnings.append(
                f"timestamps from {error_time:.2f} s on may be too early: "
                "they are computed by counting frames, and frames may be missing there"
            )
        return warnings

    def close(self) -> None:
        """Close the file."""
        self._validator.close()
        self._container.close()

    def _read_displayed_frames(self, stop: threading.Event) -> Iterator[tuple[av.VideoFrame, _Timing]]:
        time_range, normalizer, fps = self.time_range, self._normalizer, self.time_range.fps
        time_base = float(self._stream.time_base or 0)
        transform: DisplayTransform[_Timing] = DisplayTransform(self._stream.sample_aspect_ratio)
        keyframe, lookbehind = self._keyframe, float(2 / self.rate)
        if keyframe is None and time_range.start * self.rate >= MIN_SEEK_FRAMES:
            keyframe = next(iter(find_keyframes(self.path, [time_range.start + TIME_TOLERANCE], fps)), None)
        if keyframe:
            normalizer.normalize(0.0 if fps else keyframe.first_ticks * time_base)
            transform.push(keyframe.first_frame, (1, 0.0, 0.0))
        frames = pairwise(chain(self._decode_frames(stop, keyframe, time_base), [(None, None)]))
        for number, ((frame, timestamp), (next_frame, next_timestamp)) in enumerate(
            frames, keyframe.number if keyframe else 1
        ):
            assert frame is not None
            duration = 1 / fps if fps else frame.duration * time_base
            if fps:
                timestamp, next_timestamp = (number - 1) / fps, None
            media_time = normalizer.normalize(timestamp, duration, next_timestamp)
            # Frame 1 sets the output size, and deinterlacing needs the frame on each side of the range.
            if number == 1 or not time_range.is_before(media_time + lookbehind):
                yield from transform.push(frame, (number, media_time, duration))
            if time_range.is_after(media_time):
                break
            if frame.is_corrupt:
                self._report.record_error("frame", "decoded with errors", media_time)
            if next_frame is None and not stop.is_set():
                self._validator.check_end_of_file(frame)
        yield from transform.flush()

    def _decode_frames(
        self, stop: threading.Event, keyframe: Keyframe | None, time_base: float
    ) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Yield each frame with the file's own timestamp."""
        decode, counter = self._stream.codec_context.decode, self._validator.avi_counter
        for packet in self._read_packets(stop, keyframe):
            if self._is_avi and packet is not None:
                # AVI has no presentation times. The field carries the correction through frame reordering.
                packet.pts = counter.lost_chunk_count if counter else 0
            try:
                frames = decode(packet)
            except MemoryError:
                raise
            except av.FFmpegError:
                self._report.record_error(*UNDECODABLE, self._normalizer.last_time)
                continue
            for frame in frames:
                if self._is_avi:
                    ticks = None if frame.dts is None else frame.dts + (frame.pts or 0)
                else:
                    ticks = frame.best_effort_timestamp
                yield frame, None if ticks is None else ticks * time_base

    def _read_packets(self, stop: threading.Event, keyframe: Keyframe | None) -> Iterator[av.Packet | None]:
        """Yield the video packets, resuming after read errors, then the None that drains the decoder."""
        container, validate_packet = self._container, self._validator.validate_packet
        packets = container.demux()
        if keyframe:
            packets = seek_to_packet(container, self._stream, keyframe.ticks, keyframe.position)
        failure_count = 0
        while failure_count < MAX_READ_FAILURES:
            try:
                for packet in packets:
                    if stop.is_set():
                        return
                    if packet.size:
                        failure_count = 0
                        if validate_packet(packet):
                            yield packet
                break
            except av.FFmpegError:
                if not failure_count:
                    self._report.record_error(*UNREADABLE, self._normalizer.last_time)
                failure_count += 1
                packets = container.demux()
        yield None
