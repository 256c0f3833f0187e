"""The record that identifies a file as an unedited result that asmtrack can compute again.

It is an extended attribute, which follows the file and adds nothing to the directory. Where Python or the
file system has none, it is a file in `.asmtrack/`. A missing or corrupt record only protects the file.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from asm.files import PathLike, resolve_input_path, resolve_links, write_atomically

METADATA_DIRECTORY = ".asmtrack"
_ATTRIBUTE = "user.asmtrack"


def mark_reproducible(path: PathLike, origin: str = "") -> None:
    """Record that a later run may replace `path` while its content is unchanged.

    `origin` identifies the input, for callers that replace only the same input's result.
    """
    target = resolve_links(path)
    with suppress(OSError):
        if target.is_file():
            record = json.dumps({"sha256": compute_digest(target), "origin": origin}).encode()
            try:
                os.setxattr(target, _ATTRIBUTE, record)
            except AttributeError, OSError:
                with suppress(ValueError), write_atomically(_get_sidecar_path(target)) as temporary:
                    temporary.write_bytes(record)


def get_origin(path: PathLike) -> str | None:
    """Return the `origin` that `path` was marked with, or None if it is unmarked or was edited since."""
    target = resolve_links(path)
    with suppress(OSError, ValueError, LookupError, TypeError):
        try:
            record = json.loads(os.getxattr(target, _ATTRIBUTE))
        except AttributeError, OSError:
            record = json.loads(_get_sidecar_path(target).read_bytes())
        if record["sha256"] == compute_digest(target):
            return str(record["origin"])
    return None


def compute_origin(input_path: PathLike) -> str:
    """Return the `origin` of an input. It is a hash, so that a shared result reveals no path."""
    return hashlib.sha256(os.fsencode(resolve_input_path(input_path))).hexdigest()[:32]


def compute_digest(path: PathLike) -> str:
    """Return the SHA-256 of a file's content."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_sidecar_path(target: Path) -> Path:
    return target.parent / METADATA_DIRECTORY / f"{target.name}.provenance"
