"""Tables as plain arrays, for work that every run does.

Each step on a DataFrame takes about a millisecond however few its rows, which adds up over hundreds.
"""

from typing import Any

import numpy as np
import pandas as pd

Columns = dict[str, Any]  # NumPy or pandas arrays of one length, by name


def take(columns: Columns, rows: np.ndarray) -> Columns:
    """Some rows, chosen by their numbers or by a mask."""
    return {name: column[rows] for name, column in columns.items()}


class Groups:
    """The rows that have the same keys. Groups are numbered in the keys' order, a missing key last."""

    def __init__(self, *keys: Any) -> None:
        numbers = np.zeros(len(keys[0]), np.int64)
        for key in keys:
            if numbers.max(initial=0) > np.iinfo(np.int32).max:  # one more key could overflow them
                numbers, _ = pd.factorize(numbers, sort=True)
            codes, values = pd.factorize(key, sort=True, use_na_sentinel=False)
            numbers = numbers * len(values) + codes
        self.of_row, _ = pd.factorize(numbers, sort=True)
        self.sizes = np.bincount(self.of_row)
        self.first_rows = np.full(len(self.sizes), len(self.of_row))
        np.minimum.at(self.first_rows, self.of_row, np.arange(len(self.of_row)))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Each group's total, without the values that are NaN."""
        return np.bincount(self.of_row, np.where(np.isnan(values), 0, values)).astype(float)

    def count(self, numbers: np.ndarray) -> np.ndarray:
        """Each group's total of whole numbers, or of the flags that are set."""
        return np.bincount(self.of_row, numbers).astype(np.int64)

    def max(self, values: np.ndarray) -> np.ndarray:
        """Each group's largest value that isn't NaN, if it has one."""
        most = values[self.first_rows]
        np.fmax.at(most, self.of_row, values)
        return most

    def any(self, flags: np.ndarray) -> np.ndarray:
        """Whether any of each group's flags is set."""
        return self.count(flags) > 0
