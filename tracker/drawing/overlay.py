"""The overlay: results drawn on a frame."""

from collections.abc import Iterable
from enum import Flag, auto
from functools import cache
from itertools import batched, pairwise

import numpy as np
lazy import cv2

from asm.arrays import Doubles, Image, Indices, Points
from asm.errors import InputError
from asm.scheme import Scheme
from tracker import schema
from tracker.result import Face, Result
lazy from asm.model import Model
lazy from tracker.drawing.canvas import Canvas, Color, load_kernels
lazy from tracker.drawing.panels import (
    MIN_TEXT_SIZE,
    WHITE,
    draw_blendshape_panel,
    draw_labels,
    get_text_size,
)
lazy from tracker.face.camera import project_pose_axes
lazy from tracker.face.mesh import get_mesh_triangles
lazy from tracker.tracker import Tracker

FACE_COLORS = (
    (190, 255, 70),
    (80, 200, 255),
    (255, 150, 230),
    (255, 205, 90),
    (110, 130, 255),
    (90, 250, 230),
)
AXIS_COLORS = ((80, 80, 255), (90, 230, 90), (255, 160, 60))
LOW_CONFIDENCE_COLOR = (60, 90, 255)
PUPIL_COLOR = (60, 230, 255)
MIN_POINT_CONFIDENCE = 0.5
MESH_OPACITY = 0.55
GAZE_RAY_LENGTH = 0.8
"""In face sizes, for a gaze at a right angle to the line of sight."""
UNITS_PER_LINE = 4
MIN_FACE_SIZE_IN_LINES = 5
"""A smaller face gets shorter labels in smaller text."""


class Layer(Flag):
    """The parts of the overlay. Combine them with `|`."""

    POINTS = auto()
    PARTS = auto()
    PUPILS = auto()
    POSE = auto()
    ID = auto()
    SIGNALS = auto()
    GAZE = auto()
    ACTIONS = auto()
    MESH = auto()
    RENDER_DEFAULT = POINTS | PARTS | PUPILS | POSE | ID | GAZE | ACTIONS
    ALL = RENDER_DEFAULT | SIGNALS

    @classmethod
    def from_names(cls, names: Iterable[str]) -> Layer:
        """Combine layers by their case-insensitive names. "all" is every layer but the mesh."""
        layers = cls(0)
        for name in names:
            if not isinstance(name, str) or name.upper() not in cls.__members__:
                choices = ", ".join(str(layer.name).lower() for layer in cls)
                raise InputError(f"a layer must be one of {choices} or all, got {name!r}")
            layers |= cls[name.upper()]
        return layers


