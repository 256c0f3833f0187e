"""Reading of a result CSV, as asmtrack writes it or as a spreadsheet saves it again."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Doubles, Indices
from asm.errors import InputError
from asm.jit import kernel
from tracker.offline.summary.columns import INPUT_COLUMNS, POINT_INDICES, Rows

CHUNK_SIZE = 2**20
MAX_TITLE_LINES = 10
MAX_HEADER_LENGTH = 100_000
DELIMITERS = ",;\t|"
CELL_CONSTANTS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "null", "none"), math.nan
)
"""How spreadsheets, R and pandas write Booleans and missing values."""

_NEWLINE, _QUOTE, _POINT, _COMMA, _MINUS, _ZERO = b'\n".,-0'
_MAX_DIGITS = 18


class NotAResultError(InputError):
    """The file is readable, but is not a result of tracking."""


class _Header(NamedTuple):
    delimiter: str
    column_count: int
    line_number: int
    indices: dict[str, int]
    """The position of each input column."""


def read_csv(path: Path) -> Rows:
    """Return the input columns of a CSV file."""
    warnings = []
    # Only ASCII names and numbers are read, so text that users added may be in any encoding.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = _read_header(file)
        blocks, line_number = [np.empty((0, len(header.indices)))], header.line_number + 1
        while text := _read_chunk(file):
            last_line = text[text.rfind("\n") + 1 :]
            if 0 < last_line.count(header.delimiter) < header.column_count - 1 and '"' not in last_line:
                text = text.removesuffix(last_line)
                warnings.append(
                    f"the file ends within line {line_number + text.count('\n')}, which is ignored"
                )
            block, line_count = _parse_chunk(text, header, line_number)
            blocks.append(block)
            line_number += line_count
    columns = (np.concatenate([block[:, index] for block in blocks]) for index in range(len(header.indices)))
    return Rows(dict(zip(header.indices, columns, strict=True)), warnings)


def check_column_names(names: Sequence[str]) -> None:
    """Raise NotAResultError unless these are the columns of a tracked recording."""
    if "image" in names:
        raise NotAResultError("it is a table of still images, not of a recording")
    if "timestamp" not in names or not {"frame", "face_id", "person_id", "success"}.intersection(names):
        raise NotAResultError(
            "expected the column timestamp, and one of frame, face_id, person_id and success"
        )


def _read_header(file: TextIO) -> _Header:
    canonical_names = {name.casefold(): name for name in (*INPUT_COLUMNS, "image")}
    points_3d_names = {f"{axis}_{index}" for axis in "XY" for index in POINT_INDICES}  # X_36 is not x_36
    lines = islice(iter(lambda: file.readline(MAX_HEADER_LENGTH), ""), MAX_TITLE_LINES)
    for line_number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError("expected a result in UTF-8 text, not binary data. In Excel, save as CSV UTF-8")
        delimiter = max(DELIMITERS, key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        names = [
            "" if cell in points_3d_names else canonical_names.get(cell.casefold(), "")
            for cell in map(str.strip, cells)
        ]
        if "timestamp" in names and len(names) > 1:
            check_column_names(names)
            if duplicates := [name for name in INPUT_COLUMNS if names.count(name) > 1]:
                raise InputError(f"the column {duplicates[0]} appears more than once")
            indices = {name: index for index, name in enumerate(names) if name}
            return _Header(delimiter, len(names), line_number, indices)
    raise NotAResultError("expected a header line with the column timestamp")


def _read_chunk(file: TextIO) -> str:
    """Return whole rows, so that no quoted cell spans the end."""
    text = file.read(CHUNK_SIZE) + file.readline()
    parts, is_quoted = [text], '"' in text and text.count('"') % 2
    while is_quoted and (line := file.readline()):
        parts.append(line)
        is_quoted = not line.count('"') % 2
    return "".join(parts)


def _parse_chunk(text: str, header: _Header, first_line_number: int) -> tuple[Doubles, int]:
    """Return the rows and the line count. A kernel parses plain decimals; other chunks go cell by cell."""
    targets = np.full(header.column_count, -1)
    targets[list(header.indices.values())] = range(len(header.indices))
    content = np.frombuffer(text.encode(), np.uint8)
    rows = np.empty((len(content) // header.column_count + 1, len(header.indices)))
    if (row_count := _parse_plain_rows(content, ord(header.delimiter), targets, rows)) >= 0:
        return rows[:row_count].copy(), row_count
    lines = io.StringIO(text).readlines()
    try:
        cells = list(_parse_cells(lines, header, first_line_number))
    except csv.Error as error:
        raise InputError(f"invalid CSV after line {first_line_number - 1}: {error}") from None
    return np.array(cells).reshape(-1, len(header.indices)), len(lines)


@kernel
def _parse_plain_rows(content: NDArray[np.uint8], delimiter: int, targets: Indices, rows: Doubles) -> int:
    """Store cell i in column `targets[i]`, unless that is -1. Return the row count; -1 for other syntax."""
    row = cell = position = 0
    while position < len(content):
        start, character = position, 0
        while position < len(content):
            character = content[position]
            position += 1
            if character == delimiter or character == _NEWLINE or character == _QUOTE:  # noqa: SIM109
                break
        if character != (_NEWLINE if cell == len(targets) - 1 else delimiter):
            return -1
        if targets[cell] >= 0:
            mantissa, divisor, sign, digit_count, has_point = 0, 1, 1, 0, False
            for index in range(start, position - 1):
                character = content[index]
                if _ZERO <= character <= _ZERO + 9 and digit_count < _MAX_DIGITS:
                    mantissa, digit_count = 10 * mantissa + character - _ZERO, digit_count + 1
                    divisor *= 10 if has_point else 1
                elif (character == _POINT or character == _COMMA) and not has_point:  # noqa: SIM109
                    has_point = True
                elif character == _MINUS and index == start:
                    sign = -1
                else:
                    return -1
            if digit_count == 0 and start < position - 1:
                return -1
            rows[row, targets[cell]] = sign * mantissa / divisor if digit_count else np.nan
        cell += 1
        if cell == len(targets):
            row, cell = row + 1, 0
    return row if cell == 0 else -1


def _parse_cells(lines: list[str], header: _Header, first_line_number: int) -> Iterator[list[float]]:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    for cells in reader:
        if not any(map(str.strip, cells)):
            continue
        line_number = first_line_number + reader.line_num - 1
        if any(cells[header.column_count :]):
            raise InputError(f"line {line_number}: expected {header.column_count} cells, got {len(cells)}")
        cells += [""] * (header.column_count - len(cells))  # Excel may omit empty cells at the end
        values = []
        for name, index in header.indices.items():
            cell = cells[index].strip()
            try:
                values.append(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
            except ValueError:
                if cell.casefold() not in CELL_CONSTANTS:
                    raise InputError(
                        f"line {line_number}: {name} must be a number, got {cell[:40]!r}"
                    ) from None
                values.append(CELL_CONSTANTS[cell.casefold()])
        yield values
