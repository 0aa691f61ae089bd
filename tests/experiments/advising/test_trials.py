"""Ladders of changes, whose further replays go on while other trials run."""

import pandas as pd
import pytest

from batchcast.experiments import load_scenario
from batchcast.experiments.advising._trials import Change, Trials
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import Journal
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.records import from_frame


@pytest.fixture
def trials(tmp_path):
    """Forty jobs on 8 cores. In the log they waited longer, so each trial has a further replay."""
    starts = [130 * (job // 8) for job in range(40)]
    log = from_frame(pd.DataFrame({"start": starts, "submit": 0, "runtime": 100, "cores": 1, "user": "ann"}))
    scenario = load_scenario({"cluster": {"nodes": [{"count": 8, "cores": 1}]}, "measure": {"to": "1h"}})
    inputs = Inputs()
    inputs.add(scenario, log)
    with open_workers(inputs, workers=1, in_process=True) as pool:
        runs = Runs(inputs, Journal(tmp_path / "runs"), pool)
        yield Trials(scenario, "scenario.toml", runs, AdviceTable(), lambda was_finished: None)


def nodes(*counts):
    return [Change(str(count), {"cluster.nodes.0.count": count}) for count in counts]


def is_short(trial):
    return trial.effect("wait_mean_s").after < 400


def test_a_ladder_ends_with_its_first_step_that_fails_or_goes_too_far(trials):
    climbed = trials.climb([nodes(5, 4, 2), nodes(10, -1, 20), nodes(40), []], is_short)
    assert [[trial.name for trial in tried] for tried in climbed] == [["5", "4"], ["10"], ["40"], []]
    assert [failure.split()[0] for failure in trials.failures] == ['"-1"']


def test_a_climb_that_was_started_early_makes_no_replay_twice_and_has_its_ranges(trials):
    explanations, _ = trials.explained
    assert len(explanations.fitting) == 1
    made = []
    trials.on_run = made.append
    trials.start_climbing([nodes(5, 4, 2)], is_short)
    assert made == [False] * 3  # the last further replay is still queued
    (tried,) = trials.climb([nodes(5, 4, 2)], is_short)
    assert made == [False] * 4
    for trial in tried:
        (further,) = trial.runs[0].waits_if_explained
        assert further > trial.effect("wait_mean_s").after


def test_a_change_that_swamps_the_cluster_gets_no_further_replay(trials):
    (swamping,) = trials.run([Change("slow", {"cluster.speed": 0.01})])
    assert swamping.over_capacity
    assert swamping.runs[0].waits_if_explained == ()
