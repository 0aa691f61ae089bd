"""`[deferral]`, the rates that policies see, and the cost of work that is held past the window."""

import numpy as np
import pytest
from replays import check_result, job, replay, starts

from batchcast.experiments import load_scenario, sweep
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import DAY, HOUR

ONE_NODE = {"count": 1}
DIP = {0: 0.4, 10: 0.1, 12: 0.2, 14: 0.4}
KW = 0.2  # that a job on a whole node adds to its idle draw


@pytest.fixture
def series(tmp_path):
    def write(by_hour, daily=False):
        file = tmp_path / f"rates{len(list(tmp_path.iterdir()))}.csv"
        if daily:
            rows = [f"{hour:02}:00,{value}" for hour, value in by_hour.items()]
        else:
            rows = [f"{hour}h,{value}" for hour, value in (by_hour | {200: [*by_hour.values()][-1]}).items()]
        file.write_text("\n".join(["time,value", *rows]))
        return str(file)

    return write


def flex(hour, hours, cores=4, limit=None, **columns):
    return job(hour * HOUR, hours * HOUR, cores, limit and limit * HOUR, qos="flex", **columns)


def deferred(jobs, rates, nodes=ONE_NODE, energy=None, to="4d", deferral=None, **sections):
    result = replay(
        jobs,
        nodes,
        deferral={"match": {"qos": "flex"}} | (deferral or {}),
        energy={"co2_kg_per_kwh": rates} | (energy or {}),
        measure={"to": to},
        **sections,
    )
    check_result(result)
    return result


def hours(result):
    return [start / HOUR for start in starts(result)]


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])
def test_a_matching_job_runs_in_the_best_hours(series, policy):
    jobs = [flex(0, 2), job(HOUR, HOUR, 4)]
    result = deferred(jobs, series(DIP), scheduler={"policy": policy})
    assert hours(result) == [10, 1]
    assert result.wait_causes[["cause", "wait_s"]].to_numpy().tolist() == [["hold", 10 * HOUR]]
    at_once = deferred(jobs, series(DIP), deferral={"max_delay": 0}, scheduler={"policy": policy})
    assert at_once.metrics["co2_kg"] - result.metrics["co2_kg"] == pytest.approx(KW * 2 * 0.3)


@pytest.mark.parametrize(
    ("rates", "length", "limit", "max_delay", "start"),
    [
        (DIP, 2, 2, "9h", 9),  # half of it is in the dip
        (DIP, 2, 2, "8h", 0),  # none could be, so there is no reason to wait
        (DIP, 1, 6, "24h", 10),  # from 8 to 10 all are equal by its estimate, but it may end early
        ({0: 0.4, 10: 0.2, 12: 0.1, 14: 0.4}, 1, 3, "24h", 11),  # by its estimate, not its run time
        ({0: 0.4, 6: 0.2}, 40, 40, "24h", 6),  # longer than the known rates
        ({0: 0.2, 6: 0.4}, 40, 40, "24h", 0),
        ({0: 0.4}, 2, 2, "24h", 0),
    ],
)
def test_the_best_start(series, rates, length, limit, max_delay, start):
    result = deferred([flex(0, length, limit=limit)], series(rates), deferral={"max_delay": max_delay})
    assert hours(result) == [start]


def test_it_follows_the_price_if_asked(series):
    prices = {"price_per_kwh": series({0: 0.3, 3: -0.1, 5: 0.3})}
    assert hours(deferred([flex(0, 2)], series(DIP), energy=prices, deferral={"follow": "price"})) == [3]


def test_it_does_not_see_beyond_the_known_rates(series):
    rates = series({0: 0.4, 5: 0.3, 7: 0.4, 30: 0.1, 32: 0.4})
    result = deferred([flex(0, 2)], rates, deferral={"max_delay": "2d"})
    assert hours(result) == [5]
    assert any("energy.known_ahead" in note for note in result.summary["notes"])
    result = deferred([flex(0, 2)], rates, energy={"known_ahead": "2d"}, deferral={"max_delay": "2d"})
    assert hours(result) == [30]


