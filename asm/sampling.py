"""An image pyramid that is never built whole: each level is resampled only around the object."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from asm.arrays import Floats, Image
from asm.errors import InputError
from asm.geometry import Similarity
from asm.jit import kernel, subkernel
from asm.limits import check_frame_size
from asm.simd import gather_bytes, load16, multiply_add, prefetch, store

Layout = tuple[int, int, int, int]
"""Width, height, bytes per row and bytes per pixel of a flat image."""

_MAX_AVERAGED_ROWS = 4  # bounds the cost of a very large object
_ROWS_AHEAD = 4
_index = np.uintp  # an unsigned index needs no test for wrap-around, which would stop vectorisation


class ImageSampler:
    """One image, gray, BGR or BGRA, to be sampled at any scale and angle. Padded rows are not copied."""

    __slots__ = ("layout", "pixels", "scratch")

    def __init__(self, image: Image) -> None:
        is_image = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim >= 2
        if not is_image or image.shape[2:] not in ((), (1,), (3,), (4,)):
            actual = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise InputError(f"an image must be a uint8 array, gray (h, w) or BGR (h, w, 3), not {actual}")
        height, width = image.shape[:2]
        check_frame_size(width, height)
        channels = image.size // (width * height)
        stride = width * channels
        if image.flags.c_contiguous or not (image[0].flags.c_contiguous and image.strides[0] >= stride):
            self.pixels = image.ravel()
        else:
            stride = image.strides[0]
            self.pixels = as_strided(image, ((height - 1) * stride + width * channels,), (1,))
        self.pixels.flags.writeable = False  # one type for every caller, so kernels compile once
        self.layout: Layout = (width, height, stride, channels)
        self.scratch: dict[Any, Any] = {}
        """For a level to keep what it has computed from this image between passes."""

    def crop(self, to_image: Similarity, width: int, height: int) -> Floats:
        """(height, width) gray values from 0 to 255; `to_image` takes crop pixels to the image's."""
        crop = np.empty((height, width), np.float32)
        _fill_crop(self.pixels, self.layout, to_image, crop)
        return crop


@kernel
def _fill_crop(pixels: Image, layout: Layout, to_image: Similarity, crop: Floats) -> None:
    resample(pixels, layout, to_image, crop)


