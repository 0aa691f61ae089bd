"""Atomic operations on a counter in shared memory (the first item of an int64 array), for compiled code."""

import multiprocessing
from typing import Any

import numpy as np
from numba import types

from batchcast.workloads.compiled import UNCOMPILED, intrinsic

_lock: Any = multiprocessing.Lock() if UNCOMPILED else None  # forked processes inherit it


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


def _read(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "seq_cst", 8)

    return types.int64(counter), generate


@intrinsic(_read)
def read(counter: np.ndarray) -> int:
    """The counter's value. Whatever was written before it took that value is visible too."""
    with _lock:
        return int(counter[0])


def _add(_: Any, counter: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.add(builder.atomic_rmw("add", address, arguments[1], "seq_cst"), arguments[1])

    return types.int64(counter, types.int64), generate


@intrinsic(_add)
def add(counter: np.ndarray, amount: int) -> int:
    """Add to the counter, and return its new value."""
    with _lock:
        counter[0] += amount
        return int(counter[0])


def _replace(_: Any, counter: Any, expected: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "seq_cst"), 1)

    return types.boolean(counter, types.int64, types.int64), generate


@intrinsic(_replace)
def replace(counter: np.ndarray, expected: int, new: int) -> bool:
    """Set the counter if it still has the expected value, and say whether it had."""
    with _lock:
        if counter[0] != expected:
            return False
        counter[0] = new
        return True
