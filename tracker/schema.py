"""The names, order, units and precision of every output.

CSV, Parquet, JSON, `--columns`, the TypeScript declarations and docs/output.md all derive from this module.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from asm.errors import InputError

NO_FACE = -1
"""The `face_id` of a block's row for a frame with no face."""
MESH_VERTEX_COUNT = 478
# Decimal places of each kind of value.
PIXELS, MILLIMETERS, RADIANS, SCORE, SECONDS = 2, 1, 4, 3, 6


def _add_sides(*stems: str) -> list[str]:
    return [stem + side for stem in stems for side in ("Left", "Right")]


_RELEASED_BLENDSHAPES = (
    *_add_sides("eyeBlink", "eyeWide", "eyeLookIn", "eyeLookOut", "eyeLookUp", "eyeLookDown"),
    "browInnerUp",
    *_add_sides("browOuterUp", "browDown"),
    "jawOpen",
    *_add_sides("mouthSmile", "mouthFrown"),
    *("mouthPucker", "mouthFunnel", "mouthLeft", "mouthRight"),
)
BLENDSHAPE_NAMES = (
    *_RELEASED_BLENDSHAPES,
    *_add_sides("eyeSquint", "cheekSquint", "noseSneer"),
    *("cheekPuff", "jawForward", "jawLeft", "jawRight", "mouthClose"),
    *_add_sides("mouthDimple", "mouthStretch", "mouthPress", "mouthLowerDown", "mouthUpperUp"),
    *("mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper"),
)
ACTION_UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 24, 25, 26, 27, 28, 45)
AU_INTENSITY_NAMES = tuple(f"AU{number:02}_r" for number in ACTION_UNITS)
AU_PRESENCE_NAMES = tuple(f"AU{number:02}_c" for number in ACTION_UNITS)
GAZE_NAMES = (*(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"), "gaze_angle_x", "gaze_angle_y")
EMOTION_NAMES = tuple(
    f"emotion_{name}" for name in ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise")
)
MEASUREMENT_NAMES = (
    *("lid_gap_left", "lid_gap_right", "brow_height_left", "brow_height_right", "brow_gap", "lip_gap"),
    *("mouth_width", "corner_lift_left", "corner_lift_right", "jaw_drop", "pupil_distance"),
)
POSE_NAMES = ("pose_Tx", "pose_Ty", "pose_Tz", "pose_Rx", "pose_Ry", "pose_Rz")
POSE_DECIMALS = (MILLIMETERS,) * 3 + (RADIANS,) * 3
PUPIL_NAMES = ("pupil_right_x", "pupil_right_y", "pupil_left_x", "pupil_left_y")
BLINK_NAMES = ("blink_right_duration", "blink_left_duration")


class Group(NamedTuple):
    """A choice of `--columns`."""

    name: str
    key: str
    """The key of a JSON face, and the attribute of `Face`."""
    is_default: bool
    typescript: str
    """The type of the JSON value. `Values` stands for an object from `value_names` to a number or null."""
    description: str
    value_names: tuple[str, ...] = ()
    """For a group that is stored in `Face.values`: its columns, which are also its keys."""
    decimals: int = SCORE


GROUPS = (
    Group("pose", "pose", True, "Pose | null", "Head position in mm, then pitch, yaw and roll in radians"),
    Group("points", "points", True, "Point[]", "The points, in pixels", decimals=PIXELS),
    Group("blendshapes", "expression", True, "Values", "ARKit's weights, 0 to 1", BLENDSHAPE_NAMES),
    Group(
        "pupils",
        "pupils",
        True,
        "[NullablePoint, NullablePoint] | null",
        "The right and the left pupil, in pixels; unknown while the eye is shut",
        decimals=PIXELS,
    ),
    Group(
        "blinks",
        "events",
        True,
        "Blink[]",
        "Blinks that end in this frame. A column holds the duration in seconds, or 0",
        decimals=SECONDS,
    ),
    Group("point_confidence", "point_confidence", False, "number[]", "0 to 1 for each point"),
    Group(
        "action_units",
        "action_units",
        True,
        "Values",
        "Intensity from 0 to 5 (_r) and presence, 0 or 1 (_c)",
        AU_INTENSITY_NAMES + AU_PRESENCE_NAMES,
        2,
    ),
    Group(
        "gaze",
        "gaze",
        True,
        "Values",
        "A unit vector for each eye in the camera's frame, and their mean direction in radians",
        GAZE_NAMES,
        RADIANS,
    ),
    Group(
        "emotions",
        "emotions",
        True,
        "Values",
        "How the face looks, not what is felt; the scores sum to 1",
        EMOTION_NAMES,
        4,
    ),
    Group(
        "measurements",
        "measurements",
        False,
        "Values",
        "Pose-free distances in mm, with no neutral subtracted",
        MEASUREMENT_NAMES,
        2,
    ),
    Group(
        "points_3d",
        "points_3d",
        False,
        "Point3D[] | null",
        "The points in mm, in the camera's frame",
        decimals=MILLIMETERS,
    ),
    Group(
        "mesh", "mesh", False, "Point3D[] | null", "Vertices in MediaPipe's order, in pixels", decimals=PIXELS
    ),
)
GROUP_NAMES = tuple(group.name for group in GROUPS)
DEFAULT_GROUPS = frozenset(group.name for group in GROUPS if group.is_default)
DEFAULT_JSON_GROUPS = DEFAULT_GROUPS | {"point_confidence"}

VALUE_GROUPS = tuple(group for group in GROUPS if group.value_names)
VALUE_NAMES = tuple(name for group in VALUE_GROUPS for name in group.value_names)
"""The layout of `Face.values`."""
VALUE_INDICES = {name: index for index, name in enumerate(VALUE_NAMES)}
VALUE_SLICES = {
    group.name: slice(stop - len(group.value_names), stop)
    for group, stop in zip(VALUE_GROUPS, accumulate(len(g.value_names) for g in VALUE_GROUPS), strict=True)
}


class JsonField(NamedTuple):
    """A key that every JSON result, or every JSON face, has."""

    key: str
    typescript: str
    description: str


RESULT_FIELDS = (
    JsonField("version", "number", "1. It rises when a key is removed or changes its meaning"),
    JsonField("frame", "number", "The source's frame number, from 1"),
    JsonField("timestamp", "number", "Seconds of media time from the first frame"),
    JsonField("width", "number", "The upright frame's width in pixels"),
    JsonField("height", "number", "Its height in pixels"),
    JsonField("faces", "Face[]", "Empty when there is no face"),
)
FACE_FIELDS = (
    JsonField("id", "number", "From 0; stays with a face while it is tracked. The column is face_id"),
    JsonField("person_id", "number", "From 0; stays with a person across cuts and absences"),
    JsonField("confidence", "number", "0 to 1, for the whole fit"),
    JsonField("box", "Box", "The points' bounding box in pixels: x, y, width, height"),
)


class Column(NamedTuple):
    """A table column: element `offset` of a row of the array `source`, flattened."""

    name: str
    group: str
    source: str
    offset: int
    decimals: int
    """0 for an integer column."""


class Capabilities(NamedTuple):
    """What a model can output."""

    point_count: int
    has_analysis: bool
    has_pupils: bool

    @classmethod
    def from_tracker(cls, tracker: Any) -> Capabilities:
        return cls(tracker.model.scheme.point_count, bool(tracker.signal_names), tracker.finds_pupils)

    def get_groups(self) -> tuple[str, ...]:
        """Return the groups that the model can output."""
        if not self.has_analysis:
            return "points", "point_confidence"
        return tuple(name for name in GROUP_NAMES if self.has_pupils or name != "pupils")


def parse_groups(
    names: str | Iterable[str] | None,
    default: frozenset[str] = DEFAULT_GROUPS,
    capabilities: Capabilities | None = None,
) -> frozenset[str]:
    """Return the groups in a list or a comma-separated string. "all" and "default" stand for several.

    With `capabilities`, naming a group that the model cannot output is an error.
    """
    if names is None:
        return default
    aliases = {"all": GROUP_NAMES, "default": default, "always": ()} | {name: [name] for name in GROUP_NAMES}
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)
    available = capabilities.get_groups() if capabilities else GROUP_NAMES
    for name in names:
        if name not in aliases:
            raise InputError(f"columns must be from {', '.join(aliases)}, got {name!r}")
        if name in GROUP_NAMES and name not in available:
            raise InputError(f"columns must be from {', '.join(available)} with this model, got {name!r}")
    return frozenset(group for name in names for group in aliases[name] if group in available)


def select_columns(capabilities: Capabilities, groups: str | Iterable[str] | None = None) -> list[Column]:
    """Return the table's columns in order. The default groups are those that the model can output."""
    selected = parse_groups(["default"] if groups is None else groups, capabilities=capabilities)
    return list(_generate_columns(capabilities.point_count, selected))


def _generate_columns(point_count: int, selected: frozenset[str]) -> Iterator[Column]:
    """The columns of release 0.1.0 keep their positions, so later ones of the same groups follow them."""
    decimals = {group.name: group.decimals for group in GROUPS}

    def expand_names(group: str, names: Sequence[str]) -> Iterator[Column]:
        for index, name in enumerate(names if group in selected else ()):
            yield Column(
                name, group, group, index, POSE_DECIMALS[index] if group == "pose" else decimals[group]
            )

    def expand_axes(group: str, prefixes: Sequence[str], count: int) -> Iterator[Column]:
        for axis, prefix in enumerate(prefixes if group in selected else ()):
            for point in range(count):
                yield Column(f"{prefix}_{point}", group, group, point * len(prefixes) + axis, decimals[group])

    values = [
        Column(
            name, group.name, "values", VALUE_INDICES[name], group.decimals * (name not in AU_PRESENCE_NAMES)
        )
        for group in VALUE_GROUPS
        if group.name in selected
        for name in group.value_names
    ]
    *header, person_id = (
        Column(name, "always", "header", index, places) for index, (name, places) in enumerate(HEADER.items())
    )
    yield from header
    yield from expand_names("pose", POSE_NAMES)
    yield from expand_axes("points", "xy", point_count)
    yield from (column for column in values if column.name in _RELEASED_BLENDSHAPES)
    yield from expand_names("pupils", PUPIL_NAMES)
    yield from expand_names("blinks", BLINK_NAMES)
    yield from expand_axes("point_confidence", ["point_confidence"], point_count)
    yield person_id
    yield from (column for column in values if column.name not in _RELEASED_BLENDSHAPES)
    yield from expand_axes("points_3d", "XYZ", point_count)
    yield from expand_axes("mesh", ["mesh_x", "mesh_y", "mesh_z"], MESH_VERTEX_COUNT)


HEADER = {"frame": 0, "face_id": 0, "timestamp": SECONDS, "confidence": SCORE, "success": 0, "person_id": 0}
"""The columns of every table, with their decimals."""
