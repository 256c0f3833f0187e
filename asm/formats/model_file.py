"""Model files: an uncompressed zip of `model.json` and `.npy` arrays. They hold no code."""

import io
import json
import math
import os
import struct
import warnings
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path, write_atomically
from asm.formats.serialization import decode, encode
from asm.limits import MAX_MODEL_BYTES
from asm.model import Model
from asm.validation import require

FORMAT = "asmtrack model"
VERSION = 2
HEADER_NAME = "model.json"
MAX_HEADER_BYTES = 4 * 2**20

_END_RECORDS = struct.Struct("<4s16x4s8xI6x")
_TOO_LARGE = f"the model is larger than the limit of {MAX_MODEL_BYTES // 2**20} MB"


def save_model(model: Model, path: PathLike) -> None:
    """Write the model. The same model always gives the same bytes."""
    arrays: dict[str, bytes] = {}

    def store_array(array: np.ndarray) -> str:
        name, buffer = f"{len(arrays)}.npy", io.BytesIO()
        npy.write_array(buffer, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)
        arrays[name] = buffer.getvalue()
        return name

    header = {"format": FORMAT, "version": VERSION, "model": encode(model, Model, store_array)}
    with write_atomically(path) as temporary:
        with zipfile.ZipFile(temporary, "w") as archive:
            for name, content in {
                HEADER_NAME: json.dumps(header, allow_nan=False).encode(),
                **arrays,
            }.items():
                entry = zipfile.ZipInfo(name)  # with a fixed date
                entry.create_system = 3  # or Windows would write other bytes
                archive.writestr(entry, content)
        require(temporary.stat().st_size <= MAX_MODEL_BYTES, _TOO_LARGE)


def load_model(path: PathLike) -> Model:
    """Read and validate a model. A file that cannot be used raises InputError."""
    with prefix_errors_with_path(path), Path(path).open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        require(size <= MAX_MODEL_BYTES, _TOO_LARGE)
        _validate_zip_structure(file, size)
        try:
            with zipfile.ZipFile(file) as archive, warnings.catch_warnings(action="ignore"):
                return _read_archive(archive, size)
        except InputError, ImportError:
            raise
        except Exception as error:  # zipfile, json and NumPy raise many exception types
            raise InputError(f"the model file is corrupt ({error!r:.120})") from error


def as_model(model: Model | PathLike) -> Model:
    """Return `model`, loading it if it is a path. An unchanged file is not read again."""
    if isinstance(model, Model):
        return model
    require(
        isinstance(model, str | os.PathLike), f"model must be a Model or a path, got {type(model).__name__}"
    )
    with prefix_errors_with_path(model):
        status = Path(model).stat()
    return _load_cached_model(Path(model), (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(2)
def _load_cached_model(path: Path, file_state: tuple[int, ...]) -> Model:
    return load_model(path)


def _validate_zip_structure(file: BinaryIO, size: int) -> None:
    """`zipfile` reads a zip's entire directory on opening it, so its size is checked first."""
    file.seek(0)
    require(size >= _END_RECORDS.size and file.read(4) == b"PK\3\4", "not an asmtrack model file")
    file.seek(size - _END_RECORDS.size)
    zip64_signature, end_signature, directory_size = _END_RECORDS.unpack(file.read())
    require(end_signature == b"PK\5\6", "the model file is corrupt or truncated")
    require(
        zip64_signature != b"PK\6\7" and directory_size <= MAX_HEADER_BYTES,
        "the model file has too many entries",
    )


def _read_archive(archive: zipfile.ZipFile, size: int) -> Model:
    entries = {entry.filename: entry for entry in archive.infolist()}
    require(HEADER_NAME in entries, "not an asmtrack model file")
    # With these two checks, no file takes more memory to read than its size warrants.
    is_stored = all(entry.compress_type == zipfile.ZIP_STORED for entry in entries.values())
    require(is_stored, "a model file's entries must not be compressed")
    declared_size = sum(max(entry.file_size, entry.compress_size) for entry in entries.values())
    require(
        declared_size <= size and entries[HEADER_NAME].file_size <= MAX_HEADER_BYTES,
        f"the model file is corrupt: entries declare {declared_size:,} bytes of {size:,}",
    )
    header = json.loads(archive.read(entries.pop(HEADER_NAME)))
    require(isinstance(header, dict) and header.get("format") == FORMAT, "not an asmtrack model file")
    version = header.get("version")
    require(type(version) is int and version >= 1, f"the model file is corrupt: version is {version!r:.40}")
    require(version <= VERSION, f"the model file has version {version}, and needs a newer asmtrack")

    def load_array(name: Any) -> np.ndarray:
        require(isinstance(name, str) and name in entries, f"the array {name!r:.40} is missing or used twice")
        return _read_array(archive.read(entries.pop(name)))

    try:
        return decode(header.get("model"), Model, "model", load_array)
    except InputError as error:
        raise InputError(f"the model file is corrupt: {error}") from None


def _read_array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    require(npy.read_magic(stream) == (1, 0), "an array must be in .npy format 1.0")
    shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
    require(
        dtype.kind in "biuf" and not fortran_order,
        f"an array must hold numbers in C order, got {dtype!s:.40}, fortran_order={fortran_order}",
    )
    is_complete = (
        min(shape, default=0) >= 0 and math.prod(shape) * dtype.itemsize == len(content) - stream.tell()
    )
    require(is_complete, f"an array of shape {shape!r:.60} has {len(content) - stream.tell():,} bytes")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape).astype(dtype.newbyteorder("="))
