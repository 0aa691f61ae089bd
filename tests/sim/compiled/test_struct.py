"""Structs and records behave alike in compiled and uncompiled kernels."""

import gc
import weakref

import numpy as np
import pytest

from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.compiled.struct import Array, Int8, Int32, Struct, struct
from batchcast.workloads.compiled import UNCOMPILED

only_uncompiled = pytest.mark.skipif(not UNCOMPILED, reason="compiled code doesn't check")


class Row:
    small: Int8
    size: float  # also the name of an attribute of NumPy's records
    narrow: Int32
    flag: bool
    bits: np.uint64


@struct
class Inner(Struct):
    count: int


@struct
class Outer(Struct):
    flag: bool
    time: float
    small: Int8
    rows: Array[Row]
    inner: Inner
    numbers: Array[Int32]


@kernel
def describe(outer: Outer) -> tuple:
    return outer.flag, outer.time, outer.small, len(outer.rows), outer.inner.count, len(outer.numbers)


def test_a_struct_starts_empty_and_kernels_see_what_python_sets():
    outer = Outer()
    assert describe(outer) == (False, 0.0, 0, 0, 0, 0)
    outer = Outer(flag=True, time=0.5, small=-3, inner=Inner(count=2**40), numbers=[1, 2])
    outer.resize(rows=3)
    gc.collect()
    assert describe(outer) == (True, 0.5, -3, 3, 2**40, 2)
    outer.inner = Inner(count=7)
    outer.numbers = ()
    assert describe(outer) == (True, 0.5, -3, 3, 7, 0)


@kernel
def fill(outer: Outer, number: int, time: float) -> None:
    outer.time = time
    outer.inner.count += number
    outer.numbers[1] = number
    row = outer.rows[1]
    row.small = -number
    row.size = number
    row.flag = number > 0


def test_python_sees_what_kernels_write():
    outer = Outer()
    outer.resize(rows=2, numbers=2)
    fill(outer, 5, 1.5)
    assert (outer.time, outer.inner.count, outer.numbers.tolist()) == (1.5, 5, [0, 5])
    assert outer.rows.tolist() == [(0, 0.0, 0, False, 0), (-5, 5.0, 0, True, 0)]


def test_resizing_keeps_the_items_and_never_shortens():
    outer = Outer(numbers=[4, 5])
    outer.resize(numbers=3)
    outer.resize(numbers=1)
    assert outer.numbers.tolist() == [4, 5, 0]


def test_a_bound_kernel_converts_its_numbers_and_sees_later_arrays():
    outer = Outer()
    bound = bind(fill, outer, int, float)
    outer.resize(rows=2, numbers=2)
    bound(np.int8(9), 2)
    assert (outer.time, outer.numbers[1]) == (2.0, 9)


@kernel
def copy_and_change(outer: Outer) -> None:
    first = outer.rows[0]
    outer.rows[1] = first
    first.narrow += 1


def test_reading_a_record_gives_the_original_and_storing_it_makes_a_copy():
    outer = Outer(rows=[(0, 0.0, 10, False, 0), (0, 0.0, 0, False, 0)])
    copy_and_change(outer)
    assert outer.rows["narrow"].tolist() == [11, 10]


@kernel
def grow(row: Row) -> None:
    row.size += 1


def test_a_record_that_python_passes_is_the_original():
    outer = Outer()
    outer.resize(rows=2)
    grow(outer.rows[1])
    assert outer.rows["size"].tolist() == [0, 1]


@inlined
def shifted(number: int) -> int:
    return number << 32


@kernel
def compute(outer: Outer) -> tuple:
    row = outer.rows[0]
    return row.small * row.small, shifted(row.narrow), outer.numbers[0] * outer.numbers[0], ~row.bits


def test_kernels_compute_with_64_bits():
    outer = Outer(rows=[(100, 0.0, -3, False, 1)], numbers=[2**30])
    assert compute(outer) == (10_000, -3 * 2**32, 2**60, 2**64 - 2)


@kernel
def number_at(outer: Outer, index: int) -> int:
    return outer.numbers[index]


def test_an_array_may_be_read_only():
    numbers = np.arange(3, dtype=np.int32)
    numbers.flags.writeable = False
    assert number_at(Outer(numbers=numbers), 2) == 2


def test_arrays_are_freed_with_their_struct_and_need_no_collector():
    outer = Outer(numbers=[1])
    number_at(outer, 0)
    numbers = weakref.ref(outer.numbers)
    del outer
    assert numbers() is None


@only_uncompiled
@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_out_of_bounds_is_an_error(index):
    with pytest.raises(IndexError, match=f"index {index} is outside an array of 2"):
        number_at(Outer(numbers=[1, 2]), index)


@kernel
def printed(outer: Outer) -> tuple:
    return repr(outer), repr(outer.rows[0])


@only_uncompiled
def test_structs_and_records_print_their_fields():
    assert printed(Outer(rows=[(1, 2.0, 3, True, 4)])) == (
        "Outer(flag=False, time=0.0, small=0, rows=<array of 1>, inner=<Inner>, numbers=<array of 0>)",
        "Row(small=1, size=2.0, narrow=3, flag=True, bits=4)",
    )
