"""Detection of a lost X display, on which Xlib would otherwise exit the process."""

import ctypes
from contextlib import suppress

_IO_ERROR_HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_EXIT_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)

_lost_displays: set[int] = set()
# Module-level, since Xlib keeps only their addresses.
_ignore_io_error = _IO_ERROR_HANDLER(lambda display: 0)
_record_display_loss = _EXIT_HANDLER(lambda display, _: _lost_displays.add(display))


def prevent_exit_on_display_loss(display_capsule: object) -> None:
    """Make Xlib's calls return if this connection breaks. Before libX11 1.7 this does nothing."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    with suppress(OSError, AttributeError, ValueError):
        xlib, display = ctypes.CDLL("libX11.so.6"), ctypes.c_void_p(get_pointer(display_capsule, b"display"))
        xlib.XSetIOErrorExitHandler(display, _record_display_loss, None)
        xlib.XSetIOErrorHandler(_ignore_io_error)


def is_display_lost() -> bool:
    """Once this is true, SDL must not be called again: it would wait for events that never arrive."""
    return bool(_lost_displays)
