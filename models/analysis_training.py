"""Training sets and losses of the pose network and the expression network."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from asm.appearance.quantized_mlp import Network, QuantizedLinear
from asm.arrays import Doubles, Floats
from asm.jit import kernel
from asm.training.optimizer import Statistics, TrainState, Weights, apply_normalized_relu, initialize_layer
from tracker.face import expression, layout, pose_solver
from tracker.face.camera import Camera
from tracker.face.decoding import PRESENCE_LOSS_WEIGHT
from tracker.face.expression import encode_inputs
from tracker.face.pose_solver import LENGTH_UNIT, normalize_points
from tracker.models import analysis_synthesis as synthesis
from tracker.models.analysis_expressions import EMOTIONS, MOVEMENTS, SIDES, Expressions, draw_expressions
from tracker.models.analysis_synthesis import FULL_GAZE_ANGLE, FaceSynthesizer, Gaze, Subjects

BATCH_SIZE = 512
MIN_PRESENT_INTENSITY = 0.2
"""An action unit is present from this intensity, which is FACS's level A."""
type Dataset = tuple[Floats, Floats]

_CHUNK_SIZE = 1024
_ASYMMETRY_WEIGHT = 15.0
_CODED_UNITS = 1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 24, 28
_SIDED_BLENDSHAPES = (
    *("browDown", "browOuterUp", "cheekSquint", "eyeSquint", "eyeWide", "mouthDimple", "mouthFrown"),
    *("mouthLowerDown", "mouthPress", "mouthSmile", "mouthStretch", "mouthUpperUp", "noseSneer"),
)
_IMAGE_SIZE = 1e4


