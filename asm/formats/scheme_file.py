"""Point schemes: the built-in one for 68 face points, TOML files, and bare `.parts` files."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

from asm.errors import InputError
from asm.face68 import FACE68
from asm.files import PathLike, prefix_errors_with_path, read_lines
from asm.formats.parts import parse_parts
from asm.formats.serialization import decode
from asm.scheme import PointIndexError, Scheme, check_point_index
from asm.validation import require


def get_default_scheme(point_count: int) -> Scheme:
    """Return `FACE68` for 68 points, and otherwise a scheme without structure."""
    return FACE68 if point_count == FACE68.point_count else Scheme(point_count)


def read_scheme(path: PathLike, point_count: int, base: Scheme | None = None) -> Scheme:
    """Read a `.toml` scheme. Any other file is a `.parts` file, which replaces the parts of `base`."""
    with prefix_errors_with_path(path):
        lines = read_lines(path)
        if Path(path).suffix.lower() == ".toml":
            return parse_scheme(lines, point_count)
        return replace(base or get_default_scheme(point_count), parts=parse_parts(lines, point_count))


def parse_scheme(lines: list[str], point_count: int) -> Scheme:
    """The keys are the fields of `Scheme`."""
    try:
        table = tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
    require(table, "the scheme is empty")
    declared = table.setdefault("point_count", point_count)
    require(
        declared == point_count, f"point_count is {declared!r:.20}, but the labels have {point_count} points"
    )
    try:
        scheme: Scheme = decode(table, Scheme)
    except PointIndexError:
        _raise_with_line_number(lines, point_count)
        raise
    require(
        scheme.name != FACE68.name or point_count == 68, f"the name face68 needs 68 points, got {point_count}"
    )
    return scheme


def _raise_with_line_number(lines: list[str], point_count: int) -> None:
    """`tomllib` keeps no positions, but every number in a scheme other than `point_count` is an index."""
    for line_number, line in enumerate(lines, 1):
        for index in re.findall(r"-?[0-9]{1,19}", re.sub(r"\".*?\"|'.*?'|#.*|point_count.*", "", line)):
            check_point_index(int(index), point_count, f"line {line_number}")
