"""The two-dimensional LSTM cell of Tang (IEEE Access 7, 2019), and its training over one day.

Each step sees its inputs, the hidden state of the step before, and that of the same step on an earlier day.
All weights are in one matrix: a row for each of those signals, with the four gates side by side,
and a last row with the weights of each output in turn.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from batchcast.workloads.compiled import Function, compiled, inner

GATES = 4  # input, forget and output gates, then the candidate memory
single: Any = np.float32  # for constants, which would otherwise widen the arithmetic
ONE = single(1)
HALF = single(0.5)

# The tasks that the cell can learn.
SHARE = 0  # a number from 0 to 1, on the squared error, as in the paper
DEMAND = 1  # a chance and a mean count, on their log loss
CHANCE = 0  # the first of those two outputs

# For DEMAND the cell corrects another model. That one's log odds and log count, over LOG_SCALE, are the
# first two inputs. The last input is a constant, or 0 where the series has a gap.
LOG_SCALE = single(4)
MOST_LOG = single(3)  # caps a chance at 95%, and a count at 20


class _Step(NamedTuple):
    """What one step computed, kept for the two updates that look back on it."""

    signals: np.ndarray  # the inputs, the earlier day's hidden state, the previous step's
    gates: np.ndarray
    memory_before: np.ndarray
    memory: np.ndarray
    squashed: np.ndarray  # tanh(memory)
    hidden: np.ndarray
    output_slope: np.ndarray  # of the loss, by each output before its activation
    hidden_slope: np.ndarray
    memory_slope: np.ndarray
    gate_slope: np.ndarray  # by the gates before their activation
    block: np.ndarray  # the memory that holds all of the above


def initial_weights(inputs: int, hidden: int, seed: int) -> np.ndarray:
    """Small random weights for a cell of this size."""
    signals = inputs + 2 * hidden
    weights = np.random.default_rng(seed).normal(0, signals**-0.5, (signals + 1, GATES * hidden))
    return weights.astype(np.float32)


def _blank_step(weights: np.ndarray) -> _Step:
    """Room for one step of the cell that has these weights."""
    signals = len(weights) - 1
    gates = weights.shape[1]
    sizes = {"signals": signals, "gates": gates, "gate_slope": gates, "output_slope": GATES}
    # Whole cache lines, and far enough apart that the compiler's overlap checks choose the vector loops.
    stride = (max(signals, gates) // 64 + 2) * 64
    block = np.zeros(stride * len(_Step._fields), weights.dtype)
    block = block[-block.ctypes.data % 64 // block.itemsize :]
    parts = [block[i * stride :][: sizes.get(name, gates // GATES)] for i, name in enumerate(_Step._fields)]
    return _Step._make([*parts[:-1], block])


def _vectorised(function: Function) -> Function:
    """Compile with no fast-math flag that changes rounding: weights must not depend on the CPU."""
    return inner(function, fastmath={"nnan", "nsz"}, forceinline=True)


@_vectorised
def _tanh(x: float) -> float:
    """A Padé approximant, within 1e-4 everywhere. Unlike the C library's tanh, it vectorises."""
    x = min(max(x, single(-4.97)), single(4.97))
    square = x * x
    above = single(135135) + square * (single(17325) + square * (single(378) + square))
    below = single(62370) + square * (single(3150) + square * single(28))
    return x * above / (single(135135) + square * below)


@_vectorised
def _sigmoid(x: float) -> float:
    return HALF + HALF * _tanh(HALF * x)


@_vectorised
def _forward(
    weights: np.ndarray,
    inputs: np.ndarray,
    earlier_day: np.ndarray,
    hidden_before: np.ndarray,
    memory_before: np.ndarray,
    step: _Step,
) -> None:
    """Equations 3 to 9: fill `step` from the inputs and from the states that it looks back on."""
    size = len(step.hidden)
    count = len(inputs)
    gates = step.gates
    copy(inputs, step.signals)
    copy(earlier_day, step.signals[count:])
    copy(hidden_before, step.signals[count + size :])
    copy(memory_before, step.memory_before)
    _multiply(step.signals, weights, gates)
    for j in range(3 * size):
        gates[j] = _sigmoid(gates[j])
    admit, keep, emit, candidate = _split(gates)
    for j in range(size):
        candidate[j] = _tanh(candidate[j])
    for j in range(size):
        step.memory[j] = admit[j] * candidate[j] + keep[j] * step.memory_before[j]
    for j in range(size):
        step.squashed[j] = _tanh(step.memory[j])
    for j in range(size):
        step.hidden[j] = emit[j] * step.squashed[j]


@_vectorised
def _read_out(weights: np.ndarray, step: _Step, task: int, which: int) -> float:
    """Equation 10: one of the step's outputs, in the form that the task needs."""
    size = len(step.hidden)
    output = single(0)
    for j in range(size):
        output += weights[-1, which * size + j] * step.hidden[j]
    if task == SHARE:
        return _sigmoid(output)
    odds = single(math.exp(min(output + LOG_SCALE * step.signals[which], MOST_LOG)))
    if which == CHANCE:
        return odds / (ONE + odds)
    return odds


