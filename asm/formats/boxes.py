"""Delimited text files of boxes, one row for each."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from asm.errors import InputError
from asm.files import normalize_separators
from asm.formats.numbers import parse_number
from asm.geometry import Box
from asm.validation import require

MAX_BOXES_BYTES = 256 * 2**20

_MAX_TITLE_ROWS = 20
_COLUMN_ALIASES = {
    "image": ("image", "file", "filename", "name", "path"),
    "x": ("x", "left", "x1", "xmin"),
    "y": ("y", "top", "y1", "ymin"),
    "width": ("width", "w"),
    "height": ("height", "h"),
    "score": ("score", "confidence"),
    "right": ("right", "x2", "xmax"),
    "bottom": ("bottom", "y2", "ymax"),
}
_COLUMNS_BY_ALIAS = {alias: column for column, aliases in _COLUMN_ALIASES.items() for alias in aliases}


def parse_boxes(lines: list[str]) -> Iterator[tuple[Path, Box]]:
    """Yield (image, box) from rows of image, x, y, width, height[, score], or any order under a header."""
    columns: list[str | None] = []
    for location, cells in _parse_rows(lines):
        if not columns:
            columns = [_COLUMNS_BY_ALIAS.get(cell.lower().replace("_", "")) for cell in cells]
            if "image" in columns or {"x", "y"} <= set(columns):
                _validate_header([column for column in columns if column], cells, location)
                continue
            columns = [*_COLUMN_ALIASES][: 6 if len(cells) == 6 else 5]  # type: ignore[assignment]
        if len(cells) < len(columns) and not any(columns[len(cells) :]):  # empty cells of unused columns
            cells += [""] * (len(columns) - len(cells))
        if len(cells) != len(columns):
            expected = ", ".join(column or "(unused)" for column in columns)
            raise InputError(f"{location}: expected {expected}, got {len(cells)} cells")
        row = {column: cell for column, cell in zip(columns, cells, strict=True) if column}
        image = row.pop("image")
        require(image and "\0" not in image, f"{location}: expected an image path, got {image[:60]!r}")
        values = {column: parse_number(cell, location, column) for column, cell in row.items()}
        if "right" in values and "bottom" in values:  # beside these, width and height are the image's
            values["width"], values["height"] = values["right"] - values["x"], values["bottom"] - values["y"]
        box = Box(values["x"], values["y"], values["width"], values["height"], values.get("score", 1.0))
        require(
            min(box.width, box.height) > 1,
            f"{location}: width and height must be over 1 px, got {box.width:g}x{box.height:g}",
        )
        yield normalize_separators(image), box


def _validate_header(columns: list[str], cells: list[str], location: str) -> None:
    has_size = {"width", "height"} <= set(columns) or {"right", "bottom"} <= set(columns)
    require(
        has_size and {"image", "x", "y"} <= set(columns),
        f"{location}: the header must name image, x, y, width and height, got {cells!r:.100}",
    )
    for column in columns:
        require(columns.count(column) == 1, f"{location}: expected 1 column for {column}, got {cells!r:.100}")


def _find_header(lines: list[str]) -> int:
    """Return the index of the header, under any title rows of a spreadsheet, or 0 without one."""
    for index, line in enumerate(lines[:_MAX_TITLE_ROWS]):
        columns = {
            _COLUMNS_BY_ALIAS.get(word) for word in re.split(r'[\s,;"]+', line.lower().replace("_", ""))
        }
        if {"image", "x", "y"} <= columns and not line.startswith("#"):
            return index
        if len(re.findall(r"[\s,;]-?[0-9]", line)) >= 4:  # a data row
            break
    return 0


def _parse_rows(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    delimiter, start = "", _find_header(lines)
    for line_number, line in enumerate(map(str.strip, lines[start:]), start + 1):
        if line.strip(",;") and not line.startswith(("#", "sep=")):
            delimiter = delimiter or next((mark for mark in "\t;," if line.count(mark) >= 4), " ")
            try:
                cells = next(csv.reader([line.rstrip(",;")], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"line {line_number}: {error}") from None
            if delimiter == ";":  # from a spreadsheet whose decimal separator is the comma
                cells = [re.sub(r"^(\s*-?\d+),(\d+\s*)$", r"\1.\2", cell) for cell in cells]
            yield f"line {line_number}", [cell.strip() for cell in cells]
