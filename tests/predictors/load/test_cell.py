"""The compiled cell against the paper's equations, written out in plain NumPy."""

import numpy as np
import pytest

from batchcast.predictors.load.cell import blank_step, initial_weights, train_day

INPUTS, HIDDEN, STEPS = 5, 3, 4


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference_step(weights, inputs, earlier_day, hidden, memory, bounded):
    i, f, o, g = np.split(np.concatenate([inputs, earlier_day, hidden]) @ weights[:-1], 4)
    memory = sigmoid(i) * np.tanh(g) + sigmoid(f) * memory
    hidden = sigmoid(o) * np.tanh(memory)
    output = weights[-1, :HIDDEN] @ hidden
    return hidden, memory, sigmoid(output) if bounded else output


def reference_day(weights, inputs, earlier_day, bounded):
    states = [(np.zeros(HIDDEN), np.zeros(HIDDEN), None)]
    for t in range(STEPS):
        states.append(reference_step(weights, inputs[t], earlier_day[t], *states[-1][:2], bounded))
    return states


@pytest.fixture
def day():
    rng = np.random.default_rng(0)
    weights = 2 * initial_weights(INPUTS, HIDDEN, 0).astype(float)
    return weights, rng.normal(size=(STEPS, INPUTS)), rng.random(STEPS), rng.uniform(-1, 1, (STEPS, HIDDEN))


@pytest.mark.parametrize("bounded", [True, False])
def test_forward_pass_follows_the_equations(day, bounded):
    weights, inputs, targets, earlier_day = day
    hidden, steps = earlier_day.copy(), (blank_step(weights), blank_step(weights))
    error = train_day(weights.copy(), inputs, targets, hidden, steps, 0.0, bounded)
    states = reference_day(weights, inputs, earlier_day, bounded)[1:]
    assert hidden == pytest.approx(np.array([state[0] for state in states]), abs=1e-4)
    assert error == pytest.approx(((np.array([state[2] for state in states]) - targets) ** 2).sum(), abs=1e-4)


@pytest.mark.parametrize("bounded", [True, False])
def test_updates_follow_the_numerical_gradient_of_the_two_step_loss(day, bounded):
    weights, inputs, targets, earlier_day = day
    states = reference_day(weights, inputs, earlier_day, bounded)

    def loss(weights):
        """Equation 11 for each step. As in the paper, errors flow back through the memory alone."""
        total = 0
        for last in range(STEPS):
            first = max(last - 1, 0)
            memory = states[first][1]
            for t in range(first, last + 1):
                _, memory, output = reference_step(
                    weights, inputs[t], earlier_day[t], states[t][0], memory, bounded
                )
                total += (output - targets[t]) ** 2 / 2
        return total

    numerical = np.zeros_like(weights)
    for position in np.ndindex(weights.shape):
        nudge = np.zeros_like(weights)
        nudge[position] = 1e-6
        numerical[position] = (loss(weights + nudge) - loss(weights - nudge)) / 2e-6

    trained, rate = weights.copy(), 1e-8
    train_day(
        trained,
        inputs,
        targets,
        earlier_day.copy(),
        (blank_step(weights), blank_step(weights)),
        rate,
        bounded,
    )
    assert np.all(numerical[:-1] != 0)
    assert (weights - trained) / rate == pytest.approx(numerical, rel=1e-3, abs=1e-5)
