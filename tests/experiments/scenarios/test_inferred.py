"""What was inferred or assumed stays so in every scenario that batchcast writes."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import advise, calibrate, init, run, sweep
from batchcast.experiments.advising._site import calibrated_site
from batchcast.experiments.calibration.calibration import Calibration, _inferred
from batchcast.experiments.calibration.rules import Rule, merged
from batchcast.experiments.scenarios.inferred import stated_tables
from batchcast.experiments.scenarios.scenario import load_scenario
from batchcast.experiments.sweeps.inputs import Inputs

HOUR = 3_600
REFUSAL = "too little to tell what the cluster is like"
NODES = {"cluster": {"nodes": [{"count": 100, "cores": 2}]}}


@pytest.fixture
def log(tmp_path):
    """Three days of small jobs, and one that makes the cluster look a hundred times as large."""
    submit = np.arange(72) * HOUR
    jobs = pd.DataFrame({"submit": submit, "start": submit + 3, "runtime": 1_200, "cores": 2})
    jobs.loc[40, "cores"] = 200
    jobs.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def calibrated(log):
    calibrate(trace=log, out=log.with_name("site.toml"), effort=0.05)
    return log.with_name("site.toml")


def calibrated_twice(log):
    calibrate(calibrated(log), out=log.with_name("again.toml"), effort=0.05)
    return log.with_name("again.toml")


def initialised(log):
    log.with_name("site.toml").write_text(init(log))
    return log.with_name("site.toml")


def initialised_and_calibrated(log):
    return calibrate(initialised(log), effort=0.05).scenario


def stored(log):
    return run(trace=log).summary["scenario"]


def advised(log):
    return advise(trace=log, out=log.with_name("first")).folder / "scenario.toml"


def swept(log):
    keys = {"workload": {"trace": log}, "sweep": {"variants": {"nap": {"power.policy": "timeout"}}}}
    result = sweep(keys, out=log.with_name("first"), workers=1)
    return json.loads((result.results[result.best] / "summary.json").read_text())["scenario"]


@pytest.mark.parametrize(
    "write", [calibrated, calibrated_twice, initialised, initialised_and_calibrated, stored, advised, swept]
)
def test_a_written_scenario_gets_the_doubts_and_refusals_of_the_bare_log(log, tmp_path, write):
    scenario = write(log)
    sleeping = {"power.policy": "timeout"}
    bare = run(trace=log, settings=sleeping).summary
    again = run(scenario, settings=sleeping).summary
    assert set(bare["assumptions"]) <= set(again["assumptions"])
    assert again["watts_assumed"]

    advice = advise(scenario, out=tmp_path / "advice")
    assert not advice.findings
    assert REFUSAL in advice.report.read_text()

    result = sweep(scenario, settings={"advice.minimise": "energy_kwh"}, out=tmp_path / "sweep", workers=1)
    assert result.advice.withheld
    assert REFUSAL in result.advice.sentences[0]


def test_nodes_are_known_once_the_user_states_or_confirms_them(log, tmp_path):
    file = calibrated(log)
    file.write_text(file.read_text().replace('  "cluster.nodes",\n', ""))
    assert advise(file, out=tmp_path / "advice").findings

    text = calibrate(NODES, trace=log, effort=0.05).text
    assert "cluster.nodes" not in tomllib.loads(text)["inferred"]["keys"]
    assert run(NODES, trace=log).summary["scenario"]["inferred"]["keys"] == ["cluster.boot_time"]


def test_a_what_if_on_inferred_nodes_does_not_state_them(log):
    summary = run(calibrated(log), settings={"cluster.nodes.0.count": 120}).summary
    assert "cluster.nodes" in summary["scenario"]["inferred"]["keys"]
    assert not any(line.startswith("Cluster:") for line in summary["assumptions"])


def test_advice_on_a_calibrated_file_knows_what_was_given_and_how_well_the_rest_fits(log, tmp_path):
    given = NODES | {"users": {"ann": {"max_jobs": 4}}}
    calibration = calibrate(given, trace=log, out=tmp_path / "site.toml", effort=0.05)
    scenario = load_scenario(tmp_path / "site.toml", {"slurm.conf": "slurm.conf"})
    inputs = Inputs()
    inputs.add(scenario)
    site = calibrated_site(scenario, inputs, tmp_path, 1, None, print)
    assert site.scenario.scheduler.delay == 3
    assert not site.states("scheduler", "delay")
    assert site.states("users", "ann", "max_jobs")
    assert site.states_nodes
    assert site.scenario.inferred.held_out_error == pytest.approx(calibration.held_out_error, abs=1e-4)


def test_inferred_memory_limits_and_events_are_told_from_the_given_ones():
    day = {"from": "1d", "to": "2d"}
    given = NODES | {"users": {"a.b": {"max_jobs": 4}}, "events": {"outages": [day]}}
    found = {
        "cluster": {"memory": "8GiB"},
        "users": {"a.b": {"max_cores": 9}},
        "events": {"outages": [{"from": "3d", "to": "4d"}], "pauses": [day]},
    }
    source = load_scenario(given)
    rules = [Rule("", found)]
    marks = {"inferred": _inferred(source, given, Calibration(source, "", [], rules))}
    assert stated_tables(load_scenario(merged(given, rules) | marks)) == stated_tables(source) | marks
