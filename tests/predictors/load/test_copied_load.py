"""Copying jobs to raise the load must not tell a load predictor what comes next."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.workloads.records import from_frame
from batchcast.workloads.transforms import Transforms

DAY = 86_400
WEEK = 7 * DAY
SLOT = 300
SCALINGS = [
    {"load": 3, "load_from": "same-users"},
    {"load": 3},
    {"fill_cores": 60, "load_from": "same-users"},
    {"resample": True},
    {"resample": True, "load": 2},
]


def log(days, count):
    """Jobs that come at random, each with a run time of its own."""
    rng = np.random.default_rng(0)
    jobs = {"submit": np.sort(rng.integers(0, days * DAY, count)), "runtime": 600 + rng.permutation(count)}
    return from_frame(pd.DataFrame(jobs | {"cores": 1, "user": rng.integers(20, size=count).astype(str)}))


class ByHeart:
    """Counts how often it sees a user's job end with each run time."""

    def __init__(self):
        self.seen = Counter()

    def fit(self, history):
        pass

    def predict(self, history):
        self.seen.update((job["user"], job["end"] - job["start"]) for job in history.snapshot.ended)
        return history.current


@pytest.mark.parametrize("scaling", SCALINGS)
def test_in_a_replay_no_user_is_seen_to_run_the_same_job_twice(scaling):
    predictor = ByHeart()
    keys = {
        "cluster": {"nodes": [{"count": 50, "cores": 1, "boot_time": 0, "shutdown_time": 0}]},
        "workload": scaling,
    }
    run(keys | {"power": {"policy": "forecast", "predictor": predictor}}, trace=log(21, 900))
    runtimes = Counter(runtime for _, runtime in predictor.seen.elements())
    assert sum(count > 1 for count in runtimes.values()) > 50
    assert max(predictor.seen.values()) == 1


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(("days", "lag"), [(70, WEEK), (70, 2 * WEEK), (12, DAY)])
def test_the_arrivals_of_a_slot_do_not_repeat_those_of_an_earlier_one(scaling, days, lag):
    submit = Transforms(**scaling).apply(log(days, 100 * days)).jobs["submit"]
    # Changes from slot to slot, so that busy and quiet weeks don't count as a likeness.
    changes = np.diff(np.bincount((submit // SLOT).astype(int)))
    slots = lag // SLOT
    assert np.corrcoef(changes[slots:], changes[:-slots])[0, 1] < 0.08
