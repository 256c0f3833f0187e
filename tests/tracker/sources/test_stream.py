import shutil
import ssl
import subprocess
import sys
import threading
import traceback
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, pairwise

import numpy as np
import pytest

from asm.errors import InputError
from tests.support.live import CameraServer, encode_jpeg, wait_until
from tests.support.video_files import encode_video
from tracker.sources.factory import open_live
from tracker.sources.reader import FrameReader

IMAGES = [np.full((48, 64, 3), 10 * level, np.uint8) for level in range(20)]
JPEGS = [encode_jpeg(image) for image in IMAGES]
TIMES = np.arange(20) / 50


@pytest.fixture(autouse=True)
def disable_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def self_signed_tls(tmp_path_factory):
    """A server context, and the path of its certificate."""
    if not (shutil.which("openssl") and sys.platform == "linux"):
        pytest.skip("needs Linux and openssl")
    key, certificate = (
        (directory := tmp_path_factory.mktemp("tls")) / "key.pem",
        directory / "certificate.pem",
    )
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


@contextmanager
def serve_directory(directory, tls=None):
    """Yield the URL of a server that, like `python -m http.server`, does not support ranges."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def read_frames(url, limit, **options):
    """Return up to `limit` frames. Without a `FrameReader`, none is dropped."""
    with closing(open_live(url, **options).read_frames(threading.Event())) as frames:
        return list(islice(frames, limit))


@pytest.mark.parametrize("ending", ["close", "silence"])
def test_interrupted_stream_reconnects_and_timestamps_include_the_gap(ending):
    messages, rejection = [], b"HTTP/1.0 503 Unavailable\r\n\r\n"
    with CameraServer(JPEGS, (8, ending), rejection, (100, "close"), rate=50) as server:
        frames = read_frames(server.url, 14, timeout=1, notify=messages.append)
    intervals = [later.timestamp - frame.timestamp for frame, later in pairwise(frames)]
    assert min(intervals) > 0 and max(intervals) > 0.25
    assert frames[-1].number == 14 and len(server.requests) == 3
    assert [message.split()[-1] for message in messages] == ["Reconnecting.", "reconnected."]


@pytest.mark.parametrize("content", [b"not an image", b"\xff\xd8\xff\xd9"])
def test_corrupt_image_is_skipped_without_reconnecting(content):
    with CameraServer([*JPEGS[:5], content, *JPEGS[5:]], rate=100) as server:
        frames = read_frames(server.url, 9)
    assert [round(frame.gray.mean() / 10) for frame in frames] == list(range(9))
    assert len(server.requests) == 1


def test_close_returns_while_a_stream_is_stalled():
    with CameraServer(JPEGS, (0, "silence")) as server:
        reader = FrameReader(open_live(server.url, timeout=600))
        assert reader.read_frame(0) is None
        wait_until(lambda: server.requests)
        (thread := threading.Thread(target=reader.close)).start()
        thread.join(20)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.mkv", {}),
        ("clip.ts", {"options": {"bf": "2"}}),
        ("clip.webm", {"codec": "libvpx-vp9", "container_options": {"live": "1"}}),
        ("clip.h264", {}),
    ],
)
def test_recording_at_a_url_plays_once_in_real_time(tmp_path, name, options):
    encode_video(tmp_path / name, IMAGES, TIMES, **options)
    with serve_directory(tmp_path) as url:
        frames = read_frames(f"{url}/{name}", 30)
    expected = np.arange(20) / 25 if name == "clip.h264" else TIMES
    np.testing.assert_allclose([frame.timestamp for frame in frames], expected, atol=2e-3)
    assert frames[-1].arrival - frames[0].arrival > 0.2


def test_transport_stream_without_content_length_reconnects(tmp_path):
    body = encode_video(tmp_path / "clip.ts", IMAGES, TIMES).read_bytes()
    with CameraServer([], b"HTTP/1.0 200 OK\r\n\r\n" + body) as server:
        frames = read_frames(server.url, 40, notify=lambda _: None)
    assert frames[-1].timestamp > 0.75 and len(server.requests) == 2


@pytest.mark.parametrize(
    ("script", "expected_cause"),
    [
        (b"HTTP/1.0 401 Unauthorized\r\n\r\n", "401"),
        (b"HTTP/1.0 404 Not Found\r\n\r\n", "404"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>Log in</html>", ""),
        ((0, "silence"), "no data for 1 s"),
    ],
)
def test_connection_error_holds_no_password(script, expected_cause, capfd):
    with CameraServer(JPEGS, script) as server:
        url = f"http://admin:hunter2@{server.address}/hunter2?password=hunter2"
        with pytest.raises(InputError) as caught:
            read_frames(url, 1, timeout=1)
    assert f"http://{server.address}: " in str(caught.value) and expected_cause in str(caught.value)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + capfd.readouterr().err


def test_certificate_must_be_trusted(self_signed_tls, monkeypatch):
    with CameraServer(JPEGS, tls=self_signed_tls[0]) as server:
        with pytest.raises(InputError, match="certificate"):
            read_frames(server.url, 1)
        assert not any(server.requests)
        monkeypatch.setenv("SSL_CERT_FILE", str(self_signed_tls[1]))
        assert read_frames(server.url, 1)[0].gray.shape == (48, 64)


@pytest.mark.parametrize(
    "hls_options",
    [{}, {"hls_enc": "1", "hls_enc_key": "0123456789abcdef"}, {"hls_segment_type": "fmp4"}],
    ids=str,
)
@pytest.mark.parametrize("playlist_uses_tls", [True, False])
def test_hls_segments_use_the_same_trust_store(
    tmp_path, self_signed_tls, monkeypatch, hls_options, playlist_uses_tls
):
    context, certificate = self_signed_tls
    with serve_directory(tmp_path, context) as secure_url, serve_directory(tmp_path) as plain_url:
        options = hls_options | {"hls_time": "0.1", "hls_list_size": "0", "hls_base_url": f"{secure_url}/"}
        playlist = encode_video(
            tmp_path / "a.m3u8", IMAGES, TIMES, options={"g": "5"}, container_options=options
        )
        playlist.write_text(playlist.read_text().replace(f"{tmp_path}/", ""))
        url = f"{secure_url if playlist_uses_tls else plain_url}/a.m3u8"
        with pytest.raises(InputError, match="certificate"):
            read_frames(url, 1)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        frames = read_frames(url, 30)
    assert [round(frame.colour().mean() / 10) for frame in frames] == list(range(20))
