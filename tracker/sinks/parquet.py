"""The Parquet sink, and the Arrow form of a table. They need the `parquet` extra."""

import json
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, BinaryIO, Self

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from asm.arrays import Doubles
from asm.errors import InputError
from tracker.schema import SECONDS, Column
from tracker.sinks.rows import RowBuilder
lazy from tracker.block import ResultBlock
lazy from tracker.result import Result

METADATA_KEY = "asmtrack"
ROW_GROUP_CELL_COUNT = 4_000_000
"""Cells that are buffered for one row group, at 8 bytes each."""


def require_pyarrow() -> None:
    """Raise InputError with the install command if pyarrow is missing."""
    if find_spec("pyarrow") is None:
        raise InputError(
            'Parquet and Arrow need pyarrow: in the project\'s directory, pip install ".[parquet]"'
        )


def build_arrow_schema(columns: Sequence[Column], settings: Mapping[str, Any]) -> Any:
    """Integers stay integers, and times are float64. float32 holds all the digits of the other columns."""
    require_pyarrow()
    types = {0: pa.int32(), SECONDS: pa.float64()}
    fields = [(column.name, types.get(column.decimals, pa.float32())) for column in columns]
    # orjson would reject a file name that is not UTF-8. `default` converts numpy's numbers.
    return pa.schema(fields, {METADATA_KEY: json.dumps(dict(settings), default=float)})


def build_record_batch(builder: RowBuilder, rows: Doubles, arrow_schema: Any) -> Any:
    """Convert rows of `builder`. NaN becomes null."""
    arrays = []
    for values, arrow_type in zip(builder.extract_columns(rows), arrow_schema.types, strict=True):
        is_known = ~np.isnan(values)
        dtype = np.int32 if pa.types.is_integer(arrow_type) else f"f{arrow_type.byte_width}"
        buffers = np.packbits(is_known, bitorder="little"), np.where(is_known, values, 0).astype(dtype)
        # pa.array would import pandas.
        arrays.append(pa.Array.from_buffers(arrow_type, len(values), list(map(pa.py_buffer, buffers))))
    return pa.RecordBatch.from_arrays(arrays, schema=arrow_schema)


class ParquetSink:
    """Writes typed columns, with `settings` as JSON under the metadata key "asmtrack".

    The file is readable only after the `with` block, which writes its footer even if it raises.
    """

    def __init__(self, file: BinaryIO, columns: Sequence[Column], settings: Mapping[str, Any]) -> None:
        self._builder, self._schema = RowBuilder(columns), build_arrow_schema(columns, settings)
        self._writer = ParquetWriter(file, self._schema, compression="zstd", use_dictionary=False)
        self._pending: list[Doubles] = []
        self._pending_cell_count = 0

    def write(self, frame: Any, result: Result) -> None:
        self._add_rows(self._builder.build_result_rows(result))

    def write_block(self, block: ResultBlock) -> None:
        self._add_rows(self._builder.build_block_rows(block))

    def _add_rows(self, rows: Doubles) -> None:
        self._pending.append(rows)
        self._pending_cell_count += rows.size
        if self._pending_cell_count >= ROW_GROUP_CELL_COUNT:
            self._write_row_group()

    def _write_row_group(self) -> None:
        rows, self._pending, self._pending_cell_count = np.concatenate(self._pending), [], 0
        self._writer.write_batch(build_record_batch(self._builder, rows, self._schema))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._writer:
            if self._pending:
                self._write_row_group()
