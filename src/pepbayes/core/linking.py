"""Compile the functions that only kernels call as far as LLVM's code, and no further.

Numba optimises each function together with all that it calls and turns the whole into machine code,
then does so again for each caller. Here only the kernel does, once. Numba has no public way to ask
for this, which is one reason for the ceiling on its version.
"""

import gc
from typing import Any

from llvmlite import binding, ir
from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole kernel repeat these."""
        module.data_layout = self._codegen._data_layout

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # long, and it only unpacks the arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        """Without Numba's first round, which is for reference counts."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _ForLinking(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba goes on to store a pointer in each function's environment variable.
        module = self._codegen._create_empty_module(self.name)
        for variable in self._final_module.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):
                pointer = ir.GlobalVariable(module, ir.IntType(8).as_pointer(), variable.name)
                pointer.linkage, pointer.initializer = "common", pointer.value_type(None)
        self._codegen._add_module(binding.parse_assembly(str(module)))
        self._finalized = True


class KernelPipeline(compiler.Compiler):
    """The `pipeline_class` of a function that Python calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # nearly all that the compiler makes lives on, so collections only cost time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class CalleePipeline(compiler.Compiler):
    """That of one that only kernels call."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
