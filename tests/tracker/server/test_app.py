"""Routes, tokens, TLS and limits, which `Feed` and `TrackingServer` share."""

import hashlib
import http.client
import json
import shutil
import ssl
import subprocess
from argparse import ArgumentParser

import pytest
from websockets.exceptions import ConnectionClosedError

from asm.errors import InputError
from tests.support.live import TIMEOUT_SECONDS, connect_client, wait_until
from tests.support.server import UPGRADE_HEADERS, open_raw_websocket
from tracker.cli.server_options import add_server_options, open_feed, print_server_urls
from tracker.server import connection as connection_module
from tracker.sinks.feed import Feed
from tracker.tracker import Tracker

PUBLIC_ROUTES = ["/asmtrack.js", "/asmtrack.d.ts", "/page.js", "/page.css", "/icon.svg"]
PRIVATE_ROUTES = {"/": 200, "/info": 200, "/feed": 101, "/video": 101, "/missing": 404}


@pytest.fixture
def notices():
    return []


@pytest.fixture
def feed(notices):
    with Feed(Tracker(), port=0, origins=["https://app.example"], notify=notices.append) as feed:
        yield feed


def request_path(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT_SECONDS)
    connection.request("GET", path, headers=UPGRADE_HEADERS | headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def get_private_statuses(server, query="", **headers):
    return {path: request_path(server, path + query, **headers).status for path in PRIVATE_ROUTES}


def open_feed_from_arguments(*arguments):
    add_server_options(parser := ArgumentParser())
    return open_feed(
        parser.parse_args(["--port", "0", *map(str, arguments)]), Tracker(), name="", mirrored=False
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Host": "other.example"},
        {"Host": "other.example:8765", "Origin": "http://other.example:8765"},
    ],
)
def test_every_route_rejects_foreign_origins_and_hosts(feed, notices, headers):
    assert {request_path(feed, path, **headers).status for path in [*PUBLIC_ROUTES, *PRIVATE_ROUTES]} == {403}
    [notice] = notices
    assert ("--allow-host" if "Host" in headers else "--allow-origin") in notice


@pytest.mark.parametrize("origin", ["http://localhost:5173", "https://app.example"])
def test_accepted_origins_reach_every_route(feed, origin):
    assert get_private_statuses(feed, Origin=origin) == PRIVATE_ROUTES
    for path in ["/info", *PUBLIC_ROUTES]:
        response = request_path(feed, path, Origin=origin)
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, origin)


def test_info_describes_the_model_and_every_output(feed):
    info = json.loads(request_path(feed, "/info").body)
    assert info["signals"] == list(Tracker().signal_names)
    assert {"indices": list(range(17)), "closed": False}.items() <= info["parts"][0].items()
    assert max(map(max, info["triangles"])) < 478
    assert [output["name"] for output in info["groups"]["expression"]["outputs"]] == info["signals"]


def test_only_static_files_are_served(feed):
    paths = ["/app.py", "/../app.py", "/../static/page.js", "//page.js", "/index.html", "/%2e%2e/x.js"]
    assert {request_path(feed, path).status for path in paths} == {404}
    assert "frame-ancestors 'none'" in request_path(feed, "/").headers["Content-Security-Policy"]


def test_busy_or_invalid_port_raises(feed):
    with pytest.raises(InputError, match=f"port {feed.port} is in use.*--port"):
        Feed(Tracker(), port=feed.port)
    with pytest.raises(InputError, match=r"port must be .* got 70000"):
        Feed(Tracker(), port=70000)


def test_loopback_needs_no_token(feed):
    assert (feed.token, feed.url) == (None, f"http://127.0.0.1:{feed.port}/")


