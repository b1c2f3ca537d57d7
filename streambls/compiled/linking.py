"""Compiling a kernel with no more work than it needs.

numba optimises each function and makes machine code of it, and does both again inside each of its callers.
Ours are optimised once, when they have all been linked into the kernel that Python calls.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, typed_passes
from numba.core.targetconfig import ConfigStack

from streambls.compiled.lowering import Lowering, Remembering

# Kernels have no closures and no array expressions.
_NEEDLESS = {"inline_closure_likes", "nopython_rewrites"}
_MOST_BLOCKS = 150
_signatures: dict[Any, Any] = {}


def is_within_kernel() -> bool:
    return isinstance(ConfigStack().top_or_none(), _Flags)


class _Flags(compiler.Flags):  # type: ignore[misc]
    """numba looks up its flags dozens of times for each subscript, and its own are slow to compare."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: Any) -> bool:
        return bool(self._values == other._values)


class _Whole(codegen.JITCodeLibrary):  # type: ignore[misc]
    def finalize(self) -> None:
        # The linker drops a function that nothing calls yet, so each comes after all of its callers.
        self._linking_libraries = [*reversed(_callees(self, {}))]
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        """Only tidy each up, so that there is less to link."""
        for function in module.functions:
            # Code that unpacks a whole state from Python is long, and seldom runs.
            if function.name.startswith("_ZN7cpython") and len([*function.blocks]) > _MOST_BLOCKS:
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        # A shared callee could be swapped for another kernel's copy, which may round differently.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Unfinished(_Whole):
    def finalize(self) -> None:
        self._finalized = True


def _callees(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Each after its own."""
    for callee in library._linking_libraries:
        if callee not in found:
            (_callees(callee, found) if isinstance(callee, _Unfinished) else found)[callee] = None
    return found


class Entry(compiler.Compiler):  # type: ignore[misc]
    library_class: Any = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        if not is_within_kernel():
            _signatures.clear()  # Other code may have compiled since, and chosen built-ins by its own flags.
        self.state.typingctx = Remembering(self.state.typingctx, _signatures)
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (Lowering if step is typed_passes.NativeLowering else step, name)
            for step, name in pipeline.passes
            if step._name not in _NEEDLESS
        ]
        pipeline.finalize()
        return [pipeline]


class LinkOnly(Entry):
    library_class = _Unfinished

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # numba finds a callee by its entry point, which may be any built-in that is unique. None calls it.
        entry_point = [None].count
        self.state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
