"""Opens the sinks that `-o` and `--render` name."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from asm.errors import InputError
from asm.files import PathLike, is_special_file
from asm.outputs import check_outputs, write_result
from asm.provenance import compute_origin
from asm.signals import defer_stop_signals
from tracker import __version__, schema
from tracker.sinks.base import SOURCES_BY_TRACKER
from tracker.sinks.files import FileSink, FlushingFile, RecordingSink, WriterFactory
lazy from tracker.drawing.overlay import Layer, Overlay
lazy from tracker.sinks import csv
lazy from tracker.sinks.jsonl import JsonLinesSink
lazy from tracker.sinks.parquet import ParquetSink, require_pyarrow
lazy from tracker.sinks.video import VideoSink
lazy from tracker.sources.base import FrameSource
lazy from tracker.tracker import Tracker

STDOUT = "-"
TABLE_SUFFIXES = (".csv", ".jsonl", ".parquet")
VIDEO_FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_BUFFER_SIZE = 2**16


class TableFormat(NamedTuple):
    """What a table holds, in any of the file formats."""

    capabilities: schema.Capabilities
    groups: frozenset[str] | None
    """None for the format's default."""
    settings: Mapping[str, Any]
    add_point_confidence: bool = False

    def get_columns(self) -> list[schema.Column]:
        return schema.select_columns(self.capabilities, self._get_groups(["default"]))

    def get_json_groups(self) -> frozenset[str]:
        return self._get_groups(schema.DEFAULT_JSON_GROUPS)

    def get_writer_factory(self, suffix: str, is_recording: bool) -> WriterFactory:
        if is_recording and suffix == ".csv":  # compiling at the first frame would drop the next ones
            csv.warm_up()
        return partial(self._open_sink, suffix, is_recording)

    @contextmanager
    def _open_sink(self, suffix: str, is_recording: bool, path: Path) -> Iterator[Any]:
        with FlushingFile(path) if is_recording else path.open("wb", _BUFFER_SIZE) as file:
            if suffix == ".parquet":
                with ParquetSink(file, self.get_columns(), self.settings) as sink:
                    yield sink
            elif suffix == ".csv":
                yield csv.CsvSink(file, self.get_columns())
            else:
                yield JsonLinesSink(file, self.get_json_groups())

    def _get_groups(self, default: Iterable[str]) -> frozenset[str]:
        groups = frozenset(default if self.groups is None else self.groups)
        return groups | {"point_confidence"} if self.add_point_confidence else groups


def check_sink_paths(
    output: PathLike | None, render: PathLike | None, inputs: Iterable[PathLike], force: bool = False
) -> None:
    """Raise InputError for an unknown format, or for a path that the overwrite policy protects."""
    if output not in (None, STDOUT) and _get_suffix(output) not in TABLE_SUFFIXES:
        raise InputError(f"{output}: the output must end in {', '.join(TABLE_SUFFIXES)}, or be - for stdout")
    if _get_suffix(output) == ".parquet":
        require_pyarrow()
    if render is not None and _get_suffix(render) not in VIDEO_FORMATS:
        raise InputError(f"{render}: the rendered video must end in {', '.join(VIDEO_FORMATS)}")
    check_outputs([path for path in (output, render) if path and path != STDOUT], inputs, force=force)


