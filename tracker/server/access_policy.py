"""Origin, Host and token checks. The server exposes a camera, and any web page can reach a loopback port."""

import ipaddress
import re
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from websockets.datastructures import Headers

from asm.errors import InputError
from asm.validation import require

OPAQUE_ORIGIN = "null"
"""The origin of a page opened from a file, and of any site's sandboxed frame."""
DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_QUOTED_LENGTH = 100

type Origin = tuple[str, str, int | None]


class AccessPolicy:
    """Accepts programs, which send no Origin, and pages on localhost. Other origins must be listed."""

    def __init__(
        self,
        origins: Iterable[str] = (),
        hosts: Iterable[str] = (),
        *,
        token: str | None = None,
        scheme: str = "http",
    ) -> None:
        require(
            token is None or re.fullmatch(r"[\w.~-]{8,256}", token, re.ASCII),
            "token must be 8 to 256 characters from A-Z, a-z, 0-9 and . _ ~ -",
        )
        self._token, self._scheme = token, scheme
        self._origins: set[Origin | str] = set()
        self._hosts: set[str] = set()
        for origin in origins:
            parsed = OPAQUE_ORIGIN if origin == OPAQUE_ORIGIN else _parse_origin(origin.removesuffix("/"))
            if parsed is None:
                raise InputError(f"{origin!r} is not an origin: expected the form https://example.com:8443")
            self._origins.add(parsed)
        for host in hosts:
            if (parsed_host := _parse_origin(f"http://{format_url_host(host)}")) is None:
                raise InputError(f"{host!r} is not a host name: expected the form studio.local")
            self._hosts.add(parsed_host[1])

    def get_rejection_reason(self, headers: Headers, local_address: str) -> str | None:
        """Return why a request received at `local_address` fails the Host or Origin check, or None."""
        hosts, origins = headers.get_all("Host"), headers.get_all("Origin")
        server_origin = _parse_origin(f"{self._scheme}://{hosts[0]}") if len(hosts) == 1 else None
        if server_origin is None or len(origins) > 1:
            return "a request with a malformed Host or Origin header"
        # DNS rebinding passes the Origin check, but not this one.
        host = server_origin[1]
        if not (is_loopback(host) or host == local_address or host in self._hosts):
            return f"a request for the host {host[:MAX_QUOTED_LENGTH]}; --allow-host accepts it"
        if not origins:
            return None
        origin = _parse_origin(origins[0])
        if (origin or origins[0]) in (server_origin, *self._origins) or (origin and is_loopback(origin[1])):
            return None
        return f"a page from the origin {origins[0][:MAX_QUOTED_LENGTH]}; --allow-origin accepts it"

    def is_authorized(self, headers: Headers, query_token: str) -> bool:
        """Return whether the query or an `Authorization: Bearer` header holds the token, if there is one."""
        bearer_tokens = [value.removeprefix("Bearer ") for value in headers.get_all("Authorization")]
        return self._token is None or any(
            candidate.isascii() and secrets.compare_digest(candidate, self._token)
            for candidate in (query_token, *bearer_tokens)
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def format_url_host(host: str) -> str:
    """Return `host`, in brackets if it is an IPv6 address."""
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host


def _parse_origin(origin: str) -> Origin | None:
    try:
        url = urlsplit(origin)
        if not (url.scheme and url.hostname) or url.path or re.search(r"[@?#*\\ ]", origin):
            return None
        return url.scheme, url.hostname, url.port or DEFAULT_PORTS.get(url.scheme)
    except ValueError:
        return None
