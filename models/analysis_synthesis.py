"""Synthetic observations with exact labels: an identity, an expression, a pose, and a tracker's errors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asm.arrays import Doubles, Floats
from asm.face68 import FACE68
from asm.geometry3d import align_shapes_3d, mirror_shapes_3d
from tracker.models.analysis_expressions import SIDES, Expressions
from tracker.models.face68_mesh import PUPILS

MIRROR_ORDER = np.r_[FACE68.get_mirror_order(), 69, 68]
OUTER_EYE_DISTANCE = 90.0
"""Mm between an adult's outer eye corners, which sets the scale of all lengths."""
FULL_GAZE_ANGLE = np.radians(30)
"""The eye rotation at which an eyeLook blendshape is 1."""

UPPER_LIDS, LOWER_LIDS = np.array([[37, 38], [43, 44]]), np.array([[41, 40], [47, 46]])
EYE_CORNERS = np.array([[36, 39], [42, 45]])
UPPER_LIP, LOWER_LIP = [61, 62, 63], [67, 66, 65]
_EYE_RADIUS = 11.0  # mm from the center of rotation to the iris
_FORWARD = np.array([0, 0, -1])
# The jaw line, the brows, the nose, the eyes, the mouth and the pupils.
_PARTS = np.repeat(np.arange(6), [17, 10, 9, 12, 20, 2])
_DEFINITION_ERROR = np.array([2.4, 1.3, 0.9, 0.45, 0.6, 0.1])  # mm, the same in each frame of a person
_FRAME_ERROR = np.array([1.3, 0.6, 0.45, 0.3, 0.45, 0.25])  # mm, on a large face
_CORRELATION_LENGTHS = np.array([35.0, 22, 15, 11, 14, 1])
_DEPTH_ERROR = np.array([4.0, 3.5, 2.5, 1.2, 2.2, 0.5])  # mm: faces differ more in depth than the labels show
# ICT's full weights of these are extreme poses, which would leave speech a small part of the range.
_DELTA_GAINS = {"mouthLeft": 0.55, "mouthRight": 0.55, "mouthPucker": 0.7, "mouthFunnel": 0.65}
# The point model follows a raised brow further than a lowered one.
_DELTA_GAINS |= {
    name + side: gain for name, gain in (("browOuterUp", 1.15), ("browDown", 0.75)) for side in SIDES
}
_FOREIGN_FRACTION = 0.35  # of subjects, which a model with another point definition observes
_LID_SHAPES = "eyeWide", "eyeSquint", "cheekSquint"


@dataclass(frozen=True)
class Gaze:
    angles: Doubles
    """(n, 2) radians in the head's frame: towards +x, and down."""

    @property
    def directions(self) -> Doubles:
        """(n, 3) unit vectors in the head's frame."""
        vectors = np.column_stack([np.tan(self.angles), -np.ones(len(self.angles))])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@dataclass(frozen=True)
class Subjects:
    """n people, each with a camera."""

    shapes: Floats
    """(n, 70, 3) at rest and looking straight ahead."""
    definition_error: Floats
    """(n, 70, 3) where the point model puts each point, from its true position."""
    distances: Doubles
    pixel_sizes: Doubles
    """Mm per pixel."""
    noise_gains: Doubles


class OpenLabels:
    """The model-labelled open faces in the head's frame, in mm."""

    def __init__(self, directory: Path) -> None:
        arrays = dict(np.load(directory / "labels.npz"))
        rows = arrays["spread"] <= 0.011
        self.names, self.rotations = arrays["names"][rows].astype(str), arrays["rotations"][rows]
        self.blendshapes = dict(
            zip(arrays["blendshape_names"], arrays["blendshapes"][rows].T / 100, strict=True)
        )
        self.point_table = np.vstack([arrays["point_table"], np.eye(len(arrays["mean"]), dtype="f4")[PUPILS]])
        self.mesh_mirror_order, self.jaw_candidates = arrays["mirror"], arrays["jaw_candidates"]
        offsets = arrays["coefficients"][rows].astype("f4") / 4 @ arrays["basis"].astype("f4")
        meshes = arrays["mean"] + offsets.reshape(len(offsets), -1, 3)
        shapes = self.point_table @ meshes
        lip_gaps, lid_gaps = compute_lip_gaps(shapes), compute_lid_gaps(shapes).min(axis=1)
        mouth = np.max(
            [weight for name, weight in self.blendshapes.items() if name.startswith("mouth")], axis=0
        )
        self.is_resting = (
            (self.rotations[:, 2, 2] > np.cos(0.4)) & (lip_gaps < 2) & (lid_gaps > 4.5) & (mouth < 0.3)
        )
        mean = shapes[self.is_resting].mean(axis=0)
        scale = OUTER_EYE_DISTANCE / (mean[45, 0] - mean[36, 0])
        self.meshes = ((meshes - mean[:68].mean(axis=0) * (0, 1, 1)) * scale).astype("f4")
        self.shapes = self.point_table @ self.meshes


