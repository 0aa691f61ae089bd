"""A mapping of bounded size, so that a predictor's memory doesn't grow with the log."""

from collections import OrderedDict
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Latest(OrderedDict[Key, Value]):
    """Holds the `most` entries that were put last, oldest first."""

    def __init__(self, most: int = 200_000) -> None:
        super().__init__()
        self.most = most

    def put(self, key: Key, value: Value) -> Value:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self.most:
            self.popitem(last=False)
        return value
