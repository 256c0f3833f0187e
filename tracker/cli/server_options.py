"""The server options that `live` and `serve` share, and the URLs that they print."""

import argparse
import os
import sys

lazy import segno

from asm.errors import InputError
from tracker.cli.console import escape_control_characters, print_message
from tracker.cli.options import parse_positive_int
from tracker.server import DEFAULT_HOST, DEFAULT_MAX_CLIENTS, DEFAULT_PORT
lazy from tracker.server.access_policy import is_loopback
lazy from tracker.server.app import Server, ServerOptions
lazy from tracker.server.listener import list_network_addresses
lazy from tracker.server.tls import load_tls_context
lazy from tracker.sinks.feed import Feed
lazy from tracker.tracker import Tracker

TOKEN_VARIABLE = "ASMTRACK_TOKEN"


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(columns=None, point_confidence=False)
    group = parser.add_argument_group("server")
    add = group.add_argument
    add(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        metavar="N",
        help="0 selects a free one (default: %(default)s)",
    )
    add(
        "--host",
        default=DEFAULT_HOST,
        metavar="ADDRESS",
        help="0.0.0.0 accepts other machines (default: %(default)s)",
    )
    add("--allow-origin", action="append", default=[], metavar="ORIGIN", help="accept pages from this origin")
    add("--allow-host", action="append", default=[], metavar="NAME", help="accept this Host header too")
    add(
        "--max-clients",
        type=parse_positive_int,
        default=DEFAULT_MAX_CLIENTS,
        metavar="N",
        help="open WebSocket connections (default: %(default)s)",
    )
    add("--tls", action="store_true", help="serve HTTPS with a new self-signed certificate")
    add("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    add("--tls-key", metavar="FILE", help="its private key, unless the certificate file holds it")
    add = group.add_mutually_exclusive_group().add_argument
    add("--token", help=f"require this token (default: ${TOKEN_VARIABLE}, else a random one off loopback)")
    add("--no-token", action="store_true", help="require no token, even off loopback")


def get_server_options(args: argparse.Namespace) -> ServerOptions:
    if args.tls_key and not args.tls_cert:
        raise InputError("--tls-key requires --tls-cert")
    token = (os.environ.get(TOKEN_VARIABLE) or None) if args.token is None else args.token
    return {
        "host": args.host,
        "port": args.port,
        "origins": args.allow_origin,
        "hosts": args.allow_host,
        "token": False if args.no_token else token,
        "tls": load_tls_context(args.tls_cert, args.tls_key) if args.tls_cert else args.tls,
        "max_clients": args.max_clients,
        "columns": [*(args.columns or ["default"]), *["point_confidence"] * args.point_confidence],
        "notify": print_message,
    }


def open_feed(args: argparse.Namespace, tracker: Tracker, *, name: str, mirrored: bool) -> Feed:
    return Feed(tracker, name=escape_control_characters(name), mirrored=mirrored, **get_server_options(args))


def print_server_urls(server: Server, route: str = "feed") -> None:
    """Print the URLs of the page and the WebSocket `route`, and those for other machines."""
    print_message(f"  page  {server.url}")
    print_message(f"  {route:5} {server.format_url(f'/{route}')}")
    if server.certificate_fingerprint:
        print_message("The certificate is self-signed, so a browser asks you to accept it. Its SHA-256 is")
        print_message(f"  {server.certificate_fingerprint}")
    if is_loopback(server.address):
        return
    if not server.token:
        print_message(f"No token is required: anyone who can reach port {server.port} can connect.")
    if server.url.startswith("http:"):
        consequence = ", and other machines' browsers refuse their camera" if route == "track" else ""
        print_message(f"Without --tls, traffic is not encrypted{consequence}.")
    urls = [server.format_url("/", address) for address in list_network_addresses(server.address)]
    for url in urls:
        print_message(f"From another machine: {url}")
    if urls and sys.stderr.isatty():
        segno.make_qr(urls[0]).terminal(sys.stderr, border=2, compact=True)
