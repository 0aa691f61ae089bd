"""Jobs that repeating events or retirements leave little or no room."""

import pytest
from replays import job, replay, starts

from batchcast.workloads.units import DAY, HOUR

POLICIES = ["fcfs", "easy", "conservative", "slurm"]
NIGHTLY = {"from": "23h", "to": "24h", "every": "1d"}


def notes(result):
    return " ".join(result.summary["notes"])


@pytest.mark.parametrize("policy", ["fcfs", "easy"])
def test_a_job_too_long_for_the_gaps_in_endless_maintenance_is_rejected_and_blocks_nobody(policy):
    jobs = [job(0, 100, 4), job(1, 950, 4), job(2, 900, 4)]
    window = {"from": 500, "to": 600, "every": 1_000}
    result = replay(jobs, {}, events={"maintenance": [window]}, scheduler={"policy": policy})
    assert (result.jobs["outcome"][1], starts(result)[2]) == ("rejected", 600)
    ending = replay(jobs, {}, events={"maintenance": [window | {"until": 2_000}]})
    assert starts(ending) == [0, 1_600, 600]


def test_a_job_that_would_outlast_its_only_nodes_blocks_nobody():
    groups = [{"name": "old", "cores": 8, "retired": 500}, {"name": "new"}]
    result = replay([job(0, 900, 8), job(1, 100, 4)], groups, scheduler={"policy": "fcfs"})
    assert (result.jobs["outcome"][0], starts(result)[1]) == ("rejected", 1)


def test_a_job_moves_to_its_other_partition_when_the_first_is_retired():
    groups = [{"name": "old", "partitions": ["a"], "retired": 50}, {"name": "new", "partitions": ["b"]}]
    assert starts(replay([job(0, 100, 4, partition="b"), job(1, 100, 4, partition="a,b")], groups)) == [
        0,
        100,
    ]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "other",
    [
        {"maintenance": [NIGHTLY, {"from": "11h", "to": "12h", "every": "1d"}]},
        {"maintenance": [NIGHTLY | {"every": "12h", "until": "9y"}]},
        {"reservations": [{"from": "11h", "to": "12h", "every": "1d", "users": ["ann"]}]},
        {"pauses": [{"from": "24h", "to": "34h", "every": "1d"}]},
        {"outages": [{"from": "24h", "to": "34h", "every": "1d"}]},
        {"limits": [{"from": "24h", "to": "34h", "every": "1d", "max_cores": 3}]},
    ],
    ids=["maintenance", "until far off", "reservation", "pause", "drain", "limit"],
)
def test_events_that_each_leave_a_gap_may_leave_none_together(policy, other):
    jobs = [job(0, 1, 1), job(12 * HOUR, 14 * HOUR, 4), job(12 * HOUR, HOUR, 4), job(2 * DAY, 1, 1)]
    events = {"maintenance": [NIGHTLY]} | other
    result = replay(jobs, {}, events=events, scheduler={"policy": policy})
    assert (result.jobs["outcome"][1], starts(result)[2]) == ("rejected", 12 * HOUR)
    assert "1 of 4 jobs are too long for every gap" in notes(result)


def test_a_gap_may_come_only_once_a_week():
    # Every day but the seventh has a reservation.
    days = [
        {"from": day * DAY + 60, "to": day * DAY + HOUR, "every": "7d", "users": ["ann"]} for day in range(6)
    ]
    assert starts(replay([job(0, 30 * HOUR, 4)], {}, events={"reservations": days})) == [5 * DAY + HOUR]


def test_an_event_that_comes_once_a_year_has_its_gaps_too():
    events = {"maintenance": [{"from": 100, "to": "300d", "every": "1y"}]}
    result = replay([job(0, 60 * DAY, 1), job(0, 70 * DAY, 1)], {}, events=events)
    assert (starts(result)[0], result.jobs["outcome"][1]) == (300 * DAY, "rejected")


@pytest.mark.parametrize("policy", POLICIES)
def test_nodes_are_kept_on_for_a_job_that_has_no_time_for_a_boot(policy):
    jobs = [job(0, 10, 1), job(7_200, HOUR, 4, limit=23 * HOUR), job(3 * DAY, 1, 1)]
    power = {"policy": "timeout", "idle_time": 900}
    result = replay(jobs, {}, events={"maintenance": [NIGHTLY]}, power=power, scheduler={"policy": policy})
    assert starts(result)[1:] == [DAY, 3 * DAY + 60]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_without_a_limit_runs_between_daily_maintenance(policy):
    jobs = [job(hour * HOUR, HOUR, 1) | {"time_limit": None} for hour in (0, 10, 22.5, 30)]
    result = replay(jobs, {}, events={"maintenance": [NIGHTLY]}, scheduler={"policy": policy})
    assert starts(result) == [0, 10 * HOUR, DAY, 30 * HOUR]


def test_a_job_waits_in_the_partition_that_has_a_gap_for_it():
    groups = [{"name": "p", "partitions": ["p"]}, {"name": "q", "partitions": ["q"], "count": 2}]
    stream = [job(600 * number, 1_000, 4, partition="q") for number in range(30)]
    jobs = [*stream[:2], job(700, 10, 8, limit=2 * DAY, partition="p,q"), *stream[2:]]
    groups[0]["count"] = 2
    assert starts(replay(jobs, groups, events={"maintenance": [NIGHTLY | {"groups": ["p"]}]}))[2] == 1_600


def test_each_cause_of_rejection_has_its_own_note():
    groups = [{"name": "new"}, {"name": "old", "cores": 8, "retired": 2_000}]
    jobs = [job(0, 1_500, 8, nodes=1), job(10, 1_000, 8, nodes=1), job(10, 5, 99), job(10, 5, 2, qos="x")]
    said = notes(replay(jobs, groups, qos={"x": {"max_cores_per_job": 1}}))
    assert "can't end before the only nodes that fit them are retired, and are rejected. Job 2 " in said
    assert "can never fit the nodes, and are rejected. Job 3 " in said
    assert "more than a limit allows, or for a closed partition, and are rejected. Job 4 " in said


def test_a_run_says_when_it_outlasts_the_events_that_repeat():
    result = replay([job(0, 20 * HOUR, 4)] * 70, {}, events={"maintenance": [NIGHTLY]}, measure={"to": "2d"})
    assert any("stop repeating" in line for line in result.summary["assumptions"])


class LongFailure:
    def setup(self, cluster):
        cluster.call_at(10, lambda cluster: cluster.fail(0, seconds=45 * DAY))


def test_a_job_waits_out_a_failure_of_any_length():
    assert starts(replay([job(0, 100, 4)], {}, power={"policy": LongFailure})) == [45 * DAY + 10]
