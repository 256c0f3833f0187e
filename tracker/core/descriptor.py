"""A cheap appearance descriptor, which shows whether consecutive frames of a track hold the same face."""

import numpy as np

from asm.arrays import Floats, Image, Points
from asm.geometry import estimate_similarity
from asm.jit import kernel
from asm.sampling import ImageSampler, Layout, resample

_GRID_SIZE, _BLOCK_SIZE = 4, 7
_CROP_SIZE = _GRID_SIZE * _BLOCK_SIZE + 1
_NOISE_ENERGY = 100.0  # squared gray levels per block; two blocks with less gradient energy count as similar


class DescriptorExtractor:
    def __init__(self, mean_shape: Points) -> None:
        low, high = mean_shape.min(axis=0), mean_shape.max(axis=0)
        self._reference = (mean_shape - (low + high) / 2) * 1.1 * _CROP_SIZE + _CROP_SIZE / 2

    def extract_descriptor(self, sampler: ImageSampler, points: Points) -> Floats:
        """Return the (blocks, values) diagonal gradients of the aligned crop around `points`."""
        return _extract_descriptor(sampler.pixels, sampler.layout, self._reference, points)


@kernel
def _extract_descriptor(pixels: Image, layout: Layout, reference: Points, points: Points) -> Floats:
    crop = np.empty((_CROP_SIZE, _CROP_SIZE), np.float32)
    resample(pixels, layout, estimate_similarity(reference, points), crop)
    gradients = np.empty((_GRID_SIZE**2, 2 * _BLOCK_SIZE**2), np.float32)
    for block in range(len(gradients)):
        top, left = block // _GRID_SIZE * _BLOCK_SIZE, block % _GRID_SIZE * _BLOCK_SIZE
        for i in range(_BLOCK_SIZE):
            for j in range(_BLOCK_SIZE):
                y, x, index = top + i, left + j, 2 * (i * _BLOCK_SIZE + j)
                gradients[block, index] = crop[y, x + 1] - crop[y + 1, x]
                gradients[block, index + 1] = crop[y + 1, x + 1] - crop[y, x]
    return gradients


@kernel
def compute_similarity(first: Floats, second: Floats) -> float:
    """Return the mean correlation, at most 1, of the better half of two descriptors' blocks.

    A hand or a blink changes a few blocks; another person changes them all.
    """
    correlations = np.empty(len(first))
    for block in range(len(first)):
        product = first_energy = second_energy = np.float32(_NOISE_ENERGY)
        for index in range(first.shape[1]):
            a, b = first[block, index], second[block, index]
            product, first_energy, second_energy = (
                product + a * b,
                first_energy + a * a,
                second_energy + b * b,
            )
        correlations[block] = product / np.sqrt(first_energy * second_energy)
    total = count = 0.0
    for correlation in correlations:
        rank = 0
        for other in correlations:
            rank += 1 if other > correlation else 0
        if 2 * rank < len(correlations):
            total, count = total + correlation, count + 1
    return total / count
