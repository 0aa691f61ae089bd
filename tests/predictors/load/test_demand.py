"""What demand predictors are shown, on slots worked out by hand, and what they learn from it."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from batchcast.predictors.load.demand.features import CHANGE, FEATURES, GROUP_STATUS
from batchcast.predictors.load.demand.history import Demand, DemandRecorder
from batchcast.predictors.load.linear import Ridge
from batchcast.predictors.load.lstm2d import Lstm2d

ENDS = -1


def close_slot(recorder, now, changes=(), unused=10, queue=(), due=0):
    """Changes are the time, the nodes in use afterwards, the job's size, and its wait."""
    status = np.zeros(1, GROUP_STATUS)
    status["unused"], status["waiting"], status["due"] = unused, len(queue), due
    status["queue"][0, : len(queue)] = queue
    return recorder.add(float(now), np.array([(time, 0, *rest) for time, *rest in changes], CHANGE), status)


def amounts(demand, name):
    return FEATURES[name].unit * np.expm1(demand.features[-1, :, list(FEATURES).index(name)])


@pytest.fixture
def recorder():
    return DemandRecorder([10], [300], 300)


def test_levels_double_up_to_each_groups_size():
    levels = DemandRecorder([10, 1, 4], [300] * 3, 300).levels
    assert levels["group"].tolist() == [0, 0, 0, 0, 0, 1, 2, 2, 2]
    assert levels["high"].tolist() == [1, 2, 4, 8, 10, 1, 1, 2, 4]


def test_the_outcome_is_the_peak_of_two_slots_above_the_nodes_that_were_in_use(recorder):
    close_slot(recorder, 300, [(10, 3, 3, 0)], unused=7)
    changes = [(310, 4, 1, 0), (320, 7, 3, 0), (330, 4, 3, ENDS), (340, 1, 3, ENDS), (350, 3, 2, 0)]
    demand = close_slot(recorder, 600, changes, unused=7)
    assert len(demand.reached) == 0
    assert demand.open[-1].tolist() == [True, True, True, True, False]
    assert amounts(demand, "first_unused") == pytest.approx([260, 270, 270, 600, 0], rel=1e-4)

    demand = close_slot(recorder, 900, [(700, 9, 6, 0)], unused=1)
    assert demand.reached.tolist() == [[1, 1, 1, 1, 0]]
    assert demand.jobs.tolist() == [[1, 0, 1, 0.5, 0]]
    assert len(demand.examples()[0]) == 4
    assert close_slot(recorder, 1_200, unused=1).jobs[-1].tolist() == [0, 0, 0, 1, 0]


def test_a_waiting_job_is_due_once_enough_nodes_will_be_free(recorder):
    assert not amounts(close_slot(recorder, 300, unused=4, queue=[9], due=4), "queue_due").round(6).any()
    due = amounts(close_slot(recorder, 600, unused=4, queue=[9], due=5), "queue_due")
    assert due == pytest.approx([1, 1, 1, 0, 0], abs=1e-5)


def test_a_moving_mean_of_a_steady_stream_is_its_rate_from_the_start(recorder):
    for now in (300, 600, 900):
        demand = close_slot(recorder, now, [(now - 20, 2, 2, 0), (now - 10, 0, 2, ENDS)])
        assert amounts(demand, "jobs_usually") == pytest.approx([0, 1, 0, 0, 0], abs=1e-5)


def random_demand(chance_of, days=28, slots=96):
    features = np.random.default_rng(0).normal(size=(days * slots + 2, 4, len(FEATURES))).astype(np.float32)
    features[..., -1] = 1
    reached = np.random.default_rng(1).random(features.shape[:2]) < chance_of(features)
    outcomes = np.stack([reached, 2 * reached], axis=1)[:-2].astype(np.float32)
    return Demand(DemandRecorder([8], [300], 900).levels, features, outcomes, len(features), slots)


def test_ridge_agrees_with_scikit_learn():
    demand = random_demand(lambda features: 1 / (1 + np.exp(3 - features[..., 0])), days=200)
    ridge = Ridge()
    ridge.fit_demand(demand)
    reference = LogisticRegression(C=1 / ridge.alpha).fit(*demand.examples()[:2])
    assert ridge.weights[:-1, 0] == pytest.approx(reference.coef_[0, :-1], abs=0.06)
    chances, jobs = ridge.predict_demand(demand)
    assert chances == pytest.approx(reference.predict_proba(demand.features[-1])[:, 1], rel=0.3)
    assert jobs == pytest.approx(2 * chances, rel=0.3)


def test_the_cell_learns_what_a_linear_model_cannot():
    def chance_of(features):
        return np.where(abs(features[..., 0]) > 1, 0.8, 0.05)

    whole = random_demand(chance_of, days=29)

    def until(count):
        return Demand(whole.levels, whole.features[:count], whole.outcomes[: count - 2], count, 96)

    def error(predictor):
        predictor.fit_demand(until(28 * 96 + 2))
        counts = range(28 * 96 + 2, 29 * 96)
        chances = np.array([predictor.predict_demand(until(count))[0].copy() for count in counts])
        return np.mean((chances - chance_of(whole.features[28 * 96 + 1 : 29 * 96 - 1])) ** 2)

    assert error(Lstm2d(epochs=200, learning_rate=0.3, workers=1)) < 0.6 * error(Ridge())
