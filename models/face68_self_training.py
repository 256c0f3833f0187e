"""Labels for real profiles and occluded faces, from a first model that saw only synthetic ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import asm
from asm.arrays import Doubles, Image
from asm.detection.cnn import CnnDetector
from asm.face68 import FACE68
from asm.geometry import compute_bounding_box
from asm.parallel import map_jobs
from asm.progress import Progress
from asm.search import initialize_shape_from_box
from asm.training.array_store import ArrayStore
from asm.training.sample_source import StoredSource
from tracker.models.face68_data import compute_label_weights, load_images

_MIN_CONFIDENCE = 0.3  # low, since every image is known to show a face
_MAX_DISAGREEMENT = 0.022  # face sizes, between the fits to an image and to its mirror image
_MIN_FACE_FRACTION = 0.3  # of the image's side
_CHUNK_SIZE = 200


def build_pseudo_labelled_source(
    teacher: asm.Model, paths: Sequence[Path], jobs: int, progress: Progress
) -> StoredSource:
    images = load_images(paths)
    chunks = [
        range(first, min(first + _CHUNK_SIZE, len(images))) for first in range(0, len(images), _CHUNK_SIZE)
    ]
    labels = np.concatenate(
        map_jobs(partial(_label_images, teacher, images), chunks, jobs, task="labels", progress=progress)
    )
    rows = np.flatnonzero(np.isfinite(labels).all(axis=(1, 2)))
    accepted, labels = (
        ArrayStore(images[row] for row in rows),
        np.pad(labels[rows], ((0, 0), (0, 2), (0, 0)), "edge"),
    )
    points, visible = labels[..., :2], (labels[..., 2] > 0.3).astype(np.float32)
    weights = compute_label_weights(accepted, points)
    weights[:, 68:] = 0
    nose_offsets = np.linalg.norm(points[:, 28] - points[:, [0, 16]].mean(axis=1), axis=1)
    frequencies = 0.03 + (nose_offsets / np.ptp(points[..., 1], axis=1)) ** 2  # profiles gain the most
    is_whole_head = np.ptp(points, axis=1).max(axis=1) < [0.6 * len(image) for image in accepted]
    return StoredSource(
        accepted, points, visible, weights, FACE68, frequencies * np.where(is_whole_head, 2, 1)
    )


def _label_images(teacher: asm.Model, images: Sequence[Image], rows: range) -> Doubles:
    """(rows, 68, 3) positions and point confidences. NaN where two independent searches disagree."""
    labels, order = np.full((len(rows), 68, 3), np.nan), FACE68.get_mirror_order()
    for label, row in zip(labels, rows, strict=True):
        image = images[row]
        plain, mirrored = _fit_face(teacher, image), _fit_face(teacher, image[:, ::-1].copy())
        restored = mirrored.points[order] * (-1, 1) + (image.shape[1] - 1, 0)
        size = compute_bounding_box(plain.points).size
        is_consistent = np.linalg.norm(plain.points - restored, axis=1).mean() < _MAX_DISAGREEMENT * size
        if (
            is_consistent
            and size > _MIN_FACE_FRACTION * len(image)
            and (plain.confidence + mirrored.confidence) / 2 > _MIN_CONFIDENCE
        ):
            label[:, :2], label[:, 2] = (
                (plain.points + restored) / 2,
                (plain.point_confidence + mirrored.point_confidence[order]) / 2,
            )
    return labels


def _fit_face(teacher: asm.Model, image: Image) -> asm.Fit:
    assert isinstance(teacher.detector, CnnDetector)
    side = len(image)
    boxes = replace(teacher.detector, threshold=0.05).detect(image, _MIN_FACE_FRACTION * side)[:2]
    boxes += [
        asm.Box(side * (1 - size) / 2, side * (1 - size) / 2, side * size, side * size)
        for size in (0.45, 0.8)
    ]
    fits = (asm.fit_shape(teacher, image, initialize_shape_from_box(teacher, box)) for box in boxes)
    return max(fits, key=lambda fit: fit.confidence)
