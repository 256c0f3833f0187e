"""Finds the blocks of a frame whose content the detector has not scanned yet.

As in a video encoder, a block is skipped if it is flat, or if it matches a displaced block of the reference
thumbnail. A static block keeps the reference's pixels, so that a slow change accumulates until it counts.
"""

import math

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Floats, Indices
from asm.geometry import Box
from asm.jit import kernel, subkernel
from asm.sampling import ImageSampler
from asm.simd import broadcast8, load8, multiply_add, reduce_sum

BLOCK_SIZE = 8
"""Thumbnail pixels: a row of a block is one SIMD vector."""
_INVALID = -1e4  # a reference value that matches nothing
_NOISE_FLOOR, _RELATIVE_NOISE_FLOOR = 1.0, 0.04  # gray levels, and a fraction of the block's mean
_MAX_RESIDUAL_FRACTION = 0.2  # of the block's variance
_PREDICTOR_COUNT, _DESCENT_STEP_COUNT, _RANDOM_PROBE_COUNT = 4, 8, 14
_MAX_PROBE_RADIUS = 256  # half pixels of the thumbnail
_index = np.uintp


class ChangeMask:
    """Divides a frame of `width` by `height` pixels into blocks of `block_size` pixels."""

    def __init__(self, width: int, height: int, block_size: int) -> None:
        self.block_size = block_size
        self.row_count, self.column_count = math.ceil(height / block_size), math.ceil(width / block_size)
        shape = self.row_count * BLOCK_SIZE, self.column_count * BLOCK_SIZE
        self._reference, self._next_reference = np.full((2, *shape), _INVALID, np.float32)
        self._vectors = np.zeros((self.row_count + 2, self.column_count + 2, 2), np.int64)

    def start_pass(self) -> None:
        """Make the blocks that were compared so far the reference."""
        self._reference[:] = self._next_reference

    def find_changed_blocks(self, sampler: ImageSampler, rows: slice, columns: slice) -> NDArray[np.bool_]:
        """Compare a range of blocks with the reference. The caller must scan those that changed."""
        scale = self.block_size / BLOCK_SIZE
        x, y = (span.start * self.block_size + (scale - 1) / 2 for span in (columns, rows))
        width, height = (BLOCK_SIZE * (span.stop - span.start) for span in (columns, rows))
        thumbnail = sampler.crop((scale, 0.0, x, y), width, height)
        return _match_blocks(
            thumbnail, self._reference, self._next_reference, self._vectors, rows.start, columns.start
        )

    def invalidate_box(self, box: Box) -> None:
        """Make `box` count as changed in the next comparison."""
        region = get_covering_slices(box, self.block_size / BLOCK_SIZE)
        self._reference[region] = self._next_reference[region] = _INVALID


def get_covering_slices(box: Box, cell_size: float) -> tuple[slice, slice]:
    """Return the rows and columns of a grid that `box` overlaps."""
    rows, columns = (
        slice(max(int(start / cell_size), 0), max(math.ceil((start + length) / cell_size), 0))
        for start, length in ((box.y, box.height), (box.x, box.width))
    )
    return rows, columns


