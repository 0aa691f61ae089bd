"""A group is named only if its change stands out from luck, among so many groups."""

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments.comparing.groups import _group_changes, group_waits
from batchcast.experiments.comparing.noise import Profile, Sample
from batchcast.workloads.records import from_frame

HOUR = 3_600
JOBS = 48  # of each user


def changes(before, after):
    """By user. The waits have a row for each user, and a column for each of their jobs."""
    users = np.tile([f"u{number}" for number in range(len(before))], JOBS)
    jobs = pd.DataFrame({"submit": np.repeat(np.arange(JOBS), len(before)), "user": users})
    jobs = from_frame(jobs.assign(runtime=1, cores=1)).jobs

    def runs(waits):
        groups = group_waits(jobs.assign(wait=waits.T.ravel(), lost_s=0.0), (0, JOBS))
        return [Sample({}, Profile({}, 1), {}, groups)]

    found = _group_changes(runs(after), runs(before))
    return {change.group: change for change in found if change.by == "user"}


def test_chance_names_nobody_and_its_intervals_hold_zero():
    rng = np.random.default_rng(0)
    found = [changes(*HOUR * rng.exponential(size=(2, 30, JOBS))).values() for _ in range(20)]
    assert sum(any(change.is_clear for change in each) for each in found) <= 1
    holds = [change.interval[0] < 0 < change.interval[1] for each in found for change in each]
    assert np.mean(holds) > 0.9


def test_a_steady_loss_is_named_with_its_interval():
    before = np.full((30, JOBS), 1.0 * HOUR)
    after = before.copy()
    after[0] *= 3
    found = changes(before, after)
    assert [name for name, change in found.items() if change.is_clear] == ["u0"]
    low, high = found["u0"].interval
    assert found["u0"].is_starved and 0 < low < 2 * HOUR < high


@pytest.mark.parametrize(("users", "is_named"), [(2, True), (30, False)])
def test_it_takes_more_to_be_named_among_many(users, is_named):
    before = np.full((users, JOBS), 1.0 * HOUR)
    after = before.copy()
    after[0, :8] = 10 * HOUR
    assert changes(before, after)["u0"].is_clear == is_named
