"""Machine operations that Numba has no Python spelling for."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that isn't zero."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


def _move(_: Any, array: Any, target: Any, source: Any, count: Any) -> Any:
    """array[target : target + count] = array[source : source + count], as one memmove."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = context.make_array(array)(context, builder, args[0])
        target, source = (builder.gep(items.data, [index]) for index in args[1:3])
        cgutils.raw_memmove(builder, target, source, args[3], items.itemsize)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, types.intp), generate


lowest_bit: Any = intrinsic(_lowest_bit)
move: Any = intrinsic(_move)
