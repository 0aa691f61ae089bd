"""The latest rows of a growing table, which predictors may read but not change."""

import numpy as np


class Window:
    """Keeps the last `length` rows side by side in memory, so that showing them takes no copy."""

    def __init__(self, length: int, shape: tuple[int, ...] = (), dtype: type = float) -> None:
        self._length = length
        self._table: np.ndarray = np.empty((2 * length, *shape), dtype)
        self._shown = read_only(self._table)
        self._end = 0

    def new_row(self) -> np.ndarray:
        """Append a row, and return it for the caller to fill."""
        if self._end == len(self._table):
            self._table[: self._length] = self._table[self._length :]
            self._end = self._length
        self._end += 1
        return self._table[self._end - 1, ...]

    def rows(self) -> np.ndarray:
        """The rows that are kept, oldest first."""
        return self._shown[max(self._end - self._length, 0) : self._end]


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that refuses writes."""
    view = array.view()
    view.flags.writeable = False
    return view
