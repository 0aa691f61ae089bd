import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.runs.runner import prepare
from batchcast.workloads.errors import InputError, RunError

HOUR, DAY = 3_600, 86_400
NODES = [{"count": 40, "cores": 4}]


def replay(jobs, nodes=NODES, detail=False, **power):
    power = {"policy": "forecast", "predictor": "ridge"} | power
    return run({"cluster": {"nodes": nodes}, "power": power}, trace=pd.DataFrame(jobs), detail=detail)


def late_boot_wait(result):
    return result.jobs["boot_wait"][result.jobs["submit"] > 14 * DAY].mean()


@pytest.fixture(scope="module")
def office():
    """Four weeks in which jobs of one or two nodes come by day, and a few of 24 nodes at any time."""
    rng = np.random.default_rng(0)
    submit = np.sort(rng.integers(0, 28 * DAY, 8_000))
    large = rng.random(len(submit)) < 0.02
    cores = np.where(large, 96, rng.choice([4, 8], len(submit)))
    jobs = pd.DataFrame(
        {"submit": submit, "runtime": rng.integers(60, 2 * HOUR, len(submit)), "cores": cores}
    )
    return jobs[large | (submit % DAY < 8 * HOUR)]


@pytest.fixture(scope="module")
def forecast(office):
    return replay(office, predictor="lstm2d", workers=1)


@pytest.fixture(scope="module")
def timeout(office):
    return replay(office, policy="timeout")


def test_it_spares_boot_waits_at_a_timeouts_energy(forecast, timeout):
    assert forecast.metrics["energy_kwh"] <= timeout.metrics["energy_kwh"]
    assert late_boot_wait(forecast) < 0.75 * late_boot_wait(timeout)


class Constant:
    """A predictor of one number."""

    def __init__(self, share):
        self.share = share

    def fit(self, history):
        pass

    def predict(self, history):
        return self.share


class Chances:
    """A predictor of demand."""

    def __init__(self, answer):
        self.answer = answer

    def fit_demand(self, demand):
        pass

    def predict_demand(self, demand):
        return self.answer(demand)


def test_the_forecast_decides(office, forecast):
    zero = replay(office, predictor=Constant(0))
    assert late_boot_wait(forecast) < 0.8 * late_boot_wait(zero)
    assert forecast.metrics["load_forecast_log_loss"] < zero.metrics["load_forecast_log_loss"]
    assert zero.attempts.equals(replay(office, predictor="current").attempts)


def test_a_predictor_that_foresees_no_demand_gets_no_idle_node(office):
    never = Chances(lambda demand: np.zeros(len(demand.levels)))
    states = replay(office.head(600), detail=True, predictor=never).timeline.query("time > 86_400")
    night = states[(states["nodes_busy"].rolling(12).max() == 0) & (states["queued_jobs"] == 0)]
    assert len(night) > 50
    assert (night["nodes_idle"] == 0).all()


def test_a_predictor_that_knows_the_timetable_spares_every_wait():
    """A job of 8 nodes comes every 4 hours, just after a slot begins. The hours in between are idle."""
    jobs = {"submit": np.r_[0, 4 * HOUR * np.arange(1, 60) + 10], "runtime": 600, "cores": 32}

    def timetable(demand):
        soon = -demand.count % 48 <= 1
        return soon * (demand.levels["high"] <= 8)

    waits = replay(jobs, predictor=Chances(timetable)).jobs["boot_wait"]
    assert waits[1:7].tolist() == [300] * 6
    assert waits[7:].max() == 0


def test_a_scikit_learn_regressor_forecasts_demand(office):
    result = replay(office[office["submit"] < 5 * DAY], predictor="sklearn.linear_model:Ridge")
    assert result.metrics["load_fits"] == 3
    assert result.metrics["load_forecast_rmse_cores"] < result.metrics["load_current_rmse_cores"]


def test_the_dial_trades_energy_against_boot_waits(office):
    short, long = (replay(office, idle_time=time).metrics for time in ("5min", "1h"))
    assert short["energy_kwh"] < long["energy_kwh"]
    assert long["energy_kwh"] <= replay(office, policy="timeout", idle_time="1h").metrics["energy_kwh"]
    assert short["boot_wait_mean_s"] > 1.5 * long["boot_wait_mean_s"]


