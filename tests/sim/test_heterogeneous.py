"""The parts of a heterogeneous job wait, and meet limits, as one."""

import pytest
from replays import job, replay, starts

pytestmark = pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])


def stream(gap, **columns):
    return [job(gap * number, 1_000, 4, **columns) for number in range(30)]


def soon_after(time):
    """Slurm's backfill, which alone starts such jobs, runs every 30 seconds."""
    return pytest.approx([time + 15] * 2, abs=15)


def test_room_is_kept_for_parts_in_different_partitions(policy):
    groups = [{"name": "p", "partitions": ["p"]}, {"name": "q", "partitions": ["q"], "count": 2}]
    parts = [job(700, 300, 4, partition="p", het_job="h"), job(700, 300, 8, partition="q", het_job="h")]
    result = replay([*parts, *stream(600, partition="q")], groups, scheduler={"policy": policy})
    assert sorted(result.jobs.dropna(subset="het_job")["start"]) == soon_after(1_600)


def test_room_is_kept_for_parts_that_each_fit_alone(policy):
    parts = [job(500, 300, 8, het_job="h")] * 2
    result = replay([*parts, *stream(400)], {"count": 4}, scheduler={"policy": policy})
    assert sorted(result.jobs.dropna(subset="het_job")["start"]) == soon_after(1_400)


def test_parts_that_never_fit_together_do_not_wait_for_an_empty_cluster(policy):
    groups = [{"name": "p", "partitions": ["p"]}, {"name": "q", "partitions": ["q"]}]
    jobs = [job(0, 9_000, 1, partition="q"), *[job(10, 100, 4, partition="p", het_job="h")] * 2]
    result = replay(jobs, groups, scheduler={"policy": policy})
    assert any("run separately" in line for line in result.summary["assumptions"])
    _, first, second = starts(result)
    assert first < 100 and first + 100 <= second < 300


@pytest.mark.parametrize(
    "limit", [{"max_cores_per_user": 7}, {"max_jobs": 1}, {"max_nodes_per_user": 1}], ids=str
)
def test_parts_that_together_break_a_limit_are_rejected(policy, limit):
    jobs = [*[job(0, 100, 4, user="ann", het_job="h")] * 2, job(0, 100, 4, user="ann")]
    result = replay(jobs, {"count": 4}, scheduler={"policy": policy, **limit})
    assert result.jobs["outcome"].tolist() == ["rejected", "rejected", "finished"]


def test_a_limit_on_one_part_holds_them_all_and_they_block_nobody(policy):
    parts = [job(10, 100, 4, qos=name, het_job="h") for name in ("free", "capped")]
    jobs = [job(0, 900, 4, qos="capped"), *parts, job(20, 5_000, 4)]
    result = replay(jobs, {"count": 3}, qos={"capped": {"max_jobs": 1}}, scheduler={"policy": policy})
    assert starts(result)[1:3] == soon_after(900)
    assert starts(result)[3] <= 50


def test_a_part_does_not_take_the_only_nodes_that_suit_another(policy):
    groups = [{"name": "gpu", "gpus": 1}, {"name": "cpu"}]
    parts = [job(10, 100, 4, het_job="h", gpus=gpus) for gpus in (0, 1)]
    for order in (parts, parts[::-1]):
        result = replay([job(0, 990, 4, gpus=1), *order], groups, scheduler={"policy": policy})
        assert starts(result)[1:] == soon_after(990)


def test_parts_with_several_partitions_start_together(policy):
    groups = [{"name": "p", "partitions": ["p"]}, {"name": "q", "partitions": ["q"], "count": 2}]
    jobs = [job(0, 990, 8, partition="q"), *[job(10, 100, 4, partition="p,q", het_job="h")] * 2]
    assert starts(replay(jobs, groups, scheduler={"policy": policy}))[1:] == soon_after(990)


def test_a_node_that_two_parts_share_counts_once(policy):
    jobs = [job(0, 100, cores, user="ann", het_job="h") for cores in (3, 4)]
    assert starts(replay(jobs, {"count": 4}, scheduler={"policy": policy, "max_nodes_per_user": 2})) == [0, 0]


def test_a_part_that_runs_again_needs_only_its_own_share_of_a_limit(policy):
    events = {"outages": [{"from": 100, "to": 200, "nodes": [0], "kill": True}]}
    scheduler = {"policy": policy, "max_cores_per_user": 8}
    result = replay(
        [job(0, 9_000, 4, user="ann", het_job="h")] * 2, {"count": 4}, events=events, scheduler=scheduler
    )
    assert sorted(starts(result)) == [0, 100]
