"""Kills and requeues, on nodes of 4 cores and 1,000 MiB."""

from dataclasses import dataclass

import pytest
from replays import job, replay

NODE = {"memory": 1_000}


@dataclass
class Fixed:
    mib: float

    def reserve(self, job, cluster):
        return self.mib


def attempts(result):
    table = result.attempts.fillna({"memory_reserved_mib": 0})
    return [
        tuple(row) for row in table[["job_id", "start", "end", "memory_reserved_mib", "outcome"]].to_numpy()
    ]


def reservations(jobs, mib, **memory):
    return (
        replay(jobs, NODE, memory={"policy": Fixed(mib), **memory}).attempts["memory_reserved_mib"].tolist()
    )


def test_an_underestimate_is_killed_and_retried_in_its_old_place_with_the_request():
    jobs = [job(0, 100, 4, request=800, peak=300), job(1, 10, 4, peak=50)]
    result = replay(jobs, NODE, memory={"policy": Fixed(100)}, measure={"to": 160})
    assert attempts(result) == [
        ("1", 0, 50, 100, "out_of_memory"),
        ("1", 50, 150, 800, "finished"),
        ("2", 150, 160, 100, "finished"),
    ]
    metrics = result.metrics
    assert (metrics["oom_kills"], metrics["jobs_failed"], result.jobs["lost_s"][0]) == (1, 0, 50)
    assert metrics["lost_core_h"] == pytest.approx(200 / 3_600)
    assert metrics["memory_waste_gib_h"] == pytest.approx((100 * 50 + 500 * 100 + 50 * 10) / 1_024 / 3_600)
    assert metrics["memory_utilisation"] == pytest.approx((300 * 100 + 50 * 10) / (1_000 * 160))


@pytest.mark.parametrize(
    ("retry", "expected"), [("request", [100, 700]), ("double", [100, 200, 400]), ("node", [100, 1_000])]
)
def test_retry_rules(retry, expected):
    assert reservations([job(0, 100, 1, request=700, peak=300)], 100, retry=retry) == expected


def test_only_a_kill_at_the_most_that_can_be_placed_ends_a_job():
    result = replay([job(0, 100, 3, peak=5_000)], NODE, memory={"policy": Fixed(300)})
    assert result.attempts["memory_reserved_mib"].tolist() == [300, 600, 1_000]
    assert result.jobs["outcome"].tolist() == ["out_of_memory"]


def test_a_reservation_that_cannot_be_placed_is_cut_rather_than_rejected():
    assert reservations([job(0, 100, 3, request=200, peak=1_000)], 9_999) == [1_000]


def test_jobs_that_had_no_limit_in_the_log_or_no_measured_peak_are_not_killed():
    assert (
        replay([job(0, 9, 1, request=100, peak=600), job(0, 9, 1, peak=400)], NODE).metrics["oom_kills"] == 0
    )
    assert reservations([job(0, 100, 1, request=700)], 1) == [1]


def test_when_peaks_exceed_a_node_the_newest_overrunning_attempt_is_killed():
    result = replay([job(0, 1_000, 1, request=100, peak=600), job(10, 100, 2, peak=450)], NODE)
    assert attempts(result) == [
        ("1", 0, 1_000, 100, "finished"),
        ("2", 10, 60, 0, "out_of_memory"),
        ("2", 60, 160, 500, "finished"),  # with its cores' share of the node
    ]


def test_an_overrunning_attempt_past_its_kill_point_is_killed_at_once():
    result = replay([job(0, 100, 1, request=100, peak=600), job(70, 100, 1, request=500, peak=500)], NODE)
    assert attempts(result)[0] == ("1", 0, 70, 100, "out_of_memory")
    assert set(result.jobs["outcome"]) == {"finished"}


def test_an_overrunning_attempt_survives_if_its_neighbour_leaves_in_time():
    jobs = [job(0, 20, 1, request=500, peak=500), job(0, 100, 1, request=100, peak=600)]
    assert replay(jobs, NODE).metrics["oom_kills"] == 0


def test_a_checkpoint_keeps_work_from_before_the_kill():
    memory = {"policy": Fixed(100), "kill_at": 0.9}
    jobs = [job(0, 100, 1, request=800, peak=300)]
    result = replay(jobs, NODE, memory=memory, checkpoints={"interval": 40}, measure={"to": 200})
    assert [row[1:3] for row in attempts(result)] == [(0, 90), (90, 110)]
    assert (result.metrics["lost_core_h"], result.metrics["work_core_h"]) == pytest.approx(
        (10 / 3_600, 100 / 3_600)
    )
