"""Why jobs wait, on schedules worked out on paper."""

import pytest
from replays import job, replay

NODES = {"count": 2, "memory": 1_000, "gpus": 1}


def causes(result):
    return result.wait_causes.groupby("cause", observed=True)["wait_s"].sum().to_dict()


@pytest.mark.parametrize(
    ("holder", "waiter", "cause"),
    [
        ({"cores": 8}, {}, "cores"),
        ({"nodes": 2, "memory_requested_mib": 1_800}, {"memory_requested_mib": 800}, "memory"),
        ({"nodes": 2, "gpus": 2}, {"gpus": 1}, "gpus"),
        ({"nodes": 2}, {"cores": 4, "nodes": 1}, "fragmentation"),
    ],
)
def test_what_is_lacking_is_the_cause(holder, waiter, cause):
    result = replay([job(0, 100, 2) | holder, job(10, 5, 2) | waiter], NODES)
    assert causes(result) == {cause: 90}


def test_a_job_that_fits_but_would_delay_another_waits_for_priority():
    jobs = [job(0, 100, 6), job(10, 50, 8, user="ann", partition="big"), job(20, 500, 2, user="bo")]
    table = replay(jobs, NODES).wait_causes.fillna({"partition": "-"})
    assert table[["user", "partition", "cause", "wait_s"]].to_numpy().tolist() == [
        ["ann", "big", "cores", 90],
        ["bo", "-", "cores", 50],
        ["bo", "-", "priority", 80],
    ]


def test_a_boot_is_a_cause_of_waiting_and_a_lost_attempt_is_none():
    jobs = [job(0, 1, 1), job(1_000, 200, 1, peak=2_000)]
    nodes = [{"memory": 1_000}, {"memory": 4_000}]
    result = replay(jobs, nodes, power={"policy": "timeout", "idle_time": 10}, memory={"retry": "double"})
    assert causes(result).keys() == {"booting"}
    assert causes(result)["booting"] == result.jobs["boot_wait"].sum()
    assert sum(causes(result).values()) == result.jobs["wait"].sum()


def test_only_measured_jobs_count_but_the_timeline_shows_all():
    result = replay([job(0, 100, 8), job(10, 5, 8), job(60, 5, 8)], NODES, measure={"from": 50, "to": 200})
    assert causes(result) == {"cores": 45}
    assert (result.timeline["waiting_cores"] * result.timeline["duration"]).sum() == pytest.approx(50 + 45)
