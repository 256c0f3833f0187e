"""A person's face at rest, and its file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from asm.arrays import Doubles
from asm.errors import InputError
from asm.files import MAX_TEXT_BYTES, PathLike, prefix_errors_with_path, read_bytes, write_atomically
from asm.validation import require
from tracker.face.layout import NEUTRAL_UNCERTAINTY, NEUTRAL_VIEW, POINT_COUNT, POINT_REGIONS, REGION_COUNT
from tracker.face.measurements import NEUTRAL_MEASURE_WEIGHTS
from tracker.face.model import load_analysis_model, read_model_arrays

FORMAT, VERSION = "asmtrack neutral face", 2
MAX_LENGTH = 200
"""The largest magnitude of a measure or a coordinate, in mm."""

_NUMBER_TYPES = {int, float, np.float32, np.float64, np.int64}
_VIEW_MEASURES = "cameraAcross", "cameraDown"
_VIEW_LENGTH = -100.0  # those two are the direction to the camera, as a vector of 100 mm
MEASURE_NAMES = (*NEUTRAL_MEASURE_WEIGHTS, *_VIEW_MEASURES)

# A shape that is inferred from the measures alone is approximate, and may be from another point model.
_MEASURE_ERROR = 0.7  # mm
_INFERRED_UNCERTAINTY = 0.15


@dataclass(frozen=True)
class Neutral:
    """A person's resting face. `Tracker.neutral()` returns one, and `Tracker(neutral=...)` takes one."""

    measures: Mapping[str, float]
    """Distances on the resting face, by name, in mm."""
    points: Sequence[Sequence[float]] | None = field(default=None, repr=False)
    """(68, 2) pose-free points in mm. Without them, the shape is inferred from `measures`."""
    uncertainty: Sequence[float] = (0.0,) * REGION_COUNT
    """From 0 (observed) to 1 (unknown) for the right and left eye, the right and left brow, and the mouth."""

    def __post_init__(self) -> None:
        measures = self.measures
        require(isinstance(measures, Mapping), f"measures must map names to numbers, got {measures!r:.40}")
        for name in measures:
            require(name in MEASURE_NAMES, f"measures has the unknown name {name!r:.40}")
        for name in MEASURE_NAMES:
            require(name in measures, f"measures lacks the name {name!r}")
        lengths = -MAX_LENGTH, MAX_LENGTH
        measures = {name: _validate_numbers(name, measures[name], (), *lengths) for name in MEASURE_NAMES}
        uncertainty = _validate_numbers("uncertainty", self.uncertainty, (REGION_COUNT,), 0, 1)
        object.__setattr__(self, "measures", measures)
        object.__setattr__(self, "uncertainty", uncertainty)
        if self.points is not None:
            points = _validate_numbers("points", self.points, (POINT_COUNT, 2), *lengths)
            object.__setattr__(self, "points", points)

    @classmethod
    def from_vector(cls, vector: Doubles) -> Neutral:
        """Return the neutral face for a vector in the layout of the expression network's input."""
        shape = load_analysis_model().mean_shape.copy()
        shape[:POINT_COUNT, :2] += vector[:NEUTRAL_VIEW].reshape(-1, 2)
        distances = [np.vdot(weights, shape) for weights in NEUTRAL_MEASURE_WEIGHTS.values()]
        lengths = np.r_[distances, _VIEW_LENGTH * vector[NEUTRAL_VIEW:NEUTRAL_UNCERTAINTY]]
        lengths, points = (
            array.clip(-MAX_LENGTH, MAX_LENGTH).round(3).tolist()
            for array in (lengths, shape[:POINT_COUNT, :2])
        )
        measures = dict(zip(MEASURE_NAMES, lengths, strict=True))
        return cls(measures, points, vector[NEUTRAL_UNCERTAINTY:].round(4).tolist())

    @cached_property
    def vector(self) -> Doubles:
        """The neutral face in the layout of the expression network's input."""
        mean_shape, uncertainty = load_analysis_model().mean_shape, np.array(self.uncertainty)
        if self.points is None:
            uncertainty = np.maximum(uncertainty, _INFERRED_UNCERTAINTY)
            offsets = self._infer_offsets(mean_shape) * (1 - uncertainty[POINT_REGIONS, None])
        else:
            offsets = np.array(self.points) - mean_shape[:POINT_COUNT, :2]
        view = [self.measures[name] / _VIEW_LENGTH for name in _VIEW_MEASURES]
        return np.r_[offsets.ravel(), view, uncertainty]

    def save(self, path: PathLike) -> None:
        """Write the face as JSON, replacing `path` atomically."""
        content = {"format": FORMAT, "version": VERSION} | asdict(self)
        with write_atomically(path) as temporary:
            temporary.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> Neutral:
        """Read a file of any released version. Raises `InputError` for any other content."""
        with prefix_errors_with_path(path):
            text = read_bytes(path, MAX_TEXT_BYTES)
            try:
                content = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(f"a neutral face must be JSON: {error}") from None
            kind = content.get("format") if isinstance(content, dict) else None
            require(kind == FORMAT, f'"format" must be "{FORMAT}", got {kind!r:.40}')
            version = content.get("version")
            require(version in (1, VERSION), f'"version" must be 1 or {VERSION}, got {version!r:.20}')
            optional = {key: content[key] for key in ("points", "uncertainty") if key in content}
            return cls(content.get("measures"), **optional)

    def _infer_offsets(self, mean_shape: Doubles) -> Doubles:
        """Return the most probable (68, 2) offsets from `mean_shape`, given the measures."""
        modes = read_model_arrays("identity_modes")[0].astype(float)
        names = [name for name in NEUTRAL_MEASURE_WEIGHTS if not name.startswith("pupil")]
        weights = np.array([NEUTRAL_MEASURE_WEIGHTS[name] for name in names])
        residuals = np.array([self.measures[name] for name in names]) - (weights * mean_shape).sum(
            axis=(1, 2)
        )
        responses = weights[:, :POINT_COUNT, :2].reshape(len(names), -1) @ modes.T
        covariance = responses @ responses.T + _MEASURE_ERROR**2 * np.eye(len(names))
        return (np.linalg.solve(covariance, residuals) @ responses @ modes).reshape(-1, 2)


def _validate_numbers(name: str, value: object, shape: tuple[int, ...], low: float, high: float) -> Any:
    """Return `value` as a float, or as nested lists of floats with this `shape`."""
    array = np.array(value, object)
    if array.shape != shape or not set(map(type, array.flat)) <= _NUMBER_TYPES:
        expected = f"numbers in the shape {shape}" if shape else "a number"
        raise InputError(f"{name} must be {expected}, got {value!r:.40}")
    if not all(low <= number <= high for number in array.ravel().tolist()):
        raise InputError(f"{name} must be from {low} to {high}, got {value!r:.40}")
    return array.astype(float).tolist()
