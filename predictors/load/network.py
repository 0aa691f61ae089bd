"""Run a trained cell forward, a slot at a time."""

import numpy as np

from batchcast.predictors.load.cell import (
    DEMAND,
    GATES,
    _blank_step,
    _clear,
    _forward,
    _is_gap,
    _read_out,
    _Step,
    copy,
)
from batchcast.predictors.load.weekly import WEEK_DAYS
from batchcast.workloads.compiled import compiled


class Network:
    """A cell with a state for each series. It also sees the state of `lag_days` ago, unless that is 0.

    `count` is the number of slots so far. The network begins a week earlier, to build up its state.
    """

    def __init__(
        self,
        weights: np.ndarray,
        task: int,
        count: int,
        slots: int,
        lag_days: int = WEEK_DAYS,
        series: int = 1,
    ) -> None:
        size = weights.shape[1] // GATES
        self.weights = weights
        self._task = task
        self._slots = slots
        self._linked = lag_days > 0
        self._days = np.zeros((max(lag_days, 1) * slots, series, size), np.float32)
        self._states = np.zeros((series, 2, size), np.float32)
        self._outputs = np.zeros((2 if task == DEMAND else 1, series))
        self._step = _blank_step(weights)
        # As in training, a day starts with the latest slot.
        self._first = count - 1 - WEEK_DAYS * slots
        self._seen = self._first

    def behind(self, count: int) -> int:
        """How many of so many slots it has yet to see."""
        return count - self._seen

    def advance(self, count: int, inputs: np.ndarray) -> np.ndarray:
        """Take in `inputs[slot, series]` for the last of `count` slots. Return `outputs[output, series]`."""
        first = count - len(inputs) - self._first
        state = self._days, self._states, self._step, self._outputs
        _run(self.weights, inputs, first, *state, self._slots, self._linked, self._task)
        self._seen = count
        return self._outputs


@compiled(_nrt=False)
def _run(
    weights: np.ndarray,
    inputs: np.ndarray,
    first: int,
    days: np.ndarray,
    states: np.ndarray,
    step: _Step,
    outputs: np.ndarray,
    slots: int,
    linked: bool,
    task: int,
) -> None:
    for row in range(len(inputs)):
        slot = first + row
        for series in range(len(states)):
            hidden = states[series, 0]
            memory = states[series, 1]
            earlier_day = days[slot % len(days), series]
            missing = _is_gap(inputs[row, series], task)
            if missing or slot % slots == 0:
                _clear(hidden)
                _clear(memory)
            if not missing:
                _forward(weights, inputs[row, series], earlier_day, hidden, memory, step)
                copy(step.hidden, hidden)
                copy(step.memory, memory)
            if linked:
                copy(hidden, earlier_day)
            for which in range(len(outputs)):
                outputs[which, series] = 0 if missing else _read_out(weights, step, task, which)


def whole_weeks(rows: np.ndarray, slots: int) -> np.ndarray:
    """The latest whole weeks of some rows, by day and slot."""
    return rows[len(rows) % (WEEK_DAYS * slots) :].reshape(-1, slots, *rows.shape[1:])
