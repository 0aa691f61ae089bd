"""The paper's weekly-parallel training, as a job board in shared memory.

A day depends only on the same weekday a week before, so a week's seven days train side by side from the same
weights. Any process may claim the next day, and whoever finishes the week merges it and opens the next.
The result does not depend on who trained what, and a process that is slow to start holds nobody up.
"""

import math
import mmap
from typing import NamedTuple

import numpy as np

from batchcast.predictors.load._atomics import add, read, replace
from batchcast.predictors.load.cell import GATES, _Step, _train_day
from batchcast.workloads.compiled import compiled, inner

WEEK_DAYS = 7
PATIENCE = 500_000  # looks at the board before a waiting process gives up its core
EPOCH = np.dtype(
    [("first", "i8"), ("end", "i8"), ("rate", "f4"), ("task", "i8"), ("average", "?")], align=True
)


class Board(NamedTuple):
    """Everything that the training processes share. The counters count days, and never go back."""

    opened: np.ndarray
    claimed: np.ndarray
    finished: np.ndarray
    merged: np.ndarray
    epoch: np.ndarray
    weights: np.ndarray
    day_weights: np.ndarray  # by weekday, as are the next two
    day_errors: np.ndarray
    hidden: np.ndarray
    inputs: np.ndarray  # by day, slot and series, as are the targets
    targets: np.ndarray


def _new_board(weights: np.ndarray, days: int, inputs: np.ndarray, targets: np.ndarray) -> Board:
    """A board with room for so many days, each shaped like those of `inputs` and `targets`."""
    hidden = weights.shape[1] // GATES
    return Board(
        opened=_shared(np.int64, 1),
        claimed=_shared(np.int64, 1),
        finished=_shared(np.int64, 1),
        merged=_shared(np.int64, 1),
        epoch=_shared(EPOCH, 1),
        weights=_shared(np.float32, *weights.shape),
        day_weights=_shared(np.float32, WEEK_DAYS, *weights.shape),
        day_errors=_shared(np.float64, WEEK_DAYS),
        hidden=_shared(np.float32, WEEK_DAYS, *inputs.shape[1:3], hidden),
        inputs=_shared(np.float32, days, *inputs.shape[1:]),
        targets=_shared(np.float32, days, *targets.shape[1:]),
    )


def _shared(dtype: np.dtype | type, *shape: int) -> np.ndarray:
    """Zeros that forked processes share. The memory has no name, so it can't outlive them."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


@compiled(_nrt=False)
def _open_week(board: Board) -> None:
    """Let the next seven days be claimed."""
    add(board.opened, WEEK_DAYS)


@compiled(_nrt=False)
def _work(board: Board, steps: tuple[_Step, _Step]) -> bool:
    """Train days until the epoch is done (True), or until another process keeps this one waiting (False)."""
    epoch = board.epoch[0]
    looks = 0
    while read(board.merged) < epoch["end"]:
        day = read(board.claimed)
        if day < read(board.opened) and replace(board.claimed, day, day + 1):
            looks = 0
            weekday = day % WEEK_DAYS
            row = day - epoch["first"]
            weights = board.day_weights[weekday]
            hidden = board.hidden[weekday]
            _copy(board.weights, weights)
            board.day_errors[weekday] = _train_day(
                weights, board.inputs[row], board.targets[row], hidden, steps, epoch["rate"], epoch["task"]
            )
            if add(board.finished, 1) % WEEK_DAYS == 0:
                _merge(board, epoch["average"])
                end = epoch["end"]
                if add(board.merged, WEEK_DAYS) < end:
                    _open_week(board)
        elif (looks := looks + 1) > PATIENCE:
            return False
    return True


@inner
def _merge(board: Board, average: bool) -> None:
    """Take the mean of the days' weights or, as in the paper's algorithm 1, those with the least error."""
    if not average:
        best = 0
        for weekday in range(WEEK_DAYS):
            if board.day_errors[weekday] < board.day_errors[best]:
                best = weekday
        _copy(board.day_weights[best], board.weights)
        return
    for i in range(board.weights.shape[0]):
        for j in range(board.weights.shape[1]):
            total = np.float32(0)
            for weekday in range(WEEK_DAYS):
                total += board.day_weights[weekday, i, j]
            board.weights[i, j] = total / np.float32(WEEK_DAYS)


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]