class Overlay:
    """Draws results for a tracker, a model or a scheme. `layers` and `mirrored` may change between frames."""

    def __init__(
        self, scheme: Scheme | Model | Tracker, layers: Layer = Layer.ALL, mirrored: bool = False
    ) -> None:
        model = getattr(scheme, "model", scheme)
        if not isinstance(resolved := getattr(model, "scheme", model), Scheme):
            raise TypeError(f"scheme must be a Scheme, a Model or a Tracker, got {type(scheme).__name__}")
        if not isinstance(layers, Layer):
            raise TypeError(f"layers must be a Layer, such as Layer.POINTS | Layer.PARTS, got {layers!r}")
        self.layers = layers
        self.mirrored = mirrored
        edges = [
            edge for part in resolved.parts for edge in pairwise(part.indices + part.indices[: part.closed])
        ]
        self._part_edges = np.array(edges, np.int64).reshape(-1, 2)
        load_kernels()

    def draw(self, image: Image, result: Result, caption: str = "") -> Image:
        """Draw on a BGR image in place, after mirroring it if `mirrored` is set, and return it.

        The image may be a resized copy of the frame. `caption` is drawn in the bottom left corner.
        """
        if not (
            isinstance(image, np.ndarray)
            and image.dtype == np.uint8
            and image.shape[2:] == (3,)
            and image.flags.writeable
        ):
            actual = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise InputError(
                f"image must be a writable uint8 BGR array, such as frame.colour(), got {actual}"
            )
        if self.mirrored:
            cv2.flip(image, 1, dst=image)
        self.draw_on_canvas(Canvas.from_bgr(image), result, caption)
        return image

    def draw_on_canvas(self, canvas: Canvas, result: Result, caption: str = "") -> None:
        """Draw on BGR or YUV planes, which the caller has already mirrored if `mirrored` is set."""
        if Layer.SIGNALS in self.layers and result.faces:
            face = min(result.faces, key=lambda face: face.id)
            draw_blendshape_panel(canvas, face.expression, _get_face_color(face))
        for face in result.faces:
            self._draw_face(canvas, result, face)
        if caption:
            size = get_text_size(canvas)
            draw_labels(canvas, [caption], size // 2, canvas.height - size // 2, size, WHITE)

    def _transform_points(self, points: Points, canvas: Canvas, result: Result) -> Points:
        transformed = np.array(points, np.float64, order="C")
        if (canvas.width, canvas.height) != (result.width, result.height) or self.mirrored:
            transformed = (transformed + 0.5) * (
                canvas.width / result.width,
                canvas.height / result.height,
            ) - 0.5
        if self.mirrored:
            transformed[:, 0] = canvas.width - 1 - transformed[:, 0]
        return transformed

    def _draw_face(self, canvas: Canvas, result: Result, face: Face) -> None:
        layers, color = self.layers, _get_face_color(face)
        points = self._transform_points(face.points, canvas, result)
        (left, top), (right, bottom) = np.fmin.reduce(points).tolist(), np.fmax.reduce(points).tolist()
        face_size = max(right - left, bottom - top)
        if not face_size < np.inf:
            return
        radius = min(max(face_size / 170, 0.7), min(canvas.width, canvas.height) / 240 + 0.7)
        line_radius = max(0.5, 0.45 * radius)
        if Layer.MESH in layers and face.mesh is not None:
            vertices = self._transform_points(face.mesh[:, :2], canvas, result)
            canvas.draw_segments(vertices, _get_mesh_edges(), 0.7 * line_radius, WHITE, MESH_OPACITY)
        if Layer.PARTS in layers:
            canvas.draw_segments(points, self._part_edges, line_radius, color)
        if Layer.POINTS in layers:
            disks, is_confident = _get_disk_edges(len(points)), face.point_confidence >= MIN_POINT_CONFIDENCE
            canvas.draw_segments(points, disks[is_confident], radius, WHITE)
            canvas.draw_segments(points, disks[~is_confident], radius, LOW_CONFIDENCE_COLOR)
        if Layer.PUPILS in layers and face.pupils is not None:
            pupils = self._transform_points(face.pupils, canvas, result)
            canvas.draw_segments(pupils, _get_disk_edges(2), 1.3 * radius, PUPIL_COLOR)
        if Layer.POSE in layers and face.pose is not None:
            axes = self._transform_points(project_pose_axes(face.pose, face.points), canvas, result)
            for index, axis_color in enumerate(AXIS_COLORS, 1):
                canvas.draw_segments(axes, np.array([(0, index)]), line_radius + 0.5, axis_color)
        if Layer.GAZE in layers and (rays := _project_gaze_rays(face)) is not None:
            rays = self._transform_points(rays, canvas, result)
            canvas.draw_segments(rays, np.array([(0, 2), (1, 3)]), line_radius + 0.25, PUPIL_COLOR)
        size, label = get_text_size(canvas), f"person {face.person_id}"
        if face_size < MIN_FACE_SIZE_IN_LINES * size:  # in a crowd, labels would cover the neighbors
            size = max(MIN_TEXT_SIZE, size // 2)
        else:
            label += f"  #{face.id}  {face.confidence:.2f}"
        if Layer.ID in layers:
            draw_labels(canvas, [label], round(left), round(top) - size, size, color)
        if Layer.ACTIONS in layers and face.values is not None:
            draw_labels(
                canvas, _format_actions(face.values), round(left), round(bottom) + 3 * size // 2, size, WHITE
            )


def _get_face_color(face: Face) -> Color:
    return FACE_COLORS[face.person_id % len(FACE_COLORS)]


def _project_gaze_rays(face: Face) -> Points | None:
    """Return the two pupils, then the ends of their rays. A ray toward the camera has no length."""
    if face.values is None or face.pupils is None or face.pose is None:
        return None
    directions = face.values[schema.VALUE_SLICES["gaze"]][:6].reshape(2, 3)
    line_of_sight = np.divide(face.pose[:2], max(face.pose.z, 1.0))
    length = GAZE_RAY_LENGTH * np.ptp(face.points, axis=0).max()
    return np.vstack(
        [face.pupils, face.pupils + length * (directions[:, :2] - directions[:, 2:] * line_of_sight)]
    )


def _format_actions(values: Doubles) -> list[str]:
    """Return lines with the strongest emotion, unless it is neutral, and the present action units."""
    scores = values[schema.VALUE_SLICES["emotions"]]
    emotion = schema.EMOTION_NAMES[scores.argmax()].removeprefix("emotion_")
    lines = [emotion] if scores.max() > 0 and emotion != "neutral" else []
    presence = values[schema.VALUE_SLICES["action_units"]][-len(schema.ACTION_UNITS) :].tolist()
    names = [
        f"AU{unit:02}"
        for unit, is_present in zip(schema.ACTION_UNITS, presence, strict=True)
        if is_present > 0
    ]
    return lines + ["  ".join(batch) for batch in batched(names, UNITS_PER_LINE, strict=False)]


@cache
def _get_mesh_edges() -> Indices:
    edges = np.asarray(get_mesh_triangles(), np.int64)[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    return np.ascontiguousarray(np.unique(np.sort(edges), axis=0))


@cache
def _get_disk_edges(point_count: int) -> Indices:
    return np.arange(point_count, dtype=np.int64).repeat(2).reshape(-1, 2)
