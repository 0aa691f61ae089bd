"""Make Numba stop short of machine code for a function that only other compiled functions call.

Numba optimises each function together with all that it calls, and generates code for it. For functions that
call each other ten deep, most of that work is done ten times and thrown away nine.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class InnerCompiler(Compiler):
    """The `pipeline_class` of such a function."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _UnoptimisedLibrary(target.codegen(), "inner"), *rest)


class _UnoptimisedLibrary(JITCodeLibrary):
    """Holds a function's LLVM code, to be linked into its callers."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return _WithoutEnvironments(self._codegen)


class _WithoutEnvironments:
    """Numba's code generator, without the step that would write into machine code."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass
