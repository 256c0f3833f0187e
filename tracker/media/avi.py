"""Recovery of frame times in a corrupt AVI file.

AVI stores no timestamps: FFmpeg counts chunks, so each lost chunk makes all later times early.
The index gives each chunk's original count.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np

CHUNK_HEADER_SIZE = 8
MAX_INDEX_BYTES = 2**25
"""The file's tail that is searched for a displaced index: 2 million chunks."""

_INDEX_ENTRY = np.dtype([("id", "S4"), ("flags", "<u4"), ("offset", "<u4"), ("size", "<u4")])
_CHUNK_ID = re.compile(rb"\d\d[a-zA-Z_]{2}|ix\d\d|idx1|indx|JUN[KQ]")


class _Chunk(NamedTuple):
    """The members of `av.index.IndexEntry` that are used here."""

    pos: int
    size: int
    timestamp: int


class AviChunkCounter:
    """Matches video packets with the index, to count the chunks that the demuxer has not delivered."""

    def __init__(self, path: Path, stream: av.VideoStream) -> None:
        self.lost_chunk_count = 0
        self.is_reliable = True
        """False once chunks may have been lost that the index cannot account for."""
        self._file = path.open("rb")
        self._missing_byte_count = max(0, _read_declared_size(self._file) - path.stat().st_size)
        self._chunks: Sequence[_Chunk] = []
        if self._missing_byte_count:
            self._chunks = _read_displaced_index(self._file, stream.index)
        entries = stream.index_entries
        # The demuxer adds an entry for each chunk that it reads; only a stored index reaches the last frame.
        if not self._chunks and len(entries) and entries[-1].timestamp + 1 >= stream.frames > 0:
            self._chunks = [_Chunk(entry.pos, entry.size, entry.timestamp) for entry in entries]
        self._next_index = self._displacement = 0
        self._previous_end: int | None = None

    def update(self, packet: av.Packet) -> None:
        """Account for the next video packet."""
        position = (packet.pos or 0) - CHUNK_HEADER_SIZE
        if (index := self._find_chunk(position, packet.size)) is not None:
            self._next_index, self._displacement = index + 1, self._chunks[index].pos - position
            self.lost_chunk_count = max(
                self.lost_chunk_count, self._chunks[index].timestamp - (packet.dts or 0)
            )
        elif self.is_reliable and self._previous_end is not None:
            self.is_reliable = self._are_chunks_contiguous(self._previous_end, position)
        self._previous_end = position + CHUNK_HEADER_SIZE + packet.size + packet.size % 2

    def close(self) -> None:
        self._file.close()

    def _are_chunks_contiguous(self, start: int, end: int) -> bool:
        """Return whether whole chunks fill the bytes from `start` to `end`, so that none was skipped."""
        while start < end:
            self._file.seek(start)
            identifier, size = self._file.read(4), int.from_bytes(self._file.read(4), "little")
            if identifier in (b"LIST", b"RIFF"):
                size = 4  # the list's type; its chunks follow
            elif not _CHUNK_ID.fullmatch(identifier):
                return False
            start += CHUNK_HEADER_SIZE + size + size % 2
        return start == end

    def _find_chunk(self, position: int, size: int) -> int | None:
        """Deleted bytes displace all later chunks; a displaced chunk is identified by its size."""
        candidates = []
        for index in range(self._next_index, len(self._chunks)):
            chunk = self._chunks[index]
            displacement = chunk.pos - position
            if displacement > self._missing_byte_count:
                break
            if displacement == self._displacement:
                return index
            if displacement < self._displacement:
                self._next_index = index + 1
            elif chunk.size == size:
                candidates.append(index)
        if candidates and self._chunks[candidates[-1]].pos - position == self._missing_byte_count:
            return candidates[-1]
        if len(candidates) != 1 and self._missing_byte_count and not self.is_reliable:
            self._chunks = []  # a search for every later packet would take quadratic time
        return candidates[0] if len(candidates) == 1 else None


def _read_declared_size(file: BinaryIO) -> int:
    file.seek(4)
    return int.from_bytes(file.read(4), "little") + CHUNK_HEADER_SIZE


def _read_displaced_index(file: BinaryIO, stream_index: int) -> list[_Chunk]:
    """Return the stream's chunks from an `idx1` that ends the file. FFmpeg seeks to its declared offset."""
    file.seek(0)
    movi_position = file.read(2**20).find(b"movi")
    file.seek(max(0, file.seek(0, 2) - MAX_INDEX_BYTES))
    _, identifier, index = file.read().rpartition(b"idx1")
    size, content = int.from_bytes(index[:4], "little"), index[4:]
    if not identifier or movi_position < 0 or not 0 < size <= len(content) or size % _INDEX_ENTRY.itemsize:
        return []
    entries = np.frombuffer(content[:size], _INDEX_ENTRY)
    # Offsets count from the "movi" tag or, in some writers, from the start of the file.
    base = movi_position if entries[0]["offset"] < movi_position else 0
    entries = entries[np.isin(entries["id"], [b"%02ddc" % stream_index, b"%02ddb" % stream_index])]
    chunks = enumerate(zip(entries["offset"].tolist(), entries["size"].tolist(), strict=True))
    return [_Chunk(base + offset, size, count) for count, (offset, size) in chunks if size]
