"""Kernels: compiled functions over structs and records, which allocate nothing.

A kernel that Python calls is compiled into machine code and cached on disk, with all the kernels that it
calls built in. Those inner ones are only translated, never optimised on their own, which halves the time
of a first run. Under NUMBA_DISABLE_JIT=1 nothing is compiled: see _uncompiled.py.

Code that isn't cached yet runs uncompiled too, while allowance.py allows it. Both forms work on the same
memory, so each call from Python may take either. Machine code can reach any hook, so none runs while a hook
is without its own.
"""

import gc
import operator
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, cast

import numba
import numpy as np
from numba.core import types

from batchcast.sim.compiled._patches import (
    compile_for_one_width,
    is_on_disk,
    load_without_imports,
    patches_apply,
    without_machine_code,
)
from batchcast.sim.compiled._uncompiled import UncompiledKernel
from batchcast.sim.compiled.allowance import allowance
from batchcast.sim.compiled.struct import Struct
from batchcast.workloads.compiled import UNCOMPILED, Function, compiled, inner, note_source


class Kernel(UncompiledKernel):
    """A function that Python and other kernels can both call. With little work, it runs uncompiled."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        super().__init__(function)
        self._inline = inline
        self._cached: dict[tuple, bool] = {}  # by signature
        self._is_loaded = False
        note_source(function)

    def __call__(self, *arguments: Any) -> Any:
        if self._is_loaded and not _unlinked:
            return self.entry(*arguments)
        signature = tuple(map(numba.typeof, arguments))
        if _stays_uncompiled(self, signature):
            return self.run_uncompiled(*arguments)
        self.load(signature)
        return self.entry(*arguments)

    def run_uncompiled(self, *arguments: Any) -> Any:
        """Call the function as plain Python, and count the time."""
        started = time.thread_time()
        result = super().__call__(*arguments)
        allowance.spend(time.thread_time() - started)
        return result

    def load(self, signature: tuple) -> Callable[..., Any]:
        """The machine code for these types: from the cache, or else compiled now."""
        misses = self.entry.stats.cache_misses.total()
        code = self.entry.compile(signature)
        if self.entry.stats.cache_misses.total() > misses:
            _has_garbage.set()
        self._cached[signature] = self._is_loaded = True
        return code

    def is_missing(self, signature: tuple) -> bool:
        """Whether `load` would have to compile, where running uncompiled could spare that."""
        if not self._function.__module__.startswith("batchcast."):
            allowance.refuse()  # a user's kernel may need what only Numba can do
        if not (allowance.is_open and patches_apply()):
            return False
        if signature not in self._cached:
            self._cached[signature] = is_on_disk(self.entry, signature)
        return not self._cached[signature]

    def callees(self) -> Iterator["Kernel"]:
        """The kernels that this one names."""
        named = map(self._function.__globals__.get, self.__code__.co_names)
        return (each for each in named if isinstance(each, Kernel))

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
    return _Bound(function, structs, kinds)


def link(function: Kernel, signature: tuple, fill_in: Callable[[], None]) -> object:
    """Have `fill_in` load a hook before any machine code runs, as long as what this returns is kept."""
    if not function.is_missing(signature):
        fill_in()
        return None
    waiting = _Link(function, fill_in)
    with _lock:
        _unlinked.add(waiting)
        for bound in _direct:
            bound.choose_again()
        _direct.clear()
    return waiting


@dataclass(eq=False)
class _Link:
    """A hook that has no machine code yet."""

    function: Kernel
    fill_in: Callable[[], None]


class _Bound:
    """What `bind` returns. Its `__call__` is a slot, so that no Python stands before the machine code."""

    __slots__ = ("__call__", "__weakref__", "_function", "_kinds", "_signature", "_structs")
    __call__: Callable[..., Any]

    def __init__(self, function: Kernel, structs: list[Struct], kinds: tuple) -> None:
        self._function = function
        self._structs = structs
        self._kinds = kinds
        numbers = [numba.from_dtype(np.dtype(kind)) for kind in kinds]
        self._signature = (*(each._numba_type_ for each in structs), *numbers)
        self.choose_again()

    def choose_again(self) -> None:
        """Have the next call choose between the two forms."""
        myself: Any = weakref.proxy(self)  # a cycle would keep the arrays alive
        self.__call__ = partial(_Bound._choose, myself)

    def _choose(self, *numbers: Any) -> Any:
        if _stays_uncompiled(self._function, self._signature):
            return self._function.run_uncompiled(*self._structs, *map(operator.call, self._kinds, numbers))
        self._go_direct()
        return self.__call__(*numbers)

    def _go_direct(self) -> None:
        with _lock:
            self.__call__ = partial(self._function.load(self._signature), *self._structs)
            _direct.add(self)


_unlinked: weakref.WeakSet[_Link] = weakref.WeakSet()
_direct: weakref.WeakSet[_Bound] = weakref.WeakSet()  # those that call machine code without asking
_lock = threading.RLock()  # over both
_has_garbage = threading.Event()  # of the compiler's


def collect_after_compiling() -> None:
    """The compiler leaves garbage that holds its callers' frames, and so a run's arrays."""
    if _has_garbage.is_set():
        _has_garbage.clear()
        gc.collect()


def _stays_uncompiled(function: Kernel, signature: tuple) -> bool:
    """Whether a call from Python runs uncompiled. If not, every hook has its machine code afterwards."""
    with _lock:
        missing = {waiting.function for waiting in _unlinked}
        if function.is_missing(signature):
            missing.add(function)
        if not missing:
            return False
        if allowance.covers(_count_with_callees(frozenset(missing))):
            return True
        for waiting in list(_unlinked):
            waiting.fill_in()
            _unlinked.discard(waiting)
        allowance.settle()
        return False


@cache
def _count_with_callees(functions: frozenset[Kernel]) -> int:
    """How many kernels it takes to compile these."""
    more = functions.union(*(function.callees() for function in functions))
    return len(more) if more == functions else _count_with_callees(more)