@contextmanager
def open_sinks(
    output: PathLike | None,
    render: PathLike | None,
    tracker: Tracker,
    *,
    columns: str | Iterable[str] | None = None,
    point_confidence: bool = False,
    source: FrameSource | None = None,
    draw: Iterable[str] | None = None,
    force: bool = False,
    same_source_only: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Iterator[list[Any]]:
    """Yield the sinks for a table (`output`) and an overlay video (`render`). Either may be None.

    `source` defaults to the one that `track` opened for `tracker`, and supplies the video's audio.
    Results from a file get their names only if the block succeeds. Anything else is a recording: it is
    written in place, and kept however the block ends. `draw` names the video's layers.
    `columns` names the table's groups, and `settings` adds to the metadata of a Parquet file.

    Without `force`, an existing file is replaced only if it is an unedited result from a file; with
    `same_source_only`, from this source.
    """
    source = source or SOURCES_BY_TRACKER.get(tracker)
    source_path = source.path if source else None
    is_recording = source is None or source.live
    check_sink_paths(output, render, [source_path] if source_path else [], force)
    writers: list[tuple[PathLike, WriterFactory]] = []
    capabilities = schema.Capabilities.from_tracker(tracker)
    table = TableFormat(
        capabilities,
        None if columns is None else schema.parse_groups(columns, capabilities=capabilities),
        describe_settings(tracker, source) | dict(settings or {}),
        point_confidence,
    )
    journal_path = None
    if output not in (None, STDOUT):
        writers.append((output, table.get_writer_factory(_get_suffix(output), is_recording)))
        if is_recording and _get_suffix(output) == ".parquet":  # which is unreadable if the process is killed
            check_outputs([journal_path := Path(f"{output}.csv")], [], force=force)
            writers.insert(0, (journal_path, table.get_writer_factory(".csv", is_recording)))
    if render is not None:
        overlay = Overlay(tracker, Layer.RENDER_DEFAULT if draw is None else Layer.from_names(draw))
        options: dict[str, Any] = {
            "container_format": VIDEO_FORMATS[_get_suffix(render)],
            "source": source,
            "live": is_recording,
        }
        writers.append((render, partial(VideoSink, overlay=overlay, **options)))
    sinks: list[Any] = (
        [JsonLinesSink(sys.stdout.buffer, table.get_json_groups(), flush=True)] if output == STDOUT else []
    )
    files = (
        _open_recordings(writers, force)
        if is_recording
        else open_results(writers, get_source_origin(source), force, same_source_only)
    )
    with files as file_sinks:
        yield sinks + file_sinks
    if journal_path and file_sinks[0].is_opened:  # with no frame, it may be an earlier recording's
        journal_path.unlink(missing_ok=True)


def describe_settings(tracker: Tracker, source: FrameSource | None) -> dict[str, Any]:
    """Return the metadata of a table: the version, the source's name and the tracker's options.

    It holds no directory, since results are shared.
    """
    source_name = source and (source.path.absolute().name if source.path else source.name)
    return {"version": __version__, "source": source_name, "online": True} | tracker.settings


def get_source_origin(source: FrameSource | None) -> str | None:
    """Return the origin to mark results with, or None if the source cannot be read again."""
    path = source.path if source and not source.live else None
    return compute_origin(path) if path and not is_special_file(path) else None


@contextmanager
def _open_recordings(writers: list[tuple[PathLike, WriterFactory]], force: bool) -> Iterator[list[FileSink]]:
    stack = ExitStack()
    try:
        yield [stack.enter_context(RecordingSink(name, open_writer, force)) for name, open_writer in writers]
    finally:
        with defer_stop_signals():
            stack.__exit__(*sys.exc_info())


@contextmanager
def open_results(
    writers: Sequence[tuple[PathLike, WriterFactory]],
    origin: str | None,
    force: bool,
    same_source_only: bool = False,
) -> Iterator[list[FileSink]]:
    """Yield sinks whose files get their names if the block succeeds. `origin` is that of `write_result`."""
    with ExitStack() as cleanup:
        renames = [cleanup.enter_context(ExitStack()) for _ in writers]
        with ExitStack() as files:
            sinks = [files.enter_context(FileSink(name)) for name, _ in writers]
            for (name, open_writer), sink, rename in zip(writers, sinks, renames, strict=True):
                sink.open(
                    open_writer,
                    rename.enter_context(
                        write_result(name, force=force, origin=origin, same_origin_only=same_source_only)
                    ),
                )
            yield sinks
        # Every file is complete before the first is renamed, and one failed rename does not stop the other.
        with defer_stop_signals(), ExitStack() as commit:
            for rename in renames:
                commit.callback(rename.close)


def _get_suffix(path: PathLike | None) -> str:
    return Path(path or "").suffix.lower()