def test_token_is_required_off_loopback_and_printed_in_the_urls(capsys):
    with open_feed_from_arguments("--host", "0.0.0.0") as feed:
        print_server_urls(feed)
        assert len(feed.token) >= 22
        for query in ("", "?token=", f"?token={feed.token}x", "?token=%FF"):
            assert set(get_private_statuses(feed, query).values()) == {401}
        assert get_private_statuses(feed, f"?token={feed.token}") == PRIVATE_ROUTES
        assert get_private_statuses(feed, Authorization=f"Bearer {feed.token}") == PRIVATE_ROUTES
        assert request_path(feed, f"/info?token={feed.token}", Origin="https://other.example").status == 403
        assert all(feed.token.encode() not in request_path(feed, path).body for path in PUBLIC_ROUTES)
    stderr = capsys.readouterr().err
    assert f"page  http://127.0.0.1:{feed.port}/?token={feed.token}\n" in stderr
    assert f"feed  ws://127.0.0.1:{feed.port}/feed?token={feed.token}\n" in stderr
    assert stderr.count("missing or wrong token") == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], "from-environment"), (["--token", "from-argument"], "from-argument"), (["--no-token"], None)],
)
def test_token_options(monkeypatch, arguments, expected):
    monkeypatch.setenv("ASMTRACK_TOKEN", "from-environment")
    with open_feed_from_arguments(*arguments) as feed:
        assert feed.token == expected
        assert request_path(feed, "/info").status == (401 if expected else 200)


def test_self_signed_certificate_matches_its_fingerprint_and_address():
    with open_feed_from_arguments("--tls") as feed:
        certificate = ssl.get_server_certificate(("127.0.0.1", feed.port))
        digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()
        assert feed.certificate_fingerprint == digest.hex(":").upper()
        assert feed.url.startswith("https://") and feed.feed_url.startswith("wss://")
        with connect_client(feed.feed_url, ssl=ssl.create_default_context(cadata=certificate)) as client:
            assert client.ping().wait(TIMEOUT_SECONDS)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_certificate_files_are_served_or_named_in_the_error(tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with open_feed_from_arguments("--tls-cert", certificate, "--tls-key", key) as feed:
        assert ssl.get_server_certificate(("127.0.0.1", feed.port)) == certificate.read_text()
    for arguments, message in (
        (["--tls-cert", certificate], r"cert\.pem: expected a PEM certificate and its private key"),
        (["--tls-cert", certificate, "--tls-key", "absent.pem"], r"absent\.pem is not a file"),
        (["--tls-key", key], "requires --tls-cert"),
    ):
        with pytest.raises(InputError, match=message):
            open_feed_from_arguments(*arguments)


def test_connection_over_the_limit_is_told_why_until_a_slot_is_free():
    with open_feed_from_arguments("--max-clients", 1) as feed:
        with connect_client(feed.feed_url):
            wait_until(lambda: feed._subscribers)
            with (
                connect_client(feed.feed_url) as extra,
                pytest.raises(ConnectionClosedError, match=r"1013.*limit of 1"),
            ):
                extra.recv(TIMEOUT_SECONDS)
        wait_until(lambda: not feed._subscribers)
        with connect_client(feed.feed_url):
            wait_until(lambda: feed._subscribers)


def test_flood_is_throttled_while_another_client_is_served(feed, monkeypatch):
    monkeypatch.setattr(connection_module, "MAX_FRAMES_PER_SECOND", 1)
    ping, pong = b"\x89\x80\0\0\0\0", b"\x8a\0"
    with open_raw_websocket(feed.feed_url) as flooding:
        monkeypatch.setattr(connection_module, "BURST_SECONDS", 10)
        flooding.sendall(ping * 8000)
        assert flooding.recv(2) == pong
        with connect_client(feed.feed_url) as other:
            assert other.ping().wait(TIMEOUT_SECONDS)
        assert len(flooding.recv(2**16)) <= len(pong) * connection_module.MIN_CHUNK_BYTES / len(ping)


def test_throttled_input_is_delayed_but_not_lost(feed):
    with open_raw_websocket(feed.feed_url) as client, client.makefile("rb") as reader:
        client.sendall(b"\x89\x80\0\0\0\0" * 2000)
        assert reader.read(4000) == b"\x8a\0" * 2000


def test_endless_fragmented_message_is_aborted(feed, monkeypatch):
    monkeypatch.setattr(connection_module, "MAX_FRAGMENT_COUNT", 100)
    with open_raw_websocket(feed.feed_url) as client:
        wait_until(lambda: feed._subscribers)
        client.sendall(b"\x01\x80\0\0\0\0" + b"\x00\x80\0\0\0\0" * 100)
        wait_until(lambda: not feed._subscribers)
