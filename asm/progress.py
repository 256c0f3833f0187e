"""The callback by which long jobs report progress, since `asm` prints nothing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the completed step count and the total step count."""


def ignore_progress(task: str, done: int, total: int) -> None:
    """Report nothing."""