class FaceSynthesizer:
    def __init__(self, labels: OpenLabels, directory: Path) -> None:
        resting = labels.shapes[labels.is_resting].astype(float)
        resting = np.concatenate([resting, mirror_shapes_3d(resting, MIRROR_ORDER)])
        self.mean_shape = resting.mean(axis=0)
        self.resting_shapes = resting
        _, deviations, modes = np.linalg.svd((resting - self.mean_shape).reshape(len(resting), -1), False)
        self._label_modes = (deviations[:60, None] * modes[:60] / np.sqrt(len(resting))).astype("f4")
        mean_mesh = labels.meshes[labels.is_resting].mean(axis=0)
        self._jaw_offsets = labels.jaw_candidates @ mean_mesh - (labels.point_table @ mean_mesh)[:17, None]
        self._pupil_offsets = _calibrate_pupils(labels)

        scans = np.load(directory / "ict_face_model.npz")
        aligned, rotations = align_shapes_3d(
            scans["neutral"][None].astype(float), self.mean_shape, np.arange(68)
        )
        self._scan_offsets = (aligned[0] - self.mean_shape).astype("f4")
        self._scan_modes = (scans["identities"][:60] @ rotations[0]).reshape(60, -1).astype("f4")
        self._deltas = dict(
            zip(scans["expression_names"].tolist(), scans["expressions"] @ rotations[0], strict=True)
        )
        for side, sign, brow in (("Right", 1, [21, 20, 19]), ("Left", -1, [22, 23, 24])):
            # A point model follows the brow's hair, whose inner end moves more than ICT's skin vertex.
            self._deltas["browDown" + side][brow, :2] += np.outer([1, 0.4, 0], (1.2 * sign, 2.5))
            self._deltas["noseSneer" + side][brow, :2] += np.outer([1, 0.8, 0.5], (0.8 * sign, 2.0))
            self._deltas["noseSneer" + side][48:68] *= 0.6
        for name, gain in _DELTA_GAINS.items():
            self._deltas[name] *= gain

        distances = np.linalg.norm(self.mean_shape[:, None, :2] - self.mean_shape[:, :2], axis=2)
        covariance = np.exp(-((distances / _CORRELATION_LENGTHS[_PARTS]) ** 2) / 2) * (
            _PARTS[:, None] == _PARTS
        )
        self._noise_factor = np.linalg.cholesky(0.88 * covariance + 0.12 * np.eye(70)).astype("f4")

    def draw_subjects(self, count: int, depth_error_gain: float, rng: np.random.Generator) -> Subjects:
        # The labels have the default model's point definition, and the scans have true depths and iBUG's.
        is_foreign = rng.random((count, 1)) < _FOREIGN_FRACTION
        scan_fraction = (is_foreign * rng.choice([0.2, 0.5, 0.9], (count, 1))).astype("f4")
        variation = (np.sqrt(1 - scan_fraction) * rng.standard_normal((count, 60), "f4")) @ self._label_modes
        variation += (
            0.8 * np.sqrt(scan_fraction) * rng.standard_normal((count, 60), "f4")
        ) @ self._scan_modes
        scan_weights = is_foreign * rng.uniform(0, 1.2, (count, 6))
        shapes = self.mean_shape.astype("f4") + variation.reshape(count, 70, 3)
        shapes += scan_weights[:, _PARTS, None].astype("f4") * self._scan_offsets
        shapes[..., 2] *= rng.uniform(0.97, 1.1, (count, 1))
        shapes -= shapes[:, :68].mean(axis=1, keepdims=True)
        radii = np.linalg.norm(shapes[:, :68, :2], axis=(1, 2)) / np.linalg.norm(self.mean_shape[:68, :2])
        shapes /= radii[:, None, None]
        _set_lip_gap(shapes, np.abs(rng.normal(0, 0.6, (count, 1))))
        gaps = compute_lid_gaps(shapes)
        shapes[:, UPPER_LIDS, 1] -= (np.maximum(gaps, 4.5) - gaps)[..., None]
        shapes[:, 68:] = shapes[:, EYE_CORNERS].mean(axis=2) + self._pupil_offsets
        # The iris lies at a fixed position between the lids more nearly than at one from the corners.
        lid_centers = shapes[:, np.hstack([UPPER_LIDS, LOWER_LIDS]), 1].mean(axis=2)
        lid_offsets = lid_centers - shapes[:, EYE_CORNERS, 1].mean(axis=2)
        shapes[:, 68:, 1] += 0.6 * (lid_offsets - lid_offsets.mean())

        error = self._draw_noise(count, 3, rng)
        error = (
            0.8 * (error + mirror_shapes_3d(error.astype(float), MIRROR_ORDER).astype("f4")) / 2
            + 0.35 * error
        )
        error_gains = np.where(is_foreign, 1.3, 0.5) * rng.uniform(0.2, 1, (count, 1))
        error *= (_DEFINITION_ERROR[_PARTS] * error_gains)[..., None].astype("f4")
        depth_error = (
            self._draw_noise(count, 1, rng)[..., 0] + 0.7 * rng.standard_normal((count, 6), "f4")[:, _PARTS]
        )
        depth_error = 0.8 * (depth_error + depth_error[:, MIRROR_ORDER]) / 2 + 0.3 * depth_error
        error[..., 2] += depth_error_gain * _DEPTH_ERROR[_PARTS] * depth_error
        error[:, 68:] += error[:, EYE_CORNERS].mean(axis=2)
        pixel_sizes = np.exp(rng.uniform(np.log(0.3), np.log(4.5), count))
        noise_gains = np.hypot(0.8, 0.45 * pixel_sizes) * np.exp(rng.normal(0, 0.3, count))
        return Subjects(shapes, error, 1 / rng.uniform(1 / 4000, 1 / 400, count), pixel_sizes, noise_gains)

    def deform_shapes(
        self, subjects: Subjects, expressions: Expressions, gaze: Gaze, rng: np.random.Generator
    ) -> Floats:
        """Return the (n, 70, 3) shapes that make these expressions."""
        count, weights = len(subjects.shapes), expressions.compute_blendshapes()
        columns, deltas = [], []
        for name, weight in weights.items():
            gain = np.exp(rng.normal(0, 0.0 if name in ("jawOpen", "mouthClose") else 0.15, count))
            for index, suffix in enumerate(SIDES if name + "Left" in self._deltas else ("",)):
                columns.append(gain * (weight[:, index] if suffix else weight.mean(axis=1)))
                deltas.append(self._deltas[name + suffix].ravel())
        motion = (np.array(columns, "f4").T @ np.array(deltas, "f4")).reshape(count, 70, 3)
        # People differ in how each part moves, and a point model follows a movement only in part.
        gains = np.exp(
            rng.normal([-0.45, -0.5, -0.9, -0.3, -0.2, 0], [0.3, 0.25, 0.45, 0.3, 0.15, 0], (count, 6))
        )
        motion *= gains[:, _PARTS, None].astype("f4")
        motion[:, 17:27, 0] *= rng.uniform(0.1, 1.3, (count, 1))  # some brows lower without converging
        motion[..., :2] *= np.exp(0.17 * self._draw_noise(count, 2, rng))
        magnitudes = np.sqrt(np.sqrt((motion[..., :2] ** 2).sum(axis=2, keepdims=True)))
        motion[..., :2] += 0.3 * magnitudes * self._draw_noise(count, 2, rng)
        motion[:, 68:] = 0
        shapes = subjects.shapes + motion
        gaps = shapes[:, LOWER_LIP, 1] - shapes[:, UPPER_LIP, 1]
        _set_lip_gap(shapes, np.maximum(gaps, 0))
        self._move_eyes(shapes, subjects, weights, expressions.closure, gaze, rng)
        return shapes

    def project_shapes(
        self,
        shapes: Floats,
        subjects: Subjects,
        rotations: Doubles,
        noise_gains: Doubles,
        rng: np.random.Generator,
    ) -> tuple[Doubles, Doubles]:
        """Return the observed (n, 70, 2) points in mm at the head's distance, and their (n, 70) depths."""
        count, shapes = len(shapes), shapes + subjects.definition_error
        # Each jaw point slides over the cheek to the silhouette, unless the point model leaves it hidden.
        across = np.cross(rotations[:, 2], (0, 1, 0))
        outward = (self._jaw_offsets @ -across.T) * np.sign(np.arange(17) - 8)[:, None, None]
        slides = self._jaw_offsets[np.arange(17), outward.argmax(axis=1).T] * (np.arange(17) != 8)[:, None]
        shapes[:, :17] += slides * np.minimum(rng.uniform(0.2, 3, (count, 1, 1)), 1)
        viewed = shapes @ rotations.transpose(0, 2, 1).astype("f4")
        points = viewed[..., :2] / (1 + viewed[..., 2:] / subjects.distances[:, None, None])
        far_side = np.maximum(self.mean_shape[:, 0] / 50 * rotations[:, 2:, 0], 0)
        gains = (
            noise_gains[:, None] * _FRAME_ERROR[_PARTS] * (1 + (1 - rotations[:, 2:, 2]) * (2 + 2 * far_side))
        )
        noise = gains[..., None] * self._draw_noise(count, 2, rng)
        noise[:, 68:] += noise[:, EYE_CORNERS].mean(axis=2) / 2
        return points + noise, viewed[..., 2].astype(float)

    def _draw_noise(self, count: int, axis_count: int, rng: np.random.Generator) -> Floats:
        """Return (count, 70, axis_count) noise of unit variance that is smooth within each part."""
        white = rng.standard_normal((count * axis_count, 70), "f4")
        return (white @ self._noise_factor.T).reshape(count, axis_count, 70).transpose(0, 2, 1)

    def _move_eyes(
        self,
        shapes: Floats,
        subjects: Subjects,
        weights: dict[str, Doubles],
        closure: Doubles,
        gaze: Gaze,
        rng: np.random.Generator,
    ) -> None:
        """Set the lids and the pupils. Lids close by a fraction of the person's own gap."""
        count, rest = len(shapes), subjects.shapes
        wide, squint, cheek = (weights[name][..., None] for name in _LID_SHAPES)
        brow = weights["browOuterUp"] - 0.7 * weights["browDown"] - 0.9 * weights["noseSneer"]
        gaps = rest[:, LOWER_LIDS, 1] - rest[:, UPPER_LIDS, 1]
        gains = np.exp(rng.normal(0, 0.25, (4, count, 1, 1)))
        across, down = (_EYE_RADIUS * gaze.directions[:, axis, None, None] for axis in range(2))
        # The lids follow a vertical look: the upper one almost fully, the lower one by a third.
        upper = gains[0] * (0.65 * down + 0.15 * gaps * squint - 2.3 * wide - 0.7 * brow[..., None])
        lower = gains[1] * (0.25 * down - gaps * (0.17 * squint + 0.18 * cheek) + 0.3 * wide)
        lower -= gains[2] * (0.4 * weights["mouthSmile"] + 0.6 * weights["noseSneer"])[..., None]
        remaining = np.maximum(gaps + lower - upper, 0.2 * gaps)
        # A point model leaves a small gap between shut lids.
        travel = closure[..., None] * np.maximum(remaining - np.abs(rng.normal(0, 1.1, (count, 1, 1))), 0)
        upper_fraction = rng.uniform(0.65, 1.05, (count, 1, 1))
        shapes[:, UPPER_LIDS, 1] = rest[:, LOWER_LIDS, 1] + lower - remaining + upper_fraction * travel
        shapes[:, LOWER_LIDS, 1] = rest[:, LOWER_LIDS, 1] + lower - (1 - upper_fraction) * travel
        corner_drop = 0.15 * down + rng.uniform(0, 1.6, (count, 1, 1)) * closure[..., None]
        shapes[:, EYE_CORNERS, 1] += corner_drop * np.array([[1, 0.5], [0.5, 1]])
        shapes[:, np.hstack([UPPER_LIDS, LOWER_LIDS]), 0] += 0.12 * across * gains[3]
        rotation = _EYE_RADIUS * (gaze.directions - _FORWARD) * rng.uniform(0.75, 1.05, (count, 1))
        pupils = rest[:, 68:] + rotation[:, None]
        # A point model puts a covered pupil between the lids.
        coverage = np.clip(closure * rng.uniform(0.6, 1.6, (count, 1)), 0, 1)[..., None]
        between_lids = shapes[:, np.hstack([UPPER_LIDS, LOWER_LIDS])].mean(axis=2) + rng.normal(
            0, 0.7, (count, 2, 3)
        )
        shapes[:, 68:] = pupils + coverage * (between_lids - pupils)


