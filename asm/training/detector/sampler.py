"""The patches that the detector learns from: augmented objects, and the scenes that it scores highest."""

import cmath

import cv2
import numpy as np

from asm.arrays import Floats, Image, Points
from asm.detection.cnn import CELL, MEAN_SIZE, SCALE_STEP, CnnDetector
from asm.detection.convolution import normalize_contrast
from asm.geometry import compute_bounding_box
from asm.sampling import ImageSampler
from asm.training.augmentation import Augmenter
from asm.training.config import DetectorConfig
from asm.training.degradation import degrade_image
from asm.training.sample_source import TrainingData, as_complex, as_real, estimate_poses
from asm.training.shards import Shard
from asm.training.textures import draw_scene

PATCH_SIDE = 56
PATCH_SCALE = 24
"""Normalized pixels are stored as signed bytes, in steps of 1 / PATCH_SCALE."""
SIZE_TOLERANCE = np.log(SCALE_STEP) / 2 + 0.06
"""The largest log ratio to MEAN_SIZE that a pyramid level answers for. Neighboring levels overlap."""

_IMAGE_SIZE = 40
_PATCHES_PER_IMAGE = 5
_PATCHES_PER_SCENE, _SCENE_SIDE = 7, 192
_OVERSIZED_FRACTION = 0.12  # of objects, so that a part is not taken for the whole
_MIN_VISIBILITY = 0.25
_ROLL_NOISE = 0.25  # radians


class DetectorPatchSampler:
    def __init__(self, data: TrainingData, config: DetectorConfig, mean: Points) -> None:
        """`mean` is the upright mean shape, from which an object's angle is measured."""
        self._data, self._config, self._mean = data, config, as_complex(mean)

    def generate_shard(self, detector: CnnDetector, rng: np.random.Generator) -> Shard:
        """`objects` has each patch's (x, y, size, angle), with size 0 where there is no object."""
        data, config = self._data, self._config
        patches, objects = (
            np.empty((config.batch, PATCH_SIDE, PATCH_SIDE), np.float32),
            np.zeros((config.batch, 4), np.float32),
        )
        augmenter = Augmenter(
            data.scheme, _IMAGE_SIZE, config.augmentation, rng, data.backgrounds, data.cutouts, margin=0.6
        )
        positive_count = config.batch // 2
        for first in range(0, positive_count, _PATCHES_PER_IMAGE):
            while (
                sample := augmenter.augment_sample(data.source.draw_sample(rng))
            ).visible.mean() < _MIN_VISIBILITY:
                pass
            for row in range(first, min(first + _PATCHES_PER_IMAGE, positive_count)):
                gray, objects[row] = self._crop_object(sample.image, sample.points[: len(self._mean)], rng)
                patches[row] = normalize_contrast(gray, detector.contrast_floor)[1:-1, 1:-1, 0]
        patches[positive_count:] = self._mine_negatives(detector, config.batch - positive_count, rng)
        return {
            "patches": np.rint(np.clip(patches * PATCH_SCALE, -127, 127)).astype(np.int8),
            "objects": objects,
        }

    def _crop_object(
        self, image: Image, points: Points, rng: np.random.Generator
    ) -> tuple[Floats, tuple[float, ...]]:
        shape = as_complex(points)[None]
        pose = estimate_poses(shape, self._mean)[1].item()
        box = compute_bounding_box(as_real(shape[0] * abs(pose) / pose))  # in the object's upright frame
        is_oversized = rng.random() < _OVERSIZED_FRACTION
        size = MEAN_SIZE * np.exp(
            rng.uniform(0.7, 1.6) if is_oversized else rng.uniform(-SIZE_TOLERANCE, SIZE_TOLERANCE)
        )
        roll = (
            rng.uniform(-np.pi, np.pi) if rng.random() < self._config.any_roll else rng.normal(0, _ROLL_NOISE)
        )
        x, y = rng.uniform(10, PATCH_SIDE - 16, 2)
        step = cmath.rect(box.size / size, -roll)
        origin = complex(*box.center) * pose / abs(pose) - step * complex(x, y)
        gray = ImageSampler(image).crop(
            (step.real, step.imag, origin.real, origin.imag), PATCH_SIDE, PATCH_SIDE
        )
        return gray, (x, y, size, cmath.phase(pose) + roll)

    def draw_negative_scene(self, rng: np.random.Generator) -> Floats:
        """Resampled as the objects are: otherwise sharpness alone tells them apart."""
        augmentation, scale = self._config.augmentation, rng.uniform(1.25, 2.0)
        scene = draw_scene(self._data.backgrounds, round(_SCENE_SIDE * scale), rng)
        scene = degrade_image(scene, _IMAGE_SIZE, rng, augmentation.low_light, augmentation.infrared)
        return ImageSampler(scene).crop((scale, 0.0, 0.0, 0.0), _SCENE_SIDE, _SCENE_SIDE)

    def _mine_negatives(self, detector: CnnDetector, count: int, rng: np.random.Generator) -> list[Floats]:
        """Patches around the highest local maxima of the detector's score, over several scenes."""
        scenes = [self.draw_negative_scene(rng) for _ in range(count // _PATCHES_PER_SCENE + 1)]
        logits = np.stack([detector.forward(scene)[..., 0] for scene in scenes])
        logits += rng.gumbel(0, 0.5, logits.shape)
        is_maximum = [cv2.dilate(plane, np.ones((3, 3), np.uint8)) == plane for plane in logits]
        cells = np.unravel_index(
            np.argsort(np.where(is_maximum, -logits, np.inf), axis=None)[:count], logits.shape
        )
        features = {
            index: normalize_contrast(scenes[index], detector.contrast_floor)[1:-1, 1:-1, 0]
            for index in set(cells[0])
        }
        tops, lefts = np.clip(CELL * (np.array(cells[1:]) - 3), 0, _SCENE_SIDE - PATCH_SIDE)
        return [
            features[index][y : y + PATCH_SIDE, x : x + PATCH_SIDE]
            for index, y, x in zip(cells[0], tops, lefts, strict=True)
        ]
