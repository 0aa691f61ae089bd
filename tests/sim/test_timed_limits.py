"""Every key of a limit, for a period, on schedules worked out on paper."""

import numpy as np
import pytest
from replays import check_result, job, random_cluster, random_jobs, replay, starts

from batchcast.sim.site import Limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import DAY, HOUR

NODES = {"count": 4, "memory": 8_000, "gpus": 2}
AT_ONCE = {"policy": "slurm", "sched_interval": 1, "bf_interval": 1, "batch_sched_delay": 0}
SCHEDULERS = {name: {"policy": name} for name in ("fcfs", "easy", "conservative")} | {"slurm": AT_ONCE}
every_scheduler = pytest.mark.parametrize("scheduler", SCHEDULERS.values(), ids=SCHEDULERS)

# Each has room for two jobs of the kind `small`.
TOTALS = {"jobs": 2, "cores": 5, "nodes": 1, "gpus": 2, "memory": 2_500, "core_hours": 5}
# The kind `small` is exactly at each of these, and `large` is over it.
PER_JOB = {
    "max_cores_per_job": 2,
    "max_nodes_per_job": 1,
    "max_gpus_per_job": 1,
    "max_memory_per_job": 1_000,
    "max_time": HOUR,
}


def small(submit, runtime=1_000, user="ann"):
    return job(submit, runtime, 2, limit=HOUR, request=1_000, gpus=1, nodes=1, user=user, account=user)


def large(submit):
    return job(submit, 50, 4, limit=HOUR + 1, request=1_001, gpus=2, nodes=2, user="ann", account="ann")


def limited(jobs, scheduler, nodes=NODES, **keys):
    """Replay with a limit from 100 to 500."""
    return replay(jobs, nodes, scheduler=scheduler, events={"limits": [{"from": 100, "to": 500, **keys}]})


def waits_for_limits(result):
    return result.wait_causes.groupby("limit")["wait_s"].sum().to_dict()


def test_the_tests_below_cover_every_key():
    totals = {f"max_{name}{each}" for name in TOTALS for each in ("", "_per_user", "_per_account")}
    assert totals | PER_JOB.keys() == Limits.model_fields.keys()


@every_scheduler
@pytest.mark.parametrize("resource", TOTALS)
def test_a_total_counts_the_jobs_that_began_earlier_and_holds_until_the_end(scheduler, resource):
    jobs = [small(0), small(100), small(200, user="bo")]
    result = limited(jobs, scheduler, **{f"max_{resource}": TOTALS[resource]})
    assert starts(result) == [0, 100, 500]
    assert waits_for_limits(result) == {f"events.limits.max_{resource}": 300}


@every_scheduler
@pytest.mark.parametrize("each", ["user", "account"])
@pytest.mark.parametrize("resource", TOTALS)
def test_each_user_or_account_has_its_own_count(scheduler, resource, each):
    key = f"max_{resource}_per_{each}"
    jobs = [small(0), small(100), small(200), small(300, user="bo")]
    result = limited(jobs, scheduler, **{key: TOTALS[resource]})
    assert starts(result) == [0, 100, 500, 300]
    assert waits_for_limits(result) == {f"events.limits.{key}": 300}


@every_scheduler
@pytest.mark.parametrize("resource", TOTALS)
def test_jobs_that_are_over_a_total_when_it_begins_go_on(scheduler, resource):
    jobs = [small(0, 300), small(0, 300), small(0, 200), small(150)]
    result = limited(jobs, scheduler, **{f"max_{resource}": TOTALS[resource]})
    assert starts(result) == [0, 0, 0, 300]
    assert result.jobs["end"].tolist()[:3] == [300, 300, 200]


@every_scheduler
@pytest.mark.parametrize(("key", "most"), [*PER_JOB.items(), ("max_cores_per_user", 3), ("max_nodes", 1)])
def test_a_job_that_breaks_it_alone_waits_for_the_end_and_blocks_nobody(scheduler, key, most):
    jobs = [large(0), large(100), small(200, 50), large(500)]
    result = limited(jobs, scheduler, **{key: most})
    assert starts(result) == [0, 500, 200, 500]
    assert waits_for_limits(result) == {f"events.limits.{key}": 400}


