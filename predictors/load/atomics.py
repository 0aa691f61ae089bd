"""Atomic operations on a counter in shared memory (the first item of an int64 array), for compiled code."""

from typing import Any

from numba import extending, types

intrinsic: Any = extending.intrinsic  # its stubs keep the first parameter, which callers don't pass


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


@intrinsic
def read(_: Any, counter: Any) -> Any:
    """The counter's value. Whatever was written before it took that value is visible too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "seq_cst", 8)

    return types.int64(counter), generate


@intrinsic
def add(_: Any, counter: Any, amount: Any) -> Any:
    """Add to the counter, and return its new value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.add(builder.atomic_rmw("add", address, arguments[1], "seq_cst"), arguments[1])

    return types.int64(counter, types.int64), generate


@intrinsic
def replace(_: Any, counter: Any, expected: Any, new: Any) -> Any:
    """Set the counter if it still has the expected value, and say whether it had."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "seq_cst"), 1)

    return types.boolean(counter, types.int64, types.int64), generate
