"""Shards for all regression levels at once: each level starts from the predictions of the one before."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asm.appearance.regression import RegressionLevel
from asm.arrays import Image
from asm.detection.base import BoxCalibration
from asm.detection.cnn import CnnDetector
from asm.geometry import Box, compute_bounding_box
from asm.sampling import ImageSampler
from asm.shape_model import ShapeModel
from asm.training.augmentation import Augmenter
from asm.training.config import RegressionConfig
from asm.training.degradation import degrade_image, draw_log_uniform
from asm.training.regression.level_sampler import LabelledImages, LevelSampler
from asm.training.sample_source import (
    Shapes,
    TrainingData,
    TrainingSample,
    as_complex,
    as_real,
    estimate_poses,
)
from asm.training.shards import Shard
from asm.training.textures import draw_scene

_NEGATIVE_FRACTION = 0.14
_NEGATIVES_PER_SCENE, _CANDIDATES_PER_SCENE, _SCENE_SIDE = 2, 10, 256
_WRONG_ROLL_FRACTION = 0.05
_ROLL_NOISE = 0.17  # radians: the scale of a Laplace distribution


class CascadeSampler:
    """A shard has about `config.batch` examples for each whole level, and half as many for each detail."""

    def __init__(
        self,
        data: TrainingData,
        config: RegressionConfig,
        shape_model: ShapeModel,
        shapes: Shapes,
        detector: CnnDetector | None,
    ) -> None:
        self._data, self._config, self._mean = data, config, shape_model.mean
        self._detector = detector and replace(detector, threshold=0.02)
        every_point = np.arange(data.scheme.point_count)
        self.levels = [LevelSampler(level, every_point, None, shape_model, shapes) for level in config.levels]
        self.levels += [
            LevelSampler(config.detail, np.array(part.indices), index, shape_model, shapes)
            for index, part in enumerate(data.scheme.details)
        ]

    def generate_shard(self, snapshot: Sequence[RegressionLevel], rng: np.random.Generator) -> Shard:
        """Arrays are named "level index.name"."""
        data, config = self._data, self._config
        # An image costs as much as ten searches on it, so a large batch repeats each one more often.
        start_count = 4 if config.batch <= 256 else 8
        image_count = config.batch // start_count
        negative_count = math.ceil(_NEGATIVE_FRACTION * image_count)
        size = config.get_image_size(bool(data.scheme.details))
        augmenter = Augmenter(data.scheme, size, config.augmentation, rng, data.backgrounds, data.cutouts)
        samples = [
            augmenter.augment_sample(data.source.draw_sample(rng))
            for _ in range(image_count - negative_count)
        ]
        images = self._stack_samples(samples + self._mine_negatives(snapshot, negative_count, rng))

        shard: Shard = {}
        predictions = [self._initialize_from_boxes(images, rng) for _ in range(start_count)]
        for index, (sampler, level) in enumerate(zip(self.levels, snapshot, strict=True)):
            if sampler.detail is None:
                examples, predictions = _run_level(sampler, level, images, predictions, rng)
            else:
                positives = LabelledImages._make(column[: len(samples)] for column in images)
                initial = [shapes[: len(samples)] for shapes in predictions[::2]]
                examples, _ = _run_level(sampler, level, positives, initial, rng)
            shard |= {
                f"{index}.{name}": np.concatenate([part[name] for part in examples]) for name in examples[0]
            }
        return shard

    def _stack_samples(self, samples: Sequence[TrainingSample]) -> LabelledImages:
        shape = len(samples), self._data.scheme.point_count + len(self._data.scheme.details)
        shapes, visible, weights = (
            np.zeros(shape, np.complex128),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
        )
        for row, sample in enumerate(samples):
            known = np.s_[row, : len(sample.points)]
            shapes[known], visible[known], weights[known] = (
                as_complex(sample.points),
                sample.visible,
                sample.weights,
            )
        is_mirrored = np.array([sample.is_mirrored for sample in samples], np.float32)
        return LabelledImages(
            [ImageSampler(sample.image) for sample in samples], shapes, visible, weights, is_mirrored
        )

    def _initialize_from_boxes(self, images: LabelledImages, rng: np.random.Generator) -> Shapes:
        """The mean shape in each label's box, as a detector would give it, with an error in roll."""
        labels = images.shapes[:, : len(self._mean)]
        centroids, poses = estimate_poses(labels, as_complex(self._mean))
        rotations = poses / np.abs(poses)
        boxes = map(compute_bounding_box, as_real((labels - centroids) / rotations))
        shapes = as_complex(np.stack([BoxCalibration().place_shape(self._mean, box) for box in boxes]))
        errors = rng.laplace(0, _ROLL_NOISE, (len(labels), 1))
        # These converge across the object, and teach every level to reject such a fit.
        errors += (rng.random(errors.shape) < _WRONG_ROLL_FRACTION) * rng.uniform(
            1, 2 * np.pi - 1, errors.shape
        )
        return centroids + shapes * rotations * np.exp(1j * errors)

    def _mine_negatives(
        self, snapshot: Sequence[RegressionLevel], count: int, rng: np.random.Generator
    ) -> list[TrainingSample]:
        """Shapes on scenes without the object: of many candidates, those that the levels score highest."""
        scenes = [self._draw_negative_scene(rng) for _ in range(math.ceil(count / _NEGATIVES_PER_SCENE))]
        candidates = [(scene, box) for scene in scenes for box in self._propose_boxes(scene, rng)]
        samplers = [ImageSampler(scene) for scene, _ in candidates]
        shapes = as_complex(
            np.stack([BoxCalibration().place_shape(self._mean, box) for _, box in candidates])
        )
        centroids = shapes.mean(axis=1, keepdims=True)
        rolls = np.angle([[getattr(box, "direction", 1)] for _, box in candidates])
        shapes = centroids + (shapes - centroids) * np.exp(1j * rolls)
        for index in (0, *range(len(self._config.levels))):
            prediction = self.levels[index].predict_shapes(snapshot[index], samplers, shapes)
            shapes = prediction.shapes
        visible, weights = np.zeros(len(self._mean), np.float32), np.ones(len(self._mean), np.float32)
        return [
            TrainingSample(candidates[row][0], as_real(shapes[row]), visible, weights)
            for row in np.argsort(-prediction.fit_logits - rng.gumbel(size=len(shapes)))[:count]
        ]

    def _draw_negative_scene(self, rng: np.random.Generator) -> Image:
        scene, augmentation = draw_scene(self._data.backgrounds, _SCENE_SIDE, rng), self._config.augmentation
        return degrade_image(scene, 60, rng, augmentation.low_light, augmentation.infrared)

    def _propose_boxes(self, scene: Image, rng: np.random.Generator) -> list[Box]:
        boxes = (
            self._detector.detect(scene, rng.uniform(26, 44))[: _CANDIDATES_PER_SCENE - 3]
            if self._detector
            else []
        )
        while len(boxes) < _CANDIDATES_PER_SCENE:
            size = draw_log_uniform(0.12, 0.9, rng) * _SCENE_SIDE
            x, y = rng.uniform(-0.2 * size, _SCENE_SIDE - 0.8 * size, 2)
            boxes.append(Box(x, y, size, size))
        return boxes


def _run_level(
    sampler: LevelSampler,
    level: RegressionLevel,
    images: LabelledImages,
    inputs: Sequence[Shapes],
    rng: np.random.Generator,
) -> tuple[list[Shard], list[Shapes]]:
    """Examples and predictions, one set for each set of `inputs`."""
    examples: list[Shard] = []
    predictions: list[Shapes] = []
    for shapes in inputs:
        if predictions:
            uses_own = rng.random((len(shapes), 1)) < sampler.config.self_sample_fraction * len(inputs) / (
                len(inputs) - 1
            )
            shapes = np.where(uses_own, predictions[-1], shapes)
        initial, is_outlier = sampler.perturb_shapes(shapes, rng)
        prediction = sampler.predict_shapes(level, images.samplers, initial)
        examples.append(sampler.build_examples(images, prediction))
        predictions.append(np.where(is_outlier[:, None], shapes, prediction.shapes))
    return examples, predictions
