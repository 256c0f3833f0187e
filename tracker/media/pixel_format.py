"""Conversion of decoded frames to arrays."""

import threading
from typing import cast

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorTrc, VideoReformatter

from asm.arrays import Image

LUMA_FORMATS = frozenset(
    [
        f"yuv{variant}{subsampling}p"
        for variant in ("", "j", "a")
        for subsampling in (410, 411, 420, 422, 440, 444)
    ]
    + ["gray", "nv12", "nv21", "nv16"]
)
"""Pixel formats whose first plane is an 8-bit grayscale image."""
BT709 = 1
"""The ITU-T H.273 code of BT.709's matrix, primaries and transfer function."""


class _ThreadLocalReformatters(threading.local):
    """A reformatter costs more to initialize than to run, and is not thread-safe."""

    def __init__(self) -> None:
        self.gray = VideoReformatter()
        self.bgr = VideoReformatter()


_reformatters = _ThreadLocalReformatters()


def view_plane(plane: VideoPlane) -> Image:
    """Return an 8-bit plane as a (height, width) array, without a copy."""
    return np.ndarray((plane.height, plane.width), np.uint8, cast(bytes, plane), 0, (plane.line_size, 1))


def convert_to_gray(frame: av.VideoFrame) -> Image:
    """Return the frame's luma, as a view if the pixel format allows one."""
    if frame.format.name in LUMA_FORMATS and (plane := VideoPlane(frame, 0)).line_size > 0:
        return view_plane(plane)
    return view_plane(_reformatters.gray.reformat(frame, format="gray", threads=1).planes[0])


def convert_to_bgr(frame: av.VideoFrame, size: tuple[int, int] | None = None) -> Image:
    """Return a new BGR image, scaled to `size` (width, height) if given.

    PQ HDR is tone-mapped to BT.709. HLG needs no conversion, since it is designed for SDR displays too.
    """
    target = BT709 if frame.color_trc == ColorTrc.SMPTE2084 else None
    width, height = size or (None, None)
    converted = _reformatters.bgr.reformat(
        frame, width, height, "bgr24", dst_color_trc=target, dst_color_primaries=target, threads=1
    )
    image = cast(Image, converted.to_ndarray())
    return image.copy() if converted is frame else np.ascontiguousarray(image)
