"""The result of one frame. Every sink and the Python API read these types."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from asm.arrays import Doubles, Image, Points
from asm.errors import InputError
from tracker import schema
lazy from asm.geometry import Box, compute_bounding_box
lazy from tracker.drawing.face_crop import crop_aligned_face
lazy from tracker.drawing.notebook import render_png
lazy from tracker.sinks.message import to_dict, to_face_dict


class Pose(NamedTuple):
    """Head pose in OpenFace's convention: camera axes x right, y down, z away; mm and radians."""

    x: float
    y: float
    z: float
    pitch: float
    yaw: float
    roll: float

    @property
    def matrix(self) -> Doubles:
        """The (4, 4) transform from the head's frame to the camera's: Rx Ry Rz, then the position in mm."""
        (sx, sy, sz), (cx, cy, cz) = map(math.sin, self[3:]), map(math.cos, self[3:])
        return np.array(
            [
                [cy * cz, -cy * sz, sy, self.x],
                [cx * sz + sx * sy * cz, cx * cz - sx * sy * sz, -sx * cy, self.y],
                [sx * sz - cx * sy * cz, sx * cz + cx * sy * sz, cx * cy, self.z],
                [0.0, 0.0, 0.0, 1.0],
            ]
        )


class Blink(NamedTuple):
    """A finished blink of the subject's "left" or "right" eye, or of "both". Times are in seconds."""

    eye: str
    start: float
    duration: float


class Geometry(Protocol):
    """Computes the 3-D outputs of some rows on demand."""

    def compute_points_3d(self) -> Doubles:
        """Return (rows, 68, 3)."""

    def compute_mesh(self) -> Doubles:
        """Return (rows, 478, 3)."""

    def select_rows(self, rows: slice, /) -> Geometry: ...


type NamedValues = dict[str, float | None]


def pack_values(values: Mapping[str, float | None]) -> Doubles:
    """Return an array for `Face.values` with these columns set and the others unknown."""
    if unknown := values.keys() - schema.VALUE_INDICES.keys():
        raise InputError(f"values must be named as in schema.VALUE_NAMES, got {sorted(unknown)}")
    return np.array([values.get(name) for name in schema.VALUE_NAMES], np.float64)


def get_blink_durations(blinks: Iterable[Blink]) -> tuple[float, float]:
    """Return the columns `schema.BLINK_NAMES` of a row in which these blinks end."""
    right = left = 0.0
    for eye, _, duration in blinks:
        right, left = right if eye == "left" else duration, left if eye == "right" else duration
    return right, left


