import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK

from tests.support.live import TIMEOUT_SECONDS, connect_client, encode_jpeg, wait_until
from tests.support.server import open_raw_websocket, run_serve_command
from tracker import demo_clip
from tracker.cli.main import main
from tracker.server import tracking
from tracker.server.tracking import MAX_IMAGE_BYTES, TrackingServer
from tracker.tracker import Tracker

FRAME_RATE = 25


@pytest.fixture(scope="module")
def images():
    return list(demo_clip.generate_images(30, (320, 240)))


@pytest.fixture(scope="module")
def jpeg(images):
    return encode_jpeg(images[0])


@pytest.fixture(scope="module")
def server():
    with TrackingServer(Tracker, port=0) as server:
        yield server


@pytest.fixture
def client(server):
    with connect_client(server.track_url) as client:
        yield client


@pytest.fixture
def blocked_first_image(monkeypatch):
    """Decoding of the content b"block" waits until the yielded barrier has been passed twice."""
    barrier, decode_frame = threading.Barrier(2, timeout=TIMEOUT_SECONDS), tracking.decode_frame

    def decode_after_barrier(content, *arguments):
        if content == b"block":
            barrier.wait()
            barrier.wait()
        return decode_frame(content, *arguments)

    monkeypatch.setattr(tracking, "decode_frame", decode_after_barrier)
    return barrier


def exchange_messages(client, *messages):
    """Send the messages, and return the next reply."""
    for message in messages:
        client.send(json.dumps(message) if isinstance(message, dict) else message)
    return json.loads(client.recv(TIMEOUT_SECONDS))


def track_contents(url, contents):
    with connect_client(url) as client:
        return [
            exchange_messages(client, {"timestamp": index / FRAME_RATE}, content)
            for index, content in enumerate(contents)
        ]


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_concurrent_clients_get_the_values_of_track_online(server, images, tmp_path, suffix):
    (directory := tmp_path / "frames").mkdir()
    contents = [cv2.imencode(suffix, image)[1].tobytes() for image in images]
    for index, content in enumerate(contents):
        (directory / f"{index}{suffix}").write_bytes(content)
    for name in ("out.jsonl", "out.csv"):
        assert (
            main(["track", str(directory), "--online", "--fps", str(FRAME_RATE), "-o", str(tmp_path / name)])
            == 0
        )
    expected = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert all(result["faces"] for result in expected)
    with ThreadPoolExecutor() as executor:
        for actual in executor.map(track_contents, [server.track_url] * 4, [contents] * 4):
            assert actual == expected
    rows = [result["csv"] for result in track_contents(f"{server.track_url}?include=csv", contents)]
    assert server._encoder.csv_header + "".join(rows) == (tmp_path / "out.csv").read_text()


def test_timestamp_applies_to_one_image_and_arrival_time_continues_from_it(client, jpeg):
    first, second = (exchange_messages(client, jpeg)["timestamp"] for _ in range(2))
    assert first == 0 < second < TIMEOUT_SECONDS
    assert exchange_messages(client, {"timestamp": 100}, jpeg)["timestamp"] == 100
    assert 100 < exchange_messages(client, jpeg)["timestamp"] < 100 + TIMEOUT_SECONDS


def test_fast_client_gets_the_newest_result_and_the_drop_count(client, jpeg, blocked_first_image):
    client.send(b"block")
    blocked_first_image.wait()
    for timestamp in range(1, 6):
        client.send(json.dumps({"timestamp": timestamp}))
        client.send(jpeg)
    assert client.ping().wait(TIMEOUT_SECONDS) and client.ping().wait(TIMEOUT_SECONDS)
    blocked_first_image.wait()
    assert exchange_messages(client)["frame"] == 1
    newest = exchange_messages(client)
    assert (newest["frame"], newest["timestamp"], newest["dropped"], len(newest["faces"])) == (6, 5, 4, 1)
    assert "dropped" not in exchange_messages(client, jpeg)


def test_slow_stalled_and_malformed_clients_block_no_other(server, client, jpeg, blocked_first_image):
    with (
        connect_client(server.track_url) as slow,
        open_raw_websocket(server.track_url) as stalled,
        open_raw_websocket(server.track_url) as malformed,
    ):
        slow.send(b"block")
        blocked_first_image.wait()
        stalled.sendall(b"\x82\xfe\xff\xff\0\0\0\0" + jpeg[:100])
        malformed.sendall(b"\xff" * 100)
        assert [exchange_messages(client, jpeg)["frame"] for _ in range(5)] == [1, 2, 3, 4, 5]
        assert malformed.recv(1) == b"\x88"  # a close frame
        blocked_first_image.wait()


