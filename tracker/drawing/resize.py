"""Scaling of a frame to its display size, so that the overlay is drawn at full sharpness."""

from asm.arrays import Image
from tracker.media.display_transform import compute_fitted_size
from tracker.media.frame import Frame
from tracker.media.pixel_format import convert_to_bgr


def resize_to_fit(frame: Frame, width: int, height: int) -> Image:
    """Return a new BGR image with the frame's aspect ratio, as large as fits in `width` by `height`."""
    av_frame = frame.av_frame
    return convert_to_bgr(av_frame, compute_fitted_size((av_frame.width, av_frame.height), (width, height)))
