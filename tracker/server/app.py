"""The server that `live` and `serve` share: access checks, HTTP routes and the event loop's thread."""

import asyncio
import logging
import secrets
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from importlib import resources
from pathlib import PurePath
from typing import Any, Literal, Self, TypedDict
from urllib.parse import parse_qsl

from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from asm.errors import InputError
from asm.validation import require
from tracker.server import DEFAULT_HOST, DEFAULT_MAX_CLIENTS, DEFAULT_PORT
from tracker.server.access_policy import AccessPolicy, format_url_host, is_loopback
from tracker.server.connection import RateLimitedConnection
from tracker.server.listener import WILDCARD_TO_LOOPBACK, create_listener, list_network_addresses
from tracker.server.protocol import MAX_REQUEST_BYTES, ResultEncoder, parse_include
from tracker.sinks.message import dumps
lazy from tracker.server.info import build_info
lazy from tracker.server.tls import create_self_signed_context
lazy from tracker.server.typescript import generate_declarations
lazy from tracker.tracker import Tracker

STATIC_DIRECTORY = resources.files("tracker.server") / "static"
CONTENT_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
CONTENT_SECURITY_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
MAX_REJECTION_NOTICES = 10
MAX_CLOSE_REASON_BYTES = 123
SHUTDOWN_TIMEOUT = 0.5
"""Seconds for clients to receive their last messages."""

_log = logging.getLogger(__name__)
_connection_log = _log.getChild("connections")
_connection_log.propagate = False  # an aborted handshake is no error for the terminal
_connection_log.addHandler(logging.NullHandler())

type Handler = Callable[[ServerConnection, frozenset[str]], Awaitable[None]]
"""Serves one WebSocket connection, given the optional outputs that its URL includes."""


class ServerOptions(TypedDict, total=False):
    """The keyword arguments of `Server`."""

    host: str
    port: int
    origins: Iterable[str]
    hosts: Iterable[str]
    token: str | Literal[False] | None
    tls: ssl.SSLContext | bool
    max_clients: int
    columns: Iterable[str] | None
    notify: Callable[[str], None]


