"""A result as the JSON object that JSON lines and the feed carry."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np
import orjson

from asm.arrays import Doubles
from tracker import schema
from tracker.schema import DEFAULT_JSON_GROUPS
lazy from tracker.result import Face, Result

VERSION = 1

_POSE_SCALES = 10.0 ** np.array(schema.POSE_DECIMALS)
_VALUE_SCALES = np.array([10.0**group.decimals for group in schema.VALUE_GROUPS for _ in group.value_names])


def dumps(value: Any) -> bytes:
    """Serialize to JSON. Arrays become lists, and NaN becomes null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def to_json(result: Result, groups: Container[str] = DEFAULT_JSON_GROUPS) -> bytes:
    """Return one line of UTF-8, with no line end."""
    return dumps(to_object(result, groups))


def to_dict(result: Result, columns: str | Iterable[str] | None) -> dict[str, Any]:
    return orjson.loads(to_json(result, schema.parse_groups(columns, DEFAULT_JSON_GROUPS)))


def to_face_dict(face: Face, columns: str | Iterable[str] | None) -> dict[str, Any]:
    return orjson.loads(dumps(_build_face_object(face, schema.parse_groups(columns, DEFAULT_JSON_GROUPS))))


def to_object(result: Result, groups: Container[str] = DEFAULT_JSON_GROUPS) -> dict[str, Any]:
    """Return the object for `dumps`: it holds arrays and NaN. `groups` selects the keys of each face."""
    return {
        "version": VERSION,
        "frame": result.frame,
        "timestamp": _round_number(result.timestamp, schema.SECONDS),
        "width": result.width,
        "height": result.height,
        "faces": [_build_face_object(face, groups) for face in result.faces],
    }


def _build_face_object(face: Face, groups: Container[str]) -> dict[str, Any]:
    box = _round_array(face.box[:4], 10.0**schema.PIXELS).tolist()
    content: dict[str, Any] = {
        "id": face.id,
        "person_id": face.person_id,
        "confidence": _round_number(face.confidence, schema.SCORE),
        "box": dict(zip(("x", "y", "width", "height"), box, strict=True)),
    }
    values = [] if face.values is None else _round_array(face.values, _VALUE_SCALES).tolist()
    for group in schema.GROUPS:
        if group.name not in groups:
            continue
        if group.value_names:
            content[group.key] = dict(
                zip(group.value_names, values[schema.VALUE_SLICES[group.name]], strict=False)
            )
        elif (value := getattr(face, group.key)) is None:
            content[group.key] = None
        elif group.name == "pose":
            content[group.key] = dict(
                zip(value._fields, _round_array(value, _POSE_SCALES).tolist(), strict=True)
            )
        elif group.name == "blinks":
            content[group.key] = [
                {
                    "type": "blink",
                    "eye": eye,
                    "start": _round_number(start, group.decimals),
                    "duration": _round_number(duration, group.decimals),
                }
                for eye, start, duration in value
            ]
        else:
            content[group.key] = _round_array(value, 10.0**group.decimals)
    return content


def _round_array(values: Any, scale: float | Doubles) -> Doubles:
    return np.rint(np.asarray(values, np.float64, order="C") * scale) / scale


def _round_number(value: float, decimals: int) -> float:
    return round(float(value) * 10**decimals) / 10**decimals
