"""The decorators that compile every kernel."""

from collections.abc import Callable
from typing import Any, cast

import numba

from asm.kernel_cache import KernelCache
from asm.subkernel_compiler import SubkernelCompiler

# NaN and infinity keep their meaning, so that the clamps that guard array indices stay valid.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "no_cfunc_wrapper": True,
    # Otherwise a call goes to whichever copy of its callee was loaded first, and copies round differently.
    "forceinline": True,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, release the GIL, and cache the machine code on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(dispatcher)
    return cast(Function, dispatcher)


def subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. Having no Python wrapper, it compiles faster."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": SubkernelCompiler}
    return cast(Function, numba.njit(**options)(function))
