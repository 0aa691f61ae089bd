"""What a Numba function over NumPy arrays needs in order to run under NUMBA_DISABLE_JIT=1."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

import numpy as np

_is_inside = ContextVar("is_inside", default=False)  # of such a function


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Convert what Python passes and gets back, as Numba does. Errors of arithmetic give inf or NaN."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if _is_inside.get():
            return function(*arguments)
        outside = _is_inside.set(True)
        try:
            with np.errstate(all="ignore"):
                return _for_python(function(*map(_from_python, arguments)))
        finally:
            _is_inside.reset(outside)

    return call


def _from_python(argument: Any) -> Any:
    """Records get their fields as attributes. A float becomes NumPy's, which may be divided by zero."""
    if isinstance(argument, np.ndarray) and argument.dtype.type is np.void:
        return argument.view(_record_type(argument.dtype))
    if isinstance(argument, tuple):
        make = getattr(argument, "_make", tuple)  # a named tuple keeps its kind
        return make(map(_from_python, argument))
    if isinstance(argument, float):
        return np.float64(argument)
    return argument


def _for_python(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_for_python, result))
    if isinstance(result, np.number | np.bool_):
        return result.item()
    return result


@cache
def _record_type(dtype: np.dtype) -> np.dtype:
    """`np.record` won't do: it gives its own `size` or `mean` in place of a field with that name."""
    fields = {name: _field(name, dtype[name]) for name in dtype.names or ()}
    return np.dtype((type("Record", (np.void,), fields), dtype))


def _field(name: str, dtype: np.dtype) -> property:
    """Numbers are read as 64 bits, to which Numba widens them when it computes with Python's numbers."""
    widen: Any = {"i": np.int64, "f": np.float64}.get(dtype.kind, lambda value: value)
    return property(lambda record: widen(record[name]), lambda record, value: record.__setitem__(name, value))
