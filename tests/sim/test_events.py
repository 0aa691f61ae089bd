import pytest
from replays import job, nodes_of, replay, starts

from batchcast.experiments import run

MAINTENANCE = {"maintenance": [{"from": 100, "to": 200}]}


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_jobs_that_would_run_into_maintenance_wait_and_short_ones_backfill(policy):
    jobs = [job(0, 101, 4), job(0, 100, 2), job(50, 51, 1), job(150, 1, 1)]
    assert starts(replay(jobs, {}, events=MAINTENANCE, scheduler={"policy": policy})) == [200, 0, 301, 301]


def test_maintenance_on_one_group_leaves_the_others_open():
    events = {"maintenance": [{"from": 100, "to": 200, "groups": ["old"]}]}
    result = replay([job(0, 500, 4), job(0, 500, 4)], [{"name": "old"}, {"name": "new"}], events=events)
    assert (nodes_of(result, 1), starts(result)) == ({1: 4}, [0, 200])


@pytest.mark.parametrize("requeue", [True, False])
def test_node_failures_come_at_their_rate_and_kill_what_runs(requeue):
    failures = {"mtbf": "10d", "repair_time": "1h", "requeue": requeue}
    result = run({"workload": {"days": 5}, "events": {"failures": failures}}, detail=True)
    downs = result.node_states.query("state == 'down' and time < 5 * 86_400")
    assert len(downs) == pytest.approx(375 / 2, rel=0.2)
    killed = result.attempts.query("outcome == 'node_failed'").merge(
        result.placements, on=["job_id", "attempt"]
    )
    hit = killed.merge(
        result.node_states.query("state == 'down'"), left_on=["node", "end"], right_on=["node", "time"]
    )
    assert set(hit["job_id"]) == set(killed["job_id"]) != set()
    losses = result.attempts.query("outcome == 'node_failed'")["job_id"].value_counts()
    assert result.metrics["jobs_failed"] == (losses > (20 if requeue else 0)).sum()


def test_limits_are_enforced_only_on_request():
    jobs = [job(0, 100, 4, limit=60), job(0, 10, 4)]
    assert starts(replay(jobs, {})) == [0, 100]
    result = replay(jobs, {}, scheduler={"enforce_limits": True})
    assert (starts(result), result.jobs["outcome"].tolist()) == ([0, 60], ["timed_out", "finished"])


def test_a_job_waits_from_when_it_is_eligible():
    result = replay([job(0, 100, 4, eligible=50), job(10, 100, 4)], {})
    assert (starts(result), result.jobs["wait"].tolist()) == ([110, 10], [60, 0])


def test_overlapping_maintenance_counts_once():
    windows = [{"from": 100, "to": 5_000, "groups": ["old"]}, {"from": 150, "to": 4_000, "groups": ["old"]}]
    sections = {"events": {"maintenance": windows}, "scheduler": {"policy": "conservative"}}
    assert starts(replay([job(0, 1, 1), job(200, 99, 4)], [{"name": "old"}, {}], **sections)) == [0, 200]


def test_a_job_that_keeps_losing_its_node_is_given_up():
    result = replay([job(0, 1_000_000, 4)], {}, events={"failures": {"mtbf": "1h", "repair_time": 60}})
    assert result.jobs[["outcome", "attempts"]].to_numpy().tolist() == [["node_failed", 21]]
