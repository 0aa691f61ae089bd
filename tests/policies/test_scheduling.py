"""Schedules worked out on paper, and against naive versions of the same rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from replays import job, nodes_of, random_cluster, random_jobs, replay, starts

from batchcast.workloads.errors import InputError

# On 4 cores: the second job must wait until 100, when it leaves one core over.
BLOCKED = [job(0, 100, 2), job(1, 100, 3)]


def test_fcfs_lets_nothing_pass():
    assert starts(replay([*BLOCKED, job(2, 10, 1)], {}, scheduler={"policy": "fcfs"})) == [0, 100, 100]


@pytest.mark.parametrize(
    ("third", "start"),
    [(job(2, 98, 2), 2), (job(2, 99, 2), 200), (job(2, 999, 1), 2), (job(2, 5, 2, limit=99), 200)],
)
def test_easy_backfills_what_ends_by_the_shadow_time_or_fits_beside_the_head(third, start):
    assert starts(replay([*BLOCKED, third], {})) == [0, 100, start]


def test_the_reservation_protects_memory():
    jobs = [
        job(0, 100, 1, request=600),
        job(1, 10, 1, request=900),
        job(2, 999, 1, request=200),
        job(2, 999, 1, request=100),
    ]
    assert starts(replay(jobs, {"memory": 1_000})) == [0, 100, 110, 2]


def test_a_backfilled_job_avoids_the_node_that_the_head_needs():
    jobs = [job(0, 100, 3, nodes=1), job(0, 999, 2, nodes=1), job(1, 10, 4, nodes=1), job(2, 999, 1)]
    result = replay(jobs, {"count": 2})
    assert (starts(result), nodes_of(result, 4)) == ([0, 0, 100, 2], {1: 1})


def test_an_estimate_that_runs_out_is_extended():
    jobs = [job(0, 1_000, 2, limit=100), job(1, 10, 4), job(110, 5, 2, limit=50), job(120, 5, 2, limit=50)]
    assert starts(replay(jobs, {}))[2:] == [110, 1_010]


def test_conservative_protects_every_waiting_job():
    jobs = [*BLOCKED, job(2, 100, 4), job(3, 999, 1)]
    assert starts(replay(jobs, {})) == [0, 100, 1_002, 3]
    assert starts(replay(jobs, {}, scheduler={"policy": "conservative"})) == [0, 100, 200, 300]


def test_conservative_looks_no_deeper_than_its_depth():
    scheduler = {"policy": "conservative", "depth": 1}
    assert starts(replay([*BLOCKED, job(2, 10, 1)], {}, scheduler=scheduler)) == [0, 100, 100]


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        ({"order": "submission"}, [0, 30, 40]),
        ({"order": "shortest"}, [30, 0, 10]),
        ({"order": "smallest"}, [20, 50, 0]),
        ({"order": "multifactor", "size_weight": 0}, [30, 0, 10]),
        ({"order": "multifactor", "partition_priority": {"fast": 20_000}}, [30, 20, 0]),
        ({"order": "multifactor", "fair_share_weight": 0, "size_weight": -1_000}, [20, 50, 0]),
    ],
)
def test_queue_orders(scheduler, expected):
    waiting = [
        job(1, 30, 4, user="heavy"),
        job(2, 10, 4, user="b"),
        job(3, 20, 3, user="c", partition="fast"),
    ]
    jobs = [job(0, 1_000, 4, user="heavy"), *waiting]
    assert [start - 1_000 for start in starts(replay(jobs, {}, scheduler=scheduler))[1:]] == expected


@pytest.mark.parametrize(("half_life", "first"), [("1h", "3"), ("1y", "4")])
def test_fair_share_forgets_old_usage(half_life, first):
    past = [job(0, 9_000, 4, user="old"), job(90_000, 1_000, 4, user="recent")]
    jobs = [*past, job(90_001, 10, 4, user="old"), job(90_001, 10, 4, user="recent")]
    result = replay(jobs, {}, scheduler={"order": "multifactor", "half_life": half_life})
    assert result.attempts["job_id"][2] == first


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
@pytest.mark.parametrize("limit", [{"max_jobs_per_user": 1}, {"max_cores_per_user": 1}])
def test_a_user_at_a_limit_blocks_nobody_else(policy, limit):
    jobs = [job(0, 100, 1, user="a"), job(0, 100, 1, user="a"), job(0, 100, 1, user="b")]
    assert starts(replay(jobs, {}, scheduler={"policy": policy, **limit})) == [0, 100, 0]


def test_recorded_starts_jobs_as_logged_or_as_soon_as_they_fit():
    jobs = [job(0, 100, 3, start=50), job(0, 10, 2, start=60), job(0, 500, 1, start=70)]
    result = replay(jobs, {}, scheduler={"policy": "recorded"})
    assert starts(result) == [50, 150, 70]
    assert (result.metrics["slip_mean_s"], result.metrics["slip_max_s"]) == (30, 90)
    with pytest.raises(InputError, match="no recorded starts"):
        replay(BLOCKED, {}, scheduler={"policy": "recorded"})


@dataclass
class PlainEasy:
    """EASY from the Python operations, looking at every job."""

    order: object = None
    backfill_order: object = None

    def schedule(self, cluster):
        queue = sorted(cluster.queue, key=self.order or (lambda job: 0))
        while queue and cluster.try_start(queue[0]):
            queue.pop(0)
        if queue:
            cluster.reserve(queue[0])
            for waiting in sorted(queue[1:], key=self.backfill_order or (lambda job: 0)):
                cluster.try_backfill(waiting)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("scheduler", "plain"),
    [
        ({}, {}),
        ({"order": "shortest"}, {"order": lambda job: job.estimate}),
        ({"order": "smallest"}, {"order": lambda job: job.cores}),
        ({"backfill": "shortest"}, {"backfill_order": lambda job: job.estimate}),
    ],
)
def test_the_indexed_queue_schedules_as_a_plain_scan_does(seed, scheduler, plain):
    rng = np.random.default_rng(seed)
    cluster, jobs = random_cluster(rng), random_jobs(rng, 300, gap=60)
    compiled, python = (
        replay(jobs, cluster, scheduler=keys) for keys in (scheduler, {"policy": PlainEasy(**plain)})
    )
    pd.testing.assert_frame_equal(compiled.attempts, python.attempts)


@pytest.mark.parametrize("seed", range(5))
def test_with_exact_estimates_conservative_starts_each_job_as_planned_on_arrival(seed):
    rng = np.random.default_rng(seed)
    submits = np.sort(np.r_[0, rng.integers(0, 2_000, 199)])
    jobs = [job(int(submit), int(rng.integers(1, 80)), int(rng.integers(1, 13))) for submit in submits]
    free, planned = np.full(20_000, 12), []
    for row in jobs:
        start = row["submit"]
        while free[start : start + row["runtime"]].min() < row["cores"]:
            start += 1
        free[start : start + row["runtime"]] -= row["cores"]
        planned.append(start)
    assert starts(replay(jobs, {"count": 3}, scheduler={"policy": "conservative"})) == planned


def test_conservative_keeps_nodes_for_the_head_in_a_pass_with_only_arrivals():
    jobs = [
        job(0, 100, 3, nodes=1),
        job(0, 999, 3, nodes=1),
        job(1, 10, 4, nodes=1),
        job(2, 998, 1),
        job(3, 997, 1),
    ]
    assert starts(replay(jobs, {"count": 2}, scheduler={"policy": "conservative"}))[:4] == [0, 0, 100, 2]


def test_settings_without_effect_are_pointed_out():
    notes = replay(BLOCKED, {}, scheduler={"size_weight": 1, "depth": 5}).summary["notes"]
    assert [note.split()[0] for note in notes] == ["scheduler.depth", "scheduler.size_weight"]
