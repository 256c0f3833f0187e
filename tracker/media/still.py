"""Decoding of an encoded image as a frame, for image sequences and for frames that clients send."""

import threading
from contextlib import suppress
from typing import cast

import av

from asm.errors import InputError
from asm.formats.images import decode_image, read_image_size
from asm.limits import MAX_FRAME_PIXELS, check_frame_size
from tracker.media.display_transform import DisplayTransform
from tracker.media.frame import Frame

JPEG_SIGNATURE = b"\xff\xd8\xff"
HEADER_KEY_SIZE = 177
"""Bytes up to the image size in a JFIF file. A decoder keeps state, such as color transforms."""


_decoders = threading.local()


def decode_frame(content: bytes, number: int, timestamp: float, max_pixels: int = MAX_FRAME_PIXELS) -> Frame:
    """Decode an image file's bytes, applying its EXIF orientation. This is thread-safe.

    Raise InputError if the image is invalid or has more than `max_pixels`; a much larger one is not decoded.
    """
    if content.startswith(JPEG_SIGNATURE) and (av_frame := _decode_jpeg(content, max_pixels)):
        _check_size(av_frame.width, av_frame.height, max_pixels)
        transform: DisplayTransform[None] = DisplayTransform()
        return Frame(number, timestamp, (transform.push(av_frame, None) or transform.flush())[0][0])
    _check_size(*read_image_size(content), max_pixels)
    return Frame.from_array(number, timestamp, decode_image(content, colour=True))


def _check_size(width: int, height: int, max_pixels: int) -> None:
    check_frame_size(width, height)
    if width * height > max_pixels:
        raise InputError(f"the image must have at most {max_pixels:,} px, got {width}x{height}")


def _decode_jpeg(content: bytes, max_pixels: int) -> av.VideoFrame | None:
    """FFmpeg keeps the YUV planes, so the luma needs no conversion and equals that of Motion JPEG video."""
    # The thread's decoder is reused only after a success, and only for the same limit and JPEG header.
    key = max_pixels, content[:HEADER_KEY_SIZE]
    previous_key, decoder = vars(_decoders).pop("entry", (None, None))
    if key != previous_key:
        decoder = av.CodecContext.create("mjpeg", "r")
        # FFmpeg applies its limit to the padded size.
        decoder.thread_count, decoder.options = (
            1,
            {"err_detect": "explode", "max_pixels": str(2 * max_pixels)},
        )
    with suppress(av.FFmpegError):
        for frame in decoder.decode(av.Packet(content)):
            _decoders.entry = key, decoder
            return cast(av.VideoFrame, frame)
    return None