@subkernel
def resample(pixels: Image, layout: Layout, to_image: Similarity, crop: Floats) -> None:
    """Fill `crop`, averaging where it shrinks the image and repeating the edge outside it."""
    a, b, tx, ty = to_image
    rows, columns = crop.shape
    block = int(clamp(np.sqrt(a * a + b * b) + 0.25, 1.0, float(min(layout[0], layout[1]))))
    # From here on, coordinates count blocks. They keep to one grid, so a static image gives constant values.
    a, b, tx, ty = a / block, b / block, (tx + 0.5) / block - 0.5, (ty + 0.5) / block - 0.5
    left, right = _get_source_range(tx, a * columns, -b * rows, layout[0] // block)
    top, bottom = _get_source_range(ty, b * columns, a * rows, layout[1] // block)
    window = _downsample_area(pixels, layout, block, left, top, right - left + 1, bottom - top + 1)
    quads = _pack_neighbors(window)
    padded, stride = (columns + 15) & -16, np.int32(window.shape[1])
    offset, fractions_x, fractions_y = (
        np.empty(padded, np.uint32),
        np.empty(padded, np.float32),
        np.empty(padded, np.float32),
    )
    step_x, step_y = np.float32(a), np.float32(b)
    zero, last_x, last_y = np.float32(0), np.float32(right - left), np.float32(bottom - top)
    for row in range(rows):  # indices, then values: a look-up is quickest with its index in memory
        first_x, first_y = np.float32(tx - b * row - left), np.float32(ty + a * row - top)
        for column in range(padded):
            x = clamp(first_x + step_x * np.float32(np.int32(column)), zero, last_x)
            y = clamp(first_y + step_y * np.float32(np.int32(column)), zero, last_y)
            fractions_x[column], fractions_y[column] = (
                x - np.float32(np.int32(x)),
                y - np.float32(np.int32(y)),
            )
            offset[column] = np.int32(y) * stride + np.int32(x)
        for first in range(0, columns, 16):
            upper_left, upper_right, lower_left, lower_right = gather_bytes(quads, offset, first)
            upper = multiply_add(upper_right - upper_left, load16(fractions_x, first), upper_left)
            lower = multiply_add(lower_right - lower_left, load16(fractions_x, first), lower_left)
            values = multiply_add(lower - upper, load16(fractions_y, first), upper)
            if row * columns + first + 16 <= crop.size:  # the next row overwrites what spills into it
                store(crop, row * columns + first, values)
            else:
                store(fractions_y, first, values)
                for column in range(first, min(first + 16, columns)):
                    crop[row, column] = fractions_y[column]


@subkernel
def _pack_neighbors(window: Image) -> NDArray[np.uint32]:
    """Each pixel packed with its three neighbours to the right and below, so that one load reads all."""
    flat, stride = window.reshape(-1), _index(window.shape[1])
    quads = np.empty(len(flat) - window.shape[1] - 1, np.uint32)
    for k in range(len(quads)):
        below = _index(k) + stride
        quads[k] = flat[k] | flat[k + 1] << 8 | flat[below] << 16 | flat[below + _index(1)] << 24
    return quads


@subkernel
def clamp(value: Any, low: Any, high: Any) -> Any:
    """`value` within its bounds; NaN gives `low`, so the result is always safe as an index."""
    value = value if value > low else low
    return value if value < high else high


@subkernel
def _get_source_range(origin: float, along: float, fractions_x: float, length: int) -> tuple[int, int]:
    low = clamp(origin + min(along, 0.0) + min(fractions_x, 0.0), 0.0, length - 1.0)
    return int(low), int(clamp(origin + max(along, 0.0) + max(fractions_x, 0.0) + 1.0, low, length - 1.0))


@subkernel
def _downsample_area(
    pixels: Image, layout: Layout, block: int, left: int, top: int, columns: int, rows: int
) -> Image:
    """The mean gray of each block, with a padding row and column for interpolation to read."""
    _, _, stride, channels = layout
    needed, columns = (
        columns * block,
        (columns + 32) & -32,
    )  # full vectors avoid a slow scalar tail in each loop
    window = np.zeros((rows + 1, columns), np.uint8)
    count = columns * block
    sums, spans = np.empty(count, np.uint16), np.empty(count, np.uint32)
    averaged = min(block, _MAX_AVERAGED_ROWS)
    weight, half = np.float32(1.0 / (averaged * block)), np.float32(0.5)
    for row in range(rows):
        for x in range(count):
            sums[x] = 0
        for k in range(averaged):
            y = (top + row) * block + (2 * k + 1) * block // (2 * averaged)
            first = _index(y * stride + left * block * channels)
            length = min((needed + 31) & -32, (len(pixels) - int(np.intp(first))) // channels)
            ahead = np.intp(first) + (_ROWS_AHEAD // averaged) * block * stride
            for x in range(0, length * channels + 63, 64):  # short rows defeat the processor's own guess
                prefetch(pixels, ahead + x)
            if channels == 1:
                for x in range(length):
                    sums[x] += pixels[first + _index(x)]
            elif channels == 3:  # a constant step is what lets this loop vectorise
                for x in range(length):
                    sums[x] += _compute_luma(pixels, first + _index(3 * x))
            else:
                for x in range(length):
                    sums[x] += _compute_luma(pixels, first + _index(4 * x))
        if block == 1:
            for x in range(columns):
                window[row, x] = sums[x]
        elif block == 2:
            for x in range(columns):
                window[row, x] = (sums[_index(2 * x)] + sums[_index(2 * x + 1)] + 2) >> 2
        elif block == 3:
            for x in range(columns):
                three = sums[_index(3 * x)] + sums[_index(3 * x + 1)] + sums[_index(3 * x + 2)]
                window[row, x] = np.int32(weight * np.float32(np.int32(three)) + half)
        else:  # summing at every position, and keeping one in a block, is quicker than striding
            for x in range(count):
                spans[x] = sums[x]
            for k in range(1, block):
                for x in range(count - k):
                    spans[x] += sums[_index(x + k)]
            for x in range(columns):
                window[row, x] = np.int32(weight * np.float32(np.int32(spans[_index(block * x)])) + half)
    return window


@subkernel
def _compute_luma(pixels: Image, offset: np.uintp) -> np.uint16:
    blue, green, red = pixels[offset], pixels[offset + _index(1)], pixels[offset + _index(2)]
    return np.uint16(29 * blue + 150 * green + 77 * red + 128) >> 8
