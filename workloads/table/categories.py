"""Work that depends only on a column's distinct values, and that many conditions or replays ask for."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import pandas as pd

Answer = TypeVar("Answer")


def once_per_index(function: Callable[[pd.Index], Answer]) -> Callable[[pd.Index], Answer]:
    """Keep a function's answer for as long as its index lives, so the answer must not hold the index.

    An index can't change, and the copies and slices of a column share that of their categories.
    """
    answers: dict[int, Answer] = {}

    @wraps(function)
    def remembering(index: pd.Index) -> Answer:
        if id(index) not in answers:
            answers[id(index)] = function(index)
            weakref.finalize(index, answers.pop, id(index), None)
        return answers[id(index)]

    return remembering
