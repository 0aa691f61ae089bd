"""Records and structs that Python and compiled code both use by field name.

A struct reaches compiled code as one pointer, and its arrays carry no reference counts. That keeps a call
from Python near 100 ns, which Numba's own containers exceed several times over.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import numba
import numpy as np
from numba.core import types
from numba.extending import typeof_impl

from batchcast.sim.lowering import FieldArray, StructType
from batchcast.workloads.compiled import Function, compiled

Item = TypeVar("Item", covariant=True)
Int32 = Annotated[int, np.int32]
Int8 = Annotated[int, np.int8]


class Array(Generic[Item]):
    """The annotation of a struct's field that is a NumPy array of numbers or records.

    Kernels index it as C does: unchecked, and a negative index doesn't count from the end.
    """

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> Item: ...
        @overload
        def __getitem__(self, index: str | slice | np.ndarray) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __len__(self) -> int: ...
        def __getattr__(self, name: str) -> Any: ...
        def __get__(self, owner: Any, kind: Any) -> "Array[Item]": ...
        def __set__(self, owner: Any, values: Any) -> None: ...


@cache
def dtype(hint: Any) -> np.dtype:
    """The NumPy type of a number, or of a record: a class with annotated fields."""
    if get_origin(hint) is Annotated:
        return np.dtype(get_args(hint)[1])
    if hint in (int, float, bool) or issubclass(hint, np.generic):
        return np.dtype(hint)
    fields = get_type_hints(hint, include_extras=True)
    return np.dtype([(name, dtype(field)) for name, field in fields.items()], align=True)


class Struct(ctypes.Structure):
    """Numbers and arrays. Subclasses annotate their fields and are decorated with `struct`."""

    _numba_type_: ClassVar[StructType]
    _arrays: ClassVar[dict[str, np.dtype]]

    def __init__(self, **values: Any) -> None:
        for name, value in (dict.fromkeys(self._arrays, ()) | values).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._arrays:
            value = np.ascontiguousarray(
                value if len(value) else np.zeros(0, self._arrays[name]), self._arrays[name]
            )
            setattr(self, f"_{name}", (ctypes.c_int64 * 2)(value.ctypes.data, len(value)))
        super().__setattr__(name, value)

    def resize(self, **lengths: int) -> None:
        """Lengthen arrays with zeros."""
        for name, length in lengths.items():
            old, new = getattr(self, name), np.zeros(length, self._arrays[name])
            new[: len(old)] = old
            setattr(self, name, new)

    def bind(self, function: Any, *rest: Any) -> Callable[..., Any]:
        """A kernel with this struct as its first argument, to call without Numba's type dispatch.

        The rest are further structs to bind, then the types (int, float) of the arguments that remain.
        """
        structs = [self, *(argument for argument in rest if isinstance(argument, Struct))]
        numbers = [numba.from_dtype(np.dtype(kind)) for kind in rest[len(structs) - 1 :]]
        return partial(function.compile((*(each._numba_type_ for each in structs), *numbers)), *structs)


typeof_impl.register(Struct)(lambda value, context: value._numba_type_)


def struct(cls: type[Item]) -> type[Item]:
    """Lay out a subclass of Struct from its annotations."""
    layout: Any = cls
    layout._arrays, fields, kinds = {}, [], {}
    for name, hint in cls.__annotations__.items():
        if get_origin(hint) is Array:
            layout._arrays[name] = dtype(get_args(hint)[0])
            kinds[name] = FieldArray(numba.from_dtype(layout._arrays[name]))
            fields.append((f"_{name}", ctypes.c_int64 * 2))
        else:
            kinds[name] = numba.from_dtype(dtype(hint))
            fields.append((name, np.ctypeslib.as_ctypes_type(dtype(hint))))
    layout._fields_ = fields
    offsets = [getattr(cls, name).offset for name, _ in fields]
    members = dict(zip(kinds, zip(kinds.values(), offsets, strict=True), strict=True))
    layout._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", members)
    return cls


def kernel(function: Function, inlined: bool = False) -> Function:
    """Compile a function over structs and records. It can't allocate."""
    dispatcher: Any = compiled(_nrt=False, forceinline=inlined)(function)
    resolve = dispatcher.get_call_template
    # Numba would compile it again for each integer width and each literal that a caller passes.
    dispatcher.get_call_template = lambda args, kwargs: resolve([_widen(arg) for arg in args], kwargs)
    return dispatcher


def inlined(function: Function) -> Function:
    """A kernel that is compiled into its callers: for the steps that are taken once for each node."""
    return kernel(function, inlined=True)


def _widen(kind: types.Type) -> types.Type:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
