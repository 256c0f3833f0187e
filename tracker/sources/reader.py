"""The thread and queue that carry frames from a source to the caller."""

import os
import threading
import weakref
from collections import deque
from contextlib import closing
from typing import Self

lazy from tracker.media.frame import Frame
lazy from tracker.sources.base import FrameSource

QUEUE_LIMITS = 32, 12_000_000
"""The frames and the pixels that are read ahead."""
STARTUP_QUEUE_LIMITS = 512, 150_000_000
"""The limits until the caller reads its second frame, so that a second core decodes while kernels load."""
POLL_INTERVAL = 0.25
"""Seconds. On Windows, Ctrl-C cannot interrupt a wait without a timeout."""
THREAD_JOIN_TIMEOUT = 1.0
"""Seconds to wait for a source that is blocked in a read. Its thread ends when the read returns."""


class FrameReader:
    """An iterator over a source's frames, which a thread reads ahead.

    A file is read from construction on, waits for the caller and loses no frame. A live source keeps only
    its newest frame, so it starts at the first read, when the caller's setup is done.
    An error in the source is raised in the caller, after the frames that preceded it.
    """

    def __init__(self, source: FrameSource) -> None:
        self.source = source
        self._queue = _FrameQueue(source.live)
        # The thread holds no reference to self, so garbage collection of the reader stops it.
        thread = threading.Thread(
            target=self._queue.run_producer, args=(source,), name="asmtrack-source", daemon=True
        )
        thread.start()
        self._finalizer = weakref.finalize(self, _stop_thread, self._queue, thread)

    @property
    def dropped_frame_count(self) -> int:
        """The live frames that a newer one replaced before the caller read them."""
        return self._queue.dropped_frame_count

    def read_frame(self, timeout: float) -> Frame | None:
        """Return the next frame, or None after `timeout` seconds. Raise StopIteration at the end."""
        return self._queue.get(timeout)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Frame:
        while (frame := self._queue.get(POLL_INTERVAL)) is None:
            pass
        return frame

    def close(self) -> None:
        """Stop the thread and close the source. This is idempotent and thread-safe."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _FrameQueue:
    def __init__(self, is_live: bool) -> None:
        self.dropped_frame_count = 0
        self._is_live = is_live
        self._frames: deque[Frame] = deque()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._stop, self._start = threading.Event(), threading.Event()
        self._has_ended = False
        self._error: BaseException | None = None
        self._refill_threshold = -1
        self._startup_frames_left = 2 if (os.process_cpu_count() or 1) > 1 else 0

    def run_producer(self, source: FrameSource) -> None:
        try:
            if self._is_live:
                self._start.wait()
            with closing(source), closing(source.read_frames(self._stop)) as frames:
                for frame in () if self._stop.is_set() else frames:
                    self._put(frame)
                    if self._stop.is_set():
                        break
        except BaseException as error:
            self._error = error
        finally:
            with self._lock:
                self._has_ended = True
                self._changed.notify_all()

    def _put(self, frame: Frame) -> None:
        frames = self._frames
        with self._lock:
            if self._is_live:
                self.dropped_frame_count += len(frames)
                frames.clear()
            frames.append(frame)
            if (length := len(frames)) == 1:
                self._changed.notify()
            elif length >= (capacity := _get_capacity(QUEUE_LIMITS, frame)) and (
                self._startup_frames_left <= 0 or length >= _get_capacity(STARTUP_QUEUE_LIMITS, frame)
            ):
                # Sleeping until the queue is half empty avoids a thread switch for every frame.
                self._refill_threshold = capacity // 2
                self._changed.wait_for(lambda: len(frames) <= self._refill_threshold or self._stop.is_set())
                self._refill_threshold = -1

    def get(self, timeout: float) -> Frame | None:
        frames = self._frames
        if self._is_live and not self._start.is_set():
            self._start.set()
        with self._lock:
            if not (frames or self._has_ended or self._stop.is_set()):
                self._changed.wait(timeout)
            if self._stop.is_set():
                frames.clear()
                raise StopIteration
            if frames:
                if len(frames) - 1 == self._refill_threshold:
                    self._changed.notify()
                self._startup_frames_left -= 1
                return frames.popleft()
            if not self._has_ended:
                return None
            error, self._error = self._error, None
            raise error or StopIteration

    def stop(self) -> None:
        self._stop.set()
        self._start.set()
        # Garbage collection may call this inside `_put`, which holds the lock and tests the flag later.
        if self._lock.acquire(timeout=THREAD_JOIN_TIMEOUT):
            self._changed.notify_all()
            self._lock.release()


def _get_capacity(limits: tuple[int, int], frame: Frame) -> int:
    return max(2, min(limits[0], limits[1] // frame.gray.size))


def _stop_thread(queue: _FrameQueue, thread: threading.Thread) -> None:
    queue.stop()
    if thread is not threading.current_thread():
        thread.join(THREAD_JOIN_TIMEOUT)
