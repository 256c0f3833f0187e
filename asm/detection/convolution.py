"""The layers of the trained detector. Feature maps are (rows, columns, channels) inside a border of zeros."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Floats, Indices
from asm.jit import kernel, subkernel
from asm.simd import accumulate_pairs, broadcast16, convert_sums, load16, multiply_add, store_int16
from asm.validation import require, require_array, require_range

LANES = 16
ACTIVATION_SCALE = 256
"""Activations are int16, in steps of 1 / ACTIVATION_SCALE."""
_MAX_WEIGHT = 2047
_CONTRAST_RADIUS = 3  # of the box over which contrast is normalized


@dataclass(frozen=True, eq=False)
class Conv2d:
    weights: Floats
    """(side, side, inputs, outputs), the outputs a multiple of 16."""
    bias: Floats
    stride: int

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float32, (None,) * 4)
        side, other_side, _, outputs = self.weights.shape
        require(
            side == other_side and side in (1, 3, 4),
            f"the kernel must be square with side 1, 3 or 4, got {side}x{other_side}",
        )
        require(
            0 < outputs <= 256 and outputs % LANES == 0,
            f"the channel count must be a multiple of {LANES} up to 256, got {outputs}",
        )
        require_array("bias", self.bias, np.float32, (outputs,))
        require_range("stride", self.stride, 1, 2)


def pack_convolutions(layers: Sequence[Conv2d]) -> tuple[NDArray[np.int16], Floats, Indices]:
    """The last three arguments of `run_layers`. Integer products are twice as fast as float32 ones."""
    weights, affine, sizes = [], [], []
    for layer in layers:
        side, _, _, outputs = layer.weights.shape
        scales = np.maximum(np.abs(layer.weights).max(axis=(0, 1, 2)), 1e-12) / _MAX_WEIGHT
        rows = np.rint(layer.weights / scales).reshape(side, -1, outputs)
        pairs = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2), (0, 0))).reshape(
            side, -1, 2, outputs // LANES, LANES
        )
        weights.append(pairs.transpose(3, 0, 1, 4, 2).ravel())
        affine += [scales, layer.bias * ACTIVATION_SCALE + 0.5]
        sizes.append((side, layer.stride, pairs.shape[1], outputs))
    return (
        np.concatenate(weights).astype(np.int16),
        np.concatenate(affine).astype(np.float32),
        np.array(sizes, np.int64),
    )


@kernel
def normalize_contrast(gray: Floats, floor: float) -> Floats:
    return _normalize_contrast(gray, floor)


@subkernel
def _normalize_contrast(gray: Floats, floor: float) -> Floats:
    """A one-channel feature map: each pixel less its surroundings, over their mean contrast plus `floor`."""
    rows, columns = gray.shape
    detail, size = _compute_box_mean(gray), np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            detail[y, x] = gray[y, x] - detail[y, x]
            size[y, x] = abs(detail[y, x])
    contrast = _compute_box_mean(size)
    features = np.zeros((rows + 2, columns + 2), np.float32)
    for y in range(rows):
        for x in range(columns):
            features[y + 1, x + 1] = detail[y, x] / (contrast[y, x] + np.float32(floor))
    return features.reshape((rows + 2, columns + 2, 1))


@subkernel
def _compute_box_mean(values: Floats) -> Floats:
    rows, columns = values.shape
    side = 2 * _CONTRAST_RADIUS + 1
    means, line = np.empty((rows, columns), np.float32), np.empty(columns + 2 * _CONTRAST_RADIUS, np.float32)
    for y in range(rows):
        for x in range(len(line)):
            line[x] = 0
        for k in range(side):
            row = min(max(y + k - _CONTRAST_RADIUS, 0), rows - 1)
            for x in range(columns):
                line[x + _CONTRAST_RADIUS] += values[row, x]
        for k in range(_CONTRAST_RADIUS):
            line[k], line[columns + _CONTRAST_RADIUS + k] = (
                line[_CONTRAST_RADIUS],
                line[columns + _CONTRAST_RADIUS - 1],
            )
        for x in range(columns):
            total = np.float32(0)
            for k in range(side):
                total += line[x + k]
            means[y, x] = total / np.float32(side * side)
    return means


@kernel
def run_layers(
    gray: Floats, floor: float, weights: NDArray[np.int16], affine: Floats, sizes: Indices
) -> NDArray[np.int16]:
    """The last layer's outputs, in steps of 1 / ACTIVATION_SCALE, inside a border of one cell."""
    features = _quantize_features(_normalize_contrast(gray, floor))
    weight_offset = affine_offset = 0
    for index in range(len(sizes)):
        side, stride, pair_count, outputs = sizes[index, 0], sizes[index, 1], sizes[index, 2], sizes[index, 3]
        low = np.float32(0 if index < len(sizes) - 1 else -32767)  # a lower bound of 0 is the ReLU
        features = _convolve(
            features, weights[weight_offset:], affine[affine_offset:], side, stride, pair_count, outputs, low
        )
        weight_offset, affine_offset = (
            weight_offset + side * pair_count * 2 * outputs,
            affine_offset + 2 * outputs,
        )
    return features