def test_jobs_fill_the_best_hours_and_then_the_next_best(series):
    result = deferred([flex(0, 2)] * 5, series(DIP), {"count": 2})
    assert hours(result) == [10, 10, 12, 12, 0]
    assert set(result.wait_causes["cause"]) == {"hold"}


def test_it_leaves_room_for_the_jobs_that_do_not_match(series):
    jobs = [job(0, DAY, 4), flex(2, 2), flex(2, 2)]
    assert hours(deferred(jobs, series(DIP), {"count": 2})) == [0, 10, 12]


def test_the_delays_of_a_chain_do_not_add_up(series):
    jobs = [flex(0, 2), flex(0, 2, depends_on="1"), flex(0, 2, depends_on="2")]
    assert hours(deferred(jobs, series(DIP, daily=True))) == [10, 12, 14]


def test_the_delay_counts_from_when_a_job_is_eligible(series):
    assert hours(deferred([flex(0, 2, eligible=20 * HOUR)], series(DIP, daily=True))) == [34]


def test_the_parts_of_a_heterogeneous_job_stay_together(series):
    jobs = [job(0, HOUR, 1, het_job="h"), flex(0, 2, 2, het_job="h")]
    assert hours(deferred(jobs, series(DIP))) == [10, 10]


def test_it_matches_own_columns_and_submitted_jobs_beside_a_queue_policy(series):
    class Submitter:
        def setup(self, cluster):
            for team in ("red", "blue"):
                cluster.submit(cores=1, runtime=HOUR, time_limit=HOUR, team=team)

        def hold_until(self, job, cluster):
            return 11 * HOUR if job.job_id == "1" else HOUR

    jobs = [job(0, HOUR, 1, team="red"), job(0, HOUR, 1, team="red"), job(0, HOUR, 1, team="blue")]
    result = deferred(jobs, series(DIP), deferral={"match": {"team": "red"}}, queue={"policy": Submitter})
    assert hours(result) == [11, 10, 1, 10, 1]


def test_a_match_of_no_job_is_pointed_out(series):
    result = deferred([job(0, HOUR, 1)], series(DIP))
    assert "deferral.match: no job matches on qos, so none was held." in result.summary["notes"]


def test_the_recorded_scenario_loads_again(series):
    result = deferred([flex(0, 2)], series(DIP))
    assert load_scenario(result.summary["scenario"]).deferral.match == {"qos": ["flex"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_delay": "-1h"}, "deferral.max_delay"),
        ({"max_delay": "inf"}, "deferral.max_delay"),
        ({"follow": "wind"}, "deferral.follow: input should be 'co2' or 'price'"),
        ({"follow": "price"}, "needs a file of times and rates, but energy.price_per_kwh is not set"),
        ({"match": {"colour": "red"}}, "deferral.match: .* no column 'colour'"),
        ({"match": {"runtime": {"max": "1h"}}}, "deferral.match: runtime is not known before a job has run"),
        ({"match": {"power_w": {"min": 100}}}, "deferral.match: power_w is not known"),
        ({"delay": "1h"}, "did you mean 'max_delay'"),
    ],
)
def test_bad_values_are_refused(series, keys, message):
    with pytest.raises(InputError, match=message):
        deferred([flex(0, 2)], series(DIP), deferral=keys)


def test_one_number_is_no_series():
    with pytest.raises(InputError, match=r"energy\.co2_kg_per_kwh is one number"):
        deferred([flex(0, 2)], 0.3)


