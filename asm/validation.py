"""Argument checks, which let kernels index without bounds tests."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from asm.arrays import Points
from asm.errors import InputError


def require(condition: Any, message: str) -> None:
    """Raise InputError with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def require_array(name: str, array: Any, dtype: DTypeLike, shape: tuple[int | None, ...]) -> None:
    """Require a finite C-contiguous array of this `dtype` and `shape`. None in `shape` is any length."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True))
    ):
        is_array = isinstance(array, np.ndarray)
        actual = f"{array.dtype} of shape {array.shape}" if is_array else type(array).__name__
        expected_shape = str(shape).replace("None", "any")
        raise InputError(f"{name} must be a {np.dtype(dtype)} array of shape {expected_shape}, got {actual}")
    if not array.flags.c_contiguous:
        raise InputError(f"{name} must be C-contiguous, got strides {array.strides}")
    if array.dtype.kind == "f" and not (is_finite := np.isfinite(array)).all():
        raise InputError(f"{name} must be finite, got {_format_first_invalid(array, is_finite)}")


def require_range(name: str, value: Any, low: float, high: float) -> None:
    """Require a number, or an array of numbers, from `low` to `high` inclusive."""
    if isinstance(value, int | float) and low <= value <= high:
        return
    values = np.asarray(value)
    if not (is_valid := np.asarray((values >= low) & (values <= high))).all():
        expected = f"at least {low}" if high == np.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be {expected}, got {_format_first_invalid(values, is_valid)}")


def require_integer(name: str, value: Any, low: float, high: float) -> None:
    """Require an integer from `low` to `high` inclusive."""
    require(isinstance(value, int | np.integer), f"{name} must be an integer, got {value!r:.40}")
    require_range(name, value, low, high)


def as_points(points: Any) -> Points:
    """Return a validated (n, 2) copy in the layout that the kernels take."""
    array = np.array(points, dtype=np.float64, order="C")
    require_array("points", array, np.float64, (None, 2))
    return array


def _format_first_invalid(values: np.ndarray, is_valid: np.ndarray) -> str:
    index = [int(position) for position in np.unravel_index(is_valid.argmin(), is_valid.shape)]
    return f"{values[*index]!s:.40}" + (f" at index {index}" if index else "")
