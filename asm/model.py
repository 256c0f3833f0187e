"""A trained model: immutable, and safe to share between threads."""

from dataclasses import dataclass, field

from asm.appearance.base import Level
from asm.detection.base import BoxCalibration, Detector
from asm.limits import MAX_ITERATIONS, MAX_STAGES
from asm.scheme import Scheme
from asm.shape_model import ShapeConstraint, ShapeModel
from asm.validation import require, require_range


@dataclass(frozen=True)
class Stage:
    """Up to `max_iterations` runs of `model.levels[level]`, each from a shape constrained to `limits`."""

    level: int
    limits: ShapeConstraint | None
    max_iterations: int = field(default=1, metadata={"key": "passes"})
    abort_threshold: float = field(default=0.0, metadata={"key": "hopeless"})
    """A search that allows an early exit ends after this stage if its confidence is lower."""

    def __post_init__(self) -> None:
        require_range("max_iterations", self.max_iterations, 1, MAX_ITERATIONS)


@dataclass(frozen=True)
class Schedule:
    """The stages of one search, in order."""

    stages: tuple[Stage, ...]
    final_constraint: ShapeConstraint | None = field(default=None, metadata={"key": "final_limits"})
    """Applied to the last prediction. With None, that is returned unconstrained."""

    def __post_init__(self) -> None:
        require_range("the length of stages", len(self.stages), 1, MAX_STAGES)


@dataclass(frozen=True, eq=False)
class Model:
    """A shape model, appearance levels, the schedules that search them and, optionally, a detector."""

    appearance: str
    scheme: Scheme
    shape_model: ShapeModel
    levels: tuple[Level, ...]
    cold: Schedule
    """For a start from a box or an inaccurate shape: every level, coarse to fine."""
    warm: Schedule
    """For a start from the previous frame's shape: the fine levels."""
    rest: Schedule
    """For an object that is nearly static: the finest level."""
    detector: Detector | None = None
    box_calibrations: tuple[BoxCalibration, ...] = field(default=(), metadata={"key": "placements"})
    retry_angles: tuple[float, ...] = field(default=(), metadata={"key": "turns"})
    """Radians by which the initial shape is rotated for each retry of a fit with low confidence."""
    metadata: tuple[tuple[str, ...], ...] = field(default=(), metadata={"key": "notes"})
    """(name, text) pairs that describe the training."""

    def __post_init__(self) -> None:
        expected = self.scheme.point_count
        point_counts = {f"levels[{index}]": level.point_count for index, level in enumerate(self.levels)}
        for name, actual in ({"shape_model": len(self.shape_model.mean)} | point_counts).items():
            require(actual == expected, f"{name} has {actual} points, expected the scheme's {expected}")
        require_range("the length of retry_angles", len(self.retry_angles), 0, 16)
        for schedule in (self.cold, self.warm, self.rest):
            for stage in schedule.stages:
                require_range("stage.level", stage.level, 0, len(self.levels) - 1)

    def __repr__(self) -> str:
        points = f"{self.scheme.point_count} points" + (f" ({self.scheme.name})" if self.scheme.name else "")
        detector = self.detector.name if self.detector else "no"
        return f"<Model: {self.appearance}, {points}, {len(self.levels)} levels, {detector} detector>"

    def get_box_calibration(self, detector: str) -> BoxCalibration:
        """Return the placement learned for the detector of this name, or else that of a tight box."""
        matches = (calibration for calibration in self.box_calibrations if calibration.detector == detector)
        return next(matches, None) or BoxCalibration()
