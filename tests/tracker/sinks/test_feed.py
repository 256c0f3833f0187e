import json

import cv2
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK

from tests.support.live import TIMEOUT_SECONDS, connect_client, wait_until
from tests.support.server import get_square_left, make_face, make_frame, make_result, open_raw_websocket
from tracker.result import Blink
from tracker.server import preview
from tracker.server.subscriber import MAX_IN_FLIGHT
from tracker.sinks.feed import Feed
from tracker.sinks.message import to_json
from tracker.tracker import Tracker


@pytest.fixture
def tracker():
    return Tracker()


@pytest.fixture
def feed(tracker):
    with Feed(tracker, port=0) as feed:
        yield feed


def write_frame(feed, number, **face_fields):
    feed.write(make_frame(number), result := make_result(number, [make_face(**face_fields)]))
    return result


def wait_for_subscribers(feed, count=1):
    wait_until(lambda: len(feed._subscribers) == count)


def receive_json(client):
    return json.loads(client.recv(TIMEOUT_SECONDS))


def test_client_joins_at_any_time_and_gets_the_json_lines_object(feed):
    write_frame(feed, 1)
    with connect_client(feed.feed_url) as client:
        wait_for_subscribers(feed)
        for number in range(2, 60):
            expected = to_json(write_frame(feed, number)).decode()
            assert client.recv(TIMEOUT_SECONDS) == expected
        feed.close()
        with pytest.raises(ConnectionClosedOK):
            client.recv(TIMEOUT_SECONDS)


def test_each_client_gets_its_own_optional_outputs(feed):
    with connect_client(feed.feed_url) as plain, connect_client(f"{feed.feed_url}?include=mesh") as extended:
        wait_for_subscribers(feed, 2)
        write_frame(feed, 1)
        assert ["mesh" in receive_json(client)["faces"][0] for client in (plain, extended)] == [False, True]


def test_stalled_client_blocks_no_other_and_is_sent_a_bounded_amount(feed):
    with open_raw_websocket(feed.feed_url) as stalled, connect_client(feed.feed_url) as client:
        wait_for_subscribers(feed, 2)
        for number in range(1, 100):
            write_frame(feed, number)
            assert receive_json(client)["frame"] == number
        assert stalled.recv(2**20).count(b'"version"') == MAX_IN_FLIGHT


def test_slow_client_skips_to_the_newest_frame_and_gets_every_blink(feed):
    with connect_client(feed.feed_url, max_queue=1) as client:
        wait_for_subscribers(feed)
        for number in range(1, 201):
            last_result = write_frame(
                feed, number, events=(Blink("both", number, 0.1),) * (number % 50 == 25)
            )
        messages = [receive_json(client)]
        while messages[-1]["frame"] < 200:
            messages.append(receive_json(client))
    assert len(messages) <= 4 * MAX_IN_FLIGHT
    assert [event["start"] for message in messages for event in message["faces"][0]["events"]] == [
        25,
        75,
        125,
        175,
    ]
    assert last_result.faces[0].events == ()


def test_set_neutral_runs_once_in_write_and_replies_only_to_a_request_id(feed, tracker):
    calls = []
    tracker.set_neutral = lambda face_id: calls.append(face_id) or [3]
    with connect_client(feed.feed_url) as client:
        for message in ("hello", "[]", b"\xff", '{"type": "other"}', '{"type": "set_neutral"}'):
            client.send(message)
        client.send('{"type": "set_neutral", "face_id": 3, "request_id": "a"}')
        wait_until(lambda: len(feed._neutral_requests) == 2)
        assert calls == []
        write_frame(feed, 1)
        write_frame(feed, 2)
        first, reply, second = (receive_json(client) for _ in range(3))
    assert (first["frame"], second["frame"], calls) == (1, 2, [None, 3])
    assert reply == {"type": "neutral_set", "request_id": "a", "face_ids": [3]}


def test_video_is_encoded_only_on_request_with_the_frames_own_overlay(feed, monkeypatch):
    resized_numbers, resize_to_fit = [], preview.resize_to_fit
    monkeypatch.setattr(
        preview,
        "resize_to_fit",
        lambda frame, *size: resized_numbers.append(frame.number) or resize_to_fit(frame, *size),
    )
    with connect_client(feed.format_url("/video")) as viewer:
        for number, mirrored in ((10, False), (20, False), (30, True)):
            for written_number in range(number - 5, number + 1):
                points = np.random.default_rng(0).uniform(10, 70, (68, 2))
                write_frame(
                    feed, written_number, points=points + np.array([get_square_left(written_number), 80])
                )
            viewer.send(json.dumps({"size": 640, "layers": ["points"], "mirrored": mirrored}))
            assert receive_json(viewer)["frame"] == number
            image = cv2.imdecode(np.frombuffer(viewer.recv(TIMEOUT_SECONDS), np.uint8), cv2.IMREAD_COLOR)
            assert image.shape == (480, 640, 3)
            left = get_square_left(number)
            expected_x = 2 * (280 - left if mirrored else left + 40)
            assert np.nonzero(image[..., 0] > 120)[1].mean() == pytest.approx(expected_x, abs=2)
            assert np.nonzero(image[..., 2] > 150)[1].mean() == pytest.approx(expected_x, abs=15)
    assert resized_numbers == [10, 20, 30]


@pytest.mark.parametrize(
    ("request_text", "expected_reason"),
    [
        ('{"layers": ["hat"]}', "hat"),
        ('{"layers": [1]}', "layers must"),
        ('{"size": "big"}', "size must"),
        ("[", "JSON"),
    ],
)
def test_invalid_video_request_closes_with_the_reason(feed, request_text, expected_reason):
    write_frame(feed, 1)
    with connect_client(feed.format_url("/video")) as viewer:
        viewer.send(request_text)
        with pytest.raises(ConnectionClosedError, match=expected_reason):
            viewer.recv(TIMEOUT_SECONDS)


def test_viewer_that_closes_while_waiting_is_removed(feed):
    with connect_client(feed.format_url("/video")) as viewer:
        viewer.send("{}")
        wait_until(lambda: feed._frame_events)
    wait_until(lambda: not feed._frame_events)
