"""The errors that a user can cause, and their one-line format."""

from asm.errors import InputError
from asm.urls import redact_url

USER_ERRORS = (InputError, OSError, MemoryError)


def format_error(error: BaseException) -> str:
    """Return one line that names the cause. An unexpected exception also gets its type."""
    if isinstance(error, OSError) and error.strerror:
        return f"{redact_url(error.filename)}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
