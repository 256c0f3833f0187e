"""The tracker: a facade over track management, filtering and face analysis. It does no I/O."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from asm.arrays import Image, Points
from asm.detection.base import Detector
from asm.files import PathLike
from asm.fit import Fit
from asm.formats.model_file import load_model
from asm.model import Model
from asm.validation import require
from tracker.bundled import default_model, open_detector
from tracker.config import TrackerConfig
from tracker.core.manager import TrackManager
from tracker.core.observation import FrameObservations, Observation
from tracker.core.persons import MAX_PERSON_COUNT
from tracker.core.timestamps import TimestampValidator, convert_timestamp
from tracker.core.warm_up import get_warm_up_steps
from tracker.face import analyzer as face_analyzer
from tracker.face.analyzer import FaceAnalyzer, predicts_pupils, supports_analysis
from tracker.face.camera import create_camera
from tracker.face.neutral import Neutral
from tracker.filters.adaptive import MAX_GAP, AdaptiveLandmarkFilter
from tracker.result import Face, Result
from tracker.schema import BLENDSHAPE_NAMES

_PUBLIC_OPTIONS = ("max_faces", "min_size", "smooth", "focal_length", "fov")


class Tracker:
    """Tracks faces through the frames of one stream. Use one for each stream, from one thread.

    `model` is a `Model` or the path of one, by default the bundled face model. `detector` replaces the
    model's own. `neutral` is a `Neutral` or the path of one. The other options are the fields of
    `TrackerConfig`, and override those of `config`: `max_faces`, `min_size`, `smooth`, `focal_length`,
    `fov` and `check_timestamps`.
    """

    def __init__(
        self,
        model: Model | PathLike | None = None,
        *,
        detector: Detector | Callable[..., Any] | PathLike | None = None,
        neutral: Neutral | PathLike | None = None,
        config: TrackerConfig | None = None,
        **options: Any,
    ) -> None:
        self.config = (config or TrackerConfig()).apply_options(options)
        self.model = _load_if_path("model", model, Model, load_model) or default_model()
        self.given_neutral = _load_if_path("neutral", neutral, Neutral, Neutral.load)
        self.signal_names: tuple[str, ...] = BLENDSHAPE_NAMES if supports_analysis(self.model) else ()
        self.finds_pupils = predicts_pupils(self.model)
        self._detector = open_detector(detector, self.model)
        self.settings: dict[str, Any] = {
            "model": _describe_argument(model) or "default",
            "detector": self._detector.name,
            "neutral": _describe_argument(neutral),
        } | {name: getattr(self.config, name) for name in _PUBLIC_OPTIONS}
        """The options as JSON values, for a result's metadata."""
        self._timestamps = TimestampValidator()
        self._manager = TrackManager(self.model, self._detector, self.config)
        self._filters: dict[int, AdaptiveLandmarkFilter] = {}  # by face_id
        self._analyzers: dict[int, FaceAnalyzer] = {}  # by person_id
        self._person_ids: dict[int, int] = {}  # by face_id, the most recently visible last
        self._visible_faces: list[Observation] = []
        self._initial_neutral, self._frame_count = self.given_neutral, 0

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self.settings.items() if value is not None)
        return f"Tracker({', '.join(settings)})"

    @property
    def max_faces(self) -> int:
        """The number of faces that are tracked at once."""
        return self.config.max_faces

    @property
    def detector_runs(self) -> int:
        """The number of frames in which the detector ran."""
        return self._manager.detector_runs

    def update(self, image: Image, timestamp: float) -> Result:
        """Track one uint8 frame, gray or BGR, shown at `timestamp` seconds.

        Raises `InputError` after six consecutive timestamps that cannot be seconds.
        """
        if self.config.check_timestamps:
            self._timestamps.validate_timestamp(convert_timestamp(timestamp))
        return self.analyze(self._manager.update(image, timestamp))

    def observe(self, image: Image, timestamp: float) -> FrameObservations:
        """Run stage 1 alone: return the frame's unfiltered fits, with their ids."""
        return self._manager.update(image, timestamp)

    def analyze(self, observations: FrameObservations) -> Result:
        """Run stages 2 and 3 on the output of `observe`, which may come from another tracker."""
        timestamp, width, height, _, self._visible_faces, _ = observations
        self._frame_count += 1
        faces = [self._analyze_face(face, timestamp, width, height) for face in self._visible_faces]
        return Result(self._frame_count, timestamp, width, height, faces)

    def set_neutral(self, face_id: int | None = None) -> list[int]:
        """Take the current expression of this face, or of each one in view, as that person's neutral face.

        Returns the ids of those faces. With `max_faces=1` the neutral face also holds for later people.
        """
        faces = [
            face for face in self._visible_faces if face_id in (None, face.face_id) and self.signal_names
        ]
        for face in faces:
            self._analyzers[face.person_id].set_neutral()
            if self.max_faces == 1:
                self._initial_neutral = self._analyzers[face.person_id].neutral
        return [face.face_id for face in faces]

    def neutral(self, face_id: int | None = None) -> Neutral | None:
        """Return the neutral face of this id; by default, of the first face in view or the last one seen."""
        if face_id is None and not self._analyzers:
            return self._initial_neutral
        if face_id is None:
            face_id = (
                self._visible_faces[0].face_id if self._visible_faces else next(reversed(self._person_ids))
            )
        analyzer = self._analyzers.get(self._person_ids.get(face_id, -1))
        return analyzer.neutral if analyzer else None

    def get_warm_up_steps(self) -> list[Callable[[], object]]:
        """Return independent functions that together do the work of `warm_up`."""
        points = 100 * (self.model.shape_model.mean + 1)

        def warm_up_filter() -> None:
            fit = Fit(points, 1.0, np.ones(len(points)))
            AdaptiveLandmarkFilter(self.model.scheme, 0, self.config).filter_fit(fit, 100.0, 0.0)

        analysis_steps = face_analyzer.get_warm_up_steps() if self.signal_names else []
        return [*get_warm_up_steps(self.model, self._detector, self.config), warm_up_filter, *analysis_steps]

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first frames are not late."""
        for step in self.get_warm_up_steps():
            step()

    def _filter_fit(self, face: Observation, time: float) -> tuple[Points, Points]:
        points, _, _, auxiliary_points, _ = face.fit
        if not self.config.smooth:  # copies, since the next search starts from the fit
            return points.copy(), auxiliary_points.copy()
        if face.face_id not in self._filters:
            visible_ids = {visible.face_id for visible in self._visible_faces}
            self._filters = {
                key: item
                for key, item in self._filters.items()
                if key in visible_ids or 0 < time - item.time < MAX_GAP
            }
            self._filters[face.face_id] = AdaptiveLandmarkFilter(
                self.model.scheme, len(auxiliary_points), self.config
            )
        return self._filters[face.face_id].filter_fit(face.fit, face.size, time)

    def _get_analyzer(self, face: Observation) -> FaceAnalyzer:
        """Return the person's analyzer. Those of the least recently seen tracks are discarded."""
        self._person_ids.pop(face.face_id, None)
        self._person_ids[face.face_id] = face.person_id
        if len(self._person_ids) > MAX_PERSON_COUNT + self.max_faces:
            del self._person_ids[next(iter(self._person_ids))]
        if face.person_id not in self._analyzers:
            known_ids = set(self._person_ids.values())
            self._analyzers = {key: item for key, item in self._analyzers.items() if key in known_ids}
            self._analyzers[face.person_id] = FaceAnalyzer(self._initial_neutral)
        return self._analyzers[face.person_id]

    def _analyze_face(self, observation: Observation, time: float, width: int, height: int) -> Face:
        fit, (points, pupils) = observation.fit, self._filter_fit(observation, time)
        face = Face(
            observation.face_id,
            fit.confidence,
            points,
            fit.point_confidence,
            pupils if self.finds_pupils else None,
            person_id=observation.person_id,
        )
        if self.signal_names:
            camera = create_camera(width, height, self.config.focal_length, self.config.fov)
            self._get_analyzer(observation).analyze_face(face, time, camera)
        return face


def _describe_argument(value: object) -> str | None:
    if isinstance(value, str | os.PathLike):
        return Path(value).name
    return None if value is None else "object"


def _load_if_path[T](
    name: str, value: T | PathLike | None, kind: type[T], load: Callable[[Any], T]
) -> T | None:
    if value is None or isinstance(value, kind):
        return value
    message = f"{name} must be a {kind.__name__} or a path, got {type(value).__name__}"
    require(isinstance(value, str | os.PathLike), message)
    return load(value)
