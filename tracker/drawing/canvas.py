"""Antialiased drawing on the three planes of a BGR or a YUV 4:2:0 image."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, cast

import numpy as np
lazy import cv2

from asm.arrays import Image, Indices, Points
from asm.jit import kernel

type Color = tuple[int, int, int]
"""Blue, green and red, from 0 to 255."""

BT601_WEIGHTS, BT709_WEIGHTS = (0.114, 0.587, 0.299), (0.0722, 0.7152, 0.2126)
"""The contributions of blue, green and red to luma."""
FONT_SCALE_PER_PIXEL = 1 / 36
MAX_COORDINATE = 1e6


class Canvas:
    """Coordinates are pixels of the full-resolution plane, with (0, 0) the center of the top-left pixel.

    Only the pixels that a primitive covers are read or written.
    """

    def __init__(self, planes: Sequence[Image], luma_weights: tuple[float, ...] | None) -> None:
        self.height, self.width = planes[0].shape
        self.planes = planes
        self._luma_weights = luma_weights
        self._steps = (1, 2, 2) if luma_weights else (1, 1, 1)

    @classmethod
    def from_bgr(cls, image: Image) -> Canvas:
        """Wrap a (height, width, 3) array."""
        return cls([image[..., channel] for channel in range(3)], None)

    @classmethod
    def from_yuv(cls, planes: Sequence[Image], is_bt709: bool) -> Canvas:
        """Wrap limited-range Y, U and V planes. The matrix is BT.709 or BT.601."""
        return cls(planes, BT709_WEIGHTS if is_bt709 else BT601_WEIGHTS)

    def draw_segments(
        self, points: Points, edges: Indices, radius: float, color: Color, opacity: float = 1.0
    ) -> None:
        """Draw a line with round ends for each pair of indices in `edges`. Equal indices give a disk.

        Segments with a non-finite end or an index out of range are skipped.
        """
        for plane, step, value in zip(
            self.planes, self._steps, _convert_color(color, self._luma_weights), strict=True
        ):
            _blend_segments(plane, step, points, edges, float(radius), value, opacity)

    def draw_text(self, text: str, left: int, baseline: int, size: int, color: Color) -> None:
        """Draw one line of text that is `size` pixels high."""
        mask = _render_text(text, size)
        for plane, step, value in zip(
            self.planes, self._steps, _convert_color(color, self._luma_weights), strict=True
        ):
            _blend_mask(plane, step, mask, left, baseline - size, value)

    def darken_rectangle(self, left: int, top: int, right: int, bottom: int) -> None:
        """Reduce a rectangle to a quarter of its brightness."""
        for plane, step, black in zip(
            self.planes, self._steps, _convert_color((0, 0, 0), self._luma_weights), strict=True
        ):
            rows, columns = (
                slice(max(low, 0) // step, max(high, 0) // step)
                for low, high in ((top, bottom), (left, right))
            )
            region = plane[rows, columns]
            region >>= 2
            region += round(0.75 * black)


def measure_text(text: str, size: int) -> int:
    """Return the width of `text` in pixels."""
    return _render_text(text, size).shape[1]


@cache
def load_kernels() -> None:
    """Load or compile the kernels now, so that the first frame of a live source is not delayed."""
    canvas = Canvas.from_bgr(np.zeros((2, 2, 3), np.uint8))
    canvas.draw_segments(np.zeros((1, 2)), np.zeros((1, 2), np.int64), 1.0, (0, 0, 0))
    _blend_mask(canvas.planes[0], 1, np.zeros((1, 1), np.uint8), 0, 0, 0.0)
    for dispatcher in (_blend_segments, _blend_mask):
        # Contiguous planes then reuse the code for strided ones, instead of compiling in mid-recording.
        cast(Any, dispatcher).disable_compile()


@cache
def _convert_color(color: Color, luma_weights: tuple[float, ...] | None) -> tuple[float, ...]:
    if luma_weights is None:
        return tuple(map(float, color))
    luma = math.sumprod(color, luma_weights)
    blue, red = ((color[index] - luma) / (2 - 2 * luma_weights[index]) for index in (0, 2))
    return 16 + luma * 219 / 255, 128 + blue * 224 / 255, 128 + red * 224 / 255


@lru_cache(maxsize=1024)
def _render_text(text: str, size: int) -> Image:
    """Return the coverage of `text`, with its baseline at row `size`."""
    font, scale, thickness = cv2.FONT_HERSHEY_SIMPLEX, size * FONT_SCALE_PER_PIXEL, 1 + size // 30
    mask = np.zeros((size + size // 3, cv2.getTextSize(text, font, scale, thickness)[0][0] + 1), np.uint8)
    cv2.putText(mask, text, (0, size), font, scale, (255,), thickness, cv2.LINE_AA)
    return mask


@kernel
def _blend_segments(
    plane: Image, step: int, points: Points, edges: Indices, radius: float, value: float, opacity: float
) -> None:
    """`step` is the plane's subsampling factor. Coverage falls linearly over one pixel at the edge."""
    height, width = plane.shape
    extent = radius / step + 0.5
    peak_opacity = opacity * min(1.0, 2 * radius / step)  # a line thinner than a pixel is fainter
    extent = max(extent, 1.0)
    for edge in range(len(edges)):
        first, second = edges[edge, 0], edges[edge, 1]
        if not (0 <= first < len(points) and 0 <= second < len(points)):
            continue
        x0, y0 = (points[first, 0] + 0.5) / step - 0.5, (points[first, 1] + 0.5) / step - 0.5
        dx = (points[second, 0] - points[first, 0]) / step
        dy = (points[second, 1] - points[first, 1]) / step
        if not abs(x0) + abs(y0) + abs(dx) + abs(dy) < MAX_COORDINATE:
            continue
        squared_length = dx * dx + dy * dy + 1e-12
        # A slanted line covers only this far on either side of its center in each row.
        half_width = extent * math.sqrt(squared_length) / abs(dy) if abs(dy) > 1e-3 else 2 * MAX_COORDINATE
        slope = dx / dy if abs(dy) > 1e-3 else 0.0
        for y in range(
            max(0, int(y0 + min(dy, 0.0) - extent + 1)), min(height, int(y0 + max(dy, 0.0) + extent + 1))
        ):
            center = x0 + slope * (y - y0)
            left = max(x0 + min(dx, 0.0) - extent, center - half_width)
            right = min(x0 + max(dx, 0.0) + extent, center + half_width)
            for x in range(max(0, int(left + 1)), min(width, int(right + 1))):
                fraction = min(1.0, max(0.0, ((x - x0) * dx + (y - y0) * dy) / squared_length))
                offset_x, offset_y = x - x0 - fraction * dx, y - y0 - fraction * dy
                coverage = min(1.0, extent - math.sqrt(offset_x * offset_x + offset_y * offset_y))
                if coverage > 0:
                    plane[y, x] = int(plane[y, x] + (value - plane[y, x]) * coverage * peak_opacity + 0.5)


@kernel
def _blend_mask(plane: Image, step: int, mask: Image, left: int, top: int, value: float) -> None:
    """A subsampled pixel is blended once for each of its mask values, with a reduced weight."""
    height, width = plane.shape
    for row in range(max(0, -top), min(mask.shape[0], height * step - top)):
        for column in range(max(0, -left), min(mask.shape[1], width * step - left)):
            if mask[row, column]:
                y, x = (top + row) // step, (left + column) // step
                coverage = mask[row, column] / (255.0 * (step * step + 1) / 2)
                plane[y, x] = int(plane[y, x] + (value - plane[y, x]) * coverage + 0.5)
