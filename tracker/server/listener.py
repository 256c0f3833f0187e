"""The listening socket, and the addresses at which other machines reach it."""

import errno
import ipaddress
import socket

lazy import psutil

from asm.errors import InputError
from asm.validation import require

WILDCARD_TO_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
KEEPALIVE_IDLE_SECONDS = 60


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket. Port 0 selects a free port."""
    require(0 <= port <= 65535, f"port must be from 0 to 65535, got {port}")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = "stop the program that uses it, or choose another with --port (0 selects a free one)"
            raise InputError(f"port {port} is in use: {advice}") from None
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Accepted sockets inherit these options. Keepalive frees the slot of a client that lost its network.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS)
    return listener


def list_network_addresses(bound_address: str) -> list[str]:
    """Return the addresses at which other machines reach a socket bound to `bound_address`."""
    candidates = [bound_address]
    if bound_address in WILDCARD_TO_LOOPBACK:
        family = socket.AF_INET6 if ":" in bound_address else socket.AF_INET
        candidates = [
            entry.address
            for entries in psutil.net_if_addrs().values()
            for entry in entries
            if entry.family == family
        ]
    addresses = map(ipaddress.ip_address, candidates)
    return [str(address) for address in addresses if not (address.is_loopback or address.is_link_local)]
