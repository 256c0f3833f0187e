"""A sink that serves results on /feed, video on /video and the page on /."""

import asyncio
from collections import deque
from typing import Unpack

from websockets.asyncio.server import ServerConnection, broadcast

from asm.errors import InputError
from tracker.result import Result
from tracker.server.app import Server, ServerOptions
from tracker.server.protocol import NeutralRequest, encode_error, parse_include, parse_request
from tracker.server.subscriber import Subscriber
lazy from tracker.media.frame import Frame
lazy from tracker.server.preview import encode_preview
lazy from tracker.tracker import Tracker

MAX_NEUTRAL_REQUESTS = 64
"""Requests that may wait for the next frame; older ones are discarded."""


class Feed(Server):
    """Serves each written result to every client, from its own thread. `write` never waits for a client.

    `url` is the page's address and `feed_url` the WebSocket's. `name` is the source's name on the page, and
    `mirrored` the page's default view. The other options are `host`, `port` (0 selects a free one),
    `origins`, `hosts`, `token`, `tls`, `max_clients`, `columns` and `notify`, as for `asmtrack live`.
    """

    def __init__(
        self, tracker: Tracker, *, name: str = "", mirrored: bool = False, **options: Unpack[ServerOptions]
    ) -> None:
        self._subscribers: set[Subscriber] = set()
        self._frame_events: set[asyncio.Event] = set()
        self._latest: tuple[Frame, Result] | None = None
        self._neutral_requests: deque[tuple[NeutralRequest, ServerConnection]] = deque(
            maxlen=MAX_NEUTRAL_REQUESTS
        )
        handlers = {"/feed": self._serve_feed, "/video": self._serve_video}
        super().__init__(tracker, handlers, {"mode": "live", "source": name, "mirrored": mirrored}, **options)
        self.feed_url = self.format_url("/feed")

    def write(self, frame: Frame, result: Result) -> None:
        """Publish a result, and apply neutral requests. Call it on the thread that updates the tracker."""
        self._latest = frame, result
        if self._subscribers or self._frame_events:
            self._loop.call_soon_threadsafe(self._publish_result, result)
        for _ in range(len(self._neutral_requests)):
            request, connection = self._neutral_requests.popleft()
            if (reply := request.apply_to(self._tracker)) and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(broadcast, [connection], reply.decode())

    def _publish_result(self, result: Result) -> None:
        message_cache: dict[frozenset[str], bytes] = {}
        for subscriber in self._subscribers:
            subscriber.offer_result(result, message_cache)
        for event in self._frame_events:
            event.set()

    async def _serve_feed(self, connection: ServerConnection, include: frozenset[str]) -> None:
        subscriber = Subscriber(connection, self._encoder.encode, include)
        self._subscribers.add(subscriber)
        acknowledgments = asyncio.create_task(subscriber.receive_acknowledgments())
        try:
            async for message in connection:
                try:
                    request = parse_request(message)
                except InputError:  # many clients send their own greetings or heartbeats
                    continue
                try:
                    if request.get("type") == "set_include":
                        subscriber.include = parse_include(request.get("include"))
                    elif request.get("type") == "set_neutral":
                        self._neutral_requests.append((NeutralRequest.from_request(request), connection))
                except InputError as error:
                    await connection.send(encode_error(error, request), text=True)
        finally:
            self._subscribers.remove(subscriber)
            acknowledgments.cancel()

    async def _serve_video(self, connection: ServerConnection, include: frozenset[str]) -> None:
        """Encode one image per request, so that a slow or hidden page costs nothing."""
        frame_event = asyncio.Event()
        self._frame_events.add(frame_event)
        if self._latest:
            frame_event.set()
        closed = asyncio.create_task(connection.wait_closed())
        closed.add_done_callback(lambda _: frame_event.set())
        try:
            async for message in connection:
                request = parse_request(message)
                if not closed.done():
                    await frame_event.wait()
                frame_event.clear()
                if closed.done() or self._latest is None:
                    return
                frame, result = self._latest
                jpeg = await asyncio.to_thread(encode_preview, frame, result, self._tracker, request)
                frame_include = include | parse_include(request.get("include", []))
                await connection.send(self._encoder.encode(result, frame_include), text=True)
                await connection.send(jpeg)
        finally:
            self._frame_events.remove(frame_event)
            closed.cancel()
