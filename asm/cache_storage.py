"""Where compiled kernels are stored, and which stored files may be trusted.

An entry is machine code, so it is read only if no other user could have written it.
"""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
lazy import tempfile

ENTRY_SUFFIX = ".kernel"
MAX_CACHE_BYTES = 256 * 2**20
INSTALLATION_CACHE = Path(__file__).parent / "__pycache__/kernels"
"""Read by every user of this installation. `asmtrack compile` fills it."""

_USE_TIME_RESOLUTION = 24 * 3600  # seconds


class CacheStorage(NamedTuple):
    """Named entries in directories. No method raises OSError."""

    read_directories: tuple[Path, ...]
    write_directory: Path | None

    def read_entries(self, name: str) -> Iterator[bytes]:
        """Yield each trusted copy of an entry."""
        for directory in self.read_directories:
            path = directory / f"{name}{ENTRY_SUFFIX}"
            with suppress(OSError), path.open("rb") as file:
                # The open file is checked, since a parent directory may have been replaced meanwhile.
                if _is_trusted(status := os.fstat(file.fileno())):
                    if time.time() - status.st_mtime > _USE_TIME_RESOLUTION:
                        with suppress(OSError):
                            os.utime(path)
                    yield file.read()

    def write_entry(self, name: str, content: bytes) -> None:
        """Store an entry atomically, and delete the least recently used ones beyond `MAX_CACHE_BYTES`."""
        if self.write_directory is None:
            return
        with suppress(OSError):
            # The suffix lets eviction delete the file of a killed process.
            descriptor, temporary = tempfile.mkstemp(ENTRY_SUFFIX, ".", self.write_directory)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(content)
                    os.fchmod(descriptor, 0o644)
                Path(temporary).replace(self.write_directory / f"{name}{ENTRY_SUFFIX}")
            finally:
                Path(temporary).unlink(missing_ok=True)
            _evict_entries(self.write_directory)


def get_cache_storage() -> CacheStorage:
    """Return the storage that the environment selects."""
    return _find_storage(*map(os.environ.get, ("ASMTRACK_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")))


@cache
def _find_storage(directory: str | None, numba_directory: str | None, user_root: str | None) -> CacheStorage:
    """Write to the first safe and writable candidate, and read it and the read-only ones before it."""
    readable = []
    for candidate, may_write in _list_candidates(directory, numba_directory, user_root):
        with suppress(OSError):
            candidate = candidate.absolute()
            if may_write and not candidate.is_dir():
                candidate.mkdir(0o755, parents=True, exist_ok=True)
            if may_write and not _is_trusted(candidate.stat()):  # shared, like /tmp or a container's volume
                candidate = _create_private_directory(candidate)
            if _is_trusted(candidate.stat()):
                readable.append(candidate)
                if may_write and os.access(candidate, os.W_OK | os.X_OK):
                    return CacheStorage(tuple(readable), candidate)
    return CacheStorage(tuple(readable), None)


def _list_candidates(
    directory: str | None, numba_directory: str | None, user_root: str | None
) -> Iterator[tuple[Path, bool]]:
    """Yield (directory, whether it may be written) in order of preference."""
    if directory:
        yield Path(directory), True
    if numba_directory:
        yield Path(numba_directory, "asmtrack"), True
    yield INSTALLATION_CACHE, False
    if user_root and Path(user_root).is_absolute():
        yield Path(user_root, "asmtrack"), True
    with suppress(RuntimeError, OSError):  # the user has no home directory
        if (home := Path.home()).is_dir():
            default_root = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
            yield home / default_root / "asmtrack", True
    for shared_directory in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"):
        if shared_directory and os.name == "posix":
            with suppress(OSError):
                yield _create_private_directory(Path(shared_directory)), True


def _create_private_directory(parent: Path) -> Path:
    directory = parent / f"asmtrack-{os.geteuid()}"
    directory.mkdir(0o700, exist_ok=True)
    if not _is_trusted(directory.lstat()) or directory.is_symlink():
        raise PermissionError(f"another user can write {directory}")
    return directory


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user, root or the owner of this code can write the file."""
    if os.name != "posix":  # access lists apply, and a profile directory is private by default
        return True
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return not is_shared and (status.st_uid in (os.geteuid(), 0) or status.st_uid == _get_code_owner())


def _get_code_owner() -> int:
    return Path(__file__).parent.stat().st_uid


def _evict_entries(directory: Path) -> None:
    with os.scandir(directory) as entries:
        files = [(entry.stat(), entry.path) for entry in entries if entry.name.endswith(ENTRY_SUFFIX)]
    total_size = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        total_size += status.st_size
        if total_size > MAX_CACHE_BYTES:
            Path(path).unlink(missing_ok=True)
