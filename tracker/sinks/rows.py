"""Gathers results into the rows of a table, for CSV, Parquet and data frames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from asm.arrays import Doubles
from tracker.result import Result, get_blink_durations
from tracker.schema import HEADER, NO_FACE, Column
lazy from tracker.block import ResultBlock

_FRAME, _, _TIMESTAMP, _, _SUCCESS, _ = range(len(HEADER))


class RowBuilder:
    """Builds float64 rows of the columns' source arrays side by side, with NaN for an empty cell.

    Column i is element `source_indices[i]` of such a row, so reordering can be left to the formatter.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        widths: dict[str, int] = {}
        for column in columns:
            widths[column.source] = max(widths.get(column.source, 0), column.offset + 1)
        self._spans, self.width = {}, 0
        for source, width in widths.items():
            self._spans[source] = slice(self.width, self.width + width)
            self.width += width
        self.source_indices = np.array(
            [self._spans[column.source].start + column.offset for column in columns]
        )
        self.decimals = np.array([column.decimals for column in columns])
        self._face_spans = [(source, span) for source, span in self._spans.items() if source != "header"]

    def build_result_rows(self, result: Result) -> Doubles:
        """Return the rows of one frame."""
        rows = np.empty((len(result.faces) or 1, self.width))
        if not result.faces:
            rows[:] = math.nan
            rows[0, _FRAME], rows[0, _TIMESTAMP], rows[0, _SUCCESS] = result.frame, result.timestamp, 0
        for index, face in enumerate(result.faces):
            row = rows[index]
            row[: len(HEADER)] = result.frame, face.id, result.timestamp, face.confidence, 1, face.person_id
            for source, span in self._face_spans:
                values = get_blink_durations(face.events) if source == "blinks" else getattr(face, source)
                if isinstance(values, np.ndarray):
                    values = values.ravel()[: span.stop - span.start]
                row[span] = math.nan if values is None else values
        return rows

    def build_block_rows(self, block: ResultBlock) -> Doubles:
        """Return the rows of a block."""
        rows, is_empty = np.empty((len(block), self.width)), block.face_id == NO_FACE
        for source, span in self._face_spans:
            values = _get_block_array(block, source)
            rows[:, span] = (
                math.nan if values is None else values.reshape(len(rows), -1)[:, : span.stop - span.start]
            )
        header = block.frame, block.face_id, block.timestamp, block.confidence, ~is_empty, block.person_id
        rows[:, : len(HEADER)] = np.transpose(header)
        rows[is_empty] = math.nan
        rows[:, _FRAME], rows[:, _TIMESTAMP], rows[:, _SUCCESS] = block.frame, block.timestamp, ~is_empty
        return rows

    def extract_columns(self, rows: Doubles) -> Doubles:
        """Return (columns, rows) values, rounded as in the CSV."""
        scales = 10.0 ** self.decimals[:, None]
        return np.rint(rows.T[self.source_indices] * scales) / scales


def _get_block_array(block: ResultBlock, source: str) -> Any:
    if source == "blinks":
        durations = np.zeros((len(block), 2))
        for row, blink in block.blinks:
            durations[row] = np.maximum(durations[row], get_blink_durations([blink]))
        return durations
    if source in ("points_3d", "mesh"):
        return None if block.geometry is None else getattr(block.geometry, f"compute_{source}")()
    return getattr(block, source)
