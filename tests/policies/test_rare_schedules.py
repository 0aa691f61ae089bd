"""Situations that otherwise only random sites reach, worked out on paper. A node has four cores."""

import pytest
from replays import job, nodes_of, replay, starts

from batchcast.workloads.errors import InputError


@pytest.mark.parametrize(("seconds", "start"), [(3_000, 30), (4_000, 3_700)])
def test_slurm_plans_for_the_last_of_the_jobs_that_share_a_node(seconds, start):
    """The node is whole again at 3,600, not at 1,200. A job on its free core may run until then."""
    jobs = [job(0, 1_200, 1), job(0, 3_600, 2), job(5, 100, 4), job(10, seconds, 1)]
    assert starts(replay(jobs, {"count": 1}, scheduler={"policy": "slurm"})) == [0, 0, 3_600, start]


def test_a_shorter_job_that_comes_later_goes_first():
    jobs = [job(0, 1_000, 3), job(10, 500, 2), job(20, 300, 2), job(30, 100, 2)]
    scheduler = {"order": "shortest"}
    assert starts(replay(jobs, {"count": 1, "cores": 3}, scheduler=scheduler)) == [0, 1_400, 1_100, 1_000]


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])
def test_a_job_at_its_limit_preempts_nobody_until_the_limit_lets_it_start(policy):
    """The second urgent job waits for the first to end, and then takes that one's node."""
    jobs = [job(0, 5_000, 4, qos="spare"), job(0, 1_000, 4, qos="urgent"), job(100, 200, 4, qos="urgent")]
    qos = {"urgent": {"preempt": ["spare"], "max_jobs": 1}, "spare": {"preempt_mode": "requeue"}}
    result = replay(jobs, {"count": 2}, qos=qos, scheduler={"policy": policy})
    assert starts(result) == [0, 0, 1_000]
    assert len(result.attempts) == 3


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_the_parts_of_a_job_wait_together_for_a_node_that_is_down(policy):
    jobs = [job(0, 10, 1), job(200, 100, 4, het_job="h"), job(200, 100, 4, het_job="h")]
    events = {"outages": [{"from": 100, "to": 1_000, "nodes": [0]}], "count_from": "first_submission"}
    assert starts(replay(jobs, {"count": 2}, events=events, scheduler={"policy": policy})) == [
        0,
        1_000,
        1_000,
    ]


def test_contiguous_nodes_are_found_beyond_one_that_is_closed():
    jobs = [job(0, 1_000, 8, nodes=2)]
    events = {"maintenance": [{"from": 500, "to": 2_000, "nodes": [1]}], "count_from": "first_submission"}
    result = replay(jobs, {"count": 4}, events=events, scheduler={"placement": "contiguous"})
    assert starts(result) == [0]
    assert set(nodes_of(result, 1)) == {2, 3}


def test_failures_beyond_what_can_be_held_are_refused():
    with pytest.raises(InputError, match=r"events\.failures\.mtbf: gives .* failures; the limit is"):
        replay([job(0, 100, 1)], {"count": 1_000}, events={"failures": {"mtbf": 60}})