@dataclass(slots=True, eq=False, repr=False)
class Face:
    """One face in one frame. Named values are keyed by their CSV columns, and None where unknown.

    With a model that is not a 68-point face, only the ids, the points and the confidences are set.
    """

    id: int
    """Stays with a face while it is tracked."""
    confidence: float
    """0 to 1, for the whole fit."""
    points: Points
    """(n, 2) pixels of the upright frame, with (0, 0) the center of the top-left pixel."""
    point_confidence: Doubles
    """(n,) from 0 to 1."""
    pupils: Points | None = None
    """(2, 2): the subject's right, then left. NaN for a shut or hidden eye; None if the model has none."""
    pose: Pose | None = None
    """In mm and radians; only the face's repr shows degrees."""
    values: Doubles | None = None
    """All named values in the order of `schema.VALUE_NAMES`, with NaN for unknown."""
    events: tuple[Blink, ...] = ()
    """The blinks that end in this frame."""
    person_id: int = 0
    """Stays with a person across cuts and absences, within one recording."""
    geometry: Geometry | None = None
    """The source of `points_3d` and `mesh`, which are its row `geometry_row`."""
    geometry_row: int = 0
    _named_values: tuple[Doubles, dict[str, NamedValues]] | None = field(default=None, init=False)
    _points_3d: Doubles | None = field(default=None, init=False)
    _mesh: Doubles | None = field(default=None, init=False)

    @property
    def expression(self) -> NamedValues:
        """ARKit's blendshapes, from 0 to 1."""
        return self.get_values("blendshapes")

    @expression.setter
    def expression(self, weights: Mapping[str, float | None]) -> None:
        values, span = pack_values(weights), schema.VALUE_SLICES["blendshapes"]
        if self.values is not None:
            values[span.stop :] = self.values[span.stop :]
        self.values = values

    @property
    def action_units(self) -> NamedValues:
        """Intensity from 0 to 5 (`AU12_r`) and presence, 0 or 1 (`AU12_c`)."""
        return self.get_values("action_units")

    @property
    def gaze(self) -> NamedValues:
        """OpenFace's `gaze_0_x` to `gaze_1_z`, `gaze_angle_x` and `gaze_angle_y`."""
        return self.get_values("gaze")

    @property
    def emotions(self) -> NamedValues:
        """Seven scores that sum to 1, such as `emotion_happiness`. They describe how the face looks."""
        return self.get_values("emotions")

    @property
    def measurements(self) -> NamedValues:
        """Pose-free distances in mm, such as `mouth_width`."""
        return self.get_values("measurements")

    @property
    def points_3d(self) -> Doubles | None:
        """(68, 3) mm in the camera's frame, computed on first access."""
        if self._points_3d is None and self.geometry is not None:
            self._points_3d = self._select_geometry(self.geometry).compute_points_3d()[0]
        return self._points_3d

    @property
    def mesh(self) -> Doubles | None:
        """(478, 3) pixels in MediaPipe's vertex order, computed on first access."""
        if self._mesh is None and self.geometry is not None:
            self._mesh = self._select_geometry(self.geometry).compute_mesh()[0]
        return self._mesh

    @property
    def box(self) -> Box:
        """The bounding box of the points."""
        return compute_bounding_box(np.ascontiguousarray(self.points, np.float64))

    def get_values(self, group: str) -> NamedValues:
        """Return the named values of a column group. Editing the dictionary does not change `values`."""
        if (span := schema.VALUE_SLICES.get(group)) is None:
            raise InputError(f"group must be one of {', '.join(schema.VALUE_SLICES)}, got {group!r}")
        if self.values is None:
            return {}
        if self._named_values is None or self._named_values[0] is not self.values:
            self._named_values = self.values, {}
        if group not in (cache := self._named_values[1]):
            pairs = zip(schema.VALUE_NAMES[span], self.values[span].tolist(), strict=True)
            cache[group] = {name: value if value == value else None for name, value in pairs}
        return cache[group]

    def crop(self, image: Image, size: int = 224, margin: float = 0.25) -> Image:
        """Return a `size` x `size` crop of the frame `image`, with the face upright and centered.

        `margin` is the border on each side, as a fraction of the face's size.
        """
        return crop_aligned_face(image, self.points, size, margin)

    def to_dict(self, columns: str | Iterable[str] | None = None) -> dict[str, Any]:
        """Return this face's JSON object as plain Python values. `columns` names its groups."""
        return to_face_dict(self, columns)

    def _select_geometry(self, geometry: Geometry) -> Geometry:
        return geometry.select_rows(slice(self.geometry_row, self.geometry_row + 1))

    def __repr__(self) -> str:
        box = ", ".join(f"{value:.0f}" for value in self.box[:4])
        parts = [f"id={self.id}, person_id={self.person_id}, confidence={self.confidence:.2f}, box=({box})"]
        if self.pose:
            angles = zip(Pose._fields[3:], self.pose[3:], strict=True)
            parts += [f"{name}={math.degrees(angle):.0f}°" for name, angle in angles]
        return f"Face({', '.join(parts)})"


@dataclass(slots=True, eq=False, repr=False)
class Result:
    """The faces of one frame. A notebook shows it as an image."""

    frame: int
    """Counted from 1."""
    timestamp: float
    """Seconds of media time from the first frame."""
    width: int
    height: int
    faces: list[Face]
    image: Image | None = None
    """The still of `analyze_image`. A video's results hold no pixels."""

    def to_dict(self, columns: str | Iterable[str] | None = None) -> dict[str, Any]:
        """Return this frame's JSON object as plain Python values. `columns` names each face's groups."""
        return to_dict(self, columns)

    def __repr__(self) -> str:
        size = f"{self.width}x{self.height}"
        return f"Result(frame={self.frame}, timestamp={self.timestamp:.3f}, size={size}, faces={self.faces})"

    def _repr_png_(self) -> bytes:
        return render_png(self)