@every_scheduler
def test_a_job_that_its_memory_spreads_waits_for_the_end(scheduler):
    jobs = [job(0, 1, 1), job(100, 50, 4, request=16_000), job(200, 50, 4, request=4_000)]
    result = limited(jobs, scheduler, max_nodes_per_job=1)
    assert starts(result) == [0, 500, 200]
    assert waits_for_limits(result) == {"events.limits.max_nodes_per_job": 400}


@every_scheduler
def test_a_job_without_a_node_count_spreads_no_further_until_the_end(scheduler):
    jobs = [job(0, 1_000, 4, nodes=2), job(100, 50, 4)]
    assert starts(limited(jobs, scheduler, {"count": 2}, max_nodes_per_job=1)) == [0, 500]
    assert starts(limited(jobs, scheduler, {"count": 2}, max_nodes_per_job=2)) == [0, 100]


def test_a_limit_on_nodes_does_nothing_outside_its_period():
    parts = [job(0, 50, 2, het_job="7"), job(0, 50, 2, het_job="7")]
    assert starts(limited(parts, {}, {"count": 1}, max_nodes=1)) == [0, 0]


def test_a_limit_on_each_job_is_on_each_part_of_a_heterogeneous_one():
    jobs = [job(0, 1, 1), job(100, 50, 4, het_job="7"), job(100, 50, 4, het_job="7")]
    assert starts(limited(jobs, {}, max_cores_per_job=4, max_nodes_per_job=1)) == [0, 100, 100]
    jobs[2]["cores"] = 5
    assert starts(limited(jobs, {}, max_cores_per_job=4)) == [0, 500, 500]


def test_it_is_only_on_the_jobs_that_it_names():
    jobs = [job(0, 1, 1), job(100, 50, 4, user="ann"), job(100, 50, 4, user="bo")]
    assert starts(limited(jobs, {}, users=["ann"], max_cores_per_job=3)) == [0, 500, 100]
    assert starts(limited(jobs, {}, users=["bo"], max_jobs_per_user=0)) == [0, 100, 500]


def test_what_a_job_doesnt_state_holds_no_job():
    jobs = [job(0, 1, 1, user="ann"), job(100, 50, 1) | {"time_limit": None}]
    assert starts(limited(jobs, {}, max_time=10, max_jobs_per_user=0, max_jobs_per_account=0)) == [0, 100]


def test_a_standing_limit_holds_as_well():
    jobs = [small(0), small(100)]
    assert starts(limited(jobs, {"max_jobs_per_user": 1}, max_jobs_per_user=2)) == [0, 1_000]


def test_the_lowest_of_overlapping_limits_holds():
    limits = [{"from": 0, "to": 300, "max_time": 100}, {"from": 0, "to": 200, "max_time": 50}]
    jobs = [job(0, 10, 1, limit=limit) for limit in (50, 100, 101)]
    assert starts(replay(jobs, NODES, events={"limits": limits})) == [0, 200, 300]


def test_a_job_that_repeating_limits_never_let_start_is_rejected():
    limits = [
        {"from": 0, "to": "12h", "every": "1d", "max_time": 100},
        {"from": "12h", "to": "24h", "every": "1d", "max_gpus_per_user": 1},
    ]
    jobs = [
        job(0, 200, 1, gpus=2, user="ann"),
        job(0, 200, 1, user="ann"),
        job(DAY / 2, 50, 1, gpus=2, user="bo"),
    ]
    result = replay(jobs, NODES, events={"limits": limits})
    assert result.jobs["outcome"].tolist() == ["rejected", "finished", "finished"]
    assert starts(result)[1:] == [DAY / 2, DAY]

    recorded = [each | {"start": each["submit"]} for each in jobs]
    result = replay(recorded, NODES, events={"limits": limits}, scheduler={"policy": "recorded"})
    assert starts(result) == [0, 0, DAY / 2]


