"""Records and structs that Python and compiled code both use by field name.

A struct reaches compiled code as one pointer, and its arrays carry no reference counts. That keeps a call
from Python near 100 ns, which Numba's own containers exceed several times over.
"""

import ctypes
from functools import cache, cached_property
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
from numba.extending import typeof_impl

from batchcast.sim.compiled._lowering import FieldArray, StructType
from batchcast.sim.compiled._views import ArrayView, view_type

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
    """Numbers, arrays and other structs. Subclasses annotate their fields and are decorated with `struct`.

    Numbers start at zero, arrays empty, and inner structs as new ones of their kind.
    """

    _numba_type_: ClassVar[StructType]
    _arrays: ClassVar[dict[str, np.dtype]]
    _structs: ClassVar[dict[str, type["Struct"]]]

    def __init__(self, **values: Any) -> None:
        for name, item in self._arrays.items():
            vars(self)[name] = np.empty(0, item)
        for name, kind in self._structs.items():
            if name not in values:
                setattr(self, name, kind())
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        """Python keeps the array or struct alive, and compiled code gets its address."""
        if name in self._arrays:
            item = self._arrays[name]
            value = np.ascontiguousarray(value, item) if len(value) else np.empty(0, item)
            super().__setattr__(f"_{name}", (value.__array_interface__["data"][0], len(value)))
        elif name in self._structs:
            super().__setattr__(f"_{name}", ctypes.addressof(value))
        super().__setattr__(name, value)
        if "_view" in self.__dict__:
            self._show(self._view, name)

    def resize(self, **lengths: int) -> None:
        """Lengthen arrays with zeros. The system gives no memory to a part that is never written."""
        for name, length in lengths.items():
            old = getattr(self, name)
            if length > len(old):
                new = np.zeros(length, self._arrays[name])
                new[: len(old)] = old
                setattr(self, name, new)

    @cached_property
    def _view(self) -> Any:
        """The struct as uncompiled kernels see it."""
        view = _view_type(type(self)).from_address(ctypes.addressof(self))
        for name in (*self._arrays, *self._structs):
            self._show(view, name)
        return view

    def _show(self, view: Any, name: str) -> None:
        """Give the view an array or an inner struct. Numbers it shares already."""
        if name in self._arrays:
            (record,) = get_args(type(self).__annotations__[name])
            setattr(view, name, ArrayView(getattr(self, name), record.__name__))
        elif name in self._structs:
            setattr(view, name, getattr(self, name)._view)


@cache
def _view_type(cls: Any) -> Any:
    return view_type(cls.__name__, cls._fields_, tuple(cls._numba_type_.members))


typeof_impl.register(Struct)(lambda value, context: value._numba_type_)


def struct(cls: type[Item]) -> type[Item]:
    """Lay out a subclass of Struct from its annotations."""
    layout: Any = cls
    layout._arrays = {}
    layout._structs = {}
    fields: list[tuple[str, Any]] = []
    kinds: dict[str, Any] = {}
    for name, hint in cls.__annotations__.items():
        if get_origin(hint) is Array:
            layout._arrays[name] = dtype(get_args(hint)[0])
            kinds[name] = FieldArray(numba.from_dtype(layout._arrays[name]))
            fields.append((f"_{name}", ctypes.c_int64 * 2))
        elif isinstance(hint, type) and issubclass(hint, Struct):
            layout._structs[name] = hint
            kinds[name] = hint._numba_type_
            fields.append((f"_{name}", ctypes.c_int64))
        else:
            kinds[name] = numba.from_dtype(dtype(hint))
            fields.append((name, np.ctypeslib.as_ctypes_type(dtype(hint))))
    layout._fields_ = fields
    offsets = [getattr(cls, name).offset for name, _ in fields]
    members = dict(zip(kinds, zip(kinds.values(), offsets, strict=True), strict=True))
    layout._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", members)
    return cls
