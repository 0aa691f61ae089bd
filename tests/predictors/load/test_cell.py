"""The compiled cell against the paper's equations, written out in plain NumPy."""

import numpy as np
import pytest

from batchcast.predictors.load.cell import DEMAND, SHARE, _blank_step, _train_day, initial_weights
from batchcast.predictors.load.network import Network

INPUTS, HIDDEN, STEPS = 5, 3, 4
TASKS = pytest.mark.parametrize("task", [SHARE, DEMAND])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference_step(weights, inputs, earlier_day, hidden, memory, task):
    i, f, o, g = np.split(np.concatenate([inputs, earlier_day, hidden]) @ weights[:-1], 4)
    memory = sigmoid(i) * np.tanh(g) + sigmoid(f) * memory
    hidden = sigmoid(o) * np.tanh(memory)
    first, second = weights[-1, : 2 * HIDDEN].reshape(2, -1) @ hidden
    outputs = {
        SHARE: [sigmoid(first)],
        DEMAND: [sigmoid(first + 4 * inputs[0]), np.exp(second + 4 * inputs[1])],
    }
    return hidden, memory, np.array(outputs[task])


def reference_day(weights, inputs, earlier_day, task):
    states = [(np.zeros(HIDDEN), np.zeros(HIDDEN), None)]
    for t in range(len(inputs)):
        states.append(reference_step(weights, inputs[t], earlier_day[t], *states[-1][:2], task))
    return states


def step_loss(outputs, targets, task):
    if task != DEMAND:
        return ((outputs - targets) ** 2).sum() / 2
    (chance, mean), (reached, jobs) = outputs, targets
    return -reached * np.log(chance) - (1 - reached) * np.log(1 - chance) + mean - jobs * np.log(mean)


def make_day(task):
    rng = np.random.default_rng(0)
    weights = 2 * initial_weights(INPUTS, HIDDEN, 0).astype(float)
    inputs = rng.normal(size=(STEPS, INPUTS)) * [0.2, 0.2, 1, 1, 1]
    targets = rng.random((STEPS, 2 if task == DEMAND else 1))
    return weights, inputs, targets, rng.uniform(-1, 1, (STEPS, HIDDEN))


def train(weights, inputs, targets, hidden, rate, task):
    steps = _blank_step(weights), _blank_step(weights)
    return _train_day(weights, inputs[:, None], targets[:, None], hidden[:, None], steps, rate, task)


@TASKS
def test_forward_pass_follows_the_equations(task):
    weights, inputs, targets, earlier_day = make_day(task)
    hidden = earlier_day.copy()
    error = train(weights.copy(), inputs, targets, hidden, 0.0, task)
    states = reference_day(weights, inputs, earlier_day, task)[1:]
    assert hidden == pytest.approx(np.array([state[0] for state in states]), abs=1e-4)
    assert error == pytest.approx(((np.array([state[2] for state in states]) - targets) ** 2).sum(), abs=1e-4)


@TASKS
def test_updates_follow_the_numerical_gradient_of_the_two_step_loss(task):
    weights, inputs, targets, earlier_day = make_day(task)
    states = reference_day(weights, inputs, earlier_day, task)

    def loss(weights):
        """Equation 11 for each step. As in the paper, errors flow back through the memory alone."""
        total = 0
        for last in range(STEPS):
            first = max(last - 1, 0)
            memory = states[first][1]
            for t in range(first, last + 1):
                _, memory, outputs = reference_step(
                    weights, inputs[t], earlier_day[t], states[t][0], memory, task
                )
                total += step_loss(outputs, targets[t], task)
        return total

    numerical = np.zeros_like(weights)
    for position in np.ndindex(weights.shape):
        nudge = np.zeros_like(weights)
        nudge[position] = 1e-6
        numerical[position] = (loss(weights + nudge) - loss(weights - nudge)) / 2e-6

    trained, rate = weights.copy(), 1e-8
    train(trained, inputs, targets, earlier_day.copy(), rate, task)
    assert np.all(numerical[:-1] != 0)
    assert (weights - trained) / rate == pytest.approx(numerical, rel=1e-3, abs=1e-5)


def test_each_series_has_its_own_state_which_begins_again_after_a_gap():
    weights, inputs, _, _ = make_day(DEMAND)
    with_gap = inputs * [[1], [0], [1], [1]]
    network = Network(weights.astype(np.float32), DEMAND, count=7 * STEPS + 1, slots=STEPS, series=2)
    outputs = network.advance(STEPS, np.stack([inputs, with_gap], axis=1).astype(np.float32))
    for series, seen in enumerate((inputs, inputs[2:])):
        expected = reference_day(weights, seen, np.zeros((STEPS, HIDDEN)), DEMAND)[-1][2]
        assert outputs[:, series] == pytest.approx(expected, rel=1e-3)
