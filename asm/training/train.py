"""The entry point of training, for every appearance."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from asm.arrays import Image
from asm.datasets.dataset import Dataset
from asm.detection.adapters import WholeImage, as_detector
from asm.detection.base import Detector
from asm.model import Model
from asm.progress import Progress, ignore_progress
from asm.training.box_calibration import learn_placement, with_placement
from asm.training.classical_settings import BoostedConfig, ProfileConfig
from asm.training.config import DetectorConfig, RegressionConfig
from asm.training.evaluation import UNITS, evaluate
from asm.validation import require, require_array, require_range
lazy from asm.training.backgrounds import get_background_images
lazy from asm.training.classical.boosted import train_boosted
lazy from asm.training.classical.profile import train_profile
lazy from asm.training.detector.trainer import train_detector
lazy from asm.training.regression.trainer import train_regression
lazy from asm.training.sample_source import TrainingData

MIN_SAMPLE_COUNT = 10
APPEARANCES = {"regression": RegressionConfig, "profile": ProfileConfig, "boosted": BoostedConfig}

Settings = RegressionConfig | ProfileConfig | BoostedConfig


@dataclass(frozen=True)
class TrainConfig:
    """What `train` builds, and how."""

    appearance: str | Settings = "regression"
    """One of `APPEARANCES` by name, or its settings."""
    detector: Detector | DetectorConfig | None = None
    """The detector that the model will be used with, or the settings of one to train for it.
    With neither, `regression` trains one, and the others start from the whole image."""
    validation: float = 0.1
    """The fraction of the samples that is held out and scored."""
    seed: int = 0
    jobs: int = 1

    def __post_init__(self) -> None:
        is_known = isinstance(self.appearance, Settings) or self.appearance in APPEARANCES
        require(is_known, f"appearance must be one of {', '.join(APPEARANCES)}, got {self.appearance!r}")
        require_range("validation", self.validation, 0, 0.5)
        require_range("seed", self.seed, 0, 2**31 - 1)
        require_range("jobs", self.jobs, 1, np.inf)

    @property
    def settings(self) -> Settings:
        return APPEARANCES[self.appearance]() if isinstance(self.appearance, str) else self.appearance


def train(
    dataset: Dataset,
    config: TrainConfig | Settings | str = "regression",
    *,
    backgrounds: Sequence[Image] = (),
    progress: Progress = ignore_progress,
) -> Model:
    """Train a model of the labelled object. Its `metadata` holds the settings and the validation error.

    `backgrounds` are grayscale images without the object. With none, negatives come from around the objects.
    """
    config = config if isinstance(config, TrainConfig) else TrainConfig(config)
    settings, detector = config.settings, config.detector
    if detector is None and isinstance(settings, RegressionConfig):
        detector = DetectorConfig()
    if isinstance(settings, RegressionConfig) or isinstance(detector, DetectorConfig):
        require(
            find_spec("jax") and find_spec("optax"),
            'the regression appearance and the trained detector need the train extra (pip install ".[train]" '
            "in asmtrack's directory); the profile and boosted appearances train without it",
        )
    _validate_samples(dataset)
    training, validation = dataset.split(config.validation, config.seed)
    box_calibrations = [learn_placement(training, WholeImage())]
    if detector is not None and not isinstance(detector, DetectorConfig):  # first, since it may be rejected
        box_calibrations.append(learn_placement(training, as_detector(detector), config.jobs, progress))

    options: dict[str, Any] = {"jobs": config.jobs, "seed": config.seed, "progress": progress}
    metadata = [("trained on", f"{len(training)} samples"), ("seed", str(config.seed))]
    metadata.append(("settings", _format_settings(settings)))
    trained_detector = None

    @cache
    def get_training_data() -> TrainingData:
        images = get_background_images(backgrounds, training.impute_missing_points())
        return TrainingData.from_dataset(
            training, images, settings if isinstance(settings, RegressionConfig) else None
        )

    if isinstance(detector, DetectorConfig):
        trained_detector = train_detector(get_training_data(), detector, **options)
        metadata.append(("detector settings", _format_settings(detector)))
    if isinstance(settings, ProfileConfig):
        model = train_profile(training, settings, backgrounds=backgrounds, **options)
    elif isinstance(settings, BoostedConfig):
        model = train_boosted(training, settings, backgrounds=backgrounds, **options)
    else:
        model = train_regression(get_training_data(), settings, detector=trained_detector, **options)
    model = replace(model, detector=trained_detector)
    for placement in box_calibrations:
        model = with_placement(model, placement)
    if len(validation):
        result = evaluate(model, validation, progress=progress)
        error = f"{result.mean_error:.2f}, from {result.start_errors.mean():.2f} at the start"
        metadata.append(
            ("validation error", f"{error} ({UNITS[result.unit]}; {len(validation)} held-out samples)")
        )
    return replace(model, metadata=(*model.metadata, *metadata))


def _validate_samples(dataset: Dataset) -> None:
    """A dataset that was built in code has not been validated by `load_dataset`."""
    count = len(dataset)
    require(
        count >= MIN_SAMPLE_COUNT,
        f"too few examples: training needs at least {MIN_SAMPLE_COUNT} samples, got {count}",
    )
    for sample in dataset:
        points = np.where(np.isnan(sample.points), 0, sample.points)  # NaN marks a missing point
        require_array(f"{sample.name}: points", points, "float64", (dataset.scheme.point_count, 2))
        require_range(
            f"{sample.name}: the count of labelled points", int(sample.is_labelled.sum()), 2, np.inf
        )
        require(
            sample.image.ndim == 2 and sample.image.dtype == "uint8",
            f"{sample.name}: image must be 2-D uint8, got {sample.image.dtype} of shape {sample.image.shape}",
        )


def _format_settings(settings: Any) -> str:
    return ", ".join(f"{field.name}={getattr(settings, field.name)}" for field in fields(settings))
