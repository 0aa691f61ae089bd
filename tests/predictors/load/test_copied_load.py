"""Copying jobs to raise the load must not tell a load predictor what comes next."""

import numpy as np
import pandas as pd
import pytest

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


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(("days", "lag"), [(70, WEEK), (70, 2 * WEEK), (12, DAY)])
def test_the_arrivals_of_a_slot_do_not_repeat_those_of_an_earlier_one(scaling, days, lag):
    submit = Transforms(**scaling).apply(log(days, 100 * days)).jobs["submit"]
    # Changes from slot to slot, so that busy and quiet weeks don't count as a likeness.
    changes = np.diff(np.bincount((submit // SLOT).astype(int)))
    slots = lag // SLOT
    assert np.corrcoef(changes[slots:], changes[:-slots])[0, 1] < 0.08
