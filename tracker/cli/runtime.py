"""Process-wide settings of the command, which the library must not impose on its callers."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from numba.core import event

from asm.signals import STOP_SIGNALS, install_interrupt_handler
from tracker.cli.console import print_message
from tracker.cli.numba_import import enable_numba_plugins, import_numba
lazy from asm.cache_storage import get_cache_storage

_is_prepared = False
_compile_callback_names: set[str] = set()


def prepare(tracking: bool) -> None:
    """Configure a process that runs nothing but the command. Call it before numpy is imported."""
    global _is_prepared
    _is_prepared = True
    install_interrupt_handler()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # its log lines would duplicate the error messages
    if not tracking:
        return
    # A frame's work is too small to parallelize, and idle thread pools spin on the decoder's cores.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    # numba imports scipy.linalg whenever it can, for a BLAS that no tracking kernel calls.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    # Freeing one large block raises glibc's mmap threshold, or each detector run faults in new pages.
    bytes(16 * 2**20)


def is_prepared() -> bool:
    """Whether `prepare` was called, which is false when another program calls `main(arguments)`."""
    return _is_prepared


def allow_scipy() -> None:
    """Make SciPy and numba's plug-ins available again, for a user's own detector."""
    enable_numba_plugins()
    if sys.modules.get("scipy", True) is None:
        del sys.modules["scipy"]


@contextmanager
def optimize_imports() -> Iterator[None]:
    """In a prepared process, speed up a block that imports numba and loads a model."""
    if not _is_prepared:
        yield
        return
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)  # by default the decoder would wait 5 ms for the GIL, several times a frame
    gc.disable()  # imported objects all survive, so later collections skip them too
    try:
        import_numba()
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(switch_interval)


def finish() -> None:
    """Shorten the interpreter's exit, which would traverse all of numba's objects."""
    for number in STOP_SIGNALS:  # the work is done, and a late signal must not change the exit status
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()


def announce_compiling() -> None:
    """Print one line when the first kernel that is not in the cache is compiled."""
    call_on_first_compile("announcement", print_compile_message)


def call_on_first_compile(name: str, callback: Callable[[], None]) -> None:
    """Call `callback` before the next compilation. Only the first callback of each `name` is registered."""
    if name in _compile_callback_names:
        return
    _compile_callback_names.add(name)
    pending = [callback]

    class CompileListener(event.Listener):
        def on_start(self, _: Any) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", CompileListener())


@cache
def print_compile_message() -> None:
    """Explain the delay, once in a process."""
    if get_cache_storage().write_directory:
        print_message("Compiling for this machine. This takes some seconds, on the first run only.")
    else:
        print_message("Compiling on every run, since no cache can be written: set ASMTRACK_CACHE_DIR.")
