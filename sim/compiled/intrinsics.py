"""Machine operations that Numba has no Python spelling for, each with its meaning in plain Python."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.errors import TypingError

from batchcast.sim.compiled._lowering import StructType
from batchcast.workloads.compiled import intrinsic

_uncompiled_hooks: WeakValueDictionary[int, Callable[..., int]] = WeakValueDictionary()


def _lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic(_lowest_bit)
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a word that isn't zero."""
    bits = int(word)
    return (bits & -bits).bit_length() - 1


def _leading_zeros(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctlz(args[0], cgutils.true_bit)


@intrinsic(_leading_zeros)
def leading_zeros(word: Any) -> int:
    """How many bits lie above the highest set bit of a word that isn't zero."""
    return 64 - int(word).bit_length()


def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic(_count_bits)
def count_bits(word: Any) -> int:
    """How many bits of a word are set."""
    return int(word).bit_count()


def _two_to_the(_: Any, exponent: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.exp2", [ir.DoubleType()]), args)

    return types.float64(types.float64), generate


@intrinsic(_two_to_the)
def two_to_the(exponent: float) -> float:
    """LLVM makes this of `2.0 ** exponent`, and Python doesn't, so that could differ in the last bit."""
    return math.exp2(exponent)


def _is_uncompiled(_: Any) -> Any:
    return types.boolean(), lambda *_: cgutils.false_bit


@intrinsic(_is_uncompiled)
def is_uncompiled() -> bool:
    """Whether the kernel that asks is running as plain Python."""
    return True


def _move(_: Any, array: Any, target: Any, source: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = context.make_array(array)(context, builder, args[0])
        target, source = (builder.gep(items.data, [index]) for index in args[1:3])
        cgutils.raw_memmove(builder, target, source, args[3], items.itemsize)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, types.intp), generate


@intrinsic(_move)
def move(array: Any, target: int, source: int, count: int) -> None:
    """Copy so many items within an array. The two stretches may overlap."""
    if min(target, source, count) < 0 or max(target, source) + count > len(array):
        raise IndexError(f"can't move {count} items from {source} to {target} in an array of {len(array)}")
    array.values[target : target + count] = array.values[source : source + count]


def _call_address(_: Any, address: Any, struct: Any, context: Any, arguments: Any, stand_in: Any) -> Any:
    kinds = [types.int64 if isinstance(kind, types.Integer) else kind for kind in arguments]
    if not all(kind == types.int64 or isinstance(kind, StructType) for kind in kinds):
        raise TypingError(f"a hook takes only ints and structs, not {arguments}")

    def generate(target: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [args[1], builder.inttoptr(args[2], cgutils.voidptr_t)]
        for position, kind in enumerate(kinds):
            value = builder.extract_value(args[3], position)
            values.append(target.cast(builder, value, arguments[position], kind))
        function = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.int64(types.int64, struct, types.int64, arguments, types.int64), generate


@intrinsic(_call_address)
def call_address(address: int, struct: Any, context: int, arguments: tuple, stand_in: int) -> int:
    """Call the C function at an address with a struct, the address of another, and more ints or structs.

    Uncompiled, call the Python function that stands in for it.
    """
    return _uncompiled_hooks[stand_in](struct, *arguments)


def _number_of(hook: Callable[..., int]) -> int:
    """The number by which `call_address` finds a stand-in that knows its context, as long as that lives."""
    _uncompiled_hooks[id(hook)] = hook
    return id(hook)
