"""The overwrite policy of every command and sink.

Without `force`, only an empty file or an unedited result that asmtrack computed from files is replaced.
An input is never replaced.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
lazy import fcntl
lazy import filecmp

from asm.errors import InputError
from asm.files import (
    PathLike,
    WriteError,
    create_temporary_sibling,
    get_file_id,
    is_special_file,
    rename_to_unused_name,
    replace_file,
    report_write_errors,
    resolve_links,
)
from asm.provenance import get_origin, mark_reproducible
from asm.signals import defer_stop_signals

FORCE_HELP = "replace outputs even if they are not unedited results from files"
"""The help text of each command's `--force`."""


class OutputExistsError(WriteError):
    """An output path holds a file that asmtrack cannot compute again."""


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike], *, force: bool = False) -> None:
    """Raise InputError if an output is an input or another output, under any name or link, or is protected.

    Call it before the work starts, so that a refusal costs nothing.
    """
    outputs = list(outputs)
    owners = {get_file_id(path): f"the input {path}" for path in inputs}
    for path in outputs:
        if (file_id := get_file_id(path)) in owners:
            raise InputError(f"writing {path} would overwrite {owners[file_id]}")
        owners[file_id] = "another output"
    for path in outputs:
        if not force and is_protected(path):
            raise OutputExistsError(
                f"{path} exists and is not an unedited asmtrack result from a file: "
                "choose another name, or replace it with --force (force=True in Python)"
            )


def is_protected(path: PathLike) -> bool:
    """Whether replacing `path` needs `force`."""
    target = resolve_links(path)
    return target.is_file() and target.stat().st_size > 0 and get_origin(target) is None


@contextmanager
def write_result(
    path: PathLike, *, force: bool = False, origin: str | None = "", same_origin_only: bool = False
) -> Iterator[Path]:
    """Yield an empty temporary file that becomes `path` if the block succeeds, subject to the policy.

    If another process writes `path` in the meantime, both files are kept and InputError names the new one.
    `origin` is that of `mark_reproducible`; None leaves the result protected. `same_origin_only` also
    protects the result of another input. A device or pipe is yielded unchanged.
    """
    if is_special_file(path):
        yield Path(path)
        return
    target = resolve_links(path)
    initial_state = _get_state(target)
    check_outputs([path], [], force=force)
    if same_origin_only and not force and get_origin(target) not in (None, origin):
        raise OutputExistsError(f"{path} is the result of another input: move it, or replace it with --force")
    with create_temporary_sibling(path, origin or "") as temporary:
        yield temporary
        with _lock_directory(target.parent), defer_stop_signals():
            is_changed = _get_state(target) not in (None, initial_state)
            if is_changed and not force and not filecmp.cmp(temporary, target, shallow=False):
                raise OutputExistsError(
                    f"{path} was written by another process during this run. "
                    f"The new file is {rename_to_unused_name(temporary, target)}"
                )
            replace_file(temporary, target)
            if origin is not None:
                mark_reproducible(target, origin)


def create_recording(path: PathLike, *, force: bool = False) -> Path:
    """Replace `path` with an empty file, subject to the policy, for output that is written in place."""
    if is_special_file(path):
        return Path(path)
    target = resolve_links(path)
    with create_temporary_sibling(path) as temporary, _lock_directory(target.parent):
        check_outputs([path], [], force=force)
        with report_write_errors(path):
            return temporary.replace(target)


def check_writable(path: PathLike) -> None:
    """Raise InputError unless a file can be created beside `path`. Missing directories are created."""
    if not is_special_file(path):
        with create_temporary_sibling(path):
            pass


def _get_state(path: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Make a check and the rename after it atomic between runs, where the file system has locks."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
