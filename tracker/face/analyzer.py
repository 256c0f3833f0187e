"""The causal analysis of one person, frame by frame."""

import math
from collections.abc import Callable

import numpy as np

from asm.arrays import Doubles
from asm.face68 import FACE68
from asm.fit import Fit
from asm.model import Model
from tracker.face import layout
from tracker.face.analysis import compute_geometry, decode_rows
from tracker.face.blinks import CLOSURE_COLUMNS, BlinkDetector
from tracker.face.camera import Camera, create_camera
from tracker.face.decoding import SHUT_CLOSURE
from tracker.face.expression import compute_logits
from tracker.face.model import load_analysis_model
from tracker.face.neutral import Neutral
from tracker.face.neutral_estimator import POPULATION_NEUTRAL, UPDATE_INTERVAL, NeutralEstimator
from tracker.result import Face, Pose

_MAX_UPDATE_DURATION = 0.25  # seconds that one frame can count for
_MAX_FIXED_UNCERTAINTY = 0.9  # a region of a given neutral that was never observed is still learned
_LEFT_CLOSURE, _RIGHT_CLOSURE = CLOSURE_COLUMNS


def supports_analysis(model: Model) -> bool:
    """Return whether the model has the 68 points that face analysis reads."""
    return model.scheme.name == FACE68.name and model.scheme.point_count == FACE68.point_count


def predicts_pupils(model: Model) -> bool:
    """Return whether the model's auxiliary points are the two pupils."""
    count = sum(getattr(level, "predicts_auxiliary_point", 0) for level in model.levels)
    return supports_analysis(model) and count == 2


class FaceAnalyzer:
    """A neutral face that is given or set stays as it is; otherwise it is learned."""

    def __init__(self, neutral: Neutral | None = None) -> None:
        self._estimator, self._blinks = NeutralEstimator(), BlinkDetector()
        self._given_neutral = neutral
        if neutral:
            self._estimator.fix_regions(neutral.vector, np.less(neutral.uncertainty, _MAX_FIXED_UNCERTAINTY))
        self._hidden, self._update_time = np.zeros(layout.REGION_COUNT), math.nan
        self._latest: tuple[Doubles, float, float] | None = None

    def analyze_face(self, face: Face, timestamp: float, camera: Camera) -> Face:
        """Set the pose, values, events and geometry of `face`, from its points, and return it."""
        estimator, pupils = self._estimator, None if face.pupils is None else face.pupils[None]
        geometry = compute_geometry(
            face.points[None], pupils, face.point_confidence[None], camera, self._hidden
        )
        logits = compute_logits(geometry, estimator.vector)
        elapsed = timestamp - self._update_time
        if estimator.is_learning and not 0 <= elapsed < UPDATE_INTERVAL:
            self._update_time = timestamp
            duration = min(elapsed, _MAX_UPDATE_DURATION) if elapsed > 0 else UPDATE_INTERVAL / 3
            estimator.add_frames(geometry, compute_logits(geometry, POPULATION_NEUTRAL), logits, duration)
        face.geometry = analysis = decode_rows(geometry, logits, pupils, camera)
        face.values = values = analysis.values[0]
        face.pose = Pose._make(geometry[0, : layout.VIEW_ROTATION].tolist())
        if analysis.pupils is not None:
            face.pupils = analysis.pupils[0]
        left, right = values.item(_LEFT_CLOSURE), values.item(_RIGHT_CLOSURE)
        face.events = self._blinks.update(left, right, timestamp)
        self._latest = geometry, right, left
        return face

    def set_neutral(self) -> None:
        """Fix the neutral at the latest face. A hidden region, or a shut eye, stays as it was."""
        if self._latest is None or not np.isfinite(self._latest[0]).all():
            return
        [row], *closures = self._latest
        offsets = row[layout.SHAPE :].reshape(-1, 3) - load_analysis_model().mean_shape
        view = row[layout.VIEW_ROTATION + 6 : layout.VIEW_ROTATION + 8]
        is_usable = row[layout.HIDDEN : layout.SHAPE] == 0
        is_usable[[layout.RIGHT_EYE, layout.LEFT_EYE]] &= np.less_equal(closures, SHUT_CLOSURE)
        vector = np.r_[offsets[: layout.POINT_COUNT, :2].ravel(), view, np.zeros(layout.REGION_COUNT)]
        self._estimator.fix_regions(vector, is_usable)
        self._given_neutral = None

    @property
    def neutral(self) -> Neutral:
        """The neutral face that is in use."""
        if self._given_neutral and not self._estimator.is_learning:
            return self._given_neutral
        return Neutral.from_vector(self._estimator.vector)


def analyze_still(
    face_id: int, fit: Fit, model: Model, camera: Camera, neutral: Neutral | None = None
) -> Face:
    """Return the face for a fit in one image. The default `neutral` is the population's.

    A photograph is often a crop, so its center counts as the optical axis only for a calibrated `camera`.
    """
    camera = camera._replace(is_centered=camera.is_calibrated)
    pupils = fit.auxiliary_points if predicts_pupils(model) else None
    face = Face(face_id, fit.confidence, fit.points, fit.point_confidence, pupils, person_id=face_id)
    return FaceAnalyzer(neutral).analyze_face(face, 0.0, camera) if supports_analysis(model) else face


def get_warm_up_steps() -> list[Callable[[], object]]:
    """Return independent functions that together compile or load the analysis kernels."""
    camera, geometry = create_camera(1, 1), np.ones((1, layout.GEOMETRY_SIZE))

    def warm_up_pose() -> None:
        points = load_analysis_model().mean_shape[None, : layout.POINT_COUNT, :2]
        compute_geometry(points, None, np.ones(points.shape[:2]), camera, np.zeros(layout.REGION_COUNT))

    def warm_up_decoding() -> None:
        logits = np.zeros((1, load_analysis_model().logit_count), np.float32)
        NeutralEstimator().add_frames(geometry, logits, logits, 0.0)
        decode_rows(geometry, logits, None, camera)

    return [warm_up_pose, lambda: compute_logits(geometry, POPULATION_NEUTRAL), warm_up_decoding]