def test_it_reports_the_predictors_work(forecast):
    metrics, timeline = forecast.metrics, forecast.timeline.dropna(subset="forecast_cores")
    assert metrics["load_fits"] >= 3
    assert metrics["load_forecasts"] == pytest.approx(27 * 288, rel=0.02)
    assert metrics["load_forecast_rmse_cores"] < metrics["load_current_rmse_cores"]
    assert metrics["load_forecast_coverage"] == pytest.approx(0.9, abs=0.05)
    assert timeline["time"].min() == pytest.approx(DAY, abs=2 * HOUR)
    assert (timeline["forecast_upper_cores"] >= timeline["forecast_cores"]).all()
    assert timeline["forecast_cores"].corr(timeline["demand_cores"]) > 0.9


def test_it_is_the_timeout_until_it_has_history(office):
    jobs = office[office["submit"] < 0.5 * DAY]
    young = replay(jobs, predictor="lstm2d")
    assert young.attempts.equals(replay(jobs, policy="timeout").attempts)
    assert young.metrics["load_fits"] == 0
    assert any("plain timeout" in note for note in young.summary["notes"])


def test_a_better_forecast_spares_more_waits(office):
    oracle = replay(office, predictor="oracle")
    ridge = replay(office)
    assert oracle.metrics["load_forecast_log_loss"] < 0.5 * ridge.metrics["load_forecast_log_loss"]
    assert late_boot_wait(oracle) < 0.5 * late_boot_wait(ridge)


def test_only_an_oracle_is_shown_the_log(office):
    def policy(predictor):
        settings = {"power.policy": "forecast", "power.predictor": predictor}
        return prepare(trace=office, settings=settings).simulation.policies.power

    assert hasattr(policy("oracle"), "reveal")
    assert not hasattr(policy("lstm2d"), "reveal")


def test_the_future_changes_no_earlier_decision(office, forecast):
    cut = office["submit"].iloc[0] + 20 * DAY
    changed = replay(
        office.assign(cores=office["cores"].where(office["submit"] < cut, 12)), predictor="lstm2d", workers=2
    )
    before, after = (each.attempts.query("start < 20 * 86_400") for each in (forecast, changed))
    assert before[["job_id", "start"]].equals(after[["job_id", "start"]])


def test_it_wakes_nodes_for_the_queues_planned_starts():
    """A job of one node holds up one of all 40, for exactly its time limit, at irregular times."""
    rng = np.random.default_rng(0)
    begin, limit = 8 * HOUR * np.arange(84) + rng.integers(0, HOUR, 84), rng.integers(2 * HOUR, 5 * HOUR, 84)
    first = pd.DataFrame({"submit": begin, "runtime": limit, "time_limit": limit, "cores": 4})
    jobs = pd.concat([first, first.assign(submit=begin + 600, runtime=900, cores=160)]).sort_values("submit")

    def wide_wait(result):
        return result.attempts.query("cores == 160").tail(40)["boot_wait"].mean()

    assert wide_wait(replay(jobs, policy="timeout")) == 300
    assert wide_wait(replay(jobs)) < 200


