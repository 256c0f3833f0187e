"""A content-addressed disk cache for compiled kernels.

numba's own cache tracks only a kernel's source file, not the code that it inlines, and its index files
race between processes. Here each entry is one file, named by a hash of everything that determines it.
The hash covers the CPU's features, so hosts can share a directory.
"""

import hashlib
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.dispatcher import Dispatcher

from asm.cache_storage import get_cache_storage
from asm.kernel_loader import load_result, serialize_result

# What a kernel's bytecode does not show: compile options, SIMD intrinsics and the entry format.
_COMPILER_SOURCES = ("jit.py", "simd.py", "kernel_loader.py", "subkernel_compiler.py")

# numba calls this for each array that a kernel returns. As Python code it runs signal handlers, and turns
# their KeyboardInterrupt into a SystemError. A hit in `cache` runs no Python code.
serialize._numba_unpickle = cache(serialize._numba_unpickle)


class KernelCache(caching.NullCache):
    """A missing, corrupt or unwritable entry costs a compilation, never an error."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with suppress(OSError):
            name = self._get_entry_name(signature, target_context)
            for content in get_cache_storage().read_entries(name):
                if content.startswith(_create_header(name, payload := content[len(name.encode()) + 4 :])):
                    with suppress(Exception):  # unpickling can raise any type
                        return load_result(payload, target_context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            with suppress(OSError, pickle.PicklingError):
                name = self._get_entry_name(signature, result.target_context)
                payload = serialize_result(result)
                get_cache_storage().write_entry(name, _create_header(name, payload) + payload)

    def _get_entry_name(self, signature: Any, target_context: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__, _hash_compiler_sources()
        target = target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        key = versions, target, str(signature), _hash_kernel(self._dispatcher)
        return f"{self._dispatcher.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"


def get_cache_directory() -> Path | None:
    """Return the directory that receives new entries, or None if none can safely be written."""
    return get_cache_storage().write_directory


def _create_header(name: str, payload: bytes) -> bytes:
    """The name detects a renamed entry, and the checksum a truncated or corrupt one."""
    return name.encode() + zlib.crc32(payload).to_bytes(4)


@cache
def _hash_compiler_sources() -> str:
    sources = (Path(__file__).with_name(name).read_bytes() for name in _COMPILER_SOURCES)
    return hashlib.sha256(b"".join(sources)).hexdigest()


@cache
def _hash_kernel(dispatcher: Any) -> str:
    function = dispatcher.py_func
    closure = [_describe_value(cell.cell_contents) for cell in function.__closure__ or ()]
    attributes = function.__module__, function.__qualname__, function.__defaults__, closure
    code = list(_describe_code(function.__code__, function.__globals__))
    return hashlib.sha256(repr((attributes, code)).encode()).hexdigest()


def _describe_code(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """Yield the bytecode, the constants and the value of each global, which numba compiles as a constant."""
    yield code.co_code, code.co_names, code.co_argcount
    for constant in code.co_consts:
        yield list(_describe_code(constant, namespace)) if isinstance(constant, CodeType) else constant
    for value in (namespace[name] for name in code.co_names if name in namespace):
        yield _describe_value(value)
        if isinstance(value, ModuleType) and value.__name__.startswith(("asm.", "tracker.")):
            yield [_describe_value(getattr(value, name, None)) for name in code.co_names]


def _describe_value(value: Any) -> Any:
    if isinstance(value, Dispatcher):
        return _hash_kernel(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return tuple(map(_describe_value, value))
    if isinstance(value, ModuleType) or callable(value):
        return getattr(value, "__name__", None), getattr(value, "_fields", None)
    return value
