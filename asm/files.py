"""Bounded reads, atomic writes and path utilities."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from asm.errors import InputError
from asm.urls import redact_url

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**20
"""For label, scheme and configuration files."""
_TEMPORARY_NAME_LENGTH = 50  # characters; at 4 bytes each, the name stays under the usual 255-byte limit


class WriteError(InputError):
    """An output cannot be created or written."""


@contextmanager
def prefix_errors_with_path(path: PathLike) -> Iterator[None]:
    """Report a file that cannot be opened or used as an InputError that starts with its name."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{redact_url(path)}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{redact_url(path)}: {error}") from None


def read_bytes(path: PathLike, limit: int) -> bytes:
    """Return the file's content. Call it inside `prefix_errors_with_path`."""
    size = Path(path).stat().st_size
    if size <= limit:
        with Path(path).open("rb") as file:
            content = file.read((size or limit) + 1)  # a pipe has no size
        if len(content) <= limit:
            return content
    raise InputError(f"the file is larger than the limit of {limit // 2**20} MB")


def read_lines(path: PathLike, limit: int = MAX_TEXT_BYTES) -> list[str]:
    """Return the lines of a UTF-8 file. Call it inside `prefix_errors_with_path`."""
    try:
        return re.split(r"\r\n|\r|\n", read_bytes(path, limit).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: save it as UTF-8") from None


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary sibling that is renamed over `path` if the block succeeds.

    Missing directories are created and links are followed. A device or pipe is yielded unchanged.
    This replaces any file: commands use `asm.outputs.write_result`, which applies the overwrite policy.
    """
    if is_special_file(path):
        yield Path(path)
        return
    with create_temporary_sibling(path) as temporary:
        yield temporary
        target = resolve_links(path)
        if target.exists():
            with temporary.open("r+b") as file:  # or a power failure could lose both versions
                os.fsync(file.fileno())
        replace_file(temporary, target)


@contextmanager
def create_temporary_sibling(path: PathLike, tag: str = "") -> Iterator[Path]:
    """Yield an empty hidden file beside `path`, ending in `.partial`, and delete it unless it was renamed."""
    target = resolve_links(path)
    if target.is_dir():
        raise WriteError(f"cannot write {path}: it is a directory, expected a file")
    temporary = target.with_name(f"{_get_temporary_prefix(target, tag)}{os.urandom(4).hex()}.partial")
    try:
        with report_write_errors(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            # A private file stays private throughout.
            temporary.touch(target.stat().st_mode & 0o777 | 0o600 if target.exists() else 0o666, False)
        yield temporary
    finally:
        with suppress(OSError):
            temporary.unlink()


def remove_temporary_siblings(path: PathLike, tag: str) -> None:
    """Delete the temporary files of `path` with this `tag`, which a killed process left."""
    target = resolve_links(path)
    for temporary in target.parent.glob(f"{glob.escape(_get_temporary_prefix(target, tag))}*.partial"):
        with suppress(OSError):
            temporary.unlink()


def _get_temporary_prefix(target: Path, tag: str) -> str:
    return f".{target.name[:_TEMPORARY_NAME_LENGTH]}.{tag[:8]}"


@contextmanager
def report_write_errors(path: PathLike) -> Iterator[None]:
    """Raise an OSError from writing `path` as a WriteError that names the path and the cause."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or str(error)
        if file := next((parent for parent in Path(path).parents if parent.is_file()), None):
            reason = f"{file} is a file, expected a directory"
        raise WriteError(f"cannot write {path}: {reason}") from None


def replace_file(temporary: Path, target: Path) -> None:
    """Rename `temporary` over `target`. If that is denied, keep it under another name and raise."""
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o7777)
        temporary.replace(target)
    except PermissionError as error:  # on Windows, while a program such as Excel has the target open
        raise WriteError(
            f"cannot replace {target}: {error.strerror}; another program may have it open. "
            f"The new file is {rename_to_unused_name(temporary, target)}"
        ) from None


def rename_to_unused_name(temporary: Path, target: Path) -> Path:
    """Rename `temporary` to `out.new.csv`, `out.new2.csv` and so on, for the target `out.csv`."""
    for number in count(1):
        candidate = target.with_stem(f"{target.stem}.new{number if number > 1 else ''}")
        with suppress(FileExistsError):
            candidate.touch(exist_ok=False)
            break
    return temporary.replace(candidate)


def resolve_links(path: PathLike) -> Path:
    """Return the absolute path that a write would reach, also through `missing/..` and link loops."""
    return Path(os.path.realpath(path))


def resolve_input_path(path: PathLike) -> Path:
    """Return the absolute path with links to directories followed. A link to a file keeps its own name."""
    path = Path(path)
    return resolve_links(path) if path.is_dir() else resolve_links(path.parent) / path.name


def is_special_file(path: PathLike) -> bool:
    """Whether `path` is a device, a pipe or a socket."""
    path = Path(path)
    return path.exists() and not (path.is_file() or path.is_dir())


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Expand `*` and `?`, which Windows shells leave to the program. A pattern with no match is kept."""
    expanded = []
    for argument in arguments:
        is_pattern = re.search(r"[*?]", argument) and not Path(argument).exists()
        matches = glob.glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches, key=get_natural_sort_key) or [argument]
    return expanded


def get_file_id(path: PathLike) -> object:
    """Return a value that is equal for all names and links of one file, whether or not it exists."""
    resolved = resolve_links(path)
    with suppress(OSError):
        if (status := resolved.stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(resolved)


def get_natural_sort_key(path: PathLike) -> tuple[list[str | int], str]:
    """Return a key that sorts `frame2` before `frame10`."""
    tokens = re.split(r"([0-9]+)", str(path).casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], str(path)


def normalize_separators(text: str) -> Path:
    """Parse a path stored in a file, which may have been written on Windows."""
    return Path(text.replace("\\", "/"))
