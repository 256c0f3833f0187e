"""A 3-D shape model from points with depth."""

import numpy as np

from asm.arrays import Doubles, Indices


def align_shapes_3d(shapes: Doubles, target: Doubles, rigid: Indices) -> tuple[Doubles, Doubles]:
    """Align (m, n, 3) shapes to `target` by the least-squares similarity of their `rigid` points.

    Return the aligned shapes, and the (m, 3, 3) rotations from the target to each original.
    """
    center = target[rigid].mean(axis=0)
    centered, centered_target = shapes - shapes[:, rigid].mean(axis=1, keepdims=True), target[rigid] - center
    left, _, right = np.linalg.svd(centered[:, rigid].transpose(0, 2, 1) @ centered_target)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]  # never a reflection
    rotations = left @ right
    rotated = centered @ rotations
    scales = (centered_target**2).sum() / (rotated[:, rigid] * centered_target).sum(axis=(1, 2))
    return rotated * scales[:, None, None] + center, rotations


def mirror_shapes_3d(shapes: Doubles, mirror_order: Indices) -> Doubles:
    return shapes[..., mirror_order, :] * (-1, 1, 1)
