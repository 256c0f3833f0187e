"""Frozen dataclasses to JSON or TOML values and back, driven by their type hints."""

import dataclasses
import math
import reprlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from asm.appearance.base import Level
from asm.detection.base import Detector
from asm.errors import InputError
from asm.validation import require

CLASS_REGISTRY: dict[Any, dict[str, str]] = {
    Level: {
        "regression": "asm.appearance.regression.RegressionLevel",
        "profile-1d": "asm.appearance.profile.ProfileLevel1D",
        "profile-2d": "asm.appearance.profile.ProfileLevel2D",
        "boosted": "asm.appearance.boosted.BoostedLevel",
        "verifier": "asm.appearance.confidence.ConfidenceLevel",
    },
    Detector: {"trained": "asm.detection.cnn.CnnDetector"},
}
"""The only classes that a file can put in a field whose type is a protocol."""

_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}


def encode(value: Any, hint: Any, store_array: Callable[[np.ndarray], Any]) -> Any:
    """Return JSON values, with each array replaced by what `store_array` returns for it."""
    if value is None:
        return None
    hint = _unwrap_optional(hint)
    if hint in CLASS_REGISTRY:
        kind = next(
            (kind for kind, name in CLASS_REGISTRY[hint].items() if _has_qualified_name(type(value), name)),
            None,
        )
        require(kind, f"a {type(value).__name__} cannot be saved in a model file")
        return {"kind": kind, "fields": encode(value, type(value), store_array)}
    if dataclasses.is_dataclass(hint):
        stored = _get_stored_fields(cast(Any, hint)).items()
        return {
            key: encode(getattr(value, field.name), field_hint, store_array)
            for key, (field, field_hint) in stored
        }
    if get_origin(hint) is tuple:
        return [
            encode(item, field_hint, store_array)
            for item, field_hint in zip(value, _get_item_hints(hint, value), strict=True)
        ]
    if isinstance(value, np.ndarray):
        return store_array(value)
    return hint(value) if hint in _TYPE_NAMES else value


def decode(
    json_value: Any, hint: Any, key_path: str = "", load_array: Callable[[Any], np.ndarray] | None = None
) -> Any:
    """Return the value of type `hint`. Types are checked here, and values by each class's `__post_init__`."""
    if json_value is None and NoneType in get_args(hint):
        return None
    hint = _unwrap_optional(hint)
    if hint in CLASS_REGISTRY:
        is_valid = isinstance(json_value, dict) and set(json_value) == {"kind", "fields"}
        _require_value(is_valid, key_path, "a table of kind and fields", json_value)
        name = CLASS_REGISTRY[hint].get(str(json_value["kind"]))
        if name is None:
            kinds = ", ".join(CLASS_REGISTRY[hint])
            raise InputError(f"{key_path}.kind must be one of {kinds}, got {json_value['kind']!r:.40}")
        return decode(json_value["fields"], _import_class(name), key_path, load_array)
    if dataclasses.is_dataclass(hint):
        return _decode_dataclass(json_value, hint, key_path, load_array)
    if get_origin(hint) is tuple:
        _require_value(isinstance(json_value, list), key_path, "a list", json_value)
        hints = _get_item_hints(hint, json_value)
        _require_value(len(hints) == len(json_value), key_path, f"a list of {len(hints)}", json_value)
        return tuple(
            decode(item, hints[k], f"{key_path}[{k}]", load_array) for k, item in enumerate(json_value)
        )
    if get_origin(hint) is Literal:
        _require_value(json_value in get_args(hint), key_path, f"one of {get_args(hint)}", json_value)
        return json_value
    if hint in _TYPE_NAMES:
        has_type = type(json_value) is hint or (hint is float and type(json_value) is int)
        _require_value(has_type, key_path, _TYPE_NAMES[hint], json_value)
        require(type(json_value) is not int or abs(json_value) < 2**63, f"{key_path} must fit in 64 bits")
        _require_value(hint is not float or math.isfinite(json_value), key_path, "finite", json_value)
        return hint(json_value)
    assert load_array, f"no file format for {hint}"
    array = load_array(json_value)
    scalar = _get_scalar_type(hint)
    require(
        issubclass(array.dtype.type, scalar), f"{key_path} must hold {scalar.__name__}, got {array.dtype}"
    )
    return array


def _require_value(condition: bool, key_path: str, expected: str, actual: Any) -> None:
    if not condition:
        raise InputError(f"{key_path} must be {expected}, got {reprlib.repr(actual)}")


def _decode_dataclass(
    json_value: Any, hint: Any, key_path: str, load_array: Callable[[Any], np.ndarray] | None
) -> Any:
    _require_value(isinstance(json_value, dict), key_path, "a table", json_value)
    stored, prefix = _get_stored_fields(hint), f"{key_path}." if key_path else ""
    for key in json_value:
        if key not in stored:
            raise InputError(f"unknown key {prefix + key!r:.80}; the keys are {', '.join(stored)}")
    values = {}
    for key, (field, field_hint) in stored.items():
        if key in json_value:
            values[field.name] = decode(json_value[key], field_hint, prefix + key, load_array)
        else:  # both are MISSING for a required field
            require(field.default is not field.default_factory, f"{prefix}{key} is missing")
    return hint(**values)


@cache
def _get_stored_fields(cls: Any) -> dict[str, tuple[dataclasses.Field, Any]]:
    """Return each field and its type, by stored key. A renamed field keeps its key in `metadata["key"]`."""
    hints, fields = get_type_hints(cls), (field for field in dataclasses.fields(cls) if field.init)
    return {field.metadata.get("key", field.name): (field, hints[field.name]) for field in fields}


def _get_item_hints(hint: Any, values: Any) -> tuple[Any, ...]:
    hints = get_args(hint)
    return hints[:1] * len(values) if hints[-1] is Ellipsis else hints


def _unwrap_optional(hint: Any) -> Any:
    if get_origin(hint) not in (Union, UnionType):
        return hint
    (field_hint,) = (option for option in get_args(hint) if option is not NoneType)
    return field_hint


def _get_scalar_type(hint: Any) -> type:
    """The `T` of `NDArray[T]`, which NumPy's versions nest to different depths."""
    while get_args(hint):
        hint = get_args(hint)[-1]
    return hint if isinstance(hint, type) and issubclass(hint, np.generic) else np.generic


def _import_class(name: str) -> type:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def _has_qualified_name(cls: type, name: str) -> bool:
    return name.endswith(f".{cls.__name__}") and _import_class(name) is cls