class Server:
    """Listens from construction until `close`. Port 0 selects a free port; `url` is the page's address.

    `origins` and `hosts` extend the accepted Origin and Host headers. `token` defaults to a random one
    unless `host` is a loopback address; False disables it. `tls` is a context, or True for a self-signed
    certificate. `columns` names the groups of a CSV that a client records. `notify` is called on the
    server's thread with the reason for each kind of rejection.
    """

    def __init__(
        self,
        tracker: Tracker,
        handlers: Mapping[str, Handler],
        extra_info: Mapping[str, Any],
        max_message_bytes: int = MAX_REQUEST_BYTES,
        *,
        host: str = DEFAULT_HOST,
        port: int = DEFAULT_PORT,
        origins: Iterable[str] = (),
        hosts: Iterable[str] = (),
        token: str | Literal[False] | None = None,
        tls: ssl.SSLContext | bool = False,
        max_clients: int = DEFAULT_MAX_CLIENTS,
        columns: Iterable[str] | None = None,
        notify: Callable[[str], None] = _log.warning,
    ) -> None:
        require(max_clients >= 1, f"max_clients must be at least 1, got {max_clients}")
        self._tracker, self._handlers, self._extra_info = tracker, handlers, extra_info
        self._max_message_bytes, self._max_clients, self._notify = max_message_bytes, max_clients, notify
        self._encoder = ResultEncoder(tracker, columns)
        self._client_count = 0
        self._reported_rejections: set[str] = set()
        listener = create_listener(host, port)
        try:
            self._configure_access(listener, origins, [*hosts, host], token, tls)
        except BaseException:
            listener.close()
            raise
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, args=(listener,), name="server", daemon=True)
        self._thread.start()

    def format_url(self, path: str, address: str | None = None) -> str:
        """Return the URL of a route, with the token. `address` defaults to one for this machine."""
        scheme = ("ws" if path in self._handlers else "http") + ("s" if self._tls_context else "")
        host = format_url_host(address or WILDCARD_TO_LOOPBACK.get(self.address, self.address))
        return f"{scheme}://{host}:{self.port}{path}" + (f"?token={self.token}" if self.token else "")

    def close(self) -> None:
        """Close every connection with code 1001, and stop listening."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _configure_access(
        self,
        listener: socket.socket,
        origins: Iterable[str],
        hosts: list[str],
        token: str | Literal[False] | None,
        tls: ssl.SSLContext | bool,
    ) -> None:
        self.address, self.port = listener.getsockname()[:2]
        if token is None and not is_loopback(self.address):
            token = secrets.token_urlsafe(16)
        self.token = None if token is False else token
        self._access = AccessPolicy(origins, hosts, token=self.token, scheme="https" if tls else "http")
        self._tls_context = tls if isinstance(tls, ssl.SSLContext) else None
        self.certificate_fingerprint: str | None = None
        if tls is True:
            names = {"localhost", "127.0.0.1", "::1", *hosts, *list_network_addresses(self.address)}
            self._tls_context, self.certificate_fingerprint = create_self_signed_context(names)
        self.url = self.format_url("/")

    def _run_loop(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve_until_closed(listener))

    async def _serve_until_closed(self, listener: socket.socket) -> None:
        server = await serve(
            self._handle_connection,
            sock=listener,
            ssl=self._tls_context,
            create_connection=RateLimitedConnection,
            process_request=self._route_request,
            compression=None,
            ping_interval=None,  # a client may pause for any time
            max_size=self._max_message_bytes,
            server_header=None,
            logger=_connection_log,
        )
        await self._closing.wait()
        connections = list(server.all_connections)
        server.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(server.wait_closed(), SHUTDOWN_TIMEOUT)
        for connection in connections:
            connection.transport.abort()

    def _route_request(self, connection: ServerConnection, request: Request) -> Response | None:
        """Return the HTTP response, or None to continue with the WebSocket handshake."""
        if reason := self._access.get_rejection_reason(request.headers, connection.local_address[0]):
            return _create_response(HTTPStatus.FORBIDDEN, self._report_rejection(reason))
        path, query = _parse_target(request)
        response = _read_public_file(path) or self._route_private_request(request, path, query)
        if response and (origin := request.headers.get("Origin")):
            response.headers["Access-Control-Allow-Origin"] = origin
        return response

    def _route_private_request(self, request: Request, path: str, query: dict[str, str]) -> Response | None:
        if not self._access.is_authorized(request.headers, query.get("token", "")):
            reason = "a request with a missing or wrong token; use the URL that the server printed"
            return _create_response(HTTPStatus.UNAUTHORIZED, self._report_rejection(reason))
        if path in self._handlers:
            return None
        if path == "/":
            page = _read_static_file("index.html").replace("$mode", self._extra_info["mode"])
            return _create_response(HTTPStatus.OK, page, "text/html")
        if path == "/info":
            info = build_info(self._tracker) | {"csv_header": self._encoder.csv_header, **self._extra_info}
            return _create_response(HTTPStatus.OK, dumps(info).decode(), "application/json")
        routes = " and ".join(self._handlers)
        return _create_response(HTTPStatus.NOT_FOUND, f"The page is at /, and WebSockets are at {routes}.")

    def _report_rejection(self, reason: str) -> str:
        message = f"Rejected {reason}."
        if reason not in self._reported_rejections and len(self._reported_rejections) < MAX_REJECTION_NOTICES:
            self._reported_rejections.add(reason)
            self._notify(message)  # a browser hides the reason from the page
        return message

    async def _handle_connection(self, connection: ServerConnection) -> None:
        assert connection.request
        if self._client_count >= self._max_clients:
            reason = f"a connection over the limit of {self._max_clients}; --max-clients raises it"
            await connection.close(CloseCode.TRY_AGAIN_LATER, self._report_rejection(reason))
            return
        path, query = _parse_target(connection.request)
        self._client_count += 1
        try:
            names = [name for name in query.get("include", "").split(",") if name]
            await self._handlers[path](connection, parse_include(names))
        except ConnectionClosed:
            pass
        except InputError as error:
            reason = str(error).encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
            await connection.close(CloseCode.POLICY_VIOLATION, reason)
        except Exception:
            _log.exception("the handler of %s failed", path)
            raise
        finally:
            self._client_count -= 1


def _parse_target(request: Request) -> tuple[str, dict[str, str]]:
    path, _, query = request.path.partition("?")
    return path, dict(parse_qsl(query))


def _read_public_file(path: str) -> Response | None:
    """Scripts and styles hold no user data, and a page cannot add a token to its imports."""
    if path == "/asmtrack.d.ts":
        return _create_response(HTTPStatus.OK, generate_declarations(_read_static_file("client.d.ts")))
    content_type = CONTENT_TYPES.get(PurePath(path).suffix)
    if content_type and any(path == f"/{entry.name}" for entry in STATIC_DIRECTORY.iterdir()):
        return _create_response(HTTPStatus.OK, _read_static_file(path[1:]), content_type)
    return None


def _read_static_file(name: str) -> str:
    return (STATIC_DIRECTORY / name).read_text("utf-8")


def _create_response(status: HTTPStatus, text: str, content_type: str = "text/plain") -> Response:
    body = text.encode(errors="replace")
    headers = {
        "Content-Type": f"{content_type}; charset=utf-8",
        "Content-Length": str(len(body)),
        "Connection": "close",
        "Cache-Control": "no-store",
        "Content-Security-Policy": CONTENT_SECURITY_POLICY,
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(status.value, status.phrase, Headers(headers), body)