def compute_lid_gaps(shapes: np.ndarray) -> np.ndarray:
    return (shapes[:, LOWER_LIDS, 1] - shapes[:, UPPER_LIDS, 1]).mean(axis=2)


def compute_lip_gaps(shapes: np.ndarray) -> np.ndarray:
    return (shapes[:, LOWER_LIP, 1] - shapes[:, UPPER_LIP, 1]).mean(axis=1)


def is_gaze_calibration_portrait(name: str) -> bool:
    """Even-numbered congress portraits fix the zero of gaze. The odd-numbered ones measure it."""
    return "congress" in name and int(Path(name).stem[-1]) % 2 == 0


def draw_angles(count: int, profile_fraction: float, rng: np.random.Generator) -> Doubles:
    """Return (n, 3) pitch, yaw and roll in radians."""
    spread = np.where(rng.random((count, 1)) < 0.55, (8, 8, 6), (17, 24, 12))
    angles = spread * rng.standard_normal((count, 3))
    is_turned = rng.random(count) < profile_fraction
    angles[is_turned, 1] = rng.uniform(-98, 98, is_turned.sum())
    return np.radians(angles)


def compute_rotations(angles: Doubles) -> Doubles:
    """Return (n, 3, 3) rotations. The head nods about its own axis, as a neck does."""
    rotations = np.broadcast_to(np.eye(3), (len(angles), 3, 3))
    for axis, angle in (
        (0, angles[:, 0]),
        (1, angles[:, 1]),
        (0, 0.5 * angles[:, 2] * np.sin(angles[:, 1])),
        (2, angles[:, 2]),
    ):
        step, i, j = np.tile(np.eye(3), (len(angles), 1, 1)), (axis + 1) % 3, (axis + 2) % 3
        step[:, i, i] = step[:, j, j] = np.cos(angle)
        step[:, i, j], step[:, j, i] = -np.sin(angle), np.sin(angle)
        rotations = step @ rotations
    return rotations


