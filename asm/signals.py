"""Stop signals, handled so that a repeated or ill-timed one cannot interrupt the finalization of a file."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
FORCE_QUIT_DELAY = 3.0
"""Seconds after the first signal from which another one interrupts the cleanup."""


class StopRequest:
    """A signal handler that records the first signal and ignores immediate repeats."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._time = 0.0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.signal_number is None:
            self._time, self.signal_number = time.monotonic(), number
        elif time.monotonic() - self._time > FORCE_QUIT_DELAY:
            raise KeyboardInterrupt

    def is_set(self) -> bool:
        return self.signal_number is not None


def install_interrupt_handler() -> None:
    """Make the first stop signal raise KeyboardInterrupt, and ignore repeats while the stack unwinds."""
    request, default_hook = StopRequest(), sys.unraisablehook

    def raise_interrupt(number: int, frame: FrameType | None) -> None:
        is_first = not request.is_set()
        request(number, frame)
        if is_first:
            raise KeyboardInterrupt

    def retry_interrupt(unraisable: Any) -> None:
        """Python discards an exception that is raised in a finalizer or a ctypes callback."""
        if unraisable.exc_type is KeyboardInterrupt and (number := request.signal_number):
            request.signal_number = None
            threading.Timer(0.01, _thread.interrupt_main, [number]).start()
        else:
            default_hook(unraisable)

    for number in _get_handlers():
        signal.signal(number, raise_interrupt)
    sys.unraisablehook = retry_interrupt


def _get_handlers() -> dict[int, Any]:
    """Omits a signal that is ignored, as under nohup, or that is handled outside Python."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    handlers = {number: signal.getsignal(number) for number in numbers}
    return {number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)}


@contextmanager
def capture_stop_signals() -> Iterator[StopRequest]:
    """Record SIGINT, SIGTERM and SIGHUP in the yielded request instead of handling them."""
    request, handlers = StopRequest(), _get_handlers()
    try:
        for number in handlers:
            signal.signal(number, request)
        yield request
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Deliver a stop signal that arrives inside the block after the block."""
    request = None
    try:
        with capture_stop_signals() as request:
            yield
    finally:
        if request and request.signal_number is not None:
            signal.raise_signal(request.signal_number)
