"""A camera or network stream as a source that reconnects after an error or a timeout."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress

import av
from av.container import InputContainer

from asm.errors import InputError
from tracker.media.container import has_timestamps, select_video_stream
from tracker.media.display_transform import DisplayTransform
from tracker.media.frame import Frame
from tracker.media.timestamps import TimestampNormalizer
from tracker.sources.device_reader import DeviceReader
from tracker.sources.playback import pace_frames
from tracker.sources.time_range import DEFAULT_RATE
from tracker.sources.urls import format_ffmpeg_error

MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.1, 2.0
"""Seconds between attempts to reconnect."""
SEGMENTED_FORMATS = ("hls", "dash")
"""Formats that deliver several seconds of frames at once."""
UNBOUNDED_FORMATS = (*SEGMENTED_FORMATS, "sdp", "mpjpeg")
"""Formats whose Content-Length is that of a playlist or a placeholder, not that of the video."""


class ReconnectingStreamSource:
    """A failure before the first frame raises InputError, since the address may be wrong.

    Frame numbers count the decoded frames. Timestamps continue across an interruption, and include it.
    """

    live = True
    frame_count = 0
    path = None

    def __init__(
        self,
        connect: Callable[[], InputContainer],
        name: str,
        timeout: float,
        notify: Callable[[str], None],
        is_camera: bool = False,
    ) -> None:
        self.name = name
        """A name for messages. It holds no password."""
        self.mirrored = is_camera
        """Whether the view should be mirrored by default. The frames never are."""
        self._connect, self._timeout, self._notify, self._is_camera = connect, timeout, notify, is_camera
        self._is_finite = False
        self._frame_number = 0
        self._first_arrival = 0.0
        self._last_time = -1.0

    def read_frames(self, stop: threading.Event) -> Generator[Frame]:
        """Yield frames until `stop` is set or, for a recording at a URL, until its end."""
        retry_delay, is_disconnected = MIN_RETRY_DELAY, False
        while True:
            failure = None
            try:
                with closing(self._read_connection(stop)) as frames:
                    for frame in frames:
                        if is_disconnected:
                            self._notify(f"{self.name}: reconnected.")
                            retry_delay, is_disconnected = MIN_RETRY_DELAY, False
                        yield frame
            except InputError as error:
                failure = str(error)
            if stop.is_set():
                return
            if not self._frame_number or (self._is_finite and failure):
                raise InputError(failure or f"{self.name}: the stream ended before its first frame")
            if self._is_finite:
                return
            if not is_disconnected:
                self._notify(f"{failure or f'{self.name}: the stream ended'}. Reconnecting.")
            if stop.wait(retry_delay):
                return
            retry_delay, is_disconnected = min(2 * retry_delay, MAX_RETRY_DELAY), True

    def get_warnings(self) -> list[str]:
        """Return no lines: interruptions are reported through `notify` as they occur."""
        return []

    def close(self) -> None:
        """Do nothing: `read_frames` closes each connection."""

    def _read_connection(self, stop: threading.Event) -> Generator[Frame]:
        container = self._connect()
        try:
            with DeviceReader(container) if self._is_camera else container as reader:
                self._is_finite = not self._is_camera and _is_finite(container)
                is_paced = self._is_finite or container.format.name in SEGMENTED_FORMATS
                with closing(self._create_frames(container, reader.demux, stop)) as frames:
                    yield from pace_frames(frames, stop) if is_paced else frames
        except av.FFmpegError as error:
            raise InputError(f"{self.name}: {format_ffmpeg_error(error, self._timeout)}") from None
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def _create_frames(
        self, container: InputContainer, demux: Callable[[], Iterator[av.Packet]], stop: threading.Event
    ) -> Generator[Frame]:
        video = select_video_stream(container)
        video.codec_context.thread_type = "SLICE"  # each frame thread would add a frame of latency
        uses_arrival_times = not (has_timestamps(container) or self._is_finite)
        normalizer = TimestampNormalizer(float(1 / (video.guessed_rate or DEFAULT_RATE)))
        transform: DisplayTransform[tuple[float | None, float]] = DisplayTransform(video.sample_aspect_ratio)

        def transform_frames() -> Iterator[tuple[av.VideoFrame, tuple[float | None, float]]]:
            for frame, arrival in self._decode_frames(video, demux, stop):
                timestamp = None if frame.pts is None else frame.pts * float(video.time_base)
                yield from transform.push(frame, (arrival if uses_arrival_times else timestamp, arrival))
            yield from transform.flush()

        start_time = None
        for frame, (timestamp, arrival) in transform_frames():
            if not self._frame_number:
                self._first_arrival = arrival
            if start_time is None:
                start_time = max(arrival - self._first_arrival, self._last_time + 1 / DEFAULT_RATE)
            self._frame_number += 1
            self._last_time = start_time + normalizer.normalize(timestamp)
            yield Frame(self._frame_number, self._last_time, frame, arrival)

    def _decode_frames(
        self, video: av.VideoStream, demux: Callable[[], Iterator[av.Packet]], stop: threading.Event
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yield each frame with its packet's arrival time. Packets that give no frame count as a stall."""
        # A network stream may be joined a whole keyframe interval before its next decodable frame.
        timeout = self._timeout if self._is_camera else 2 * self._timeout
        deadline, packets = time.perf_counter() + timeout, demux()
        while not stop.is_set():
            try:
                packet = next(packets, None)
            except av.InvalidDataError:  # the error also ends the generator
                packet, packets = av.Packet(), demux()
            arrival = time.perf_counter()
            if packet is None or (packet.size and packet.stream is video):
                for frame in _decode_packet(video, packet):
                    yield frame, arrival
                    deadline = time.perf_counter() + timeout
            if packet is None:
                return
            if time.perf_counter() > deadline:
                raise InputError(f"no frame for {timeout:g} s")


def _decode_packet(video: av.VideoStream, packet: av.Packet | None) -> list[av.VideoFrame]:
    """A corrupt packet costs only its own frame. Decoders report one with many different codes."""
    with suppress(av.FFmpegError):
        return video.codec_context.decode(packet)
    return []


def _is_finite(container: InputContainer) -> bool:
    """Without seeking, FFmpeg finds no duration for formats such as MPEG-TS; Content-Length remains."""
    has_size = container.format.name not in UNBOUNDED_FORMATS and (container.size or 0) > 0
    return has_size or (container.duration or 0) > 0
