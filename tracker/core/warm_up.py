"""Calls every kernel of stage 1 once, so that each is compiled or loaded before the first frame."""

from collections.abc import Callable

import numpy as np

from asm.detection.base import Detector
from asm.detection.cnn import CnnDetector
from asm.geometry import Box
from asm.model import Model
from asm.sampling import ImageSampler
from asm.search import initialize_shape_from_box, run_schedule
from tracker.config import TrackerConfig
from tracker.core.change_mask import ChangeMask
from tracker.core.descriptor import DescriptorExtractor, compute_similarity
from tracker.core.embedding import create_embedder
from tracker.core.motion import MotionModel, compute_mean_distance
from tracker.core.scene_change import SceneChangeDetector

_SIZE = 64


def get_warm_up_steps(model: Model, detector: Detector, config: TrackerConfig) -> list[Callable[[], object]]:
    """Return independent steps, in the order in which a first frame needs their kernels."""
    image = np.zeros((_SIZE, _SIZE), np.uint8)
    sampler = ImageSampler(image)

    def warm_up_change_detection() -> None:
        SceneChangeDetector(config.max_lit_ratio).classify_change(sampler)
        ChangeMask(_SIZE, _SIZE, _SIZE).find_changed_blocks(sampler, slice(0, 1), slice(0, 1))

    def warm_up_detector() -> None:
        if isinstance(detector, CnnDetector):
            detector.detect(image, _SIZE / 2)

    def warm_up_search() -> None:
        run_schedule(model, sampler, initialize_shape_from_box(model, Box(8.0, 8.0, 48.0, 48.0)), model.cold)

    def warm_up_track() -> None:
        points = _SIZE * (model.shape_model.mean + 0.5)
        descriptor = DescriptorExtractor(model.shape_model.mean).extract_descriptor(sampler, points)
        compute_similarity(descriptor, descriptor)
        compute_mean_distance(MotionModel(config, points, 0.0).points, points)

    def load_embedder() -> None:
        if embedder := create_embedder(model):
            embedder.warm_up()

    return [warm_up_change_detection, warm_up_detector, warm_up_search, warm_up_track, load_embedder]
