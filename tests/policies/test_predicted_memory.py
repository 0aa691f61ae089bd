import math

import numpy as np
import pytest
from replays import check_result, job, replay

from batchcast.experiments import run
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.policies.memory._budget import LossBudget
from batchcast.policies.memory._least_cost import cheapest
from batchcast.policies.memory._scarcity import FULL_WORTH
from batchcast.policies.memory._sizing import Sizer
from batchcast.predictors.jobs.interface import Distribution, Prediction
from batchcast.workloads.errors import RunError
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY, HOUR

NODES = {"count": 40, "memory": 400_000}
REQUEST = 64_000


def routine(count=400, peak=4_000, request=REQUEST, user="ann"):
    """A job every ten minutes, which runs for an hour of its four."""
    return [job(index * 600, HOUR, 1, 4 * HOUR, request, peak, user=user) for index in range(count)]


def predicted(jobs, **memory):
    return replay(
        jobs, NODES, memory={"policy": "predicted", "trim": "always", **memory}, measure={"to": "30d"}
    )


def first_reservations(result):
    first = result.attempts[result.attempts["attempt"] == 1]
    return first.set_index(first["job_id"].astype(int))["memory_reserved_mib"].sort_index()


class Fixed:
    def __init__(self, answer):
        self.answer, self.seen = answer, []

    def predict(self, job, requested):
        return self.answer

    def observe(self, ended):
        self.seen.append((ended.value, ended.killed, ended.failed))


@pytest.mark.parametrize("predictor", ["two-stage", "two-stage-paper", "single-forest", "recent-max"])
def test_requests_are_kept_at_first_and_then_trimmed(predictor):
    result = predicted(routine(), predictor=predictor, budget=0.1)
    reserved = first_reservations(result)
    assert (reserved[:50] == REQUEST).all()
    assert reserved[-100:].between(4_000, 16_000).all()
    assert result.metrics["oom_kills"] == 0
    assert result.metrics["memory_jobs_trimmed"] == (reserved < REQUEST).sum()
    assert (result.metrics["memory_fits"] > 0) == (predictor != "recent-max")


def test_a_small_job_with_a_huge_request_is_trimmed_by_default_but_not_by_the_paper():
    last = [
        first_reservations(predicted(routine(peak=200), predictor=predictor, budget=0.1)).iloc[-1]
        for predictor in ("two-stage", "two-stage-paper")
    ]
    assert last[0] < 4_000 and last[1] == REQUEST


@pytest.mark.parametrize("small", [False, np.False_])
def test_a_job_that_the_predictor_calls_small_keeps_its_request(small):
    result = predicted(routine(5), predictor=Fixed(Prediction(8_000, large=small)), rule="paper")
    assert (first_reservations(result) == REQUEST).all()


def test_the_oracle_wastes_nothing():
    metrics = predicted(routine(20), predictor="oracle").metrics
    assert (metrics["memory_waste_gib_h"], metrics["oom_kills"]) == (0, 0)


@pytest.mark.parametrize("keys", [{"budget": 0}, {"kill_budget": 0}])
def test_without_a_budget_nothing_is_trimmed(keys):
    result = predicted(routine(), **keys)
    assert (first_reservations(result) == REQUEST).all()
    assert any("requests were kept" in note for note in result.summary["notes"])


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_an_array_that_fails_alike_stays_within_the_budget(budget):
    array = [job(3 * DAY, 4 * HOUR, 1, 4 * HOUR, REQUEST, 60_000, user="ann")] * 150
    result = predicted(routine() + array, budget=budget)
    check_result(result)
    assert 0 < result.metrics["lost_core_h"] <= budget * result.metrics["work_core_h"]
    assert result.metrics["jobs_finished"] == 550


def test_a_user_who_is_always_wrong_is_left_alone_while_others_are_trimmed():
    jobs = sorted(routine(600) + routine(600, user="bob")[300::4], key=lambda row: row["submit"])
    for row in jobs:
        row["memory_peak_mib"] = 50_000 if row["user"] == "bob" else 4_000
    need = Distribution(np.array([4_000.0, 8_000.0]), np.array([1.0, 0]), np.array([3_600.0, 0]))
    result = predicted(jobs, predictor=Fixed(Prediction(4_000, True, need)), budget=0.2, kill_budget=0.2)
    kills = result.jobs.groupby("user")["oom_kills"].sum()
    assert kills["ann"] == 0 and 0 < kills["bob"] < 75 / 4
    assert first_reservations(result).iloc[-1] < REQUEST


def test_the_papers_rule_rounds_up_has_no_budget_and_spares_small_jobs():
    model = Fixed(Prediction(2_500, large=True))
    jobs = [job(0, 100, 1, None, REQUEST, 5_000, state="failed")]
    result = predicted(jobs, predictor=model, rule="paper")
    assert result.attempts["memory_reserved_mib"].tolist() == [4_096, REQUEST]
    assert model.seen == [(4_096, True, False), (5_000, False, True)]  # a kill hides the peak
    result = predicted(jobs, predictor=Fixed(Prediction(500, large=False)), rule="paper")
    assert result.attempts["memory_reserved_mib"].tolist() == [REQUEST]


def test_a_job_without_a_request_gets_a_reservation_only_if_it_is_large():
    large, small = (
        first_reservations(predicted(routine(peak=peak, request=None), budget=0.1)) for peak in (4_000, 200)
    )
    assert 4_000 <= large.iloc[-1] < 16_000
    assert small.isna().all()