def test_policies_read_the_rates_only_as_far_as_they_are_known(series):
    seen = []

    class Reader:
        def hold_until(self, job, cluster):
            rates = cluster.rates("co2")
            assert rates.times.base is None
            assert rates.values.base is None
            seen.append(((rates.times / HOUR).tolist(), rates.values.tolist(), rates.until / HOUR))
            rates.values[:] = 0

    jobs = [job(0, 1, 1), job(11 * HOUR, 1, 1), job(9 * DAY + 3 * HOUR, 1, 1)]
    energy = {"co2_kg_per_kwh": series(DIP, daily=True), "known_ahead": "10h"}
    replay(jobs, ONE_NODE, queue={"policy": Reader}, energy=energy, measure={"to": "1d"})
    after_the_window = ([219, 226, 228], [0.4, 0.1, 0.2], 229)
    assert seen == [([0], [0.4], 10), ([11, 12, 14], [0.1, 0.2, 0.4], 21), after_the_window]


def test_jobs_from_before_the_logs_period_are_not_held(series):
    jobs = [job(0, 5 * HOUR, 2, start=0), job(2 * HOUR, HOUR, 2, start=2 * HOUR)]
    sections = {"energy": {"co2_kg_per_kwh": series(DIP)}, "workload": {"since": "1h"}}
    result = replay(jobs, ONE_NODE, deferral={"max_delay": "20h"}, measure={"to": "1d"}, **sections)
    assert hours(result) == [0, 11]  # the series counts from the period's start, so its dip is at 11


class ThreeHours:
    def hold_until(self, job, cluster):
        return cluster.now + 3 * HOUR if job.qos else None


# In a window of 10 hours: one job leaves it, one leaves it in part, and one takes its successors along.
LEAVING = [
    job(0, HOUR, 4),
    flex(8, 1),
    flex(6, 5, cores=2),
    flex(2, 1),
    job(2 * HOUR, 3 * HOUR, 4, depends_on="4"),
    job(2 * HOUR, 3 * HOUR, 4, depends_on="5"),
]


def test_work_that_is_held_past_the_window_saves_nothing_at_flat_rates(series):
    energy = {"co2_kg_per_kwh": series({0: 0.4}), "price_per_kwh": 0.3, "pue": 1.5}
    sections = {"energy": energy, "measure": {"to": "10h"}}
    before = replay(LEAVING, {"count": 4}, **sections).metrics
    result = replay(LEAVING, {"count": 4}, queue={"policy": ThreeHours}, **sections)
    pushed = KW * (1 + 3 / 2 + 2)
    assert result.metrics["energy_kwh"] == pytest.approx(before["energy_kwh"] - pushed)
    assert result.metrics["energy_held_past_window_kwh"] == pytest.approx(pushed)
    assert result.metrics["co2_kg"] == pytest.approx(before["co2_kg"])
    assert result.metrics["cost"] == pytest.approx(before["cost"])
    assert any(note.startswith("Holds pushed 0.9 kWh") for note in result.summary["notes"])


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])
@pytest.mark.parametrize("window", [{"to": "4h"}, {"from": "3h", "to": "7h"}])
def test_nor_the_work_that_queues_behind_it(policy, window):
    rng = np.random.default_rng(0)
    jobs = [
        job(300 * n, int(rng.integers(60, 3_000)), int(rng.integers(1, 13)), qos="flex" if n % 3 else None)
        for n in range(100)
    ]
    sections = {"energy": {"price_per_kwh": 0.3}, "measure": window, "scheduler": {"policy": policy}}
    before = replay(jobs, {"count": 12}, **sections).metrics
    after = replay(jobs, {"count": 12}, queue={"policy": ThreeHours}, **sections).metrics
    assert after["energy_kwh"] != pytest.approx(before["energy_kwh"], rel=1e-3)
    assert after["cost"] == pytest.approx(before["cost"])


