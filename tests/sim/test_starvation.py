"""No job starves: a wide job's wait is bounded, however long the stream of small jobs behind it is."""

import numpy as np
import pytest
from replays import NODE, check_result, job, random_jobs, replay

from batchcast.workloads.units import DAY, HOUR

POLICIES = ["fcfs", "easy", "conservative"]


def wide_wait(stream, wide, nodes, **sections):
    jobs = replay(sorted([*stream, wide], key=lambda each: each["submit"]), nodes, **sections).jobs
    return jobs.loc[jobs["cores"] == wide["cores"], "wait"].item()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("cores", [7, 8])
def test_jobs_that_outrun_their_limits_do_not_let_each_other_in(policy, cores):
    stream = [job(500 * number, HOUR, 1, limit=600) for number in range(400)]
    assert wide_wait(stream, job(7_201, 600, cores), {"cores": 8}, scheduler={"policy": policy}) < 3 * HOUR


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("spare", [0, 1])
def test_a_node_that_is_down_does_not_void_the_reservation(policy, spare):
    stream = [job(number * 3 * HOUR, 2 * DAY, 4) for number in range(400)]
    outages = [{"from": "5h", "to": "9h", "every": "1d", "nodes": 2, "kill": True}]
    wide = job(3 * DAY + 1, HOUR, 4 * (32 - spare))
    wait = wide_wait(stream, wide, {"count": 32}, events={"outages": outages}, scheduler={"policy": policy})
    assert wait < 2 * DAY + 9 * HOUR


@pytest.mark.parametrize("order", ["shortest", "smallest"])
def test_an_order_that_favours_small_jobs_gives_way_after_max_age(order):
    stream = [job(300 * number, 700, 4) for number in range(600)]
    wait = wide_wait(stream, job(901, HOUR, 8), {"count": 2}, scheduler={"order": order, "max_age": "5h"})
    assert 5 * HOUR <= wait < 6 * HOUR


def test_recorded_does_not_let_first_fit_pass_a_job_for_ever():
    stream = [job(HOUR * number, 1.5 * HOUR, 1, start=HOUR * number) for number in range(200)]
    wait = wide_wait(stream, job(10, 60, 4, start=10), {}, scheduler={"policy": "recorded"})
    assert DAY <= wait < DAY + 3 * HOUR


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(8))
def test_waits_are_bounded_under_failures_overruns_maintenance_and_power_saving(seed, policy):
    """Small jobs run for up to 2 h and never stop coming, so a starved job would wait for all 20 days."""
    rng = np.random.default_rng(seed)
    submits = np.sort(rng.uniform(0, 20 * DAY, 2_500)).round()
    jobs = []
    for submit in submits:
        runtime = int(rng.uniform(0.5, 2) * HOUR)
        cores = int(rng.choice([1, 2, 4]))
        nodes = 1 if rng.random() < 0.5 else None
        jobs.append(job(submit, runtime, cores, runtime * rng.choice([0.1, 0.3, 2]), nodes=nodes))
    for position in range(100, 2_000, 300):
        jobs[position] = job(submits[position], 600, int(rng.integers(58, 65)))
    events = {
        "failures": {"mtbf": "8d", "repair_time": "1h"},
        "maintenance": [{"from": "20h", "to": "22h", "every": "2d", "nodes": int(rng.integers(1, 17))}],
    }
    power = {"policy": "timeout", "idle_time": 300, "resume_rate": int(rng.choice([0, 2]))}
    result = replay(jobs, {"count": 16}, seed=seed, events=events, power=power, scheduler={"policy": policy})
    check_result(result)
    assert result.metrics["wait_max_s"] < 16 * HOUR


class Ticking:
    def setup(self, cluster):
        cluster.every(70, lambda cluster: None)


@pytest.mark.parametrize("seed", range(6))
def test_a_timer_that_does_nothing_changes_no_start(seed):
    jobs = random_jobs(np.random.default_rng(seed), count=400, gap=60)
    plain, ticking = (replay(jobs, {"count": 10}, power={"policy": each}) for each in ("always-on", Ticking))
    assert plain.attempts.equals(ticking.attempts)


@pytest.mark.parametrize("policy", [*POLICIES, "slurm"])
def test_jobs_of_another_partition_do_not_keep_taking_the_watts(policy):
    groups = [NODE | {"name": name, "count": 2, "partitions": [name]} for name in "pq"]
    stream = [job(600 * number, 1_000, 4, partition="q") for number in range(30)]
    cluster = {"nodes": groups, "power_cap_kw": 0.8}
    assert (
        wide_wait(stream, job(700, 300, 8, partition="p"), {}, cluster=cluster, scheduler={"policy": policy})
        == 900
    )


@pytest.mark.parametrize("policy", [*POLICIES, "slurm"])
def test_small_jobs_do_not_fill_every_gap_in_repeating_maintenance(policy):
    stream = [job(400 * number, 1_000, 4) for number in range(60)]
    events = {"maintenance": [{"from": 3_000, "to": 3_500, "every": 4_000, "nodes": 1}]}
    wait = wide_wait(stream, job(500, 3_000, 16), {"count": 4}, events=events, scheduler={"policy": policy})
    assert wait == 3_000


@pytest.mark.parametrize(("order", "start"), [("submission", 200), ("multifactor", 1_200)])
def test_a_job_that_loses_its_node_keeps_its_place_except_under_multifactor_priority(order, start):
    events = {"outages": [{"from": 100, "to": 200, "kill": True}]}
    result = replay([job(0, 1_000, 4), job(10, 1_000, 4)], {}, events=events, scheduler={"order": order})
    assert result.jobs["start"][0] == start
