"""A numba pipeline for functions that are only ever inlined into kernels.

By default numba optimizes such a function and generates its machine code, and then repeats both in each
caller. Here only the kernel at the top of the call tree does.
"""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import codegen, compiler


class SubkernelCompiler(compiler.Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *arguments: Any) -> None:
        super().__init__(
            typing_context,
            target_context,
            _LinkOnlyLibrary(target_context.codegen(), "subkernel"),
            *arguments,
        )


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Give the execution engine only the environment pointers, which numba assigns next."""
        pointers = self._codegen._create_empty_module(self.name)
        for variable in self._final_module.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):
                pointer = ir.GlobalVariable(pointers, ir.IntType(8).as_pointer(), variable.name)
                pointer.linkage, pointer.initializer = "common", pointer.value_type(None)
        self._codegen._add_module(llvm.parse_assembly(str(pointers)))
        self._finalize_dynamic_globals()
        self._finalized = True
