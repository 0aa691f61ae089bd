"""A function over NumPy arrays does the same compiled and uncompiled."""

import math
from typing import NamedTuple

import numba
import numpy as np
import pytest

from batchcast.workloads._uncompiled import uncompiled

ROW = np.dtype([("size", "i4"), ("mean", "f4")])  # NumPy's own records have attributes of these names


class Table(NamedTuple):
    rows: np.ndarray


def describe(table, singles, divisor):
    row = table.rows[0]
    row.size += 1
    return row.size * row.size, row.mean * 0.1, singles[0] * divisor + 0.1, 1 / divisor, row.mean > 5


@pytest.mark.parametrize("decorate", [numba.njit(error_model="numpy"), uncompiled])
def test_records_arithmetic_and_results_are_those_of_numba(decorate):
    if decorate is not uncompiled and numba.config.DISABLE_JIT:
        pytest.skip("nothing is compiled")
    table = Table(np.array([(2**20 - 1, 3)], ROW))
    results = decorate(describe)(table, np.ones(1, np.float32), 0.0)
    assert results == (2**40, 3 * 0.1, 0.1, math.inf, False)
    assert [type(result) for result in results] == [int, float, float, float, bool]
    assert table.rows["size"][0] == 2**20
