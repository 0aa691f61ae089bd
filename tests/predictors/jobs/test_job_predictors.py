import math

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from batchcast.policies import plugins
from batchcast.predictors.jobs._similar_jobs import SAME_USER, SimilarJobs
from batchcast.predictors.jobs.calibration import Calibrated
from batchcast.predictors.jobs.forest import MeanForest
from batchcast.predictors.jobs.growing import ForestLearner, Stage, _favouring_large
from batchcast.predictors.jobs.interface import Distribution, Observation, checked_prediction
from batchcast.predictors.jobs.latest import Latest
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.table.applications import name_pattern
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY, HOUR

REQUEST = 65_536
PEAKS = {"small": 200, "medium": 3_000, "big": 40_000}


def job(index, user="ann", name=None, time=None, limit=HOUR):
    time = index * 60 if time is None else time
    return Submission(index, str(index), time, time, limit, 4, None, None, REQUEST, user, None, name, None)


def memory(name, **settings):
    return plugins.build("memory_predictor", name, settings)


def teach(model, values, first=0, runtime=600, requested=REQUEST, **ending):
    """Run one job after another, each a (user, value)."""
    for index, (user, value) in enumerate(values, first):
        model.predict(job(index, user), requested)
        model.observe(Observation(job(index, user), requested, value, runtime, **ending))
    return model


def three_users(count=450):
    rng = np.random.default_rng(0)
    return [(user, PEAKS[user] * rng.uniform(0.95, 1.05)) for user in rng.choice(list(PEAKS), count)]


def test_names_that_differ_in_numbers_are_alike_but_bare_ids_are_not():
    assert name_pattern("align_12.sh") == name_pattern("align_7.sh") != name_pattern("merge_7.sh")
    assert name_pattern("12") != name_pattern("7")


def test_last_two_is_the_users_mean_capped_by_the_limit():
    model = teach(plugins.build("runtime_predictor", "last-two"), [("ann", 900), ("bob", 5), ("ann", 100)])
    assert model.predict(job(3), 3_600) == 500
    assert model.predict(job(3, "bob"), 3_600) is None  # one job is not enough
    teach(model, [("ann", 300)])
    assert [model.predict(job(4), limit) for limit in (3_600, 150, None)] == [200, 150, 200]


def test_recent_max_forgets_older_jobs():
    model = teach(memory("recent-max", jobs=2), [("ann", 900), ("ann", 300), ("ann", 100), ("bob", 5_000)])
    assert [model.predict(job(9, user), REQUEST) for user in ("ann", "eve")] == [300, None]


@pytest.mark.parametrize("kind", [bool, float])
def test_compiled_forests_agree_with_scikit_learn(kind):
    rng = np.random.default_rng(1)
    rows, new = rng.normal(size=(2, 300, 5)).astype(np.float32)
    targets = (rows[:, 0] * rows[:, 1]).clip(min=0).astype(kind)
    (trees,) = ForestLearner().grow(Stage(rows, targets, np.ones(300), "sqrt"))
    expected = [tree.predict_proba(new)[:, 1] if kind is bool else tree.predict(new) for tree in trees]
    assert list(map(MeanForest(trees), new)) == pytest.approx(np.mean(expected, axis=0))


def test_sampling_favours_large_jobs_only_where_they_are_rare():
    rare, common = np.arange(100) < 5, np.arange(100) < 60
    assert np.average(rare, weights=_favouring_large(rare)) == pytest.approx(1 / 3)
    assert np.average(common, weights=_favouring_large(common)) == pytest.approx(0.6)


@pytest.mark.parametrize("name", ["two-stage", "two-stage-paper", "single-forest"])
def test_forests_learn_each_users_peak(name):
    model = teach(memory(name), three_users())
    small, medium, big = (model.predict(job(500, user), REQUEST) for user in PEAKS)
    assert [small.large, medium.large, big.large] == [False, True, True]
    assert [medium.value, big.value] == pytest.approx([3_000, 40_000], rel=0.1)


def test_any_regressor_is_a_predictor():
    model = teach(plugins.adapt("memory_predictor", Ridge()), three_users())
    values = [model.predict(job(500, user), REQUEST).value for user in PEAKS]
    assert values == pytest.approx(list(PEAKS.values()), rel=0.25)


@pytest.mark.parametrize("name", ["two-stage", "two-stage-paper"])
@pytest.mark.parametrize("peak", [0.01, 100, 5_000, 2.0**40])
def test_a_log_with_one_class_of_jobs(name, peak):
    prediction = teach(memory(name), [("ann", peak)] * 120).predict(job(200), REQUEST)
    assert prediction.large == (peak > 1_024)


def test_the_boundary_between_small_and_large_is_settable():
    model = teach(memory("two-stage", large="8GiB"), three_users())
    assert [model.predict(job(500, user), REQUEST).large for user in PEAKS] == [False, False, True]


def test_the_distribution_tells_that_big_jobs_run_long():
    model, rng = memory("two-stage"), np.random.default_rng(0)
    for index in range(500):
        peak, runtime = (20_000, 3_000) if rng.random() < 0.25 else (100, 10)
        teach(model, [("ann", peak)], index, runtime)
    need = model.predict(job(500), REQUEST).distribution
    big = need.values > 10_000
    assert need.chances.sum() == pytest.approx(1)
    assert need.chances[big].sum() == pytest.approx(0.25, abs=0.12)
    assert need.seconds[big].sum() / need.seconds.sum() > 0.95
    assert need.seconds.sum() == pytest.approx(0.25 * 3_000, rel=0.5)


