"""Serializes compiled kernels, and loads them with less work than numba's `CompileResult._rebuild`.

numba's loader registers every lowering rule, compiles its runtime and parses each kernel's bitcode. Only
a compilation needs those, so they are deferred until one happens.
"""

import pickle
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, serialize
from numba.core.environment import Environment, lookup_environment
from numba.core.runtime import _nrt_python


class _CachedLibrary(codegen.JITCodeLibrary):
    def __init__(self, code_generator: Any, name: str, object_code: bytes, bitcode: bytes) -> None:
        super().__init__(code_generator, name)
        self._bitcode = bitcode
        self.enable_object_caching()
        self._set_compiled_object(object_code)
        self._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> int:
        return self._codegen._engine.get_function_address(name)

    def _get_module_for_linking(self) -> Any:
        """Called when a kernel that calls this one is compiled."""
        self._shared_module: Any = self._shared_module or llvm.parse_bitcode(self._bitcode)
        return self._shared_module


def serialize_result(result: Any) -> bytes:
    """Serialize a numba `CompileResult` for `load_result`."""
    (name, _, code), descriptor, environment, signature, *_, environments = result._reduce()
    # Pickling an Environment would name its module, such as numba.np.arrayobj, which is slow to import.
    constants = {item.env_name: item.consts for item in (*environments, environment)}
    return serialize.dumps((name, code, descriptor, signature, constants))


def load_result(payload: bytes, target_context: Any) -> Any:
    """Link a serialized kernel into this process, and return its `CompileResult`."""
    name, code, descriptor, signature, constants = pickle.loads(payload)
    _export_runtime_symbols()
    if b"hashsecret" in code[0]:  # the only symbols that numba defines while it registers its rules
        target_context.refresh()
    library = _CachedLibrary(target_context.codegen(), name, *code)
    environments = {name: _restore_environment(name, values) for name, values in constants.items()}
    entry_point = target_context.get_executable(library, descriptor, environments[descriptor.env_name])
    for name, environment in environments.items():
        library.codegen.set_env(name, environment)
    return compiler.compile_result(
        target_context=target_context,
        typing_context=target_context.typing_context,
        library=library,
        environment=environments[descriptor.env_name],
        entry_point=entry_point,
        fndesc=descriptor,
        signature=signature,
        objectmode=False,
        lifted=(),
        reload_init=[],
        referenced_envs=tuple(environments.values()),
    )


@cache
def _export_runtime_symbols() -> None:
    """The part of `rtsys.initialize` that linking needs. The rest compiles code that each entry includes."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def _restore_environment(name: str, constants: list[Any]) -> Any:
    if (environment := lookup_environment(name)) is None:
        # Compiled code never reads the globals, but numba serializes only environments that have a name.
        environment = Environment._memo[name] = Environment({"__name__": __name__})
        environment.env_name, environment.consts[:] = name, constants
    return environment
