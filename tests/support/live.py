"""Stubs and loopback servers for the live tests and benchmarks."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from websockets.sync.client import connect

from asm.face68 import FACE68
from tracker import demo_clip
from tracker.media.frame import Frame
from tracker.result import Face, Result, pack_values

SIGNALS = ("eyeBlinkLeft", "eyeBlinkRight", "jawOpen")
TIMEOUT_SECONDS = 20.0
DIRECT = {"no_proxy": "*"}
NO_DISPLAY = dict.fromkeys(("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR"))


class StubTracker:
    model = SimpleNamespace(scheme=FACE68)
    signal_names = SIGNALS
    neutrals_set = 0

    def set_neutral(self):
        self.neutrals_set += 1


def make_frame_and_result(number, left=40, **face):
    """A dark 320x240 frame with a blue square at `left`, and a result whose points lie in that square."""
    image = np.full((240, 320, 3), 30, np.uint8)
    image[80:160, left : left + 80] = (160, 0, 0)
    points = np.random.default_rng(0).uniform(10, 70, (68, 2)) + np.array([left, 80])
    values = pack_values(face.pop("expression", dict(zip(SIGNALS, (0.25, None, 0.75), strict=True))))
    faces = [Face(0, 0.9, points, np.ones(68), values=values, **face)]
    return Frame.from_array(number, number / 30, image), Result(number, number / 30, 320, 240, faces)


class FailingCamera:
    """A live source that yields one frame with a face, and then raises `error`."""

    live, name, path, frame_count = True, "camera", None, 0

    def __init__(self, error):
        self._error = error

    def read_frames(self, stop):
        yield Frame.from_array(7, 0.25, *demo_clip.generate_images(1, (160, 120)))
        raise self._error

    def get_warnings(self):
        return []

    def close(self):
        pass


def count_video_frames(path):
    with av.open(path) as container:
        return sum(1 for _ in container.decode(video=0))


@contextmanager
def limit_file_size(size):
    """Make writes beyond `size` bytes fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def wait_until(condition, timeout=TIMEOUT_SECONDS):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def connect_client(url, **options):
    return connect(url, **{"proxy": None, "close_timeout": 0.1, "ping_interval": None} | options)


def encode_jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


class CameraServer:
    """Motion JPEG over HTTP, as IP cameras serve it. Each connection follows the next of `scripts`.

    A script is (frames, ending): "close" or "silence" after that many frames, or bytes to answer instead.
    """

    def __init__(self, images, *scripts, rate=30, tls=None):
        self.sent, self.requests = [], []
        self._images, self._scripts, self._rate, self._tls = (
            images,
            scripts or [(10**9, "close")],
            rate,
            tls,
        )
        self._stop = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.1)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"http{'s' * bool(tls)}://{self.address}/video.mjpg"
        self._threads = [threading.Thread(target=self._accept)]

    def _accept(self):
        while not self._stop.is_set():
            with suppress(TimeoutError):
                connection = self._listener.accept()[0]
                script = self._scripts[min(len(self._threads), len(self._scripts)) - 1]
                self._threads.append(threading.Thread(target=self._serve, args=(connection, script)))
                self._threads[-1].start()

    def _serve(self, plain, script):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.settimeout(TIMEOUT_SECONDS)
        with (
            suppress(OSError),
            self._tls.wrap_socket(plain, server_side=True) if self._tls else plain as peer,
        ):
            self.requests.append(peer.recv(4096).decode())
            if isinstance(script, bytes):
                return peer.sendall(script)
            peer.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=next\r\n\r\n")
            start = time.perf_counter()
            for index in range(script[0]):
                if self._stop.wait(start + index / self._rate - time.perf_counter()):
                    return
                image = self._images[index % len(self._images)]
                part = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                self.sent.append(time.perf_counter())
                peer.sendall(part % (len(image), image))
            if script[1] == "silence":
                self._stop.wait()

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *error):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._listener.close()


def build_environment(*changes):
    """Return this environment with no proxy and with `changes`; None removes a variable."""
    merged = os.environ | DIRECT
    for change in changes:
        merged |= change
    return {name: value for name, value in merged.items() if value is not None}


@contextmanager
def live_command(*arguments, env=NO_DISPLAY):
    """`asmtrack live` on a free port, once it is tracking. `interrupt()` is Ctrl-C, and gives its output."""
    command = [sys.executable, "-m", "tracker.cli.main", "live", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=build_environment(env)) as process:
        try:
            stderr = ""
            while not (feed := re.search(r"ws://\S+", stderr)):
                line = process.stderr.readline()
                assert line, stderr
                stderr += line

            def interrupt():
                process.send_signal(signal.SIGINT)
                process.wait(TIMEOUT_SECONDS)
                return stderr + process.stderr.read()

            page = re.search(r"page +(\S+)", stderr)[1]
            yield SimpleNamespace(process=process, feed=feed[0], page=page, interrupt=interrupt)
        finally:
            process.kill()


@contextmanager
def virtual_display():
    """The environment of a new Xvfb screen."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield NO_DISPLAY | {"DISPLAY": f":{server.stdout.readline().strip()}"}
        finally:
            server.terminate()


def xdotool(display, *arguments):
    command = ["xdotool", *map(str, arguments)]
    return subprocess.check_output(
        command, env=build_environment(display), text=True, timeout=TIMEOUT_SECONDS
    ).strip()


def focus_window(display):
    """With no window manager, keys go to the window under the pointer."""

    def try_focus():
        try:
            window = xdotool(display, "search", "--sync", "--onlyvisible", "--class", "asmtrack").split()[0]
            xdotool(display, "mousemove", "--window", window, 50, 50, "windowfocus", "--sync", window)
        except subprocess.CalledProcessError:  # a window can be replaced while SDL sets it up
            return None
        return window

    return wait_until(try_focus)
