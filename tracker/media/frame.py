"""A decoded frame with its number and timestamp."""

import time
from dataclasses import dataclass, field

import av
import numpy as np

from asm.arrays import Image
from tracker.media.pixel_format import convert_to_bgr, convert_to_gray


@dataclass(slots=True, eq=False)
class Frame:
    """One frame of a source, in the orientation and aspect ratio that a player displays."""

    number: int
    """Counted from 1."""
    timestamp: float
    """Seconds of media time since the first frame."""
    av_frame: av.VideoFrame
    """The pixels, in any pixel format."""
    arrival: float = field(default_factory=time.perf_counter)
    """The value of `time.perf_counter` when the frame was received."""
    duration: float = 0.0
    """Seconds of display time, or 0 if the source does not state it."""
    gray: Image = field(init=False, repr=False)
    """The (height, width) grayscale image. For 8-bit YUV it is a view of the luma plane: do not modify it."""

    def __post_init__(self) -> None:
        self.gray = convert_to_gray(self.av_frame)

    @classmethod
    def from_array(cls, number: int, timestamp: float, image: Image) -> Frame:
        """Create a frame from a copy of a grayscale or BGR image."""
        pixel_format = "gray" if image.ndim == 2 else "bgr24"
        return cls(number, timestamp, av.VideoFrame.from_ndarray(np.ascontiguousarray(image), pixel_format))

    def colour(self) -> Image:
        """Return a new BGR image, which the caller may modify."""
        return convert_to_bgr(self.av_frame)
