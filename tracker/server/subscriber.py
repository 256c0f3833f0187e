"""One client of /feed, which is sent results only as fast as it receives them."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import copy

from websockets.asyncio.server import ServerConnection, broadcast
from websockets.exceptions import ConnectionClosed

from tracker.result import Blink, Result

MAX_IN_FLIGHT = 8
MAX_PENDING_EVENTS = 64


class Subscriber:
    """Uses pongs as acknowledgments, since socket buffers alone would queue minutes of results.

    While `MAX_IN_FLIGHT` messages are unacknowledged, only the newest result is kept, and it inherits the
    events of the results that it replaces.
    """

    def __init__(
        self,
        connection: ServerConnection,
        encode: Callable[[Result, frozenset[str]], bytes],
        include: frozenset[str],
    ) -> None:
        self.include = include
        self._connection, self._encode = connection, encode
        self._in_flight_count = 0
        self._ping_due = asyncio.Event()
        self._pending_result: Result | None = None
        self._pending_events: deque[tuple[int, Blink]] = deque(maxlen=MAX_PENDING_EVENTS)

    def offer_result(self, result: Result, message_cache: dict[frozenset[str], bytes]) -> None:
        """Send or keep `result`, without blocking. Subscribers share its encodings in `message_cache`."""
        if self._in_flight_count >= MAX_IN_FLIGHT:
            self._pending_result = result
            self._pending_events.extend((face.id, event) for face in result.faces for event in face.events)
            return
        if self.include not in message_cache:
            message_cache[self.include] = self._encode(result, self.include)
        self._send_message(message_cache[self.include])

    async def receive_acknowledgments(self) -> None:
        """Run until cancelled or the connection closes."""
        with suppress(ConnectionClosed):
            while True:
                await self._ping_due.wait()
                acknowledged_count = self._in_flight_count
                await (await self._connection.ping())
                self._in_flight_count -= acknowledged_count
                if self._in_flight_count < MAX_IN_FLIGHT // 2:
                    self._ping_due.clear()
                self._send_pending_result()

    def _send_message(self, message: bytes) -> None:
        broadcast([self._connection], message, text=True)
        self._in_flight_count += 1
        if self._in_flight_count >= MAX_IN_FLIGHT // 2:
            self._ping_due.set()

    def _send_pending_result(self) -> None:
        if self._pending_result is None:
            return
        result = copy(self._pending_result)
        result.faces = [copy(face) for face in result.faces]
        for face in result.faces:
            face.events = tuple(event for face_id, event in self._pending_events if face_id == face.id)
        self._send_message(self._encode(result, self.include))
        self._pending_result = None
        self._pending_events.clear()
