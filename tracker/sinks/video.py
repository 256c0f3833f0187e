"""The rendered video: each frame with its overlay, and the source's audio."""

import math
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Self

from asm.arrays import Image
from tracker.drawing.canvas import Canvas
from tracker.drawing.overlay import Overlay
from tracker.media.audio import AudioRemuxer
from tracker.media.encoder import VideoWriter
from tracker.media.frame import Frame
from tracker.result import Result
from tracker.sources.base import FrameSource
from tracker.sources.time_range import DEFAULT_RATE
from tracker.sources.video_file import VideoFileSource


class VideoSink:
    """Draws each result on its frame and encodes it. A video file as `source` provides the audio.

    With `live`, by default that of `source`, the file stays playable through a crash or a write error.
    """

    def __init__(
        self,
        path: Path,
        container_format: str,
        overlay: Overlay,
        source: FrameSource | None = None,
        live: bool | None = None,
    ) -> None:
        self._overlay = overlay
        self._file = source if isinstance(source, VideoFileSource) else None
        self._stack = ExitStack()
        rate = self._file.rate if self._file else Fraction(DEFAULT_RATE)
        is_live = bool(source and source.live) if live is None else live
        self._writer = self._stack.enter_context(VideoWriter(path, container_format, rate, is_live))
        self._audio: AudioRemuxer | None = None
        self._start_time: float | None = None

    def write(self, frame: Frame, result: Result) -> None:
        """Encode `frame` with the overlay of `result`. The frame is not modified."""
        if self._start_time is None:
            self._audio = self._open_audio(frame)
            self._start_time = frame.timestamp - (self._audio.lead_time if self._audio else 0.0)

        def draw_overlay(planes: list[Image], is_bt709: bool) -> None:
            self._overlay.draw_on_canvas(Canvas.from_yuv(planes, is_bt709), result)

        time = frame.timestamp - self._start_time
        self._writer.write_frame(frame.av_frame, time, frame.duration, draw_overlay)
        if self._audio:
            self._audio.write_until(time)

    def _open_audio(self, first_frame: Frame) -> AudioRemuxer | None:
        file = self._file
        if not file or file.time_range.fps or not file.path.is_file():  # retimed, or a pipe
            return None
        if audio := AudioRemuxer.open(file.path, file.origin, first_frame, self._writer.container):
            self._stack.callback(audio.close)
        return audio

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._stack.__exit__(error_type, error, traceback)
            return
        with self._stack:
            if self._audio and self._file:
                is_open_ended = self._file.time_range.end == math.inf
                self._audio.write_until(math.inf if is_open_ended else self._writer.end_time)
