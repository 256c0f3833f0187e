"""The results of a recording in memory, as a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas
lazy import pyarrow

from asm.arrays import Doubles
from asm.errors import InputError
from asm.files import PathLike
from tracker import schema
from tracker.block import ResultBlock
from tracker.result import Result
from tracker.sinks.registry import (
    TABLE_SUFFIXES,
    TableFormat,
    check_sink_paths,
    describe_settings,
    get_source_origin,
    open_results,
)
from tracker.sinks.rows import RowBuilder
lazy from tracker.sinks.parquet import build_arrow_schema, build_record_batch
lazy from tracker.sources.base import FrameSource
lazy from tracker.tracker import Tracker

type Groups = str | Iterable[str] | None


class Table:
    """The rows and columns of the CSV, in memory. Iterating gives one `Result` for each frame.

    `analyze` and `Tracking.to_table` return one. For your own loop, pass the results and their tracker.
    `columns` names column groups, as `--columns` does; each method's own `columns` overrides it.
    """

    def __init__(
        self,
        results: Iterable[Result | ResultBlock],
        tracker: Tracker,
        *,
        source: FrameSource | None = None,
        columns: Groups = None,
        settings: Mapping[str, Any] | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        self._capabilities, self._origin = (
            schema.Capabilities.from_tracker(tracker),
            get_source_origin(source),
        )
        self._groups = None if columns is None else self._parse_groups(columns)
        self._items = list(results)
        self.settings = describe_settings(tracker, source) | dict(settings or {})
        """The run's options. Arrow and Parquet carry them as JSON under the metadata key "asmtrack"."""
        self.warnings = list(warnings)
        """One line for each kind of corrupt input."""

    @property
    def columns(self) -> list[str]:
        """The names of the selected columns."""
        return [column.name for column in self._get_format(None).get_columns()]

    def __len__(self) -> int:
        return sum(len(item.faces) or 1 if isinstance(item, Result) else len(item) for item in self._items)

    def __iter__(self) -> Iterator[Result]:
        for item in self._items:
            yield from [item] if isinstance(item, Result) else item.iter_results()

    def __getitem__(self, name: str) -> Doubles:
        """Return a column of any group as a float64 array, with NaN for unknown."""
        columns = {column.name: column for column in schema.select_columns(self._capabilities, "all")}
        if not isinstance(name, str) or name not in columns:
            raise KeyError(
                f"expected a column name such as 'timestamp', got {name!r}: for rows, use to_pandas()"
            )
        builder = RowBuilder([*schema.select_columns(self._capabilities, []), columns[name]])
        return builder.extract_columns(self._build_rows(builder))[-1]

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows, {len(self.columns):,} columns, source={self.settings['source']!r})"

    def _repr_html_(self) -> str | None:
        return self.to_pandas()._repr_html_() if find_spec("pandas") else None

    def to_pandas(self, columns: Groups = None) -> Any:
        """Return the `pandas.DataFrame` that `read_csv` gives for the CSV. Its `attrs` hold the settings."""
        builder = RowBuilder(self._get_format(columns).get_columns())
        arrays = {
            column.name: values if column.decimals or np.isnan(values).any() else values.astype(np.int64)
            for column, values in zip(
                builder.columns, builder.extract_columns(self._build_rows(builder)), strict=True
            )
        }
        data_frame = pandas.DataFrame(arrays)
        data_frame.attrs = dict(self.settings)
        return data_frame

    def to_arrow(self, columns: Groups = None) -> Any:
        """Return a `pyarrow.Table` with the types of the Parquet file."""
        builder = RowBuilder(self._get_format(columns).get_columns())
        arrow_schema = build_arrow_schema(builder.columns, self.settings)
        return pyarrow.Table.from_batches(
            [build_record_batch(builder, self._build_rows(builder), arrow_schema)]
        )

    def write(self, path: PathLike, columns: Groups = None, *, force: bool = False) -> None:
        """Write a .csv, .jsonl or .parquet file.

        Without `force`, an existing file is replaced only if it is an unedited result from a file.
        """
        if (suffix := Path(path).suffix.lower()) not in TABLE_SUFFIXES:
            raise InputError(f"path must end in {', '.join(TABLE_SUFFIXES)}, got {str(path)!r}")
        check_sink_paths(path, None, [], force)
        writers = [(path, self._get_format(columns).get_writer_factory(suffix, is_recording=False))]
        with open_results(writers, self._origin, force) as (sink,):
            for item in self._items:
                if isinstance(item, Result):
                    sink.write(None, item)
                else:
                    sink.write_block(item)

    def _parse_groups(self, columns: Groups) -> frozenset[str]:
        return schema.parse_groups(columns, capabilities=self._capabilities)

    def _get_format(self, columns: Groups) -> TableFormat:
        groups = self._groups if columns is None else self._parse_groups(columns)
        return TableFormat(self._capabilities, groups, self.settings)

    def _build_rows(self, builder: RowBuilder) -> Doubles:
        pieces = [
            builder.build_result_rows(item) if isinstance(item, Result) else builder.build_block_rows(item)
            for item in self._items
        ]
        return np.concatenate(pieces) if pieces else np.empty((0, builder.width))
