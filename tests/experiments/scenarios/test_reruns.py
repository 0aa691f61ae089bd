"""Work that the log lost is replayed, or lost anew by the replay, but never both."""

import pandas as pd
import pytest

from batchcast.experiments import calibrate, run, sweep
from batchcast.experiments.reporting.sources import gather

COLUMNS = ["job_id", "submit", "start", "runtime", "qos", "partition", "state"]
SITE = {"cluster": {"nodes": [{"cores": 1}]}, "measure": {"to": "1d"}}
BY_QOS = {"qos": {"high": {"preempt": ["low"]}, "low": {}}}
BY_TIER = {"partitions": {"high": {"tier": 2}, "low": {"preempt_mode": "requeue"}}}
OUTAGE = {"events": {"outages": [{"from": "1h", "to": "2h", "kill": True}]}}


def log(state="preempted"):
    """A three-hour job is stopped after an hour, and runs again an hour later."""
    runs = [("a", 0, 0, 3_600, "low", "low", state), ("a", 0, 7_200, 10_800, "low", "low", "completed")]
    if state == "preempted":
        runs.append(("b", 3_600, 3_600, 3_600, "high", "high", "completed"))
    return pd.DataFrame(runs, columns=COLUMNS).assign(cores=1)


def hours(result):
    return result.metrics["jobs"], result.metrics["work_core_h"], result.metrics["lost_core_h"]


def notes(result):
    return " ".join(result.summary["assumptions"])


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize("preemption", [BY_QOS, BY_TIER])
def test_a_scenario_that_preempts_loses_the_work_once(preemption, rows):
    result = run(SITE | preemption, trace=log()[rows])
    assert hours(result) == (2, 4, 1)
    assert result.summary["workload"]["dropped"] == {"preempted and run again": 1}
    assert "1 run (1.0 core-h) preempted" in notes(result)
    assert result.jobs[["wait", "lost_s", "recorded_lost_s"]].to_numpy().tolist()[0] == [3_600] * 3
    assert result.replay.iloc[0][["recorded_wait_mean_s", "simulated_wait_mean_s"]].tolist() == [1_800] * 2
    assert result.metrics["moving_wait_error"] == 0


@pytest.mark.parametrize("keys", [{}, BY_QOS | {"scheduler": {"policy": "recorded"}}])
def test_a_scenario_that_does_not_preempt_replays_every_run_and_says_so(keys):
    result = run(SITE | keys, trace=log())
    assert hours(result) == (3, 5, 0)
    assert "workload.join_preempted = true" in notes(result)


def test_the_key_overrules_the_default():
    assert hours(run(SITE | {"workload": {"join_preempted": True}}, trace=log())) == (2, 4, 0)
    assert hours(run(SITE | BY_QOS | {"workload": {"join_preempted": False}}, trace=log())) == (3, 5, 0)


def test_runs_that_lost_a_node_are_joined_only_if_the_scenario_kills_jobs():
    failures = {"events": {"failures": {"mtbf": "100000d"}}}
    assert hours(run(SITE | OUTAGE, trace=log("node_failed"))) == (1, 3, 1)
    assert hours(run(SITE | failures, trace=log("node_failed"))) == (1, 3, 0)
    assert hours(run(SITE | BY_QOS, trace=log("node_failed"))) == (2, 4, 0)
    assert hours(run(SITE | BY_QOS | OUTAGE, trace=log("cancelled")))[0] == 2


def test_a_job_may_be_lost_in_both_ways():
    states = ["preempted", "node_failed", "preempted", "completed"]
    runs = pd.DataFrame({"job_id": "a", "submit": 0, "start": [0, 100, 200, 300], "state": states})
    runs = runs.assign(runtime=[10, 20, 30, 40], cores=1)
    columns = ["job_id", "runtime", "recorded_lost_s"]
    assert run(SITE | BY_QOS | OUTAGE, trace=runs).jobs[columns].to_numpy().tolist() == [["a", 40, 60]]
    assert run(SITE | BY_QOS, trace=runs).jobs[columns].to_numpy().tolist() == [
        ["a", 20, 10],
        ["a#3", 40, 30],
    ]


def test_tasks_that_share_an_id_and_run_side_by_side_are_not_joined():
    tasks = log().iloc[:2].assign(start=[0, 5])
    assert run(SITE | BY_QOS, trace=tasks).metrics["jobs"] == 2


def test_only_runs_of_the_same_jobs_are_compared(tmp_path):
    log().to_csv(tmp_path / "log.csv", index=False)
    site = SITE | {"workload": {"trace": str(tmp_path / "log.csv")}}
    result = sweep(site | {"sweep": {"variants": {"preempt": BY_QOS}}}, out=tmp_path / "out", workers=1)
    assert result.runs[["jobs", "work_core_h", "lost_core_h"]].to_numpy().tolist() == [[2, 4, 0], [2, 4, 1]]
    assert "workload.join_preempted" in gather([run(site), run(site | BY_QOS)]).variants[1].mismatch


@pytest.mark.parametrize(("join", "mean_wait"), [(None, 1_800), (False, 1_200)])
def test_calibration_takes_the_same_jobs_and_waits_as_a_run(join, mean_wait):
    days = [
        log().eval(f"submit = submit + {day * 86_400}\nstart = start + {day * 86_400}") for day in range(12)
    ]
    jobs = pd.concat([runs.assign(job_id=runs["job_id"] + str(day)) for day, runs in enumerate(days)])
    site = SITE | BY_QOS | {"measure": {"to": "12d"}, "workload": {"join_preempted": join}}
    calibration = calibrate(site, trace=jobs, effort=0.05)
    assert calibration.recorded_wait_mean_s == calibration.wait_mean_before_s == mean_wait
