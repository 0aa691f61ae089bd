"""Checkpoints take time, and a limit that a scenario gives splits a job or ends it."""

import math

import numpy as np
import pandas as pd
import pytest
from replays import job, replay, starts

from batchcast.experiments import load_scenario, sweep
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import DAY, HOUR

COSTLY = {"interval": 100, "write_time": 10, "restart_time": 25}
LONG = {"to": 10_000}


def spans(result):
    return list(zip(result.attempts["start"], result.attempts["end"], strict=True))


def failing_at(time):
    return {"outages": [{"from": time, "to": time + 5, "kill": True}], "count_from": "first_submission"}


def limited(jobs, route, **sections):
    return replay(jobs, {}, workload={"route": [route]}, measure=LONG, **sections)


@pytest.mark.parametrize(("runtime", "length"), [(99, 99), (100, 100), (101, 111), (300, 320), (350, 380)])
def test_a_checkpoint_is_written_after_each_interval_but_not_at_the_end(runtime, length):
    result = replay([job(0, runtime, 2, limit=1_000)], {}, checkpoints=COSTLY, measure=LONG)
    assert spans(result) == [(0, length)]
    assert result.metrics["work_core_h"] * HOUR == pytest.approx(2 * runtime)
    assert result.metrics["checkpoint_core_h"] * HOUR == pytest.approx(2 * (length - runtime))
    assert result.metrics["lost_core_h"] == pytest.approx(result.metrics["checkpoint_core_h"])


@pytest.mark.parametrize(
    ("failure", "length"),
    [
        (105, 380),  # the first is half written, so there is nothing to read
        (110, 25 + 250 + 20),
        (219, 25 + 250 + 20),
        (370, 25 + 50),
    ],
)
def test_a_job_restarts_from_the_last_whole_checkpoint(failure, length):
    result = replay([job(0, 350, 1, 1_000)], {}, checkpoints=COSTLY, events=failing_at(failure), measure=LONG)
    assert spans(result) == [(0, failure), (failure + 5, failure + 5 + length)]
    assert result.jobs["wait"].tolist() == [5]
    assert result.metrics["work_core_h"] * HOUR == pytest.approx(350)


def test_work_that_was_saved_on_fast_nodes_counts_on_slow_ones():
    groups = [{"name": "fast", "speed": 2}, {"name": "slow", "weight": 2}]
    events = failing_at(150)
    events["outages"][0]["groups"] = "fast"
    result = replay([job(0, 350, 1, 1_000)], groups, checkpoints=COSTLY, events=events)
    assert spans(result) == [(0, 150), (150, 150 + 25 + 150 + 10)]


def test_a_job_that_saves_work_outlives_any_number_of_failures():
    events = failing_at(150)
    events["outages"][0] |= {"every": 150, "until": 9_000}
    result = replay([job(0, 5_000, 1, 9_000)], {}, checkpoints=COSTLY, events=events, measure=LONG)
    assert result.jobs[["outcome", "attempts"]].to_numpy().tolist() == [["finished", 50]]


def test_a_sweep_of_the_interval_finds_young_and_dalys_optimum(tmp_path):
    mtbf, write_time, nodes = 2 * DAY, 300, 400
    young = math.sqrt(2 * write_time * mtbf)
    daly = young * (1 + math.sqrt(write_time / (2 * mtbf)) / 3 + write_time / (18 * mtbf)) - write_time
    intervals = [round(daly * 2.0**power) for power in (-2, -1, -0.5, 0, 0.5, 1, 2)]
    log = tmp_path / "jobs.csv"
    pd.DataFrame([job(0, 25 * DAY, 1, limit=90 * DAY)] * nodes).dropna(axis=1).to_csv(log, index=False)
    scenario = {
        "workload": {"trace": log},
        "cluster": {"nodes": [{"count": nodes, "cores": 1}]},
        "events": {"failures": {"mtbf": mtbf, "repair_time": 1}},
        "checkpoints": {"write_time": write_time, "restart_time": write_time, "interval": DAY},
        "measure": {"to": "60d"},
        "sweep": {"variants": {str(each): {"checkpoints.interval": each} for each in intervals}},
    }
    runs = sweep(scenario, workers=1).runs.set_index("variant").loc[list(map(str, intervals))]

    assert runs["lost_core_h"].idxmin() == runs["turnaround_mean_s"].idxmin() == str(round(daly))
    # Daly's expected time, for exponential failures.
    tau = np.array(intervals)
    expected = mtbf * math.exp(write_time / mtbf) * np.expm1((tau + write_time) / mtbf) * 25 * DAY / tau
    assert runs["turnaround_mean_s"].tolist() == pytest.approx(expected, rel=0.005)


