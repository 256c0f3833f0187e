"""The error of a model's points against labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from asm.arrays import Doubles, Mask, Points
from asm.datasets.dataset import Dataset, Sample
from asm.datasets.given_boxes import get_image_detector
from asm.detection.base import Detector
from asm.errors import InputError
from asm.files import PathLike
from asm.formats.model_file import as_model
from asm.geometry import apply_similarity, compute_bounding_box, estimate_similarity, transform_about_centroid
from asm.imputation import impute_missing_points
from asm.model import Model
from asm.parallel import map_jobs
from asm.progress import Progress, ignore_progress
from asm.scheme import Scheme
from asm.search import fit_image, fit_shape, initialize_shape_from_box
from asm.validation import require, require_range

UNITS = {
    "corners": "% of the distance between the outer corners",
    "eyes": "% of the distance between the eye centres",
    "size": "% of the object's size",
    "pixels": "px",
}
STARTS = ("box", "detector", "perturbed")
FAILURE_THRESHOLD = 10.0
"""An image with a higher error counts as a failure."""
MIN_DETECTION_IOU = 0.5


def get_default_unit(scheme: Scheme) -> str:
    """Return the first of `UNITS` that the scheme defines."""
    return "corners" if scheme.outer_corners else "eyes" if scheme.eye_centres else "size"


def compute_unit_length(labels: Points, scheme: Scheme, unit: str) -> float:
    """Return the distance in pixels that is an error of 100."""
    require(unit in UNITS, f"unit must be one of {', '.join(UNITS)}, got {unit!r}")
    if unit in ("size", "pixels"):
        return compute_bounding_box(labels).size if unit == "size" else 100.0
    groups = scheme.eye_centres if unit == "eyes" else [(index,) for index in scheme.outer_corners]
    key = "eye_centres" if unit == "eyes" else "outer_corners"
    require(groups, f"the unit {unit!r} needs a scheme with {key}, got none")
    first, second = (labels[list(group)].mean(axis=0) for group in groups)
    return float(np.linalg.norm(first - second))


def compute_point_errors(points: Points, labels: Points, scheme: Scheme, unit: str | None = None) -> Doubles:
    """Return the (n,) distances of the points from their labels, in one of `UNITS`."""
    unit_length = compute_unit_length(labels, scheme, unit or get_default_unit(scheme))
    return 100 * np.linalg.norm(points - labels, axis=1) / unit_length


def sample_perturbed_start(model: Model, labels: Points, rng: np.random.Generator) -> Points:
    """Li and Ito's start: the mean shape on the labels, scaled by up to 10% and rotated by up to 5 degrees.

    It is shifted on each axis by up to a tenth of the eye distance (their 6 px in 60), or 4% of the size.
    """
    mean, scheme = model.shape_model.mean, model.scheme
    fraction, unit = (0.1, "eyes") if scheme.eye_centres else (0.04, "size")
    max_shift = fraction * compute_unit_length(labels, scheme, unit)
    x, y, scale, angle = rng.uniform(-1, 1, 4)
    aligned = apply_similarity(estimate_similarity(mean, labels), mean)
    shift = x * max_shift, y * max_shift
    return transform_about_centroid(aligned, shift, 1 + scale / 10, np.radians(5 * angle))


def average_finite_values(values: Doubles, axis: int) -> Doubles:
    """`np.nanmean`, without its warning for a slice that is all NaN."""
    return np.ma.masked_invalid(values).mean(axis=axis).filled(np.nan)


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """Arrays have a row for each sample. Rows of objects that the detector missed are NaN."""

    dataset: Dataset
    start: str
    unit: str
    points: Doubles
    """(m, n, 2) fitted points."""
    point_errors: Doubles
    """(m, n). NaN where the label is missing."""
    start_errors: Doubles
    """(m,) errors before the search. NaN for a start from the detector."""
    is_accepted: Mask

    def __repr__(self) -> str:
        error = f"{self.mean_error:.2f} ({self.unit})"
        return f"<EvaluationResult: {len(self.dataset):,} samples, mean error {error}>"

    @property
    def errors(self) -> Doubles:
        """(m,) the mean over each sample's labelled points."""
        return average_finite_values(self.point_errors, axis=1)

    @property
    def is_found(self) -> Mask:
        """(m,) false where the detector missed the object."""
        return ~np.isnan(self.errors)

    @property
    def mean_error(self) -> float:
        """The mean over the objects that were found."""
        return float(self.errors[self.is_found].mean()) if self.is_found.any() else np.nan

    def summary(self) -> dict[str, Any]:
        """Return the metrics. Errors cover the objects found, or are None. Rates are in percent."""
        errors = self.errors[self.is_found]
        metrics = {
            "mean_error": self.mean_error,
            "median_error": np.median(errors) if len(errors) else np.nan,
            "failure_rate": 100 * (errors > FAILURE_THRESHOLD).mean() if len(errors) else np.nan,
            "start_error": self.start_errors.mean(),
            "found_rate": 100 * self.is_found.mean(),
            "accepted_rate": 100 * self.is_accepted.mean(),
        }
        counts = {"images": len(self.dataset), "found": len(errors), "start": self.start, "unit": self.unit}
        return counts | {
            name: round(float(value), 4) if np.isfinite(value) else None for name, value in metrics.items()
        }


