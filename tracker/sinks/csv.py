"""The CSV sink: UTF-8, bare commas and "\\n"."""

import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Doubles
from asm.jit import kernel
from tracker.schema import HEADER, Column
from tracker.sinks.rows import RowBuilder
lazy from tracker.block import ResultBlock
lazy from tracker.result import Result

_MAX_DIGITS = 17
_MAX_CELL_LENGTH = _MAX_DIGITS + 3  # with a sign, a decimal point and a separator
_COMMA, _NEWLINE, _MINUS, _POINT, _ZERO = b",\n-.0"


class CsvFormatter:
    """Formats results as CSV text. It holds no state, so threads may share one."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.header = ",".join(column.name for column in columns).encode() + b"\n"
        self._builder = builder = RowBuilder(columns)
        # Trailing zeros are removed, except in the header columns.
        min_decimals = [
            column.decimals if column.name in HEADER else min(column.decimals, 1) for column in columns
        ]
        self._layout = np.column_stack(
            [builder.source_indices, builder.decimals, min_decimals, 10**builder.decimals]
        )

    def format_result(self, result: Result) -> bytes:
        """Return the rows of one frame, each with its line end."""
        return self._format_rows(self._builder.build_result_rows(result))

    def format_block(self, block: ResultBlock) -> bytes:
        """Return the rows of a block, each with its line end."""
        return self._format_rows(self._builder.build_block_rows(block))

    def _format_rows(self, rows: Doubles) -> bytes:
        text = np.empty(len(rows) * len(self._layout) * _MAX_CELL_LENGTH, np.uint8)
        return text[: _write_rows(rows, self._layout, text)].tobytes()


class CsvSink:
    """Each `file.write` holds whole rows. `text_column` names an extra first column for `write_with_text`."""

    def __init__(self, file: BinaryIO, columns: Sequence[Column], text_column: str | None = None) -> None:
        self._file, self._formatter = file, CsvFormatter(columns)
        file.write((f"{text_column},".encode() if text_column else b"") + self._formatter.header)

    def write(self, frame: Any, result: Result) -> None:
        self._file.write(self._formatter.format_result(result))

    def write_block(self, block: ResultBlock) -> None:
        self._file.write(self._formatter.format_block(block))

    def write_with_text(self, result: Result, text: str) -> None:
        """Write a frame's rows with `text` in the first column."""
        prefix = escape_text_cell(text).encode(errors="backslashreplace") + b","
        self._file.write(
            b"".join(prefix + row for row in self._formatter.format_result(result).splitlines(True))
        )


def escape_text_cell(text: str) -> str:
    """Quote `text` for CSV. An apostrophe precedes what a spreadsheet would evaluate as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if any(character in text for character in ',;"\r\n') else text


def warm_up() -> None:
    """Compile or load the formatting kernel."""
    _write_rows(np.zeros((0, 1)), np.zeros((1, 4), np.int64), np.zeros(1, np.uint8))


@kernel
def _write_rows(rows: Doubles, layout: NDArray[np.int64], text: NDArray[np.uint8]) -> int:
    """Return the length written. A layout row is: source index, decimals, minimum decimals, 10**decimals."""
    ten, position = np.uint64(10), 0
    for row in range(len(rows)):
        for column in range(len(layout)):
            scaled = np.rint(rows[row, layout[column, 0]] * layout[column, 3])
            if math.fabs(scaled) < 10.0**_MAX_DIGITS:  # false for NaN
                if scaled < 0:
                    text[position] = _MINUS
                    position += 1
                digits, decimals = np.uint64(math.fabs(scaled)), layout[column, 1]
                while decimals > layout[column, 2] and digits % ten == 0:
                    digits //= ten
                    decimals -= 1
                digit_count, limit = 1, ten
                while digits >= limit or digit_count <= decimals:
                    digit_count += 1
                    limit *= ten
                position += digit_count + (decimals > 0)
                cursor = position - 1
                for index in range(digit_count):
                    if index == decimals and decimals > 0:
                        text[np.uint64(cursor)] = _POINT
                        cursor -= 1
                    text[np.uint64(cursor)] = np.uint64(_ZERO) + digits % ten
                    digits //= ten
                    cursor -= 1
            text[position] = _COMMA
            position += 1
        text[position - 1] = _NEWLINE
    return position
