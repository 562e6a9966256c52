"""Numba's compiler without the work that kernels do not need.

Numba optimises each function together with all that it calls and turns the whole into machine code,
then does so again for each caller. Here only the kernel does, once. Numba has no public way to ask
for this, which is one reason for the ceiling on its version.
"""

import gc
from typing import Any, ClassVar

from llvmlite import binding, ir
from numba.core import codegen, compiler, typed_passes, untyped_passes


class _CalleeLibrary(codegen.JITCodeLibrary):
    """It holds LLVM's code for one function, and a list of those that it calls."""

    def finalize(self) -> None:
        # Numba goes on to store a pointer in each function's environment variable.
        module = self._codegen._create_empty_module(self.name)
        for variable in self._final_module.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):
                pointer = ir.GlobalVariable(module, ir.IntType(8).as_pointer(), variable.name)
                pointer.linkage, pointer.initializer = "common", pointer.value_type(None)
        self._codegen._add_module(binding.parse_assembly(str(module)))
        self._finalized, self._shared_module = True, self._final_module

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _KernelLibrary(codegen.JITCodeLibrary):
    _optimize_functions = _CalleeLibrary._optimize_functions

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # long, and it only unpacks the arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for callee in library._linking_libraries if isinstance(library, _CalleeLibrary) else ():
                self.add_linking_library(callee)

    def finalize(self) -> None:
        self._own = {f.name for f in self._final_module.functions if not f.is_declaration}
        super().finalize()

    def _optimize_final_module(self) -> None:
        """One round at level 1: Numba's two rounds, up to level 3, gain a few percent at most."""
        for function in self._final_module.functions:
            if not (function.is_declaration or function.name in self._own):
                function.linkage = binding.Linkage.internal  # so that it goes once inlined
        passes, builder = self._codegen._module_pass_manager(opt=1)
        passes.run(self._final_module, builder)


class _Pipeline(compiler.Compiler):
    def define_pipelines(self) -> Any:
        """Kernels have no closures or array expressions."""
        (pipeline,) = super().define_pipelines()
        unused = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites
        pipeline.passes = [step for step in pipeline.passes if step[0] not in unused]
        pipeline.finalize()
        return [pipeline]


class KernelPipeline(_Pipeline):
    """The `pipeline_class` of a function that Python calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # nearly all that the compiler makes lives on, so collections only cost time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class CalleePipeline(_Pipeline):
    """That of one that only kernels call. Numba would compile it anew for each caller's flags."""

    _done: ClassVar[dict[Any, Any]] = {}

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        key = function, state.args, state.flags.forceinline
        if key not in self._done:
            state.library = _CalleeLibrary(state.targetctx.codegen(), function.__qualname__)
            self._done[key] = super().compile_extra(function)
        return self._done[key]._replace(metadata={})
