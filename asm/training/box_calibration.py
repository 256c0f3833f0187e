"""Calibration of a shape's position and scale in a detector's boxes."""

from dataclasses import replace
from functools import partial

from asm.datasets.dataset import Dataset, Sample
from asm.datasets.given_boxes import GivenBoxes, get_image_detector
from asm.detection.adapters import WholeImage
from asm.detection.base import BoxCalibration, Detector
from asm.geometry import Box, compute_bounding_box
from asm.model import Model
from asm.parallel import map_jobs
from asm.progress import Progress, ignore_progress
from asm.validation import require

MAX_CALIBRATION_SAMPLES = 200
"""Enough to estimate three means, even with a slow detector."""


def learn_placement(
    dataset: Dataset, detector: Detector, jobs: int = 1, progress: Progress = ignore_progress
) -> BoxCalibration:
    """Return the mean offset and scale from the detector's boxes to the labelled shapes.

    Raise InputError if it detects fewer than 3 objects.
    """
    samples = dataset.impute_missing_points().samples
    if isinstance(detector, WholeImage | GivenBoxes):
        jobs = 1
    else:
        samples = samples[:: (len(samples) - 1) // MAX_CALIBRATION_SAMPLES + 1]
    boxes = map_jobs(
        partial(_find_matching_box, detector), samples, jobs, task="Calibrating", progress=progress
    )
    pairs = [(box, sample.points) for box, sample in zip(boxes, samples, strict=True) if box]
    require(
        len(pairs) >= min(3, len(samples)),
        f"the detector {detector.name} must detect at least 3 objects, got {len(pairs)} of {len(samples)}",
    )
    return BoxCalibration.from_boxes(detector.name, *zip(*pairs, strict=True))


def with_placement(model: Model, placement: BoxCalibration) -> Model:
    """Return `model` with the result of `learn_placement`, in place of any for the same detector."""
    others = tuple(other for other in model.box_calibrations if other.detector != placement.detector)
    return replace(model, box_calibrations=(*others, placement))


def _find_matching_box(detector: Detector, sample: Sample) -> Box | None:
    tight = compute_bounding_box(sample.points)
    boxes = get_image_detector(detector, sample.name).detect(sample.image, tight.size / 2)
    if isinstance(detector, WholeImage):
        return boxes[0]
    # The padding gives collinear points an area.
    tight = Box(tight.x - 0.5, tight.y - 0.5, tight.width + 1, tight.height + 1)
    best = max(boxes, key=tight.iou, default=None)
    return (
        best
        if best and tight.intersection_over_minimum(best) > 0.5 and 0.4 < best.size / tight.size < 4
        else None
    )
