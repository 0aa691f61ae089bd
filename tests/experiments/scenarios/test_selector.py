"""Transforms in two parts, of which the first is kept from one replay to the next."""

import pickle
from dataclasses import replace

import pandas as pd
import pytest

from batchcast.experiments import load_scenario
from batchcast.experiments.scenarios.assembly import Selector, transform, what_ifs
from batchcast.workloads.records import from_frame
from batchcast.workloads.transforms import Transforms

CHAINS = {"chains": {"users": ["ann"]}}


@pytest.fixture
def log():
    """Ann submits six jobs at once and runs them in turn, on a machine that Bob's job shows to have room."""
    rows = [{"submit": 0, "start": 100 * turn, "user": "ann", "cores": 1} for turn in range(6)]
    rows.append({"submit": 700, "start": 700, "user": "bob", "cores": 8})
    return from_frame(pd.DataFrame(rows).assign(runtime=100))


def test_the_what_ifs_are_all_the_transforms_after_chains():
    keys = list(Transforms.model_fields)
    scenario = load_scenario()
    marked = scenario.workload.model_copy(update=dict.fromkeys(keys, "set"))
    left = what_ifs(scenario.model_copy(update={"workload": marked}))
    assert [key for key in keys if getattr(left, key) == "set"] == keys[keys.index("chains") + 1 :]


def test_one_selector_gives_each_scenario_and_log_its_own_jobs(log):
    variants = [{}, {"load": 2}, {"jitter": 20}, {"since": 250}, {"drop": {"user": "bob"}}, {"chains": None}]
    cases = [(log, keys) for variant in variants for keys in ({}, variant)]
    cases += [(log, {}), (replace(log, jobs=log.jobs.assign(runtime=10.0)), {})]
    selector = Selector()
    for each, keys in cases:
        scenario = load_scenario({"workload": CHAINS | keys})
        expected = scenario.workload.apply(each, scenario.seed)
        pd.testing.assert_frame_equal(transform(scenario, each, selector).jobs, expected.jobs)


def test_chains_are_found_once_for_all_what_ifs_and_are_not_sent_to_workers(log):
    selector = Selector()
    first = selector.select(load_scenario({"workload": CHAINS}), log)
    assert first.jobs["depends_on"].count() == 5
    assert selector.select(load_scenario({"workload": CHAINS | {"load": 2}}), log) is first
    assert pickle.dumps(selector) == pickle.dumps(Selector())
