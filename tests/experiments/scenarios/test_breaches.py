"""The check of a recorded schedule against limits, on schedules whose limits are known."""

import numpy as np
import pandas as pd
import pytest
from replays import job, replay

from batchcast.experiments.scenarios.breaches import find_breaches
from batchcast.sim.site import Account, Partition, Qos, Site
from batchcast.workloads.records import from_frame

TABLES = {
    "partitions": {"a": {"qos": "base", "max_time": 900}, "b": {"max_cores_per_account": 9}},
    "qos": {
        "base": {"max_jobs_per_user": 2},
        "plain": {"max_cores": 14, "max_jobs_per_user": 3},
        "over": {"max_jobs_per_user": 4, "flags": ["over_part_qos"], "limit_factor": 2},
    },
    "accounts": {"x": {"max_cores": 8}, "y": {"parent": "x", "max_core_hours": 1}, "z": {"max_jobs": 3}},
}
KINDS = {"partitions": Partition, "qos": Qos, "accounts": Account}
SITE = Site(**{kind: {name: KINDS[kind](**keys) for name, keys in TABLES[kind].items()} for kind in KINDS})


def recorded(seed, **tables):
    rng = np.random.default_rng(seed)
    owners = {"user": ["u", "v"], "account": list("xyz"), "qos": ["plain", "over"], "partition": list("ab")}
    jobs = [
        job(number // 5 * 40, int(rng.integers(10, 600)), int(rng.integers(1, 5)))
        | {column: str(rng.choice(names)) for column, names in owners.items()}
        for number in range(200)
    ]
    starts = replay(jobs, {"count": 50}, **tables).jobs["start"].to_numpy()
    return from_frame(pd.DataFrame(jobs).assign(start=starts)).jobs


@pytest.mark.parametrize("seed", range(3))
def test_a_schedule_breaks_the_limits_only_if_it_was_made_without_them(seed):
    assert find_breaches(SITE, recorded(seed, **TABLES)) == []
    broken = {(breach.place[1], breach.key) for breach in find_breaches(SITE, recorded(seed))}
    stated = {(name, key) for kind in TABLES.values() for name in kind for key in kind[name] if "max_" in key}
    assert broken == stated - {("a", "max_time")}
