"""Images without the object, for the detector and the confidence to learn from."""

from collections.abc import Sequence

import cv2
import numpy as np

from asm.arrays import Image
from asm.datasets.dataset import Dataset, Sample
from asm.geometry import compute_bounding_box
from asm.training.augmentation import downscale_sample

_MAX_IMAGE_COUNT = 1000
_OBJECT_SIZE = 100


def get_background_images(backgrounds: Sequence[Image], dataset: Dataset) -> Sequence[Image]:
    """The user's backgrounds, or with none the training images with their objects blurred out."""
    if backgrounds:
        return backgrounds
    by_image: dict[str, list[Sample]] = {}
    for sample in dataset:
        by_image.setdefault(sample.name, []).append(sample)
    return [_blur_out_objects(samples) for samples in list(by_image.values())[:_MAX_IMAGE_COUNT]]


def _blur_out_objects(samples: list[Sample]) -> Image:
    image = downscale_sample(samples[0], _OBJECT_SIZE).image
    inside = np.zeros(image.shape, np.uint8)
    for sample in samples:
        points = sample.points * len(image) / len(sample.image)
        hull = cv2.convexHull(points.astype(np.int32))
        cv2.fillConvexPoly(inside, hull, 255)
        cv2.polylines(inside, [hull], True, 255, int(0.25 * compute_bounding_box(points).size) + 1)
    alpha = cv2.blur(inside, (7, 7)) / 255
    return np.asarray(image + alpha * (cv2.blur(image, (61, 61)) - image.astype(float)), np.uint8)
