"""The two-dimensional LSTM cell of Tang (IEEE Access 7, 2019), and its training over one day.

Each step sees its inputs, the hidden state of the step before, and that of the same step on an earlier day.
All weights are in one matrix: a row for each of those signals, with the four gates side by side,
and a last row that starts with the output weights.
"""

from typing import Any, NamedTuple

import numpy as np

from batchcast.predictors.load.compiling import vectorised
from batchcast.workloads.compiled import compiled

GATES = 4  # input, forget and output gates, then the candidate memory
single: Any = np.float32  # for constants, which would otherwise widen the arithmetic
ONE, HALF = single(1), single(0.5)


class Step(NamedTuple):
    """What one step computed, kept for the two updates that look back on it."""

    signals: np.ndarray  # the inputs, the earlier day's hidden state, the previous step's
    gates: np.ndarray
    memory_before: np.ndarray
    memory: np.ndarray
    squashed: np.ndarray  # tanh(memory)
    hidden: np.ndarray
    memory_slope: np.ndarray  # of the loss, by the memory
    gate_slope: np.ndarray  # of the loss, by the gates before their activation


def initial_weights(inputs: int, hidden: int, seed: int) -> np.ndarray:
    """Small random weights for a cell of this size."""
    signals = inputs + 2 * hidden
    weights = np.random.default_rng(seed).normal(0, signals**-0.5, (signals + 1, GATES * hidden))
    return weights.astype(np.float32)


def blank_step(weights: np.ndarray) -> Step:
    """Room for one step of the cell that has these weights."""
    signals, gates = len(weights) - 1, weights.shape[1]
    sizes = {"signals": signals, "gates": gates, "gate_slope": gates}
    # Whole cache lines, and far enough apart that the compiler's overlap checks choose the vector loops.
    stride = (max(signals, gates) // 64 + 2) * 64
    block = np.zeros(stride * (len(Step._fields) + 1), weights.dtype)
    block = block[-block.ctypes.data % 64 // block.itemsize :]
    return Step(
        *(block[i * stride :][: sizes.get(name, gates // GATES)] for i, name in enumerate(Step._fields))
    )


@vectorised
def _tanh(x: float) -> float:
    """A Padé approximant, within 1e-4 everywhere. Unlike the C library's tanh, it vectorises."""
    x = min(max(x, single(-4.97)), single(4.97))
    square = x * x
    above = single(135135) + square * (single(17325) + square * (single(378) + square))
    below = single(62370) + square * (single(3150) + square * single(28))
    return x * above / (single(135135) + square * below)


@vectorised
def _sigmoid(x: float) -> float:
    return HALF + HALF * _tanh(HALF * x)


@vectorised
def forward(
    weights: np.ndarray, inputs: np.ndarray, earlier_day: np.ndarray, before: Step, step: Step, bounded: bool
) -> float:
    """Equations 3 to 10. Fills `step` and returns its output, through a sigmoid if `bounded`."""
    size, count, gates = len(step.hidden), len(inputs), step.gates
    for i in range(count):
        step.signals[i] = inputs[i]
    for j in range(size):
        step.signals[count + j] = earlier_day[j]
    for j in range(size):
        step.signals[count + size + j] = before.hidden[j]
    for j in range(size):
        step.memory_before[j] = before.memory[j]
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
    output = single(0)
    for j in range(size):
        step.hidden[j] = emit[j] * step.squashed[j]
        output += weights[-1, j] * step.hidden[j]
    return _sigmoid(output) if bounded else output


@vectorised
def _split(gates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    size = len(gates) // GATES
    return gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]


@vectorised
def _multiply(signals: np.ndarray, weights: np.ndarray, gates: np.ndarray) -> None:
    """gates = signals @ weights, four rows at a time, which saves most of the loads and stores."""
    for j in range(len(gates)):
        gates[j] = 0
    whole = len(signals) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = signals[i], signals[i + 1], signals[i + 2], signals[i + 3]
        for j in range(len(gates)):
            gates[j] += (
                a * weights[i, j] + b * weights[i + 1, j] + c * weights[i + 2, j] + d * weights[i + 3, j]
            )
    for i in range(whole, len(signals)):
        for j in range(len(gates)):
            gates[j] += signals[i] * weights[i, j]


@vectorised
def _backward(weights: np.ndarray, step: Step, output_slope: float) -> None:
    """Equations 12 to 14: add the step's own error to its memory's slope, and pass that on to its gates."""
    admit, keep, emit, candidate = _split(step.gates)
    by_admit, by_keep, by_emit, by_candidate = _split(step.gate_slope)
    slope, size = step.memory_slope, len(step.hidden)
    for j in range(size):
        slope[j] += output_slope * weights[-1, j] * emit[j] * (ONE - step.squashed[j] * step.squashed[j])
    for j in range(size):
        by_emit[j] = output_slope * weights[-1, j] * step.hidden[j] * (ONE - emit[j])
    for j in range(size):
        by_admit[j] = slope[j] * candidate[j] * admit[j] * (ONE - admit[j])
    for j in range(size):
        by_keep[j] = slope[j] * step.memory_before[j] * keep[j] * (ONE - keep[j])
    for j in range(size):
        by_candidate[j] = slope[j] * admit[j] * (ONE - candidate[j] * candidate[j])


@vectorised
def _update(weights: np.ndarray, before: Step, step: Step, slope_before: float, slope: float) -> None:
    """Equations 15 to 27: descend on the errors of two steps. The slopes include the learning rate."""
    size = len(step.hidden)
    for j in range(size):
        step.memory_slope[j] = 0
    _backward(weights, step, slope)
    keep = _split(step.gates)[1]
    for j in range(size):
        before.memory_slope[j] = step.memory_slope[j] * keep[j]
    _backward(weights, before, slope_before)
    for j in range(size):
        weights[-1, j] -= slope * step.hidden[j] + slope_before * before.hidden[j]
    for i in range(len(step.signals)):
        new, old = step.signals[i], before.signals[i]
        for j in range(len(step.gates)):
            weights[i, j] -= new * step.gate_slope[j] + old * before.gate_slope[j]


@vectorised
def reset(step: Step) -> None:
    """Forget the day so far. Every day starts blank, which is what lets days train side by side."""
    for j in range(len(step.hidden)):
        step.hidden[j] = step.memory[j] = step.squashed[j] = step.memory_before[j] = 0
    for j in range(len(step.gates)):
        step.gates[j] = 0


@compiled(_nrt=False)
def train_day(
    weights: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    hidden: np.ndarray,
    steps: tuple[Step, Step],
    rate: float,
    bounded: bool,
) -> float:
    """Update `weights` after each step of a day, and return the day's error (equation 33).

    `hidden` holds the earlier day's states, and receives this day's. `steps` is scratch space.
    """
    before, step = steps
    reset(before)
    total, slope_before = 0.0, single(0)
    for t in range(len(targets)):
        output = forward(weights, inputs[t], hidden[t], before, step, bounded)
        error = output - targets[t]
        total += error * error
        slope = rate * error * (output * (ONE - output) if bounded else ONE)
        _update(weights, before, step, slope_before, slope)
        for j in range(len(step.hidden)):
            hidden[t, j] = step.hidden[j]
        before, step, slope_before = step, before, slope
    return total
