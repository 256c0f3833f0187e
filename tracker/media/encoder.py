"""Encoding to H.264 in 8-bit 4:2:0, which browsers and QuickTime play."""

from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np

from asm.arrays import Image
from asm.errors import InputError
from tracker.media.container import get_codec_thread_count
from tracker.media.yuv_buffer import PIXEL_FORMAT, YuvBuffer

TICKS_PER_SECOND = 90_000
ENCODER_OPTIONS = {"preset": "superfast", "crf": "21", "bf": "0"}
"""Without B-frames, packets keep the frames' order and therefore their exact durations."""
FRAGMENT_MILLISECONDS = 250


class VideoWriter:
    """Encodes frames at the given times. The first frame sets the size; others are letterboxed.

    With `live`, the file is playable up to the last `FRAGMENT_MILLISECONDS` at every moment, and is
    finished even if the `with` block raises.
    """

    def __init__(
        self, path: Path, container_format: str = "mp4", rate: Fraction = Fraction(30), live: bool = False
    ) -> None:
        muxer_options = _get_muxer_options(container_format, live)
        self.container = av.open(Path(path), "w", container_format, container_options=muxer_options)
        # zerolatency disables the lookahead, whose frames a crash would lose.
        encoder_options = ENCODER_OPTIONS | ({"tune": "zerolatency"} if live else {})
        self._stream = self.container.add_stream("libx264", rate, encoder_options)
        codec = self._stream.codec_context
        self._stream.time_base = codec.time_base = Fraction(1, TICKS_PER_SECOND)
        codec.thread_type, codec.thread_count = "SLICE" if live else "FRAME", get_codec_thread_count()
        self._is_live = live
        self._buffer: YuvBuffer | None = None
        self._durations: dict[int | None, int] = {}
        self._last_pts = -1
        self._frame_interval = round(TICKS_PER_SECOND / rate)

    @property
    def end_time(self) -> float:
        """The time at which the latest frame ends, in seconds."""
        return (self._last_pts + self._frame_interval) / TICKS_PER_SECOND

    def write(self, image: Image, time: float, duration: float = 0.0) -> None:
        """Encode a BGR image at `time` seconds."""
        self.write_frame(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), "bgr24"), time, duration
        )

    def write_frame(
        self,
        frame: av.VideoFrame,
        time: float,
        duration: float = 0.0,
        draw: Callable[[list[Image], bool], None] | None = None,
    ) -> None:
        """Encode a copy of `frame`, after `draw(planes, is_bt709)` has modified its Y, U and V planes."""
        buffer = self._buffer or self._configure_encoder(frame)
        planes = buffer.load(frame)
        if draw:
            draw(planes, buffer.is_bt709)
        pts = buffer.av_frame.pts = max(round(time * TICKS_PER_SECOND), self._last_pts + 1)
        if self._last_pts >= 0:
            self._frame_interval = pts - self._last_pts
        self._last_pts = pts
        self._durations[pts] = round(duration * TICKS_PER_SECOND) or self._frame_interval
        self._encode_frame(buffer.av_frame)  # x264 copies the pixels before it returns

    def _configure_encoder(self, first_frame: av.VideoFrame) -> YuvBuffer:
        self._buffer = YuvBuffer(first_frame)
        frame, codec = self._buffer.av_frame, self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, PIXEL_FORMAT
        codec.colorspace, codec.color_range = frame.colorspace, frame.color_range
        codec.color_primaries, codec.color_trc = frame.color_primaries, frame.color_trc
        frame.time_base = codec.time_base
        return self._buffer

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self.container.mux(packet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                if self._buffer is None and not self._is_live:
                    raise InputError("there are no frames to render")
                if self._buffer is not None:
                    self._encode_frame(None)
                self.container.close()
        finally:
            with suppress(av.FFmpegError):
                self.container.close()


def _get_muxer_options(container_format: str, live: bool) -> dict[str, str]:
    is_mp4 = container_format in ("mp4", "mov")
    if not live:
        return {"movflags": "+faststart"} if is_mp4 else {}
    if not is_mp4:
        return {"flush_packets": "1", "cluster_time_limit": str(FRAGMENT_MILLISECONDS)}
    return {
        "flush_packets": "1",
        "frag_duration": str(1000 * FRAGMENT_MILLISECONDS),
        # The file is fragmented until closing appends an ordinary index, which then hides the fragments.
        "movflags": "+hybrid_fragmented+empty_moov+default_base_moof",
    }
