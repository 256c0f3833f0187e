"""Exit statuses."""

OK = 0
FAILED = 1
DAMAGED = 3
"""Part of an input is corrupt or truncated. The outputs hold every frame that could be decoded."""
INTERRUPTED = 130
CLOSED_PIPE = 141
