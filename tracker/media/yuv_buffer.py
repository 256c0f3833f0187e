"""The YUV 4:2:0 frame that is drawn on and then encoded."""

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, VideoReformatter

from asm.arrays import Image
from tracker.media.display_transform import compute_fitted_size
from tracker.media.pixel_format import BT709, view_plane

PIXEL_FORMAT = "yuv420p"
BLACK = (16, 128, 128)
SDR_MATRICES = (BT709, 2, 5, 6)
"""H.273 codes of the matrices that are kept: BT.709, unspecified and the two of BT.601."""


class YuvBuffer:
    """A reusable limited-range frame with even dimensions.

    It takes the first frame's size and, where that is SDR YUV, its color space, so that loading is a copy.
    """

    def __init__(self, first_frame: av.VideoFrame) -> None:
        self._size = width, height = first_frame.width, first_frame.height
        self.av_frame = frame = av.VideoFrame(width + width % 2, height + height % 2, PIXEL_FORMAT)
        frame.color_range = ColorRange.MPEG
        pixel_format = first_frame.format
        is_yuv = not (pixel_format.is_rgb or pixel_format.has_palette)
        is_hdr = first_frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
        if is_yuv and first_frame.colorspace in SDR_MATRICES and not is_hdr:
            frame.colorspace = first_frame.colorspace
            frame.color_primaries, frame.color_trc = first_frame.color_primaries, first_frame.color_trc
        else:
            frame.colorspace = frame.color_primaries = frame.color_trc = BT709
        self.is_bt709 = frame.colorspace == BT709
        """Whether the matrix is BT.709; otherwise it is BT.601."""
        self._planes = [view_plane(plane) for plane in frame.planes]
        self._reformatter = VideoReformatter()

    def load(self, frame: av.VideoFrame) -> list[Image]:
        """Copy `frame` in, letterboxed if its size differs, and return the Y, U and V views of its area."""
        width, height = compute_fitted_size((frame.width, frame.height), self._size)
        if (width, height) != self._size:
            for plane, value in zip(self._planes, BLACK, strict=True):
                plane.fill(value)
        chroma_left, chroma_top = (self._size[0] - width) // 4, (self._size[1] - height) // 4
        views = []
        converted = self._convert_frame(frame, width, height)
        for source, plane, step in zip(converted.planes, self._planes, (2, 1, 1), strict=True):
            view = plane[step * chroma_top :, step * chroma_left :][: source.height, : source.width]
            np.copyto(view, view_plane(source))
            views.append(view)
        luma = self._planes[0]
        if self._size[0] % 2:
            luma[:, -1] = luma[:, -2]
        if self._size[1] % 2:
            luma[-1] = luma[-2]
        return views

    def _convert_frame(self, frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
        if (
            (frame.width, frame.height, frame.format.name) == (width, height, PIXEL_FORMAT)
            and frame.colorspace == self.av_frame.colorspace
            and frame.color_range != ColorRange.JPEG
            and frame.color_trc != ColorTrc.SMPTE2084
            and frame.planes[0].line_size > 0
        ):
            return frame
        tone_mapping_target = BT709 if frame.color_trc == ColorTrc.SMPTE2084 else None
        return self._reformatter.reformat(
            frame,
            width,
            height,
            PIXEL_FORMAT,
            dst_colorspace=Colorspace.ITU709 if self.is_bt709 else Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            dst_color_trc=tone_mapping_target,
            dst_color_primaries=tone_mapping_target,
            threads=1,
        )