def test_a_split_job_queues_anew_for_each_attempt():
    jobs = [job(0, 250, 4, limit=400, user="ann"), job(10, 50, 4), job(120, 50, 4)]
    result = limited(jobs, {"max_time_limit": 100})
    assert result.attempts["job_id"].tolist() == ["1", "2", "1", "3", "1"]
    assert spans(result) == [(0, 100), (100, 150), (150, 250), (250, 300), (300, 350)]
    assert result.jobs[["outcome", "wait", "saved_s", "lost_s"]].iloc[0].tolist() == ["finished", 100, 200, 0]
    names = ("jobs_over_limit", "users_over_limit", "jobs_split", "split_turnaround_mean_s", "lost_core_h")
    assert [result.metrics[name] for name in names] == [1, 1, 1, 350, 0]
    assert result.metrics["over_limit_core_h"] == pytest.approx(1_000 / HOUR)
    assert any(note.startswith("1 job of 1 user, with") for note in result.summary["notes"])


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])
def test_a_split_job_keeps_out_of_maintenance(policy):
    events = {"maintenance": [{"from": 2_500, "to": 3_000}], "count_from": "first_submission"}
    route = {"max_time_limit": 1_000}
    result = limited([job(0, 3_500, 4, limit=4_000)], route, events=events, scheduler={"policy": policy})
    attempts = result.attempts
    assert (attempts["end"] - attempts["start"]).tolist() == [1_000, 1_000, 1_000, 500]
    assert ((attempts["end"] <= 2_500) | (attempts["start"] >= 3_000)).all()


def test_a_split_job_writes_a_checkpoint_just_before_its_limit():
    result = limited([job(0, 500, 1, limit=900)], {"time_limit": 250}, checkpoints=COSTLY)
    # 220 s of work fit beside three writes, and then 200 s beside a restart and two.
    assert spans(result) == [(0, 250), (250, 500), (500, 500 + 25 + 80)]
    assert result.metrics["work_core_h"] * HOUR == pytest.approx(500)


@pytest.mark.parametrize(
    ("route", "enforced", "outcome"),
    [
        ({"over_limit": "fail"}, False, "timed_out"),
        ({}, True, "timed_out"),
        ({"over_limit": "Split"}, True, "finished"),
    ],
)
def test_a_job_can_fail_at_its_new_limit(route, enforced, outcome):
    route = route | {"max_time_limit": 100}
    result = limited([job(0, 150, 1, limit=200)], route, scheduler={"enforce_limits": enforced})
    assert result.jobs["outcome"].tolist() == [outcome]
    assert spans(result)[0] == (0, 100)
    assert (result.metrics["jobs_over_limit"], result.metrics["jobs_split"]) == (1, outcome == "finished")


def test_a_later_route_says_what_happens_at_a_limit_that_a_job_has_already():
    routes = [{"max_time_limit": 100}, {"max_time_limit": 100, "over_limit": "fail"}]
    result = replay([job(0, 150, 1, limit=200), job(0, 150, 1, limit=100)], {}, workload={"route": routes})
    assert result.jobs[["end", "outcome"]].to_numpy().tolist() == [[100, "timed_out"]] * 2


def test_all_the_work_of_a_split_job_that_then_fails_is_lost():
    events = failing_at(150) | {"failures": {"requeue": False}}
    metrics = limited([job(0, 250, 1)], {"max_time_limit": 100}, events=events).metrics
    assert [metrics[name] for name in ("jobs_over_limit", "jobs_split", "work_core_h")] == [1, 0, 0]
    assert metrics["lost_core_h"] * HOUR == pytest.approx(150)