def test_it_wakes_the_kind_of_node_that_is_needed(office):
    nodes = [{"name": "cpu", "count": 40, "cores": 4}, {"name": "gpu", "count": 40, "cores": 4, "gpus": 1}]
    jobs = office.assign(nodes=office["cores"] // 4, gpus=office["cores"] // 4)
    result = replay(jobs, nodes, detail=True)
    assert result.node_states.query("state == 'booting'")["node"].min() >= 40
    assert late_boot_wait(result) < 0.75 * late_boot_wait(replay(jobs, nodes, policy="timeout"))


def test_nodes_stay_on_through_gaps_shorter_than_the_break_even_time():
    """A boot costs over two hours of idling here and the gaps last 20 minutes, so a dial of 0 keeps them."""
    jobs = {"submit": HOUR * np.arange(24 * 21), "runtime": 2_400, "cores": 16}
    nodes = [{"count": 4, "cores": 4, "idle_watts": 100, "boot_watts": 3_000}]
    assert late_boot_wait(replay(jobs, nodes, policy="timeout", idle_time=0)) == 300
    assert late_boot_wait(replay(jobs, nodes, idle_time=0)) == 0


def test_excluded_nodes_stay_on(office):
    states = replay(office, detail=True, exclude=[0, 39]).node_states
    assert set(states.query("node in (0, 39)")["state"]) == {"on"}


def test_it_keeps_the_least_nodes_of_a_group_on(office):
    timeline = replay(office.head(600), min_nodes={"compute": 5}).timeline
    assert timeline["nodes_on"].min() == pytest.approx(5)


def test_it_rests_through_a_long_gap(office):
    jobs = office.assign(submit=office["submit"] + 365 * DAY * (office["submit"] > 14 * DAY))
    result, timeout = replay(jobs), replay(jobs, policy="timeout")
    assert result.metrics["load_forecasts"] == pytest.approx(29 * 288, rel=0.05)
    assert result.metrics["energy_kwh"] <= timeout.metrics["energy_kwh"]
    assert late_boot_wait(result) < 0.75 * late_boot_wait(timeout)


@pytest.mark.parametrize(
    "traits",
    [
        {"boot_time": 0, "shutdown_time": 0},
        {"off_watts": 500},
        {"boot_time": "3h"},
        {"count": 1, "cores": 96},
    ],
)
def test_odd_nodes_lose_no_job(office, traits):
    jobs = office[office["submit"] < 9 * DAY]
    assert (replay(jobs, [NODES[0] | traits]).jobs["outcome"] == "finished").all()


@pytest.mark.parametrize(
    ("predictor", "message"),
    [
        (Constant(-0.5), r"Constant at 605,100 s: it forecast -0.5"),
        (Chances(lambda demand: 0.5), "Chances at 87,000 s: it forecast 0.5; .* each of 7 levels"),
        (Chances(lambda demand: [np.nan] * 7), r"it forecast \[nan"),
        (Chances(lambda demand: demand.features.fill(0)), "read-only"),
        (Chances(lambda demand: demand.reached.fill(0)), "read-only"),
        (Chances(lambda demand: demand.levels["high"].fill(0)), "read-only"),
    ],
)
def test_a_predictors_mistake_stops_the_run(office, predictor, message):
    with pytest.raises(RunError, match=message):
        replay(office, predictor=predictor)


def test_cutting_the_log_short_changes_no_earlier_forecast(office):
    jobs = office[office["submit"] < 10 * DAY]

    def inputs(jobs):
        seen = []
        predictor = Constant(0)
        predictor.predict = lambda history: seen.append(history.features[-1].copy()) or 0
        replay(jobs, predictor=predictor)
        return np.array(seen[:288])

    assert np.array_equal(inputs(jobs), inputs(jobs[jobs["submit"] < 9 * DAY]))


def test_a_slot_must_divide_a_day(office):
    with pytest.raises(InputError, match=r"power.slot: .*divide a day"):
        replay(office, slot="7min")


def test_it_follows_a_scheduler_that_starts_jobs_from_timers(office):
    class EveryTenMinutes:
        def setup(self, cluster):
            cluster.every(601, lambda cluster: [cluster.try_start(job) for job in cluster.queue])

        def schedule(self, cluster):
            pass

    settings = {
        "scheduler.policy": EveryTenMinutes(),
        "power.policy": "forecast",
        "power.predictor": "current",
    }
    jobs = office[office["submit"] < 9 * DAY].assign(runtime=20)
    result = run({"cluster": {"nodes": NODES}}, trace=jobs, settings=settings)
    assert (result.jobs["outcome"] == "finished").all()
    assert result.metrics["load_forecasts"] > 288


def test_a_lone_job_long_before_the_rest_does_not_spoil_the_price(office):
    lone = pd.DataFrame({"submit": [-40 * DAY], "runtime": [45 * DAY], "cores": [4]})
    jobs = pd.concat([lone, office])
    assert late_boot_wait(replay(jobs)) < 0.8 * late_boot_wait(replay(jobs, policy="timeout"))