def build_dataset(draw_chunk: Callable[[int], Dataset], count: int) -> Dataset:
    chunks = [draw_chunk(_CHUNK_SIZE) for _ in range(-(-count // _CHUNK_SIZE))]
    inputs, targets = (np.concatenate(arrays, dtype=np.float32) for arrays in zip(*chunks, strict=True))
    return inputs, targets


def draw_pose_samples(synthesizer: FaceSynthesizer, count: int, rng: np.random.Generator) -> Dataset:
    subjects = synthesizer.draw_subjects(count, 0.2, rng)
    rotations = synthesis.compute_rotations(synthesis.draw_angles(count, 0.4, rng))
    gaze = synthesis.draw_gaze(rotations, 1, rng)
    shapes = synthesizer.deform_shapes(subjects, draw_expressions(count, rng), gaze, rng)
    points, depths = synthesizer.project_shapes(shapes, subjects, rotations, 0.8 * subjects.noise_gains, rng)
    inputs, frames = np.empty((count, 2 * layout.POINT_COUNT), np.float32), np.empty((count, 2), complex)
    _normalize_samples(synthesizer.mean_shape, points, inputs, frames)
    centers, factors = frames.T
    rows = (rotations[:, 0] + 1j * rotations[:, 1]) * (np.abs(factors) / factors)[:, None]
    origins = -centers / factors / LENGTH_UNIT
    residuals = (depths - rotations[:, 2] @ synthesizer.mean_shape.T) / LENGTH_UNIT
    columns = rows.real, rows.imag, -np.log(np.abs(factors)), origins.real, origins.imag, residuals
    return inputs, np.column_stack(columns)


def compute_pose_loss(outputs: Any, targets: Any) -> Any:
    weights = np.r_[np.full(6, 15.0), 15, 1, 1, np.full(layout.SHAPE_POINT_COUNT, 0.1)]
    return (weights * jnp.sqrt((outputs - targets) ** 2 + (0.1 / weights.clip(1)) ** 2)).sum(axis=1).mean()


class ExpressionSampler:
    """Draws a frame and a neutral face of each subject, both as the pose network sees them."""

    def __init__(self, synthesizer: FaceSynthesizer, pose_network: Network, rng: np.random.Generator) -> None:
        self._synthesizer, self._pose_network, self._rng = synthesizer, pose_network, rng
        self.output_names: list[str] = []

    def draw_samples(self, count: int) -> Dataset:
        synthesizer, rng = self._synthesizer, self._rng
        subjects, expressions = synthesizer.draw_subjects(count, 0.8, rng), draw_expressions(count, rng)
        angles = synthesis.draw_angles(count, 0.0, rng).clip(-1.2, 1.2)
        rotations = synthesis.compute_rotations(angles)
        gaze = synthesis.draw_gaze(rotations, 1, rng)
        shapes = synthesizer.deform_shapes(subjects, expressions, gaze, rng)
        geometry = self._observe_shapes(shapes, subjects, rotations, subjects.noise_gains)
        is_occluded = rng.random((count, 5)) < 0.015
        is_occluded[:, :2] |= rng.random((count, 1)) < 0.02
        hidden = geometry[:, layout.HIDDEN : layout.SHAPE]
        hidden[is_occluded] = 1

        inputs = np.zeros((count, expression.INPUT_SIZE), np.float32)
        _encode_samples(synthesizer.mean_shape, geometry, self._draw_neutrals(subjects, angles), inputs)
        # Gaze is labelled in the estimated head frame, so that an error in the pose cancels.
        estimated = geometry[:, layout.VIEW_ROTATION : layout.SCALE].reshape(-1, 3, 3)
        directions = (estimated.transpose(0, 2, 1) @ rotations @ gaze.directions[..., None])[..., 0]
        labels = _compute_labels(expressions, gaze, synthesis.compute_lip_gaps(shapes))
        labels |= {f"emotion_{name}": expressions.emotions[:, k] for k, name in enumerate(EMOTIONS)}
        for eye, side in enumerate(SIDES):
            is_visible = (hidden[:, eye] == 0) & (expressions.closure[:, eye] < 0.7)
            for axis, name in enumerate("xy"):
                labels[f"gaze{side}_{name}"] = np.where(is_visible, directions[:, axis], np.nan)
        self.output_names = list(labels)
        return inputs, np.column_stack(list(labels.values()))

    def compute_loss(self, outputs: Any, targets: Any) -> Any:
        gaze_start = len(self.output_names) - 4
        emotion_start = gaze_start - len(EMOTIONS)
        weights = np.array(
            [3.0 if name.startswith(("eyeBlink", "rest")) else 1.0 for name in self.output_names]
        )
        binary = optax.sigmoid_binary_cross_entropy(outputs[:, :emotion_start], targets[:, :emotion_start])
        # Each unit is absent from most frames, so the others get more weight.
        is_presence = np.char.endswith(self.output_names[:emotion_start], "_c")
        binary *= 1 + (PRESENCE_LOSS_WEIGHT - 1) * is_presence * targets[:, :emotion_start]
        emotions = targets[:, emotion_start:gaze_start] * jax.nn.log_softmax(
            outputs[:, emotion_start:gaze_start]
        )
        is_labelled = ~jnp.isnan(targets[:, gaze_start:])
        errors = outputs[:, gaze_start:] * expression.GAZE_UNIT - jnp.nan_to_num(targets[:, gaze_start:])
        gaze = is_labelled * jnp.sqrt(errors**2 + 0.04**2)
        # The two sides mostly move together, so without this term the network ties them.
        right = np.array([self.output_names.index(name + "Right") for name in _SIDED_BLENDSHAPES])
        left = np.array([self.output_names.index(name + "Left") for name in _SIDED_BLENDSHAPES])
        residuals = jax.nn.sigmoid(outputs[:, :emotion_start]) - targets[:, :emotion_start]
        asymmetry = (residuals[:, right] - residuals[:, left]) ** 2
        losses = binary @ weights[:emotion_start] - 2 * emotions.sum(axis=1) + 6 * gaze.sum(axis=1)
        return (losses + _ASYMMETRY_WEIGHT * asymmetry.sum(axis=1)).mean()

    def _observe_shapes(
        self, shapes: Floats, subjects: Subjects, rotations: Doubles, noise_gains: Doubles
    ) -> Doubles:
        count = len(shapes)
        points = self._synthesizer.project_shapes(shapes, subjects, rotations, noise_gains, self._rng)[0]
        pixels = points / subjects.pixel_sizes[:, None, None] + _IMAGE_SIZE / 2
        geometry = np.empty((count, layout.GEOMETRY_SIZE))
        weights, affine, sizes = self._pose_network
        pose_solver.estimate_geometry(
            weights,
            affine,
            sizes,
            self._synthesizer.mean_shape,
            np.ascontiguousarray(pixels[:, :68]),
            np.ascontiguousarray(pixels[:, 68:]),
            np.ones((count, 68)),
            *Camera(_IMAGE_SIZE, _IMAGE_SIZE, _IMAGE_SIZE, is_calibrated=False, is_centered=False),
            np.zeros(layout.REGION_COUNT),
            geometry,
        )
        return geometry

    def _draw_neutrals(self, subjects: Subjects, angles: Doubles) -> Doubles:
        """An estimated neutral has a trace of expression, another pose, and a part of the population's."""
        synthesizer, rng, count = self._synthesizer, self._rng, len(angles)
        trace = draw_expressions(count, rng)
        gains = rng.exponential(0.06, (count, 1))
        trace = replace(trace, movements=trace.movements * gains[..., None], closure=trace.closure * gains)
        overlap = rng.choice([0.0, 0.5, 0.9], (count, 1))
        angles = overlap * angles + (1 - 0.7 * overlap) * 0.6 * synthesis.draw_angles(count, 0.0, rng)
        rotations = synthesis.compute_rotations(angles)
        shapes = synthesizer.deform_shapes(subjects, trace, synthesis.draw_gaze(rotations, 0.45, rng), rng)
        geometry = self._observe_shapes(
            shapes, subjects, rotations, subjects.noise_gains * rng.uniform(0.3, 1, count)
        )
        uncertainty = rng.choice([0.0, 1.0, 0.5], (count, 1), p=[0.5, 0.22, 0.28])
        partial = rng.random((count, 3))[:, [0, 0, 1, 1, 2]] ** 2
        partial[rng.random(count) < 0.7, 2:4] = np.nan
        partial = np.where(np.isnan(partial), partial[:, :1], partial)
        uncertainty = np.where(uncertainty == 0.5, np.minimum(1.3 * partial, 1), uncertainty)
        offsets = (
            geometry[:, layout.SHAPE :].reshape(count, -1, 3)[:, :68, :2] - synthesizer.mean_shape[:68, :2]
        )
        offsets *= 1 - uncertainty[:, layout.POINT_REGIONS, None]
        view = (
            geometry[:, layout.VIEW_ROTATION + 6 : layout.VIEW_ROTATION + 8]
            * (1 - uncertainty.min(axis=1))[:, None]
        )
        return np.column_stack([offsets.reshape(count, -1), view, uncertainty])


def _compute_labels(expressions: Expressions, gaze: Gaze, lip_gaps: Doubles) -> dict[str, Doubles]:
    """Return each label that lies between 0 and 1, by output name."""
    labels: dict[str, Doubles] = {}
    weights = expressions.compute_blendshapes()
    across, down = gaze.angles.T / FULL_GAZE_ANGLE
    for name, unclipped in weights.items():
        weight = np.minimum(unclipped, 1)
        if name in _SIDED_BLENDSHAPES:
            labels |= {name + side: weight[:, index] for index, side in enumerate(SIDES)}
        else:
            labels[name] = weight.mean(axis=1)
    for index, (side, outward) in enumerate(zip(SIDES, (-across, across), strict=True)):
        looks = {"Out": outward, "In": -outward, "Down": down, "Up": -down}
        labels |= {f"eyeLook{name}{side}": np.clip(look, 0, 1) for name, look in looks.items()}
        labels["eyeBlink" + side] = expressions.closure[:, index]

    jaw = labels["jawOpen"]
    units = {f"AU{unit:02}": expressions.get_intensity(f"AU{unit:02}") for unit in _CODED_UNITS} | {
        "AU25": np.clip(np.sqrt(np.maximum(lip_gaps - 1.5, 0) / 25), 0, 1),
        "AU26": np.minimum(jaw / 0.75, 1),
        "AU27": np.clip((jaw - 0.4) / 0.6, 0, 1),
        "AU45": expressions.closure.min(axis=1),
    }
    labels |= {f"{unit}_r": intensity for unit, intensity in units.items()}
    for unit, intensity in units.items():
        labels[f"{unit}_c"] = np.clip(
            (intensity - (0.5 if unit == "AU45" else MIN_PRESENT_INTENSITY)) / 0.1 + 0.5, 0, 1
        )
    upper = expressions.get_intensity(*MOVEMENTS[:7])
    upper = np.max([upper, expressions.closure.max(axis=1), (np.abs(down) - 0.35) / 1.5], axis=0)
    lower = expressions.get_intensity(*MOVEMENTS[6:])
    return labels | {
        "rest_upper": np.exp(-((upper / 0.15) ** 2)),
        "rest_lower": np.exp(-((lower / 0.15) ** 2)),
    }


def compute_whitening(inputs: Floats, blocks: list[tuple[slice, int, float]]) -> Floats:
    """Return the matrix that decorrelates each block of (columns, component count, noise floor)."""
    parts = []
    for columns, component_count, floor in blocks:
        variances, vectors = np.linalg.eigh(np.atleast_2d(np.cov(inputs[:50_000, columns].T)))
        part = np.zeros((inputs.shape[1], component_count), np.float32)
        part[columns] = (vectors / np.sqrt(np.maximum(variances, 0) + floor**2))[:, -component_count:]
        parts.append(part)
    return np.hstack(parts)


def train_network(
    dataset: Dataset,
    whitening: Floats,
    widths: tuple[int, ...],
    compute_loss: Callable[[Any, Any], Any],
    step_count: int,
    rng: np.random.Generator,
) -> list[QuantizedLinear]:
    """Train a perceptron on whitened inputs, and return its layers with the whitening folded in."""
    mean, targets = dataset[0].mean(axis=0, dtype=float), dataset[1]
    inputs = dataset[0] @ whitening - (mean @ whitening).astype(np.float32)
    sizes, names = (inputs.shape[1], *widths), [f"hidden{index}" for index in range(len(widths))]
    weights: Weights = {
        "output.weights": np.zeros((widths[-1], targets.shape[1]), np.float32),
        "output.bias": np.zeros(targets.shape[1], np.float32),
    }
    for name, input_size, width in zip(names, sizes, widths, strict=False):
        weights |= initialize_layer(name, (input_size, width), input_size, width, rng)

    def compute_batch_loss(weights: Weights, batch: Dataset) -> Any:
        values, statistics = batch[0], Statistics()
        for name in names:
            values = apply_normalized_relu(name, values @ weights[f"{name}.weights"], weights, statistics)
        loss = compute_loss(values @ weights["output.weights"] + weights["output.bias"], batch[1])
        return loss, (statistics, loss)

    state, losses = TrainState(weights, compute_batch_loss, step_count, 6e-3, 0.03), []
    for step in range(1, step_count + 1):
        rows = rng.integers(len(inputs), size=BATCH_SIZE)
        losses.append(state.step((inputs[rows], targets[rows])))
        if step % 1000 == 0:
            print(f"step {step} of {step_count}: loss {np.mean(losses[-200:]):.3f}", flush=True)

    layers = [(matrix * gain, bias) for matrix, gain, bias in map(state.fold_normalization, names)]
    first = whitening @ layers[0][0]
    layers[0] = first, layers[0][1] - mean @ first
    layers.append((np.asarray(state.weights["output.weights"]), np.asarray(state.weights["output.bias"])))
    return [QuantizedLinear.quantize(matrix.T, bias) for matrix, bias in layers]


@kernel
def _normalize_samples(mean_shape: Doubles, points: Doubles, inputs: Floats, frames: np.ndarray) -> None:
    for index in range(len(points)):
        frames[index, 0], frames[index, 1] = normalize_points(mean_shape, points[index], inputs[index])


@kernel
def _encode_samples(mean_shape: Doubles, geometry: Doubles, neutrals: Doubles, inputs: Floats) -> None:
    for index in range(len(geometry)):
        encode_inputs(mean_shape, geometry[index], neutrals[index], inputs[index])
