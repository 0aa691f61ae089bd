"""Run a trained cell forward, a slot at a time."""

from collections.abc import Callable

import numpy as np

from batchcast.predictors.load.cell import GATES, Step, blank_step, forward, reset, single
from batchcast.predictors.load.history import History
from batchcast.workloads.compiled import compiled


class Network:
    """A cell with its state. It also sees its state of `lag_days` ago, or no earlier day if that is 0.

    `inputs(history, rows)` gives the cell's inputs for the history's last so many rows.
    """

    def __init__(self, weights: np.ndarray, history: History, lag_days: int, bounded: bool) -> None:
        self.weights, self._bounded, self._linked = weights, bounded, lag_days > 0
        self._slots = history.slots_per_day
        self._hidden = np.zeros((max(lag_days, 1) * self._slots, weights.shape[1] // GATES), np.float32)
        self._steps = blank_step(weights), blank_step(weights)
        # As in training, a day starts with the latest row. The rows of the last week set the state.
        self._first = self._seen = history.count - 1 - 7 * self._slots

    def output(self, history: History, inputs: Callable[[History, int], np.ndarray]) -> float:
        """The output for the latest row, after catching up with any rows before it."""
        if rows := min(history.count - self._seen, len(history.load)):
            step = history.count - rows - self._first
            state = self._hidden, self._steps, self._slots, self._linked, self._bounded
            self._output = _run(self.weights, inputs(history, rows), step, *state)
            self._seen = history.count
        return self._output


@compiled(_nrt=False)
def _run(
    weights: np.ndarray,
    inputs: np.ndarray,
    first: int,
    hidden: np.ndarray,
    steps: tuple[Step, Step],
    slots: int,
    linked: bool,
    bounded: bool,
) -> float:
    output = single(0)
    for t in range(first, first + len(inputs)):
        before, step, earlier_day = steps[t % 2], steps[1 - t % 2], hidden[t % len(hidden)]
        if t % slots == 0:
            reset(before)
        output = forward(weights, inputs[t - first], earlier_day, before, step, bounded)
        for j in range(len(earlier_day) if linked else 0):
            earlier_day[j] = step.hidden[j]
    return output


def whole_weeks(rows: np.ndarray, slots: int) -> np.ndarray:
    """The latest whole weeks of some rows, by day and slot."""
    return rows[len(rows) % (7 * slots) :].reshape(-1, slots, *rows.shape[1:])
