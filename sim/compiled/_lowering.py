"""Teach Numba to read and write the fields of a Struct."""

import operator
from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

_ADDRESS_BYTES = 8  # a struct holds an array as its address, and then its length


class StructType(types.Type):
    """How Numba sees a struct: a pointer, with each member's type and offset."""

    def __init__(self, name: str, members: dict[str, tuple[Any, int]]) -> None:
        super().__init__(name)
        self.members = members


class FieldArray(types.Array):
    """A struct's array. It has no negative indexes: testing for them took a third of the instructions."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 1, "C", name=f"field({dtype})")

    @property
    def key(self) -> Any:
        return self.name


register_model(StructType)(models.OpaqueModel)
register_model(FieldArray)(models.ArrayModel)


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:  # type: ignore[override]
        return kind.members[name][0] if name in kind.members else None


@unbox(StructType)
def _unbox(kind: StructType, value: Any, c: Any) -> NativeValue:
    buffer = c.pyapi.alloca_buffer()
    c.pyapi.get_buffer(value, buffer)
    pointer = c.builder.load(c.builder.bitcast(buffer, cgutils.voidptr_t.as_pointer()))
    c.pyapi.release_buffer(buffer)
    return NativeValue(pointer)


def _member(context: Any, builder: Any, pointer: Any, kind: types.Type, offset: int) -> Any:
    return builder.bitcast(cgutils.gep(builder, pointer, offset), context.get_data_type(kind).as_pointer())


def _load_constant(context: Any, builder: Any, pointer: Any, kind: types.Type, offset: int) -> Any:
    """Only Python can replace an array or an inner struct, so LLVM needn't read its address twice."""
    value = builder.load(_member(context, builder, pointer, kind, offset))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: StructType, pointer: Any, name: str) -> Any:
    member, offset = kind.members[name]
    if isinstance(member, StructType):
        return _load_constant(context, builder, pointer, types.voidptr, offset)
    if not isinstance(member, types.Array):
        return context.unpack_value(builder, member, _member(context, builder, pointer, member, offset))
    array = context.make_array(member)(context, builder)
    data = _load_constant(context, builder, pointer, types.voidptr, offset)
    length = _load_constant(context, builder, pointer, types.intp, offset + _ADDRESS_BYTES)
    size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(member.dtype)))
    data = builder.bitcast(data, array.data.type)
    context.populate_array(array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    member, offset = signature.args[0].members[name]
    value = context.cast(builder, args[1], signature.args[1], member)
    context.pack_value(builder, member, value, _member(context, builder, args[0], member, offset))


def _item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of an item, where the first two arguments are its array and its index."""
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:  # NUMBA_BOUNDSCHECK=1, for finding faults
        cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [index])


@lower_builtin(operator.getitem, FieldArray, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.unpack_value(builder, signature.args[0].dtype, _item(context, builder, signature, args))


@lower_builtin(operator.setitem, FieldArray, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, item = signature.args[0].dtype, _item(context, builder, signature, args)
    value = context.cast(builder, args[2], signature.args[2], kind)
    if isinstance(kind, types.Record):  # Numba's own copy goes partly byte by byte
        cgutils.raw_memmove(builder, item, value, context.get_constant(types.intp, 1), kind.size)
    else:
        context.pack_value(builder, kind, value, item)
    return context.get_dummy_value()
