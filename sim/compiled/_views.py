"""How uncompiled kernels see structs, arrays and records: the same memory, with compiled code's arithmetic.

NumPy's own items won't do. Numba widens every signed integer to 64 bits before it computes, while NumPy would
overflow at 8 or 32. So views give Python's numbers. Only words of bits stay `np.uint64`, which `~` and `<<`
keep within 64 bits.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np


class RecordView(ctypes.Structure):
    """A record or a struct. Like compiled code, it reads and writes the original, and is not a copy."""

    __slots__ = ()
    _names: tuple[str, ...]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in self._names)
        return f"{type(self).__name__}({fields})"


class ArrayView:
    """An array that refuses an index out of bounds, where compiled code would use another's memory."""

    __slots__ = ("_items", "_length", "values")

    def __init__(self, values: np.ndarray, record_name: str = "Record") -> None:
        self.values = values
        self._length = len(values)
        self._items: Any = values
        if values.dtype != np.uint64 and values.flags.c_contiguous:
            item = _c_type(values.dtype, record_name)
            self._items = ctypes.cast(values.ctypes.data, ctypes.POINTER(item))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ArrayView(self.values[index])
        if 0 <= index < self._length:
            return self._items[index]
        raise self._out_of_bounds(index)

    def __setitem__(self, index: int, value: Any) -> None:
        if not 0 <= index < self._length:
            raise self._out_of_bounds(index)
        self._items[index] = value

    def __repr__(self) -> str:
        return repr(self.values)

    def _out_of_bounds(self, index: int) -> IndexError:
        return IndexError(f"index {index} is outside an array of {self._length}")


def view_type(name: str, fields: list[tuple[str, Any]], names: tuple[str, ...]) -> Any:
    """A kind of RecordView with these ctypes fields. It prints the attributes with these names."""
    members: dict[str, Any] = {"_fields_": [], "_names": names}
    for field, kind in fields:
        if kind is ctypes.c_uint64:
            members["_fields_"].append((f"_{field}", kind))
            members[field] = _word(f"_{field}")
        else:
            members["_fields_"].append((field, kind))
    return type(name, (RecordView,), members)


@cache
def _c_type(dtype: np.dtype, record_name: str) -> Any:
    if dtype.names is None:
        return np.ctypeslib.as_ctypes_type(dtype)
    return view_type(record_name, [(name, _c_type(dtype[name], name)) for name in dtype.names], dtype.names)


def _word(field: str) -> property:
    """Give a field's value as a `np.uint64`."""
    return property(
        lambda record: np.uint64(getattr(record, field)), lambda record, bits: setattr(record, field, bits)
    )


def _brief(value: Any) -> str:
    if isinstance(value, ArrayView):
        return f"<array of {len(value)}>"
    if isinstance(value, RecordView):
        return f"<{type(value).__name__}>"
    return str(value)
