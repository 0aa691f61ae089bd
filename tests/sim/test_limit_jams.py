"""A user at a limit doesn't make the scheduler keep nodes empty in vain."""

import pytest
from replays import job, replay, starts

BACKLOG = [job(0, 1_000, 4, user="ann", partition="own")] * 12
WIDE = job(10, 60, 16, user="bo")
SMALL = job(20, 5_000, 4, user="cy")
ANN = {"ann": {"max_jobs": 1}}
SCHEDULERS = pytest.mark.parametrize(
    "scheduler",
    [
        {"policy": "fcfs"},
        {"policy": "easy"},
        {"policy": "conservative"},
        {"order": "smallest", "backfill": "easy"},
        {"order": "multifactor", "fair_share_weight": 0, "size_weight": 0, "backfill": "conservative"},
    ],
    ids=str,
)


@SCHEDULERS
def test_a_job_that_was_passed_over_leaves_the_reservation_where_it_is(scheduler):
    result = replay([*BACKLOG, WIDE], {"count": 4}, users=ANN, scheduler=scheduler)
    assert (starts(result)[12], starts(result)[1]) == (1_000, 1_060)


@SCHEDULERS
def test_the_nodes_are_drained_only_once_for_several_wide_jobs(scheduler):
    result = replay([*BACKLOG, WIDE, WIDE, job(10, 60, 15)], {"count": 4}, users=ANN, scheduler=scheduler)
    assert (sorted(starts(result)[12:]), starts(result)[1]) == ([1_000, 1_060, 1_120], 1_180)


@SCHEDULERS
def test_a_higher_tier_does_go_first_and_the_nodes_are_then_used(scheduler):
    site = {"users": ANN, "partitions": {"own": {"tier": 2}}, "scheduler": scheduler}
    times = starts(replay([*BACKLOG, WIDE, SMALL], {"count": 4}, **site))
    if scheduler == {"policy": "conservative"}:  # it keeps its bookings, whoever comes
        assert (times[12], times[1], times[13]) == (1_000, 1_060, 1_060)
    else:
        assert times[1] == 1_000 and times[13] <= 1_000


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_a_backfilled_job_leaves_the_reserved_job_its_limit_by_the_shadow_time(policy):
    running = [job(0, 1_000, 8), job(10, 100, 12, user="ann")]
    site = {"users": {"ann": {"max_cores": 12}}, "scheduler": {"policy": policy}}
    assert starts(replay([*running, job(20, 5_000, 4, user="ann")], {"count": 4}, **site))[1:] == [
        1_000,
        1_100,
    ]
    # Ann's short job holds her wide one at the limit for a while, and Bo's still can't take its room.
    later = [job(20, 900, 4, user="ann"), job(30, 5_000, 4, user="bo"), job(40, 5_000, 4, user="bo")]
    assert starts(replay([*running, *later], {"count": 4}, **site))[1:] == [1_000, 20, 30, 1_100]


def test_slurm_jams_and_the_run_says_so():
    result = replay([*BACKLOG, WIDE, SMALL], {"count": 4}, users=ANN, scheduler={"policy": "slurm"})
    assert starts(result)[12:] == [12_000, 12_060]
    assert any("jammed the queue" in note and "job 13 " in note for note in result.summary["notes"])


def test_a_limit_that_jams_nothing_gets_no_such_note():
    result = replay([*BACKLOG, SMALL], {"count": 4}, users=ANN, scheduler={"policy": "slurm"})
    assert not any("jammed" in note for note in result.summary["notes"])