@kernel
def _match_blocks(
    thumbnail: Floats, reference: Floats, next_reference: Floats, vectors: Indices, top: int, left: int
) -> NDArray[np.bool_]:
    """PatchMatch, forward and then backward. `vectors` holds the last displacements, with a border."""
    row_count, column_count = thumbnail.shape[0] // BLOCK_SIZE, thumbnail.shape[1] // BLOCK_SIZE
    block_count = row_count * column_count
    is_changed = np.ones((row_count, column_count), np.bool_)
    block = np.empty((BLOCK_SIZE, BLOCK_SIZE), np.float32)
    for step in range(2 * block_count):
        index, direction = (step, 1) if step < block_count else (2 * block_count - 1 - step, -1)
        row, column = index // column_count, index % column_count
        if not is_changed[row, column]:
            continue
        total = square_total = np.float32(0)
        for y in range(BLOCK_SIZE):
            for x in range(BLOCK_SIZE):
                value = block[y, x] = thumbnail[_index(row * BLOCK_SIZE + y), _index(column * BLOCK_SIZE + x)]
                total, square_total = total + value, square_total + value * value
        energy = square_total - total * total / block.size
        noise_energy = block.size * (_NOISE_FLOOR + _RELATIVE_NOISE_FLOOR * total / block.size) ** 2
        i, j, is_static = top + row + 1, left + column + 1, False
        if energy < noise_energy:
            is_changed[row, column] = False
            vectors[i, j, 0], vectors[i, j, 1] = vectors[i, j - 1, 0], vectors[i, j - 1, 1]
        else:
            max_residual = float(noise_energy + _MAX_RESIDUAL_FRACTION * energy)
            if _search_block(block, reference, vectors, i, j, direction, max_residual) < max_residual:
                is_changed[row, column] = False
                is_static = vectors[i, j, 0] == 0 and vectors[i, j, 1] == 0
        for y in range(BLOCK_SIZE):
            for x in range(BLOCK_SIZE):
                position = _index((i - 1) * BLOCK_SIZE + y), _index((j - 1) * BLOCK_SIZE + x)
                next_reference[position] = reference[position] if is_static else block[y, x]
    return is_changed


@subkernel
def _search_block(
    block: Floats, reference: Floats, vectors: Indices, i: int, j: int, direction: int, max_residual: float
) -> float:
    """Set `vectors[i, j]` to the best displacement that is found, in half pixels, and return its residual."""
    top, left = 2 * BLOCK_SIZE * (i - 1), 2 * BLOCK_SIZE * (j - 1)
    best_residual, best_y, best_x = np.inf, top, left
    random_state = 7919 * i + 104729 * j + direction
    for probe in range(_PREDICTOR_COUNT + _RANDOM_PROBE_COUNT + _DESCENT_STEP_COUNT):
        if probe == 0:
            y, x = top, left
        elif best_residual < max_residual / 4:
            break
        elif probe < _PREDICTOR_COUNT:  # this block's last displacement, then those of two neighbors
            row, column = i - direction * (probe == 2), j - direction * (probe == 3)
            y, x = top + vectors[row, column, 0], left + vectors[row, column, 1]
        elif probe < _PREDICTOR_COUNT + _RANDOM_PROBE_COUNT:
            if best_residual < max_residual:
                continue
            random_state = (random_state * 1103515245 + 12345) & 0x7FFFFFFF
            radius = _MAX_PROBE_RADIUS >> (probe - _PREDICTOR_COUNT) // 2
            y = best_y + ((random_state >> 8) % (2 * radius + 1) - radius) // 2
            x = best_x + (random_state >> 18) % (2 * radius + 1) - radius
        else:
            sign = 1 - (probe & 2)
            y, x = best_y + sign * (probe & 1), best_x + sign * (1 - (probe & 1))
        y = min(max(y, 0), 2 * (reference.shape[0] - BLOCK_SIZE))
        x = min(max(x, 0), 2 * (reference.shape[1] - BLOCK_SIZE))
        residual = _compute_residual(block, reference, y, x)
        if residual < best_residual:
            best_residual, best_y, best_x = residual, y, x
    vectors[i, j, 0], vectors[i, j, 1] = best_y - top, best_x - left
    return best_residual


@subkernel
def _compute_residual(block: Floats, reference: Floats, top: int, left: int) -> float:
    """Return the squared difference from the reference's block at (`top`, `left`) half pixels."""
    width, total = reference.shape[1], broadcast8(np.float32(0))
    for y in range(BLOCK_SIZE):
        upper = (top // 2 + y) * width + left // 2
        lower = upper + (top & 1) * width
        values = load8(reference, upper) + load8(reference, upper + (left & 1))
        values = values + load8(reference, lower) + load8(reference, lower + (left & 1))
        difference = multiply_add(values, broadcast8(np.float32(-0.25)), load8(block, y * BLOCK_SIZE))
        total = multiply_add(difference, difference, total)
    return reduce_sum(total)