@subkernel
def _quantize_features(values: Floats) -> NDArray[np.int16]:
    source = values.reshape(-1)
    flat = np.zeros(len(source) + 1, np.int16)  # a pair may read one value beyond the last cell
    for index in range(len(source)):
        flat[index] = np.int32(source[index] * np.float32(ACTIVATION_SCALE))
    return flat[:-1].reshape(values.shape)


@subkernel
def _convolve(
    features: NDArray[np.int16],
    weights: NDArray[np.int16],
    affine: Floats,
    side: int,
    stride: int,
    pair_count: int,
    outputs: int,
    low: np.float32,
) -> NDArray[np.int16]:
    height, width, inputs = features.shape
    skipped = 1 if side == 1 else 0  # a single cell needs no border
    rows, columns = (height - 2 * skipped - side) // stride + 1, (width - 2 * skipped - side) // stride + 1
    result = np.zeros((rows + 2, columns + 2, outputs), np.int16)
    reads, writes = np.empty(6, np.intp), np.empty(6, np.intp)
    row = column = 0
    for _ in range(0, rows * columns, 6):  # the sums of six cells are as many as AVX2 has registers for
        for k in range(6):
            reads[k] = ((row * stride + skipped) * width + column * stride + skipped) * inputs
            writes[k] = ((row + 1) * (columns + 2) + column + 1) * outputs
            if column + 1 < columns:
                column += 1
            elif row + 1 < rows:
                row, column = row + 1, 0
        r0, r1, r2, r3, r4, r5, block = reads[0], reads[1], reads[2], reads[3], reads[4], reads[5], 0
        for first in range(0, outputs, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = broadcast16(0.0)
            for y in range(side):
                for pair in range(pair_count):
                    offset = y * width * inputs + 2 * pair
                    s0 = accumulate_pairs(s0, weights, block, features, r0 + offset)
                    s1 = accumulate_pairs(s1, weights, block, features, r1 + offset)
                    s2 = accumulate_pairs(s2, weights, block, features, r2 + offset)
                    s3 = accumulate_pairs(s3, weights, block, features, r3 + offset)
                    s4 = accumulate_pairs(s4, weights, block, features, r4 + offset)
                    s5 = accumulate_pairs(s5, weights, block, features, r5 + offset)
                    block += 2 * LANES
            scale, bias = load16(affine, first), load16(affine, outputs + first)
            store_int16(result, writes[0] + first, multiply_add(convert_sums(s0), scale, bias), low)
            store_int16(result, writes[1] + first, multiply_add(convert_sums(s1), scale, bias), low)
            store_int16(result, writes[2] + first, multiply_add(convert_sums(s2), scale, bias), low)
            store_int16(result, writes[3] + first, multiply_add(convert_sums(s3), scale, bias), low)
            store_int16(result, writes[4] + first, multiply_add(convert_sums(s4), scale, bias), low)
            store_int16(result, writes[5] + first, multiply_add(convert_sums(s5), scale, bias), low)
    return result