class _SampleResult(NamedTuple):
    start: Points
    points: Points
    is_accepted: bool


def evaluate(
    model: Model | PathLike,
    dataset: Dataset,
    *,
    start: str = "box",
    detector: Detector | None = None,
    min_size: float = 32,
    unit: str | None = None,
    stacked: Model | PathLike | None = None,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> EvaluationResult:
    """Fit every sample from its labels' tight `box`, from the `detector`, or from a `perturbed` mean shape.

    Errors are in a `unit` of the dataset's scheme or, if that defines none, of the model's. A missing label
    has no error; its imputed position serves only for the start and the unit.
    """
    model, stacked = as_model(model), None if stacked is None else as_model(stacked)
    require(start in STARTS, f"start must be one of {', '.join(STARTS)}, got {start!r}")
    require(len(dataset), "dataset must hold at least 1 sample, got none")
    require_range("seed", seed, 0, np.inf)
    expected, actual = model.scheme.point_count, dataset.scheme.point_count
    require(actual == expected, f"the labels have {actual} points, expected the model's {expected}")
    scheme = model.scheme if get_default_unit(dataset.scheme) == "size" else dataset.scheme
    unit = unit or get_default_unit(scheme)
    labels = np.stack([sample.points for sample in dataset])
    # The model's mean supplies the points that no sample labels.
    shapes = impute_missing_points(np.concatenate([labels, model.shape_model.mean[None]]))[:-1]
    samples = [replace(sample, points=shape) for sample, shape in zip(dataset, shapes, strict=True)]
    unit_lengths = np.array([compute_unit_length(shape, scheme, unit) for shape in shapes])
    name = samples[unit_lengths.argmin()].name
    require(unit_lengths.all(), f"{name}: the unit of error ({unit}) must be positive, got 0 px")
    if start != "detector":
        fit_sample = partial(_fit_from_labels, model, stacked, seed if start == "perturbed" else None)
    elif detector := detector or model.detector:
        fit_sample = partial(_fit_from_detector, model, stacked, detector, min_size)
    else:
        raise InputError("start='detector' needs a detector, since this model has none")
    results = map_jobs(fit_sample, enumerate(samples), jobs, task="Scoring", progress=progress)
    starts, points, is_accepted = map(np.array, zip(*results, strict=True))
    point_errors, start_errors = (
        100 * np.linalg.norm(predicted - labels, axis=2) / unit_lengths[:, None]
        for predicted in (points, starts)
    )
    start_errors = average_finite_values(start_errors, axis=1)
    return EvaluationResult(dataset, start, unit, points, point_errors, start_errors, is_accepted)


def _fit_from_labels(
    model: Model, stacked: Model | None, seed: int | None, item: tuple[int, Sample]
) -> _SampleResult:
    index, sample = item
    if seed is None:
        start = initialize_shape_from_box(model, compute_bounding_box(sample.points))
    else:
        start = sample_perturbed_start(model, sample.points, np.random.default_rng([seed, index]))
    fit = fit_shape(model, sample.image, start, stacked)
    return _SampleResult(start, fit.points, fit.accepted)


def _fit_from_detector(
    model: Model, stacked: Model | None, detector: Detector, min_size: float, item: tuple[int, Sample]
) -> _SampleResult:
    _, sample = item
    box, unknown = compute_bounding_box(sample.points), np.full_like(sample.points, np.nan)
    fits = fit_image(model, sample.image, get_image_detector(detector, sample.name), min_size, stacked)
    best = max(fits, key=lambda fit: box.iou(compute_bounding_box(fit.points)), default=None)
    if best is None or box.iou(compute_bounding_box(best.points)) < MIN_DETECTION_IOU:
        return _SampleResult(unknown, unknown, False)
    return _SampleResult(unknown, best.points, True)
