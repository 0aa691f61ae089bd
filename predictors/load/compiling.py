"""Decorators for functions that only compiled code calls."""

from batchcast.workloads.compiled import Function, inner


def vectorised(function: Function) -> Function:
    """No fast-math flag that changes rounding: the weights must not depend on which CPU trained them."""
    return inner(function, fastmath={"nnan", "nsz"}, forceinline=True)
