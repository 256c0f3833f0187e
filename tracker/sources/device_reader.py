"""Reading of a capture device on its own thread, with a timeout and without borrowed memory."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, Self, cast

import av
from av.container import InputContainer

POLL_INTERVAL = 0.1
RETRY_INTERVAL = 0.002
MAX_QUEUED_PACKETS = 4
CLOSE_TIMEOUT = 0.5


class DeviceReader:
    """Owns an open device until the `with` block ends.

    FFmpeg's V4L2, AVFoundation and DirectShow reads have no timeout, and AVFoundation's blocks forever
    once the camera is unplugged. Such a read is abandoned; its thread closes the device if it returns.
    """

    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self._queue: queue.Queue[av.Packet | Exception] = queue.Queue(MAX_QUEUED_PACKETS)
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="asmtrack-camera", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._is_closed.set()
        self._thread.join(CLOSE_TIMEOUT)

    def demux(self) -> Iterator[av.Packet]:
        """Yield the device's packets, and an empty packet after each `POLL_INTERVAL` without one."""
        while True:
            try:
                item = self._queue.get(timeout=POLL_INTERVAL)
            except queue.Empty:
                item = av.Packet()
            if isinstance(item, EOFError):
                return
            if isinstance(item, Exception):
                raise item
            yield item

    def _run(self) -> None:
        with self._container:
            try:
                while not self._is_closed.is_set():
                    self._forward_packets()
            except Exception as error:
                self._put(error.with_traceback(None))  # the traceback would keep a borrowed packet alive
            self._is_closed.wait()

    def _forward_packets(self) -> None:
        try:
            with closing(cast(Any, self._container.demux())) as packets:
                for packet in packets:
                    if self._is_closed.is_set():
                        return
                    if packet.size:  # V4L2 delivers a corrupt frame as an empty packet
                        self._put(_copy_packet(packet))
            raise EOFError
        except av.BlockingIOError, av.InvalidDataError:
            self._is_closed.wait(RETRY_INTERVAL)

    def _put(self, item: av.Packet | Exception) -> None:
        while not self._is_closed.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=POLL_INTERVAL)


def _copy_packet(packet: av.Packet) -> av.Packet:
    """V4L2 packets, and raw frames decoded from them, point into buffers that closing the device unmaps."""
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.stream, copy.pts, copy.dts = packet.stream, packet.pts, packet.dts
    return copy