def test_a_users_own_scheduler_runs_once_and_what_it_holds_past_the_end_is_no_saving():
    setups = []

    class Late:
        def setup(self, cluster):
            setups.append(cluster.now)

        def schedule(self, cluster):
            for waiting in cluster.queue:
                cluster.try_start(waiting)

    sections = {"energy": {"co2_kg_per_kwh": 1}, "measure": {"to": 3_600}, "scheduler": {"policy": Late}}
    result = replay([flex(0, 0.5)], {}, queue={"policy": ThreeHours}, **sections)
    assert (setups, starts(result)) == ([0], [3 * 3_600])
    # The node idles at 100 W for the hour. The job would have added 200 W for half of it.
    assert (result.metrics["energy_kwh"], result.metrics["co2_kg"]) == pytest.approx((0.1, 0.2))


def test_a_sweep_finds_no_saving_where_the_rates_fall_after_the_window(series):
    scenario = {
        "workload": {"days": 2},
        "energy": {"co2_kg_per_kwh": series({0: 0.4, 36: 0.05})},
        "measure": {"to": "36h"},
        "deferral": {"max_delay": 0},
        "sweep": {"grid": {"deferral.max_delay": ["0h", "24h"]}},
    }
    runs = sweep(scenario, workers=1).runs
    assert runs["energy_kwh"].min() < 0.97 * runs["energy_kwh"].max()
    assert runs["co2_kg"].min() == pytest.approx(runs["co2_kg"].max())


@pytest.mark.parametrize("watts", [None, 700])
def test_nor_if_the_rates_fall_after_the_window(series, watts):
    rates = series({0: 0.4, 10: 0.05})
    jobs = [job(0, HOUR, 4), flex(2, 2, power_w=watts), flex(7, 5, power_w=watts)]
    before = deferred_unchecked(jobs, rates, "0h")
    after = deferred_unchecked(jobs, rates, "24h")
    assert hours(after) == [0, 10, 10]
    assert after.metrics["co2_kg"] == pytest.approx(before.metrics["co2_kg"])


def deferred_unchecked(jobs, rates, max_delay):
    deferral = {"match": {"qos": "flex"}, "max_delay": max_delay}
    sections = {"energy": {"co2_kg_per_kwh": rates}, "measure": {"to": "10h"}}
    return replay(jobs, {"count": 4}, deferral=deferral, **sections)


def test_nor_if_the_nodes_sleep_meanwhile(series):
    sections = {"energy": {"price_per_kwh": 0.3}, "measure": {"to": "10h"}}
    sections["power"] = {"policy": "timeout", "idle_time": 1}
    nodes = {"count": 4, "boot_time": 0, "shutdown_time": 0}
    jobs = [each | {"cores": 2} for each in LEAVING[:2]] + [job(3 * HOUR, 2 * HOUR, 2)]
    before = replay(jobs, nodes, **sections)
    after = replay(jobs, nodes, queue={"policy": ThreeHours}, **sections)
    assert after.metrics["energy_kwh"] < 0.9 * before.metrics["energy_kwh"]
    assert after.metrics["cost"] == pytest.approx(before.metrics["cost"], rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_no_minute_is_a_better_start_than_the_chosen(series, seed):
    rng = np.random.default_rng(seed)
    by_hour = dict(enumerate(rng.choice([0.1, 0.2, 0.3, 0.5], 60).tolist()))
    sums = np.append(0, np.repeat([*by_hour.values()], 60).cumsum())
    minutes = np.sort(rng.integers(1, 20 * 60, 30)).tolist()
    lengths = rng.integers(1, 5 * 60, 31).tolist()
    jobs = [
        job(60 * minute, 60 * length, 1, qos="flex")
        for minute, length in zip([0, *minutes], lengths, strict=True)
    ]
    result = deferred(jobs, series(by_hour), {"count": 8}, deferral={"max_delay": "10h"})
    for minute, length, start in zip([0, *minutes], lengths, starts(result), strict=True):
        tried = np.arange(minute, minute + 10 * 60 + 1)
        emitted = dict(zip(60 * tried, sums[tried + length] - sums[tried], strict=True))
        assert emitted[start] == pytest.approx(min(emitted.values()))