def draw_gaze(rotations: Doubles, spread: float, rng: np.random.Generator) -> Gaze:
    """Half of the faces look near the camera, and the others anywhere. `spread` scales both."""
    count, sight = len(rotations), rotations[:, 2]
    at_camera = np.arctan2(-sight[:, :2], sight[:, 2:]) + spread * rng.normal(0, 0.07, (count, 2))
    is_at_camera = (rng.random(count) < 0.5) & (np.abs(at_camera).max(axis=1) < 0.6)
    anywhere = spread * rng.normal((0, 0.04), (0.28, 0.22), (count, 2))
    return Gaze(np.clip(np.where(is_at_camera[:, None], at_camera, anywhere), (-0.75, -0.5), (0.75, 0.7)))


def _set_lip_gap(shapes: Floats, gaps: np.ndarray) -> None:
    """Move both lips so that the inner contours are `gaps` apart. Lips that meet also compress."""
    change = gaps - (shapes[:, LOWER_LIP, 1] - shapes[:, UPPER_LIP, 1])
    shapes[:, UPPER_LIP, 1] -= 0.35 * change
    shapes[:, LOWER_LIP, 1] += 0.65 * change
    shapes[:, [50, 51, 52], 1] -= 0.25 * change
    shapes[:, [58, 57, 56], 1] += 0.4 * change


def _calibrate_pupils(labels: OpenLabels) -> Doubles:
    """Return the (2, 3) offsets from the eye corners' midpoint of pupils that look straight ahead."""
    to_camera = -labels.rotations[:, 2]
    offsets = labels.shapes[:, 68:] - labels.shapes[:, EYE_CORNERS].mean(axis=2)
    offsets -= _EYE_RADIUS * (to_camera - _FORWARD)[:, None]
    # Both sets look into the camera. The first mostly smiles, which shifts the eye corners.
    subsets = (
        list(map(is_gaze_calibration_portrait, labels.names)),
        np.char.find(labels.names, "neutral_front") >= 0,
    )
    median = np.mean([np.median(offsets[rows], axis=0) for rows in subsets], axis=0)
    return (median + median[::-1] * (-1, 1, 1)) / 2