@pytest.mark.parametrize(
    ("create_content", "expected_message"),
    [
        (lambda jpeg: b"", "JPEG"),
        (lambda jpeg: b"GIF89a", "JPEG"),
        (lambda jpeg: jpeg[: len(jpeg) // 2], "corrupt"),
        (lambda jpeg: cv2.imencode(".png", np.zeros((4097, 4096), np.uint8))[1].tobytes(), "4096x4097"),
    ],
)
def test_invalid_image_gets_an_error_and_tracking_continues(
    client, jpeg, capfd, create_content, expected_message
):
    assert exchange_messages(client, jpeg)["faces"][0]["id"] == 0
    reply = exchange_messages(client, create_content(jpeg))
    assert (reply["type"], reply["frame"]) == ("error", 2) and expected_message in reply["error"]
    result = exchange_messages(client, jpeg)
    assert (result["frame"], result["faces"][0]["id"]) == (3, 0)
    assert capfd.readouterr().err == ""


@given(
    suffix=st.sampled_from([".jpg", ".png"]), edits=st.dictionaries(st.integers(0, 700), st.integers(0, 255))
)
def test_every_mutated_image_gets_one_reply(server, images, suffix, edits):
    content = cv2.imencode(suffix, images[0][100:132, 150:182])[1].ravel()
    content[list(edits)] = list(edits.values())
    with connect_client(server.track_url) as client:
        reply = exchange_messages(client, content.tobytes())
    assert reply["frame"] == 1 and ("faces" in reply) != ("error" in reply)


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        ("hello", "JSON object"),
        ("[]", "JSON object"),
        ("data:image/jpeg;base64," + "A" * 5000, "binary message"),
        ({"time": 1}, "expected the key timestamp"),
        ({"timestamp": "1"}, "got '1'"),
        ({"timestamp": True}, "got True"),
        ({"timestamp": 1e300}, "timestamp must be"),
        ({"type": "set_neutral", "face_id": [0]}, "face_id must be"),
        ({"type": "set_include", "include": ["hair"]}, "hair"),
        ({"type": "set_include", "include": [["mesh"]]}, "include must"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_text_gets_an_error_and_tracking_continues(client, jpeg, message, expected_message):
    assert expected_message in exchange_messages(client, message)["error"]
    assert exchange_messages(client, jpeg)["frame"] == 1


def test_oversized_message_closes_only_its_connection(server, client, jpeg):
    with connect_client(server.track_url) as oversized, pytest.raises(ConnectionClosedError, match="1009"):
        exchange_messages(oversized, bytes(MAX_IMAGE_BYTES + 1))
    assert exchange_messages(client, jpeg)["faces"]


def test_include_selects_the_optional_outputs(server, jpeg):
    optional = {"mesh", "points_3d", "measurements"}
    with connect_client(f"{server.track_url}?include=mesh") as client:
        assert exchange_messages(client, jpeg)["faces"][0].keys() & optional == {"mesh"}
        for include in (optional, set()):
            request = {"type": "set_include", "include": list(include)}
            assert exchange_messages(client, request, jpeg)["faces"][0].keys() & optional == include


def test_closed_connections_release_their_threads(server, jpeg):
    for _ in range(3):
        track_contents(server.track_url, [jpeg])
    wait_until(lambda: not any(thread.name.startswith("track_") for thread in threading.enumerate()))


def test_command_applies_options_rejects_milliseconds_and_stops_on_interrupt(images, jpeg):
    with run_serve_command("--max-faces", 2) as (process, url), connect_client(url) as client:
        assert len(exchange_messages(client, encode_jpeg(np.hstack(images[:2])))["faces"]) == 2
        replies = [exchange_messages(client, {"timestamp": 33.3 * index}, jpeg) for index in range(1, 9)]
        assert "milliseconds" in replies[-1]["error"] and "send no timestamp" in replies[-1]["error"]
        process.send_signal(signal.SIGINT)
        with pytest.raises(ConnectionClosedOK, match="1001"):
            client.recv(TIMEOUT_SECONDS)
        assert process.wait(TIMEOUT_SECONDS) == 0
        assert "Traceback" not in process.stderr.read()