@_vectorised
def _is_gap(inputs: np.ndarray, task: int) -> bool:
    """Whether a series has no step here. Its state then begins again."""
    return task == DEMAND and inputs[-1] == 0


@_vectorised
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy into the start of `target`. A slice assignment would take far longer to compile."""
    for j in range(len(source)):
        target[j] = source[j]


@_vectorised
def _clear(values: np.ndarray) -> None:
    """Set to zero."""
    for j in range(len(values)):
        values[j] = 0


@_vectorised
def _split(gates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    size = len(gates) // GATES
    return gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]


@_vectorised
def _multiply(signals: np.ndarray, weights: np.ndarray, gates: np.ndarray) -> None:
    """gates = signals @ weights, four rows at a time, which saves most of the loads and stores."""
    _clear(gates)
    whole = len(signals) // 4 * 4
    for i in range(0, whole, 4):
        a = signals[i]
        b = signals[i + 1]
        c = signals[i + 2]
        d = signals[i + 3]
        for j in range(len(gates)):
            gates[j] += (
                a * weights[i, j] + b * weights[i + 1, j] + c * weights[i + 2, j] + d * weights[i + 3, j]
            )
    for i in range(whole, len(signals)):
        for j in range(len(gates)):
            gates[j] += signals[i] * weights[i, j]


@_vectorised
def _backward(step: _Step) -> None:
    """Equations 12 to 14: add the step's own error to its memory's slope, and pass that on to its gates."""
    admit, keep, emit, candidate = _split(step.gates)
    by_admit, by_keep, by_emit, by_candidate = _split(step.gate_slope)
    slope = step.memory_slope
    size = len(step.hidden)
    for j in range(size):
        slope[j] += step.hidden_slope[j] * emit[j] * (ONE - step.squashed[j] * step.squashed[j])
    for j in range(size):
        by_emit[j] = step.hidden_slope[j] * step.hidden[j] * (ONE - emit[j])
    for j in range(size):
        by_admit[j] = slope[j] * candidate[j] * admit[j] * (ONE - admit[j])
    for j in range(size):
        by_keep[j] = slope[j] * step.memory_before[j] * keep[j] * (ONE - keep[j])
    for j in range(size):
        by_candidate[j] = slope[j] * admit[j] * (ONE - candidate[j] * candidate[j])


@_vectorised
def _update_gates(weights: np.ndarray, before: _Step, step: _Step) -> None:
    """Equations 16 to 27: descend on the errors of two steps. The slopes include the learning rate."""
    _clear(step.memory_slope)
    _backward(step)
    keep = _split(step.gates)[1]
    for j in range(len(keep)):
        before.memory_slope[j] = step.memory_slope[j] * keep[j]
    _backward(before)
    for i in range(len(step.signals)):
        new = step.signals[i]
        old = before.signals[i]
        for j in range(len(step.gates)):
            weights[i, j] -= new * step.gate_slope[j] + old * before.gate_slope[j]


@_vectorised
def _update_outputs(
    weights: np.ndarray, before: _Step, step: _Step, targets: np.ndarray, rate: float, task: int
) -> float:
    """Equation 15: descend on the output weights, and note the slopes. Return the step's squared error."""
    size = len(step.hidden)
    squares = np.float64(0)
    _clear(step.hidden_slope)
    for which in range(len(targets)):
        output = _read_out(weights, step, task, which)
        error = output - targets[which]
        squares += error * error
        slope = rate * error  # on the log loss of a chance or a count, that is all
        if task == SHARE:
            slope *= output * (ONE - output)
        step.output_slope[which] = slope
        slope_before = before.output_slope[which]
        output_weights = weights[-1, which * size :]
        for j in range(size):
            step.hidden_slope[j] += slope * output_weights[j]
            output_weights[j] -= slope * step.hidden[j] + slope_before * before.hidden[j]
    return squares


@compiled(_nrt=False)
def _train_day(
    weights: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    hidden: np.ndarray,
    steps: tuple[_Step, _Step],
    rate: float,
    task: int,
) -> float:
    """Update `weights` after each step of a day, and return the day's error (equation 33).

    The arrays are by slot and series. The series share the weights, but each has its own state.
    `hidden` holds the earlier day's states, and receives this day's.
    """
    before, step = steps
    total = 0.0
    for series in range(inputs.shape[1]):
        afresh = True  # every day starts blank, which is what lets days train side by side
        for slot in range(len(inputs)):
            if _is_gap(inputs[slot, series], task):
                _clear(hidden[slot, series])
                afresh = True
                continue
            if afresh:
                _clear(before.block)
                afresh = False
            _forward(weights, inputs[slot, series], hidden[slot, series], before.hidden, before.memory, step)
            total += _update_outputs(weights, before, step, targets[slot, series], rate, task)
            _update_gates(weights, before, step)
            copy(step.hidden, hidden[slot, series])
            before, step = step, before
    return total
