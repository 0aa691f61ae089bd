"""Limits on nodes count each node that a holder's jobs are on once, as Slurm does."""

import pytest
from replays import check_result, job, nodes_of, replay, starts

pytestmark = pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])


def limited(policy, jobs, nodes, **limits):
    scheduler = {"policy": policy, **limits} | ({"batch_sched_delay": 0} if policy == "slurm" else {})
    result = replay(jobs, nodes, scheduler=scheduler)
    check_result(result)
    return result


@pytest.mark.parametrize("fills", [{"gpus": 2}, {"request": 8_000}, {"exclusive": True}], ids=str)
def test_a_job_that_fills_a_node_in_any_way_takes_all_of_it(policy, fills):
    jobs = [job(0, 100, 1, nodes=1, user="ann", **fills)] * 3
    result = limited(policy, jobs, {"count": 4, "gpus": 2, "memory": 8_000}, max_nodes_per_user=1)
    assert starts(result) == [0, 100, 200]
    assert result.wait_causes["limit"].tolist() == ["scheduler.max_nodes_per_user"]


def test_a_small_node_counts_as_much_as_a_large_one(policy):
    groups = [{"name": "thin", "count": 3}, {"name": "fat", "cores": 32}]
    jobs = [job(0, 5_000, 32, nodes=1, user="bo"), *[job(0, 100, 4, nodes=1, user="ann")] * 3]
    assert starts(limited(policy, jobs, groups, max_nodes_per_user=1)) == [0, 0, 100, 200]


def test_jobs_that_share_nodes_count_them_once(policy):
    jobs = [job(0, 100, 2, nodes=2, user="ann")] * 5
    assert starts(limited(policy, jobs, {"count": 4}, max_nodes_per_user=2)) == [0, 0, 0, 0, 100]


def test_a_job_joins_its_users_others_although_another_node_is_fuller(policy):
    jobs = [job(0, 500, 3, nodes=1, user="bo"), job(0, 500, 2, nodes=1, user="ann"), job(1, 9, 1, user="ann")]
    result = limited(policy, jobs, {"count": 2}, max_nodes_per_user=1)
    assert (starts(result)[2], nodes_of(result, 3)) == (1, {1: 1})


@pytest.mark.parametrize("key", ["max_nodes_per_user", "max_nodes_per_job"])
def test_a_job_without_a_node_count_spreads_no_further_than_the_limit(policy, key):
    others = [job(0, 100 * number, 3, nodes=1, user=f"u{number}") for number in (1, 2, 3)]
    result = limited(policy, [*others, job(1, 50, 3, user="ann")], {"count": 3}, **{key: 1})
    assert (starts(result)[3], nodes_of(result, 4)) == (100, {0: 3})


def test_a_job_at_the_limit_blocks_nobody(policy):
    jobs = [*[job(0, 100, 3, nodes=1, user="ann")] * 2, job(1, 500, 4, user="bo")]
    assert starts(limited(policy, jobs, {"count": 2}, max_nodes_per_user=1)) == [0, 100, 1]


def test_a_job_whose_memory_needs_too_many_nodes_is_rejected(policy):
    jobs = [job(0, 100, 4, request=16_000, user="ann"), job(0, 100, 4, user="ann")]
    result = limited(policy, jobs, {"count": 2, "memory": 8_000}, max_nodes_per_user=1)
    assert result.jobs["outcome"].tolist() == ["rejected", "finished"]


def test_room_on_a_drained_node_does_not_take_a_job_off_the_limit(policy):
    jobs = [job(0, 9_000, 1, user="ann"), job(20, 100, 1, user="ann"), job(30, 9_000, 4, user="bo")]
    events = {"outages": [{"from": 10, "to": 20_000, "nodes": [0]}], "count_from": "first_submission"}
    result = replay(jobs, {"count": 2}, events=events, scheduler={"policy": policy, "max_nodes_per_user": 1})
    assert starts(result)[2] == 30


def test_short_jobs_backfill_while_the_free_cores_are_too_scattered_for_the_head(policy):
    others = [job(0, 9_000, 3, nodes=1, user=f"u{number}") for number in range(4)]
    jobs = [*others, job(10, 100, 4, user="ann"), job(30, 60, 1, user="bo")]
    result = limited(policy, jobs, {"count": 4}, max_nodes_per_job=2)
    assert starts(result)[4:] == [9_000, 9_000 if policy == "fcfs" else 30]


def test_jobs_share_the_nodes_of_a_large_limit_too(policy):
    """Beyond 32 nodes, the room on them is found from the cluster's partly used nodes."""
    jobs = [job(0, 500, 3, nodes=1, user="bo"), *[job(1, 100, 80, nodes=40, user="ann")] * 3]
    assert starts(limited(policy, jobs, {"count": 90}, max_nodes_per_user=40)) == [0, 1, 1, 101]
