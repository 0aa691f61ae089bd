"""Kernels: compiled functions over structs and records, which allocate nothing.

A kernel that Python calls is compiled into machine code and cached on disk, with all the kernels that it
calls built in. Those inner ones are only translated, never optimised on their own, which halves the time
of a first run. Under NUMBA_DISABLE_JIT=1 nothing is compiled: see _uncompiled.py.
"""

import operator
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any, cast

import numba
import numpy as np
from numba.core import types

from batchcast.sim.compiled._patches import (
    compile_for_one_width,
    load_without_imports,
    patches_apply,
    without_machine_code,
)
from batchcast.sim.compiled._uncompiled import UncompiledKernel
from batchcast.sim.compiled.struct import Struct
from batchcast.workloads.compiled import UNCOMPILED, Function, compiled, inner, note_source


class Kernel:
    """A function that Python and other kernels can both call. Nothing is compiled until one does."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        self._function = function
        self._inline = inline
        update_wrapper(self, function)
        note_source(function)

    def __call__(self, *arguments: Any) -> Any:
        return self.entry(*arguments)

    @cached_property
    def entry(self) -> Any:
        """The Numba function behind calls from Python and from hooks."""
        entry: Any = compiled(_nrt=False, no_cfunc_wrapper=False, no_rewrites=True)(self._function)
        if patches_apply():
            load_without_imports(entry)
        return entry

    @cached_property
    def _inner(self) -> Any:
        """The Numba function behind calls from other kernels."""
        options = {"forceinline": self._inline, "no_rewrites": True}
        if not patches_apply():
            return inner(self._function, **options)
        patched = inner(self._function, **options, **without_machine_code())
        compile_for_one_width(patched)
        return patched

    @property
    def _numba_type_(self) -> types.Type:
        return types.Dispatcher(self._inner)


def kernel(function: Function) -> Function:
    """Make a function a kernel."""
    return cast(Function, UncompiledKernel(function) if UNCOMPILED else Kernel(function, inline=False))


def inlined(function: Function) -> Function:
    """A kernel that is always copied into its callers: for small steps that are taken very often."""
    return cast(Function, UncompiledKernel(function) if UNCOMPILED else Kernel(function, inline=True))


def bind(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel with its leading structs filled in, to call without Numba's search for the right types.

    The structs are followed by the types (int, float, bool) of the arguments that remain.
    """
    structs = [argument for argument in arguments if isinstance(argument, Struct)]
    kinds = arguments[len(structs) :]
    if UNCOMPILED:
        return lambda *numbers: function(*structs, *map(operator.call, kinds, numbers))
    numbers = [numba.from_dtype(np.dtype(kind)) for kind in kinds]
    signature = (*(each._numba_type_ for each in structs), *numbers)
    return partial(function.entry.compile(signature), *structs)
