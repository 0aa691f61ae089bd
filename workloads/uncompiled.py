"""What a Numba function over NumPy arrays needs in order to run under NUMBA_DISABLE_JIT=1."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """As in compiled code, records have their fields as attributes, and NumPy's errors give inf or NaN."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(_with_attributes, arguments))

    return call


def _with_attributes(argument: Any) -> Any:
    if isinstance(argument, np.ndarray) and argument.dtype.type is np.void:
        return argument.view(_record_type(argument.dtype))
    if isinstance(argument, tuple):
        make = getattr(argument, "_make", tuple)  # a named tuple keeps its kind
        return make(map(_with_attributes, argument))
    return argument


@cache
def _record_type(dtype: np.dtype) -> np.dtype:
    """`np.record` won't do: it gives its own `size` or `mean` in place of a field with that name."""
    fields = {name: _field(name, dtype[name]) for name in dtype.names or ()}
    return np.dtype((type("Record", (np.void,), fields), dtype))


def _field(name: str, dtype: np.dtype) -> property:
    """Numbers are read as 64 bits, to which Numba widens them when it computes with Python's numbers."""
    widen: Any = {"i": np.int64, "f": np.float64}.get(dtype.kind, lambda value: value)
    return property(lambda record: widen(record[name]), lambda record, value: record.__setitem__(name, value))