def test_it_holds_for_a_user_who_first_submits_during_the_period():
    class Newcomer:
        def setup(self, cluster):
            cluster.call_at(200, self.submit)

        def submit(self, cluster):
            for _ in range(2):
                cluster.submit(cores=1, runtime=1_000, user="cy")

    events = {"limits": [{"from": 100, "to": 500, "max_jobs_per_user": 1}]}
    result = replay([small(0)], NODES, events=events, power={"policy": Newcomer()})
    assert starts(result) == [0, 200, 500]


@pytest.mark.parametrize("seed", range(8))
def test_random_limits_lose_no_job_and_start_none_that_breaks_them(seed):
    rng = np.random.default_rng(seed)
    groups, jobs = random_cluster(rng), random_jobs(rng)
    scheduler = list(SCHEDULERS.values())[seed % 4]
    keys = {"max_nodes_per_user": 3, "max_nodes_per_job": 2, "max_time": 900, "max_cores_per_user": 8}
    limits = [{"from": 2_000, "to": 6_000, "every": 10_000, **keys}]
    result = replay(jobs, groups, scheduler=scheduler, events={"limits": limits})
    check_result(result)
    free = replay(jobs, groups, scheduler=scheduler)
    assert result.metrics["jobs_rejected"] == free.metrics["jobs_rejected"]

    held = result.placements.merge(result.attempts[["job_id", "attempt", "start", "end"]])
    held = held.merge(result.jobs[["job_id", "user", "time_limit"]])
    started = held[(held["start"] % 10_000).between(2_000, 6_000, "left")]
    assert len(started)
    assert not (started["time_limit"] > 900).any()
    assert started.groupby(["job_id", "attempt"])["node"].nunique().max() <= 2
    for user, time in started[["user", "start"]].dropna().drop_duplicates().to_numpy():
        running = held[(held["user"] == user) & (held["start"] <= time) & (time < held["end"])]
        assert running["node"].nunique() <= 3
        assert running["cores"].sum() <= 8


def test_an_event_without_a_limit_is_a_clear_error():
    with pytest.raises(InputError, match=r"events\.limits.*give a limit, such as"):
        limited([small(0)], {})


@every_scheduler
@pytest.mark.parametrize("each", ["", "_per_user"])
@pytest.mark.parametrize(("resource", "most"), [("gpus", 1), ("memory", 500), ("core_hours", 1)])
def test_an_exceeded_total_holds_no_job_that_uses_none_of_it(scheduler, resource, most, each):
    jobs = [small(0), small(0), job(200, 50, 1, user="ann") | {"time_limit": None}]
    assert starts(limited(jobs, scheduler, **{f"max_{resource}{each}": most})) == [0, 0, 200]


def test_under_slurm_a_job_that_is_too_long_for_the_period_blocks_no_partition():
    jobs = [job(0, 1_000, 4, limit=1_000), job(200, 50, 16, limit=HOUR), job(205, 50, 1, limit=50)]
    result = limited(jobs, {"policy": "slurm", "backfill": False}, max_time=1_000)
    assert starts(result) == [0, 1_000, 205]


@pytest.mark.parametrize(
    ("until", "expected"), [(50, [200, 1_200]), (1_000, [500, 1_200]), (1_101, [500, 1_500])]
)
def test_no_repeat_begins_from_until_on(until, expected):
    jobs = [job(0, 10, 1), large(200), large(1_200)]
    result = limited(jobs, {}, every=1_000, until=until, max_cores_per_job=2)
    assert starts(result)[1:] == expected


@every_scheduler
def test_a_limit_without_an_end_holds_for_good(scheduler):
    lasting = {"limits": [{"from": 100, "max_cores_per_user": 2}]}
    result = replay(
        [large(0), small(200), small(210), large(220)], NODES, scheduler=scheduler, events=lasting
    )
    assert starts(result)[:3] == [0, 200, 1_200]
    assert result.jobs["outcome"].iloc[3] == "rejected"
