"""The inputs of a regression level's network: gradient descriptors and shape parameters."""

import numpy as np

from asm.appearance.hog import DESCRIPTOR_LENGTH, blur_cells, compute_hog_cells, describe_point
from asm.arrays import Floats, Image, Indices, Points
from asm.geometry import Similarity, apply_similarity, estimate_similarity, invert_similarity
from asm.jit import subkernel
from asm.limits import MAX_CROP_SIDE
from asm.sampling import Layout, clamp, resample

FEATURE_COUNT = 2 * DESCRIPTOR_LENGTH
"""Each point is described at the level's own scale, and at half of it for context."""
_MARGIN = 12  # level pixels around the points


@subkernel
def extract_features(
    pixels: Image, layout: Layout, points: Points, reference: Points, indices: Indices, basis: Floats
) -> tuple[Similarity, Floats, Floats]:
    """The similarity from level pixels to the image, (m * FEATURE_COUNT,) features and (p,) shape parameters.

    `basis` is the flattened (p, 2m) matrix.
    """
    to_image = estimate_similarity(reference, points)
    aligned = apply_similarity(invert_similarity(to_image), points)
    left = top = np.inf
    right = bottom = -np.inf
    for index in indices:
        left, right = min(left, aligned[index, 0]), max(right, aligned[index, 0])
        top, bottom = min(top, aligned[index, 1]), max(bottom, aligned[index, 1])
    # Integer coarse cells keep the grid fixed to the object while its outline changes.
    left, top = 4 * np.floor((left - _MARGIN) / 4 + 0.5), 4 * np.floor((top - _MARGIN) / 4 + 0.5)
    columns = int(clamp(right + _MARGIN - left, 16.0, float(MAX_CROP_SIDE)))
    rows = int(clamp(bottom + _MARGIN - top, 16.0, float(MAX_CROP_SIDE)))
    crop = np.empty((rows + 2, columns + 2), np.float32)
    a, b, tx, ty = to_image
    resample(pixels, layout, (a, b, tx + a * left - b * top, ty + b * left + a * top), crop)
    wide = fine = compute_hog_cells(crop)
    for step in range(1, 3):  # a constant step would compile `blur_cells` once for each
        fine, wide = wide, blur_cells(wide, step)
    features, offsets = (
        np.empty(len(indices) * FEATURE_COUNT, np.float32),
        np.empty(2 * len(indices), np.float32),
    )
    for k, index in enumerate(indices):
        x, y = (aligned[index, 0] - left - 1.5) / 2, (aligned[index, 1] - top - 1.5) / 2
        describe_point(fine, x, y, features, k * FEATURE_COUNT)
        describe_point(wide, x / 2, y / 2, features, k * FEATURE_COUNT + DESCRIPTOR_LENGTH)
        offsets[2 * k] = aligned[index, 0] - reference[index, 0]
        offsets[2 * k + 1] = aligned[index, 1] - reference[index, 1]
    parameters = np.empty(len(basis) // len(offsets), np.float32)
    for p in range(len(parameters)):
        total, row = np.float32(0), basis[p * len(offsets) :]
        for j in range(len(offsets)):
            total += row[j] * offsets[j]
        parameters[p] = total
    return to_image, features, parameters
