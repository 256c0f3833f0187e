"""A WebSocket connection that cannot monopolize the event loop or the memory that all connections share."""

import asyncio
from typing import Any, override

from websockets.asyncio.server import ServerConnection
from websockets.frames import Frame
from websockets.protocol import Event

MAX_FRAMES_PER_SECOND = 4_000
"""WebSocket frames of any kind. A faster client is read more slowly, through TCP back-pressure."""
BYTES_PER_FRAME = 2**16
"""This many bytes count as one more frame, which limits a connection to about 250 MB/s."""
BURST_SECONDS = 0.05
MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 2**10, 2**15
"""Input is parsed in chunks, since one socket read can hold 40,000 frames. Chunks grow within a frame."""
MAX_FRAGMENT_COUNT = 2**14
MAX_WRITE_BUFFER_BYTES = 2**24


class RateLimitedConnection(ServerConnection):
    """Limits input with a token bucket, and aborts a client for which the server would buffer without end."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._refill_time = 0.0  # when the token bucket will be full again
        self._fragment_count = 0
        self._backlog = b""
        self._chunk_bytes = MIN_CHUNK_BYTES
        self._resume_timer: asyncio.TimerHandle | None = None

    @override
    def data_received(self, data: bytes) -> None:
        self._backlog += data
        if self._resume_timer is None:
            self._parse_backlog()
        if self._resume_timer is not None:
            self.transport.pause_reading()

    @override
    def process_event(self, event: Event) -> None:
        self._refill_time += 1 / MAX_FRAMES_PER_SECOND
        self._chunk_bytes = MIN_CHUNK_BYTES
        if isinstance(event, Frame) and not event.fin:
            self._fragment_count += 1
        elif isinstance(event, Frame) and event.opcode == 0:
            self._fragment_count = 0
        super().process_event(event)

    def _parse_backlog(self) -> None:
        now, offset = self.loop.time(), 0
        self._refill_time = max(self._refill_time, now)
        while offset < len(self._backlog) and self._refill_time - now < BURST_SECONDS:
            chunk = self._backlog[offset : offset + self._chunk_bytes]
            offset += len(chunk)
            self._chunk_bytes = min(8 * self._chunk_bytes, MAX_CHUNK_BYTES)
            self._refill_time += len(chunk) / BYTES_PER_FRAME / MAX_FRAMES_PER_SECOND
            super().data_received(chunk)
        self._backlog = self._backlog[offset:]
        # Pongs bypass flow control, and empty fragments bypass the message size limit.
        if (
            self.transport.get_write_buffer_size() > MAX_WRITE_BUFFER_BYTES
            or self._fragment_count > MAX_FRAGMENT_COUNT
        ):
            self.transport.abort()
        elif self._backlog:
            self._resume_timer = self.loop.call_at(
                self._refill_time - BURST_SECONDS / 2, self._resume_reading
            )

    def _resume_reading(self) -> None:
        self._resume_timer = None
        if self.transport.is_closing():
            return
        self._parse_backlog()
        if self._resume_timer is None and not self.recv_messages.paused:
            self.transport.resume_reading()
