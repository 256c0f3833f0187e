"""Fully connected layers with 8-bit weights, which are a quarter as much to store and to fetch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Floats, Indices
from asm.jit import subkernel
from asm.simd import broadcast16, load16, multiply_add, relu, store, weighted_sums
from asm.validation import require, require_array

LANES = 16
Network = tuple[NDArray[np.int8], Floats, Indices]


@dataclass(frozen=True, eq=False)
class QuantizedLinear:
    """Given several times its inputs, a layer splits them and its outputs into as many separate groups."""

    weights: NDArray[np.int8]
    """(outputs / 16, inputs, 16), the inputs a multiple of 4."""
    scales: Floats
    bias: Floats

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.int8, (None, None, LANES))
        require(
            self.weights.size and self.inputs % 4 == 0,
            f"the input count must be a multiple of 4, got {self.inputs}",
        )
        require_array("scales", self.scales, np.float32, (self.outputs,))
        require_array("bias", self.bias, np.float32, (self.outputs,))

    @classmethod
    def quantize(cls, weights: Floats, bias: Floats) -> QuantizedLinear:
        """From (outputs, inputs) weights; the outputs are padded to a multiple of 16."""
        padding = (0, -len(bias) % LANES)
        weights, bias = np.pad(weights, (padding, (0, 0))), np.pad(bias, padding)
        scales = np.maximum(np.abs(weights).max(axis=1), 1e-12) / 127
        blocks = np.rint(weights / scales[:, None]).reshape(-1, LANES, weights.shape[1]).transpose(0, 2, 1)
        return cls(np.ascontiguousarray(blocks, np.int8), scales.astype(np.float32), bias.astype(np.float32))

    @property
    def inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def outputs(self) -> int:
        return len(self.weights) * LANES


def pack_layers(layers: Sequence[QuantizedLinear]) -> Network:
    """All layers in three arrays, since each argument of a kernel costs time on every call."""
    return (
        np.concatenate([_interleave_pairs(layer.weights) for layer in layers]),
        np.concatenate([part for layer in layers for part in (layer.scales, layer.bias)]),
        np.array([(layer.inputs, layer.outputs) for layer in layers], np.int64),
    )


def _interleave_pairs(weights: NDArray[np.int8]) -> NDArray[np.int8]:
    """(pairs, 2, 16) to (pairs, 16, 2), by arithmetic: a transposed copy of bytes is far slower."""
    pairs = weights.view(np.uint8).reshape(-1, 2, LANES)
    return (pairs[:, 0] | pairs[:, 1].astype(np.uint16) << 8).astype("<u2", copy=False).view(np.int8).ravel()


@subkernel
def run_network(
    weights: NDArray[np.int8], affine: Floats, sizes: Indices, values: Floats, context: Floats
) -> Floats:
    """Layers with ReLU between them, in which all but the first also read `context`."""
    offset = first_scale = 0
    for depth in range(len(sizes)):
        inputs, count = sizes[depth, 0], sizes[depth, 1]
        outputs = np.empty(count + len(context), np.float32)
        group_size = count // (len(values) // inputs)
        steps, unit = _quantize_int16(values, min(2**15 - 1, 2**24 // inputs))  # no sum can overflow 32 bits
        for output in range(0, count, LANES):
            sums = weighted_sums(weights, offset, steps, output // group_size * inputs, inputs // 2)
            offset += inputs * LANES
            scale, bias = load16(affine, first_scale + output), load16(affine, first_scale + count + output)
            result = multiply_add(sums * broadcast16(unit), scale, bias)
            store(outputs, output, relu(result) if depth < len(sizes) - 1 else result)
        for k in range(len(context)):
            outputs[count + k] = context[k]
        values, first_scale = outputs, first_scale + 2 * count
    return values


@subkernel
def _quantize_int16(values: Floats, max_step: int) -> tuple[NDArray[np.int16], np.float32]:
    """The values as integer multiples of a unit, the largest being `max_step` of them; and that unit."""
    bits, largest = values.view(np.int32), np.int32(0)
    for j in range(len(bits)):  # floats order as their bits do, and this loop vectorises
        largest = max(largest, np.int32(bits[j] & np.int32(0x7FFFFFFF)))
    unit = np.float32(np.int32(largest).view(np.float32) / max_step + 1e-30)
    steps, gain = np.empty(len(values), np.int16), np.float32(1) / unit
    for j in range(len(values)):
        steps[j] = np.int32(np.rint(values[j] * gain))
    return steps, unit
