"""Frames, results and clients for the server's tests and benchmarks."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from copy import copy
from functools import cache
from urllib.parse import urlsplit

import numpy as np

from tests.support.live import TIMEOUT_SECONDS, build_environment
from tracker import demo_clip
from tracker.media.frame import Frame
from tracker.result import Result
from tracker.schema import VALUE_INDICES
from tracker.tracker import Tracker

UPGRADE_HEADERS = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}


def get_square_left(frame_number):
    return 20 * (frame_number % 12)


def make_frame(number):
    """Return a dark 320x240 frame with a blue 80 px square, whose position follows from `number`."""
    image, left = np.full((240, 320, 3), 30, np.uint8), get_square_left(number)
    image[80:160, left : left + 80] = (160, 0, 0)
    return Frame.from_array(number, number / 30, image)


def make_result(number, faces, timestamp=None):
    return Result(number, number / 30 if timestamp is None else timestamp, 320, 240, list(faces))


@cache
def track_template_face():
    return Tracker().update(next(demo_clip.generate_images(1, (320, 240))), 0).faces[0]


def make_face(**changes):
    """Return a tracked face at rest, with these attributes and named outputs changed."""
    face = copy(track_template_face())
    face.values, face.events = np.zeros(len(VALUE_INDICES)), ()
    for name, value in changes.items():
        if name in VALUE_INDICES:
            face.values[VALUE_INDICES[name]] = value
        else:
            setattr(face, name, value)
    return face


@contextmanager
def run_serve_command(*arguments):
    """Run `asmtrack serve` on a free port. Yield the process and its /track URL."""
    command = [sys.executable, "-m", "tracker.cli.main", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=build_environment()) as process:
        try:
            stderr = ""
            while not (url := re.search(r"wss?://\S+", stderr)):
                line = process.stderr.readline()
                assert line, stderr
                stderr += line
            yield process, url[0]
        finally:
            process.kill()


def open_raw_websocket(url):
    """Return a socket that has completed the WebSocket handshake, and reads or sends nothing by itself."""
    url = urlsplit(url)
    connection = socket.create_connection((url.hostname, url.port), TIMEOUT_SECONDS)
    headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE_HEADERS.items())
    connection.sendall(f"GET {url.path}?{url.query} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
    response = b""
    while not response.endswith(b"\r\n\r\n"):
        response += (byte := connection.recv(1))
        assert byte, response
    assert response.startswith(b"HTTP/1.1 101"), response
    return connection