def test_a_request_that_no_node_can_hold_is_still_rejected():
    result = predicted([job(0, 60, 1, None, 500_000, 10), job(0, 60, 1)], predictor="oracle")
    assert result.jobs["outcome"].tolist() == ["rejected", "finished"]


def test_a_log_without_peaks_keeps_its_requests_and_says_so():
    result = predicted(routine(200, peak=None))
    assert (first_reservations(result) == REQUEST).all()
    assert any("nothing to learn from" in note for note in result.summary["notes"])


def test_later_peaks_change_no_earlier_reservation():
    same, changed = (routine(300) + routine(400, peak)[300:] for peak in (4_000, 30_000))
    same, changed = (first_reservations(predicted(jobs)) for jobs in (same, changed))
    assert same[:303].equals(changed[:303])  # job 301 is killed as job 304 arrives
    assert not same.equals(changed)


def test_a_negative_prediction_stops_the_run_and_says_when():
    with pytest.raises(RunError, match="at 0 s: Fixed predicted -5 for job 1;"):
        predicted(routine(2), predictor=Fixed(-5))


def test_a_distribution_with_nan_stops_the_run():
    need = Distribution(np.array([1.0, 2.0]), np.array([math.nan, 1]), np.ones(2))
    with pytest.raises(RunError, match=r"job \d+ holds NaN"):
        predicted(routine(), predictor=Fixed(Prediction(1, True, need)))


def test_the_margin_grows_with_what_a_kill_would_cost():
    values, chances = np.array([1_000.0, 2_000, 8_000, 16_000]), np.array([0.9, 0, 0.1, 0])

    def choice(cores_mib, seconds=chances * HOUR):
        return cheapest(values, chances, seconds, 0.0, 32_000.0, *FULL_WORTH, 0.5, math.inf, cores_mib, 0.0)[
            0
        ]

    assert [choice(price) for price in (0.0, 3e5, 1e9)] == [1_000, 8_000, 32_000]
    assert choice(0.0, seconds=np.array([10.0, 0, HOUR, 0])) >= 8_000  # the rare big job is the long one


def test_a_job_is_trimmed_only_while_the_budget_can_bear_its_kill():
    def submission(index, limit):
        return Submission(index, str(index), 0, 0, limit, 1, None, None, 1e6, "ann", None, None, None)

    sizer = Sizer(lost_work=0.1, killed_jobs=1, kill_at=0.5, checkpoint=None)
    for _ in range(10):
        sizer.finished(submission(0, 100), 100, 1, now=0)  # earns 100 core-seconds in all
    need = Distribution(np.array([1.0, 100.0]), np.array([1.0, 0]), np.array([10.0, 0]))
    limits = [210, 80, 80, 80]
    trimmed = [
        sizer.choose(submission(index, limit), need, 1e6, FULL_WORTH) for index, limit in enumerate(limits)
    ]
    assert trimmed == [None, 100, 100, None]
    sizer.release(submission(1, 80))
    assert sizer.choose(submission(4, 80), need, 1e6, FULL_WORTH) == 100


def test_savings_fade_but_debts_do_not():
    saver, debtor = LossBudget(0.5, balance=100), LossBudget(0.5, balance=-100)
    for budget in (saver, debtor):
        budget.earn(10, now=90 * DAY)
    assert [saver.balance, debtor.balance] == pytest.approx([100 / math.e + 5, -95])


def test_a_kill_after_a_checkpoint_costs_only_the_work_since():
    def trims(checkpoint):
        sizer = Sizer(lost_work=0.1, killed_jobs=1, kill_at=0.5, checkpoint=checkpoint)
        long_job = Submission(0, "0", 0, 0, 10 * HOUR, 1, None, None, 1e6, "ann", None, None, None)
        sizer.finished(long_job, 10 * HOUR, 1, now=0)  # earns an hour, and a whole kill would lose five
        need = Distribution(np.array([1.0, 100.0]), np.array([1.0, 0]), np.array([10.0 * HOUR, 0]))
        return sizer.choose(long_job, need, 1e6, FULL_WORTH) is not None

    assert [trims(None), trims(600)] == [False, True]


def test_the_rule_with_no_model_adds_its_margin_to_the_highest_recent_peak():
    peaks = [10_000, 20_000, 10_000, 10_000, 30_000, 10_000]
    jobs = [job(index * DAY, HOUR, 1, HOUR, REQUEST, peak, user="ann") for index, peak in enumerate(peaks)]
    reserved = first_reservations(predicted(jobs, predictor="past-peak"))
    assert reserved.tolist() == [REQUEST, REQUEST, REQUEST, 24_000, 24_000, REQUEST]  # the fifth is killed


@pytest.mark.parametrize("peaks", ["virtual", "resident"])
def test_mason_wastes_far_less_and_loses_little_over_the_whole_log(data, monkeypatch, peaks):
    monkeypatch.setenv("BATCHCAST_DATA", str(data))
    requested, trimmed = (
        run(LOG_SCENARIOS / "mason.toml", settings={"workload.memory": peaks, **settings}).metrics
        for settings in ({}, {"memory.policy": "predicted", "memory.trim": "always"})
    )
    assert trimmed["memory_waste_gib_h"] <= 0.6 * requested["memory_waste_gib_h"]
    assert trimmed["lost_work_share"] <= 0.02
    assert trimmed["oom_kills"] <= 0.03 * trimmed["jobs"]
    assert trimmed["jobs_failed"] <= requested["jobs_failed"]
