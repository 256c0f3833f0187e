"""Array types, and the conversion between image layouts."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
"""(n, 2) x and y in pixels, with (0, 0) at the center of the top-left pixel."""
Image = NDArray[np.uint8]
"""(height, width) grayscale, or (height, width, 3) BGR."""
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def as_bgr(image: Image) -> Image:
    """Return a grayscale, BGR or BGRA image as contiguous BGR."""
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3)))
