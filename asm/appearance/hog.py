"""Descriptors of the gradients around a point, which the regression levels read."""

import numpy as np

from asm.arrays import Floats
from asm.jit import subkernel
from asm.sampling import clamp
from asm.simd import (
    broadcast8,
    broadcast16,
    load8,
    load16,
    multiply_add,
    reduce_sum,
    relu,
    store,
    vector_sqrt,
)

CHANNELS = 8
GRID = 4
MIN_CROP_SIDE = 18
DESCRIPTOR_LENGTH = GRID * GRID * CHANNELS
"""The length of a point's descriptor at one scale."""

_ANGLES = np.arange(CHANNELS) * 2 * np.pi / CHANNELS
_DIRECTIONS = np.concatenate([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
_SELECTIVITY = np.float32(0.6)  # a channel responds to gradients within 53 degrees of its own
_CONTRAST_FLOOR = np.float32(1000.0)  # keeps noise on a flat patch from being normalized into edges


@subkernel
def compute_hog_cells(crop: Floats) -> Floats:
    """(rows, columns, 8) edge strength by direction, per 2x2 pixels inside the crop's outermost ones."""
    if min(crop.shape) < MIN_CROP_SIDE:
        raise ValueError("the crop is too small to describe")
    rows, columns = crop.shape[0] // 2 - 1, crop.shape[1] // 2 - 1
    cells = np.empty((rows, columns, CHANNELS), np.float32)
    width = crop.shape[1]
    gradients = np.empty((2, 3, width), np.float32)
    cosines, sines = load8(_DIRECTIONS, 0), load8(_DIRECTIONS, CHANNELS)
    for row in range(rows):
        for half in range(2):
            for first in range(0, 2 * columns, 16):
                x = min(first, 2 * columns - 16)
                offset, target = (2 * row + half + 1) * width + x + 1, 3 * half * width + x
                gradient_x = load16(crop, offset + 1) - load16(crop, offset - 1)
                down = load16(crop, offset + width) - load16(crop, offset - width)
                store(gradients, target, gradient_x)
                store(gradients, target + width, down)
                store(
                    gradients,
                    target + 2 * width,
                    vector_sqrt(gradient_x * gradient_x + down * down) * broadcast16(-_SELECTIVITY),
                )
        for column in range(columns):
            cell = broadcast8(0.0)
            for pixel in range(4):
                half, x = pixel >> 1, 2 * column + (pixel & 1)
                projection = multiply_add(
                    broadcast8(gradients[half, 0, x]), cosines, broadcast8(gradients[half, 2, x])
                )
                cell = cell + relu(multiply_add(broadcast8(gradients[half, 1, x]), sines, projection))
            store(cells, (row * columns + column) * CHANNELS, cell)
    return cells


@subkernel
def blur_cells(cells: Floats, step: int) -> Floats:
    """Every `step`-th cell, summed with its neighbors by [1 2 1] both ways."""
    height, width, _ = cells.shape
    rows, columns = (height + step - 1) // step, (width + step - 1) // step
    blurred = np.empty((rows, columns, CHANNELS), np.float32)
    line = np.empty((width + 2) * CHANNELS, np.float32)
    two, stride = broadcast8(2.0), width * CHANNELS
    for row in range(rows):
        y = row * step
        above, below = max(y - 1, 0) * stride, min(y + 1, height - 1) * stride
        for offset in range(0, stride, CHANNELS):
            outer = load8(cells, above + offset) + load8(cells, below + offset)
            store(line, offset + CHANNELS, multiply_add(load8(cells, y * stride + offset), two, outer))
        store(line, 0, load8(line, CHANNELS))
        store(line, stride + CHANNELS, load8(line, stride))
        for column in range(columns):
            offset = column * step * CHANNELS
            outer = load8(line, offset) + load8(line, offset + 2 * CHANNELS)
            cell = multiply_add(load8(line, offset + CHANNELS), two, outer)
            store(blurred, (row * columns + column) * CHANNELS, cell)
    return blurred


@subkernel
def describe_point(cells: Floats, x: float, y: float, descriptors: Floats, first: int) -> None:
    """Sample a grid of every second cell around (x, y), given in cells, and normalize its contrast."""
    rows, columns, _ = cells.shape
    x, y = clamp(x, 0.0, float(columns)), clamp(y, 0.0, float(rows))
    right, down = x - int(x), y - int(y)
    weight_00, weight_01 = broadcast8((1 - down) * (1 - right)), broadcast8((1 - down) * right)
    weight_10, weight_11 = broadcast8(down * (1 - right)), broadcast8(down * right)
    stride, sums = columns * CHANNELS, broadcast8(0.0)
    for i in range(GRID):
        row = min(max(int(y) + 2 * i - GRID + 1, 0), rows - 2)
        for j in range(GRID):
            offset = row * stride + min(max(int(x) + 2 * j - GRID + 1, 0), columns - 2) * CHANNELS
            upper = multiply_add(load8(cells, offset), weight_00, load8(cells, offset + CHANNELS) * weight_01)
            lower = multiply_add(
                load8(cells, offset + stride), weight_10, load8(cells, offset + stride + CHANNELS) * weight_11
            )
            store(descriptors, first + (i * GRID + j) * CHANNELS, upper + lower)
            sums = sums + (upper + lower)
    gain = broadcast16(DESCRIPTOR_LENGTH / (_CONTRAST_FLOOR + reduce_sum(sums)))
    for offset in range(first, first + DESCRIPTOR_LENGTH, 16):
        store(descriptors, offset, vector_sqrt(load16(descriptors, offset) * gain))
