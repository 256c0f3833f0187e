"""Raw fits of a whole recording in constant memory: fixed-size rows in an unnamed temporary file."""

import bisect
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from asm.files import PathLike, WriteError

type Rows = NDArray[np.void]
"""One row per frame and face, in order of frame. A frame without a face has one row with `NO_FACE`."""

MAX_MEMORY_BYTES = 4 << 20
"""A store moves to disk when it outgrows this."""
_BUFFER_ROW_COUNT = 256


def build_row_type(point_count: int, auxiliary_count: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("frame", np.int64),
            ("timestamp", np.float64),
            ("width", np.int32),
            ("height", np.int32),
            ("is_primary_absent", np.bool_),
            ("face_id", np.int32),
            ("person_id", np.int32),
            ("confidence", np.float64),
            ("points", np.float32, (point_count, 2)),
            ("auxiliary_points", np.float32, (auxiliary_count, 2)),
            ("point_confidence", np.float32, (point_count,)),
        ],
        align=True,
    )


class RowStore:
    """Append-only. The file is created in `directory`, and the system deletes it however the process ends."""

    def __init__(self, row_type: np.dtype[np.void], directory: PathLike | None = None) -> None:
        path = None if directory is None else os.fspath(directory)
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=path)  # noqa: SIM115
        self._directory = directory
        self._buffer = np.zeros(_BUFFER_ROW_COUNT, row_type)
        self._buffered_count = self._written_count = 0

    def __len__(self) -> int:
        return self._written_count + self._buffered_count

    def append_row(self, row: tuple[object, ...]) -> None:
        self._buffer[self._buffered_count] = row
        self._buffered_count += 1
        if self._buffered_count == _BUFFER_ROW_COUNT:
            self._flush_buffer()

    def read_rows(self, start: int, stop: int) -> Rows:
        self._flush_buffer()
        rows = np.empty(max(min(stop, len(self)) - start, 0), self._buffer.dtype)
        self._file.seek(start * rows.itemsize)
        self._file.readinto(rows.view(np.uint8).data)
        return rows

    def find_frame(self, frame_number: int) -> int:
        """The index of the first row whose frame is `frame_number` or later."""
        return bisect.bisect_left(
            range(len(self)),
            frame_number,
            key=lambda index: int(self.read_rows(index, index + 1)["frame"][0]),
        )

    def iter_frames(self, stop: int) -> Iterator[Rows]:
        """Yield the rows of each frame, up to row `stop`."""
        start = 0
        while start < stop:
            rows = self.read_rows(start, start + _BUFFER_ROW_COUNT)
            rows = self.read_rows(start, min(self.find_frame(rows["frame"][-1] + 1), stop))
            yield from np.split(rows, np.flatnonzero(np.diff(rows["frame"])) + 1)
            start += len(rows)

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, which fails again on a full disk
            self._file.close()

    def _flush_buffer(self) -> None:
        if not self._buffered_count:
            return
        try:
            self._file.seek(self._written_count * self._buffer.itemsize)
            self._file.write(self._buffer[: self._buffered_count].view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            directory = self._directory or tempfile.gettempdir()
            raise WriteError(
                f"{directory}: cannot store the fits for the second pass: {error.strerror}"
            ) from None
        self._written_count, self._buffered_count = len(self), 0