def test_a_predictor_learns_a_split_jobs_whole_run():
    seen = []

    class Listening:
        def predict(self, job, requested):
            return None

        def observe(self, ended):
            seen.append((ended.value, ended.failed))

    limited([job(0, 210, 1)], {"max_time_limit": 100}, runtime={"predictor": Listening})
    assert seen == [(210, False)]


def test_a_split_part_that_would_put_the_later_parts_over_a_limit_runs_apart():
    part = {"het_job": "h", "user": "ann", "qos": "q"}
    jobs = [job(0, 500, 4, **part), *[job(0, 100, 4, eligible=10, **part)] * 2]
    route = {"route": [{"max_time_limit": 250}]}
    result = replay(jobs, {"count": 2}, qos={"q": {"max_jobs_per_user": 2}}, workload=route)
    assert set(result.jobs["outcome"]) == {"finished"}


def test_a_job_still_overruns_the_limit_that_its_user_gave_it():
    result = limited([job(0, 150, 1, limit=80), job(0, 10, 1, limit=500)], {"max_time_limit": 100})
    assert spans(result) == [(0, 150), (0, 10)]


def test_a_partitions_limit_splits_a_job_that_had_none():
    jobs = [job(0, 150, 1, partition="short") | {"time_limit": None}]
    assert spans(replay(jobs, {}, partitions={"short": {"max_time": 100}})) == [(0, 100), (100, 150)]


def test_a_prediction_of_the_whole_run_is_cut_to_the_limit():
    jobs = [job(0, 100, 2), job(1, 10, 4), job(2, 500, 2, limit=900)]
    route = {"match": {"job_id": "3"}, "time_limit": 50}
    assert limited(jobs, route, runtime={"predictor": "oracle"}).attempts["start"].tolist()[:2] == [0, 2]


def test_a_checkpoint_that_takes_a_whole_limit_is_refused():
    with pytest.raises(InputError, match=r"checkpoints: .* takes 20 min, which leaves job 2 nothing"):
        replay(
            [job(0, 10, 1, 9_000), job(0, 900, 1)], {}, checkpoints={"interval": 60, "write_time": "20min"}
        )
    with pytest.raises(InputError, match="write_time and restart_time"):
        limited([job(0, 500, 1), job(0, 5, 1, limit=30)], {"max_time_limit": 30}, checkpoints=COSTLY)


@pytest.mark.parametrize("keys", [{}, {"interval": 60}, {"interval": 60, "write_time": 1}])
def test_so_is_a_restart_that_takes_a_whole_limit(keys):
    with pytest.raises(InputError, match=r"this restart_time, .* takes 20 min, .* limit of 15 min"):
        replay([job(0, 900, 1)], {}, checkpoints=keys | {"restart_time": "20min"})


def test_a_short_job_that_writes_no_checkpoint_is_no_fault():
    assert starts(replay([job(0, 5, 1), job(0, 500, 1, 900)], {}, checkpoints=COSTLY)) == [0, 0]


def test_a_limit_that_makes_too_many_attempts_is_refused():
    with pytest.raises(InputError, match="would split jobs into"):
        limited([job(0, 300 * DAY, 1)] * 10, {"max_time_limit": 2})


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"memory": {"checkpoint": "1h"}}, r"write it as interval under \[checkpoints\]"),
        ({"checkpoints": {"interval": 0}}, r"checkpoints\.interval"),
        ({"checkpoints": {"write_time": -1}}, r"checkpoints\.write_time"),
        ({"workload": {"route": [{"qos": "a", "over_limit": "fail"}]}}, "over_limit needs a time_limit"),
        ({"workload": {"route": [{"time_limit": 5, "over_limit": "kill"}]}}, "over_limit"),
    ],
)
def test_bad_keys_are_named(tables, message):
    with pytest.raises(InputError, match=message):
        load_scenario(tables)
