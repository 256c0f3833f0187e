import itertools
import os
import threading

import numpy as np
import pytest

import tracker
from asm.errors import InputError
from tests.support.live import wait_until
from tests.support.video_files import encode_video, make_images
from tracker.media.frame import Frame
from tracker.sources.reader import FrameReader


class CountingSource:
    """Yields `frame_limit` frames, or infinitely many, and then raises `error`."""

    name, path, frame_count = "counter", None, 0

    def __init__(self, frame_limit=None, live=False, error=None, shape=(4, 4)):
        self.frame_limit, self.live, self.error, self.shape = frame_limit, live, error, shape
        self.yielded_count = 0
        self.closed = threading.Event()

    def read_frames(self, stop):
        for number in itertools.islice(itertools.count(1), self.frame_limit):
            self.yielded_count = number
            yield Frame.from_array(number, number / 30, np.zeros(self.shape, np.uint8))
        if self.error:
            raise self.error

    def get_warnings(self):
        return []

    def close(self):
        self.closed.set()


def list_reader_threads():
    return {thread for thread in threading.enumerate() if thread.name == "asmtrack-source"}


def test_file_source_loses_no_frame():
    with FrameReader(source := CountingSource(500)) as reader:
        assert [frame.number for frame in reader] == list(range(1, 501))
        assert reader.dropped_frame_count == 0
    assert source.closed.is_set()


@pytest.mark.parametrize(("shape", "startup_length", "length"), [((4, 4), 512, 32), ((2160, 3840), 18, 2)])
def test_read_ahead_is_bounded(monkeypatch, shape, startup_length, length):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    with FrameReader(source := CountingSource(2000, shape=shape)) as reader:
        wait_until(lambda: source.yielded_count >= startup_length)
        assert not source.closed.wait(0.1) and source.yielded_count == startup_length
        *_, frame = itertools.islice(reader, startup_length)
        assert not source.closed.wait(0.1) and source.yielded_count <= frame.number + length


def test_live_source_starts_at_the_first_read_and_keeps_only_its_newest_frame():
    with FrameReader(source := CountingSource(100, live=True)) as reader:
        assert not source.closed.wait(0.1) and source.yielded_count == 0
        first_frame = reader.read_frame(0)
        assert source.closed.wait(10)
        numbers = [frame.number for frame in filter(None, [first_frame, *reader])]
        assert numbers[-1] == 100 and len(numbers) <= 2
        assert reader.dropped_frame_count == 100 - len(numbers)


def test_live_source_that_is_never_read_is_closed():
    FrameReader(source := CountingSource(live=True)).close()
    assert source.closed.wait(10) and source.yielded_count == 0


def test_error_is_raised_after_the_preceding_frames():
    with FrameReader(CountingSource(3, error=InputError("unplugged"))) as reader:
        assert [next(reader).number for _ in range(3)] == [1, 2, 3]
        with pytest.raises(InputError, match="unplugged"):
            next(reader)


def test_close_from_another_thread_ends_iteration():
    class StalledSource(CountingSource):
        def read_frames(self, stop):
            stop.wait()
            yield from ()

    reader = FrameReader(StalledSource(live=True))
    assert reader.read_frame(0.01) is None
    threading.Timer(0.02, reader.close).start()
    assert list(reader) == []


def test_garbage_collection_closes_the_source():
    for _ in FrameReader(source := CountingSource()):
        break
    assert source.closed.wait(10)


def test_early_exit_leaves_no_thread(tmp_path):
    path, initial_threads = encode_video(tmp_path / "clip.mp4", make_images(40) * 3), list_reader_threads()
    for _ in range(10):
        with tracker.track(path) as results:
            assert next(results).frame == 1
        wait_until(lambda: list_reader_threads() <= initial_threads)


def test_failed_tracker_construction_closes_the_source():
    with pytest.raises(InputError, match="no_such_option"):
        tracker.track(source := CountingSource(), no_such_option=1)
    assert source.closed.wait(10)


def test_results_are_paired_with_their_frames(tmp_path):
    with tracker.track(encode_video(tmp_path / "clip.mp4"), start=0.1, smooth=False) as results:
        assert next(results).frame == 4
        pairs = list(results.with_frames())
    assert [(frame.number, result.frame) for frame, result in pairs] == [(n, n) for n in range(5, 13)]
    assert all(len(result.faces) == 1 for _, result in pairs) and results.damage == []
