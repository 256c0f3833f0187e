"""Opening of media files, and selection of the video stream that a player would play."""

import os
import re
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from asm.errors import InputError
from asm.limits import MAX_FRAME_PIXELS, check_frame_size

AVI, MATROSKA, MP4 = "avi", "matroska,webm", "mov,mp4,m4a,3gp,3g2,mj2"
"""Names of FFmpeg's demuxers."""
RAW_JPEG_FORMATS = ("mjpeg", "jpeg_pipe")
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""Demuxers that render a text file as video."""
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
MAX_CODEC_THREADS = 6
MIN_FRAME_COUNT_RATIO = 0.1
"""A stream with at most this fraction of the longest stream's frames holds stills, as in a motion photo."""

_STILL_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails


def get_codec_thread_count() -> int:
    """Return the thread count for one decoder or encoder. Each thread holds its own frames."""
    return min((os.process_cpu_count() or 1) + 1, MAX_CODEC_THREADS)


def open_container(path: Path) -> InputContainer:
    """Open a media file. For use inside `prefix_errors_with_path`."""
    if path.is_file() and not path.stat().st_size:
        raise InputError("the file is empty")
    try:
        # PyAV would parse a str that contains a colon as a URL.
        return av.open(path, options=DECODER_OPTIONS | {"pattern_type": "none"})
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError | PermissionError | MemoryError):
            raise
        if path.is_file() and _has_mp4_signature(path):
            raise InputError("the MP4 index is missing or corrupt, as in a truncated recording") from None
        raise InputError("not a video file, or too corrupt to open") from None


def has_timestamps(container: InputContainer) -> bool:
    """Return False for formats such as raw H.264 and Motion JPEG, whose times FFmpeg synthesizes."""
    return not (
        container.format.flags & Flags.no_timestamps.value or container.format.name in RAW_JPEG_FORMATS
    )


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the default stream if one is marked, else the largest; never cover art or a still."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _STILL_DISPOSITIONS]
    if not streams or container.format.name in TEXT_FORMATS:
        raise InputError("there is no video stream")
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise InputError("FFmpeg has no decoder for the video stream's codec")
    max_still_count = max(1, MIN_FRAME_COUNT_RATIO * max(map(_estimate_frame_count, streams)))

    def get_priority(stream: av.VideoStream) -> tuple[bool, bool, int]:
        is_still = 0 < _estimate_frame_count(stream) <= max_still_count
        codec = stream.codec_context
        return not is_still, bool(stream.disposition & Disposition.default), codec.width * codec.height

    stream = max(streams, key=get_priority)
    if stream.codec_context.width:
        check_frame_size(stream.codec_context.width, stream.codec_context.height)
    stream.codec_context.options = dict(DECODER_OPTIONS)
    return stream


def _estimate_frame_count(stream: av.VideoStream) -> int:
    """Return 0 if the count is unknown. Matroska states a stream's duration only in a tag."""
    tag = re.fullmatch(r"(\d{1,6}):(\d\d):(\d\d\.\d+)", stream.metadata.get("DURATION", ""))
    seconds = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) if tag else 0.0
    return stream.frames or round(seconds * float(stream.average_rate or 0))


def _has_mp4_signature(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ftyp"
