"""Users whose jobs start only when an earlier job of theirs ends."""

import math

import numpy as np
import pandas as pd

from batchcast.experiments.calibration._schedule import INSTANT, Schedule
from batchcast.experiments.calibration._waiting import held
from batchcast.experiments.calibration.rules import Rule, _Finding
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.workloads.transforms.chains import releases
from batchcast.workloads.units import HOUR, counted

_FALSE_DISCOVERIES = 0.01  # the share of the named users that chance alone may have brought in
_FEWEST_LINKS = 3
_LEAST_SPARE = 0.1  # of the cores; in a fuller machine, the idle ones may be of no use to the job
# Where a user fills a pool of nodes, their own ends release their next jobs too. But others' ends also do,
# and the one that does is seldom the job just before. So one of these shares of the releases is needed.
_LEAST_BY_PREVIOUS = 0.6
_LEAST_BY_OWN = 0.95


def find_chains(schedule: Schedule, known: list[_Finding]) -> _Finding:
    """The users whose own ends release their jobs far more often than their share of all ends would."""
    within = min(math.ceil(schedule.turnaround + schedule.delay), HOUR)
    found = releases(schedule.workload.jobs, within).reindex(schedule.rows).reset_index(drop=True)
    has_none = schedule.table["depends_on"].isna().to_numpy()
    is_evidence = (found["is_released"] == 1) & (found["spare_share"] >= _LEAST_SPARE)
    released = np.flatnonzero(is_evidence & schedule.ran & has_none)
    released = released[~held(known, released, found["released_at"].to_numpy()[released] - INSTANT)]
    users = _chaining_users(found.loc[released])
    if users.empty:
        return _Finding([])

    is_link = (found["is_link"] == 1) & found["user"].isin(users.index) & has_none
    predecessors = schedule.workload.jobs.iloc[found["predecessor"][is_link].astype(int)]
    free_at = np.full(len(found), -np.inf)
    free_at[is_link] = predecessors["start"] + predecessors["runtime"]
    evidence = (
        f"{counted(len(users), 'user')} ran jobs in chains. {users['own'].sum():,} times, a job that had "
        "room started only when an earlier job of the same user ended, where chance would give "
        f"{users['released'] @ users['expected']:,.0f}. So {counted(is_link.sum(), 'job')} get a dependency."
    )
    chains = {"users": [str(user) for user in users.index], "within": exact_duration(within)}
    rule = Rule(evidence, {"workload": {"chains": chains}})
    return _Finding([rule], lambda jobs, times: times < free_at[jobs])


def _chaining_users(released: pd.DataFrame) -> pd.DataFrame:
    """A row for each user who has chains, with the counts that show it."""
    from scipy.stats import binom, false_discovery_control

    # Jobs that start together are one piece of evidence.
    evidence = released.drop_duplicates(["user", "released_at"]).astype({"by_own": int, "by_previous": int})
    users = evidence.groupby("user", observed=True).agg(
        released=("by_own", "size"),
        own=("by_own", "sum"),
        previous=("by_previous", "sum"),
        expected=("own_share", "mean"),
    )
    if users.empty:
        return users
    chance = false_discovery_control(binom.sf(users["own"] - 1, users["released"], users["expected"]))
    in_order = users["previous"] >= _LEAST_BY_PREVIOUS * users["released"]
    only_own = users["own"] >= _LEAST_BY_OWN * (users["released"] + 1)
    return users[(chance <= _FALSE_DISCOVERIES) & (users["own"] >= _FEWEST_LINKS) & (in_order | only_own)]
