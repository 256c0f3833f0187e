"""Coordinates in text files."""

import re

import numpy as np

from asm.arrays import Points
from asm.errors import InputError

MAX_COORDINATE = 1e6

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?[0-9]+(?:,[0-9]+)?")
_MISSING_TOKENS = {"nan", "na"}


def parse_number(text: str, location: str, name: str) -> float:
    """Parse a finite decimal number. `location` and `name` identify it in errors."""
    if not _NUMBER.fullmatch(text):
        raise InputError(f"{location}: expected a number for {name}, got {text[:60]!r}")
    if abs(number := float(text)) > MAX_COORDINATE:
        raise InputError(f"{location}: {name} must be within {MAX_COORDINATE:,.0f} of 0, got {text[:60]!r}")
    return number


def parse_point(text: str, location: str) -> list[float]:
    """Parse x and y, separated by white space, a comma or a semicolon. `NaN` or `NA` gives a NaN point."""
    text = text.strip(" \t,;")
    tokens = re.split(r"[\s;]+", text)
    if len(tokens) == 2 and all(map(_DECIMAL_COMMA_NUMBER.fullmatch, tokens)):
        tokens = [token.replace(",", ".") for token in tokens]
    else:
        tokens = re.split(r"[\s,;]+", text)
    if len(tokens) != 2:
        raise InputError(f"{location}: expected the 2 numbers x and y, got {text[:60]!r}")
    if all(token.lower() in _MISSING_TOKENS for token in tokens):
        return [np.nan, np.nan]
    return [parse_number(token, location, axis) for token, axis in zip(tokens, "xy", strict=True)]


def mask_placeholder_points(points: Points) -> Points:
    """Replace (-1, -1), (0, 0), (-999, -999) and the like, by which tools mark a missing point, with NaN."""
    x, y = points.T
    return np.where(((x == y) & (x <= 0))[:, None], np.nan, points)
