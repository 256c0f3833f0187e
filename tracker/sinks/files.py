"""The two ways in which a sink's output reaches the disk: staged for a result, in place for a recording."""

import io
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

from asm.files import PathLike, WriteError, report_write_errors
from asm.outputs import check_writable, create_recording
lazy from tracker.block import ResultBlock
lazy from tracker.media.frame import Frame
lazy from tracker.result import Result

type WriterFactory = Callable[[Path], AbstractContextManager[Any]]
"""Opens the sink of one format on a path."""


class FileSink:
    """Wraps the sink of one format, so that a write error names its file."""

    def __init__(self, name: PathLike) -> None:
        self._name = name
        self._stack = ExitStack()
        self._writer: Any = None

    @property
    def is_opened(self) -> bool:
        return self._writer is not None

    def open(self, open_writer: WriterFactory, path: Path) -> None:
        with report_write_errors(self._name):
            self._writer = self._stack.enter_context(open_writer(path))

    def write(self, frame: Frame | None, result: Result) -> None:
        try:
            self._writer.write(frame, result)
        except OSError:
            with report_write_errors(self._name):  # entered only on error: it would cost 1 µs a frame
                raise

    def write_block(self, block: ResultBlock) -> None:
        with report_write_errors(self._name):
            self._writer.write_block(block)

    def __enter__(self) -> FileSink:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: Any) -> None:
        # A failure to finalize must not replace the error that caused it.
        with suppress(OSError) if error else report_write_errors(self._name):
            self._stack.__exit__(kind, error, trace)


class RecordingSink(FileSink):
    """Writes in place. The file is created at the first frame, so that a failed start replaces nothing."""

    def __init__(self, name: PathLike, open_writer: WriterFactory, force: bool) -> None:
        super().__init__(name)
        check_writable(name)
        self._open_writer, self._force = open_writer, force
        self._file: io.FileIO | None = None  # a descriptor, since the user may rename the file

    def write(self, frame: Frame | None, result: Result) -> None:
        if self._file is None:
            path = create_recording(self._name, force=self._force)
            self._file = io.FileIO(os.fspath(path), "ab")
        valid_size = os.fstat(self._file.fileno()).st_size
        try:
            if self._writer is None:
                self.open(self._open_writer, Path(self._file.name))
            super().write(frame, result)
        except WriteError as error:
            super().__exit__(WriteError, error, None)
            with suppress(OSError):  # remove the incomplete row or video fragment
                self._file.truncate(valid_size)
            raise WriteError(f"{error}; the frames recorded so far are kept") from None

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: Any) -> None:
        with self._file or nullcontext():
            super().__exit__(kind, error, trace)


class FlushingFile(io.BufferedWriter):
    """Passes each `write` to the operating system before it returns."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "wb"))

    def write(self, data: Any) -> int:
        size = super().write(data)
        self.flush()
        return size
