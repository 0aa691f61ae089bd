"""Uncompiled kernels: the same functions, run by Python on views of the same memory."""

import threading
from collections.abc import Callable
from functools import cached_property, update_wrapper
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from batchcast.sim.compiled._views import ArrayView
from batchcast.sim.compiled.struct import Struct

_globals: dict[int, dict[str, Any]] = {}  # as kernels see them, by the id of their module's own
_globals_lock = threading.RLock()  # no other thread may see them half made


class UncompiledKernel:
    """Converts what Python passes and gets back, as Numba does. Among themselves, kernels call directly."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__code__ = function.__code__  # for pdb's `break NAME`
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        result = self.direct(*map(_as_kernels_see, arguments))
        kind = self._function.__annotations__.get("return")
        return kind(result) if kind in (int, float, bool) else result

    @cached_property
    def direct(self) -> Callable[..., Any]:
        """The function as other kernels call it, so that a debugger steps straight from one into the next."""
        function = self._function
        names = _globals_for_kernels(function.__globals__)
        return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def _globals_for_kernels(module: dict[str, Any]) -> dict[str, Any]:
    """A module's globals, with each kernel in its direct form. As in Numba, they are fixed at first use."""
    with _globals_lock:
        if id(module) not in _globals:
            names = _globals[id(module)] = dict(module)
            names.update({name: _direct_form(value) for name, value in module.items()})
        return _globals[id(module)]


def _direct_form(value: Any) -> Any:
    if isinstance(value, UncompiledKernel):
        return value.direct
    if isinstance(value, ModuleType):
        is_ours = value.__name__.startswith("batchcast.")
        return SimpleNamespace(**_globals_for_kernels(vars(value))) if is_ours else value
    return getattr(value, "plain_python", value)  # of an intrinsic


def _as_kernels_see(argument: Any) -> Any:
    if isinstance(argument, Struct):
        return argument._view
    if isinstance(argument, np.ndarray) and argument.ndim == 1:
        return ArrayView(argument)
    if isinstance(argument, np.void):  # a record, which stays where it is
        return ArrayView(np.frombuffer(argument.data, argument.dtype))[0]
    if isinstance(argument, np.signedinteger | np.floating | np.bool_):
        return argument.item()
    return argument