def test_only_the_papers_version_ignores_failed_jobs():
    fits = [
        teach(memory(name), three_users(120), failed=True).fits for name in ("two-stage", "two-stage-paper")
    ]
    assert fits == [2, 0]


def test_a_kill_raises_the_next_prediction_above_the_reservation():
    model = teach(memory("two-stage"), three_users())

    def chance_above(mib):
        need = model.predict(job(600, "medium"), REQUEST).distribution
        return need.chances[need.values > mib].sum()

    assert chance_above(4_000) < 0.02
    teach(model, [("medium", 4_000)] * 3, 500, killed=True)
    assert chance_above(4_000) > 0.05


def test_training_is_repeatable_for_any_number_of_workers():
    def chances(**settings):
        model = teach(memory("two-stage", **settings), three_users(250))
        return model.predict(job(300, "new"), REQUEST).distribution.chances.tolist()

    assert chances(workers=1) == chances(workers=3) != chances(seed=1)


def test_fits_come_as_the_history_doubles_and_then_on_schedule():
    model, fitted_before = memory("single-forest", min_history=10, history=30, trees=2), []
    for index in range(300):
        fits, each = model.fits, job(index, time=index * DAY / 10)
        model.predict(each, REQUEST)
        model.observe(Observation(each, REQUEST, 100, 60))
        fitted_before += [index] * (model.fits - fits)
    assert fitted_before == [10, 20, 40, 80, 150, 220, 290]
    assert len(model.examples()) == 30


def test_a_history_shorter_than_the_minimum_is_refused():
    with pytest.raises(InputError, match="history: must be at least min_history"):
        memory("two-stage", history=10)


def test_two_stage_run_times_stay_within_the_limit():
    model = plugins.build("runtime_predictor", "two-stage")
    teach(model, [("ann", 300), ("bob", 30_000)] * 120, requested=30_000)
    assert model.predict(job(300), 30_000).value == pytest.approx(300, rel=0.05)
    assert model.predict(job(301, "bob"), 30_000).value == 30_000


def test_calibration_spreads_a_guess_by_past_errors():
    class Hundredth:
        def predict(self, job, requested):
            return requested / 100

        def observe(self, ended):
            pass

    model = Calibrated(Hundredth())
    for index in range(100):
        assert (model.predict(job(index), 10_000).distribution is None) == (index <= 50)
        model.observe(Observation(job(index), None, 400 if index % 4 == 0 else 100, 60))
    model.predict(job(100), 100_000)
    need = model.predict_again(job(100), 1).distribution  # a predictor is asked once, unless it offers more
    held = need.chances > 0
    assert need.values[held].tolist() == [1_000, 4_000]
    assert need.chances[held] == pytest.approx([0.75, 0.25], abs=0.01)
    assert need.seconds.sum() == pytest.approx(60)


@pytest.mark.parametrize("answer", [math.nan, -1, math.inf, "4G"])
def test_a_bad_prediction_names_the_predictor_and_job(answer):
    class Broken:
        def predict(self, job, requested):
            return answer

    with pytest.raises(RunError, match=r"Broken predicted .* for job 7;"):
        checked_prediction(Broken(), job(7), None)


def test_a_distribution_with_uneven_columns_is_refused():
    with pytest.raises(ValueError, match="same length"):
        Distribution(np.ones(2), np.ones(2), np.ones(1))


def test_latest_drops_what_was_put_longest_ago():
    latest = Latest(2)
    for key in "abac":
        latest.put(key, 0)
    assert list(latest) == ["a", "c"]


def test_a_full_table_forgets_the_groups_that_ran_longest_ago():
    table = SimilarJobs(most=100)
    for index in range(100):
        table.add(Observation(job(index, f"user{index}"), REQUEST, 2**10, 60), 2**10)
    assert len(table.groups) == 100
    for user, expected in (("user99", (1, 10)), ("user0", (0, 0))):
        place = table.places(job(0, user), REQUEST)[SAME_USER]
        assert table.groups[["count", "last"]][place].item() == expected


def test_skipping_a_prediction_changes_no_later_one():
    asked, skipping = teach(memory("two-stage"), three_users(200)), memory("two-stage")
    for index, (user, value) in enumerate(three_users(200)):
        skipping.skip(job(index, user), REQUEST)
        skipping.observe(Observation(job(index, user), REQUEST, value, 600))
    ours, theirs = (model.predict(job(200, "big"), REQUEST).distribution for model in (asked, skipping))
    assert ours.chances.tolist() == theirs.chances.tolist()


def test_what_a_predictor_is_told_and_what_predictions_share_is_read_only():
    with pytest.raises(AttributeError):
        Observation(job(0), REQUEST, 1, 1).value = 2
    need = teach(memory("two-stage"), three_users(60)).predict(job(60), REQUEST).distribution
    with pytest.raises(ValueError, match="read-only"):
        need.values[0] = 2
