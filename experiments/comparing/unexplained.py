"""How much of a log's recorded waiting a replay fails to explain."""

import numpy as np
import pandas as pd

from batchcast.experiments.runs.fidelity import recorded_waits
from batchcast.workloads.units import WEEK

_FEWEST_WEEKS = 9  # a shorter log is cut into this many parts, which stand in for weeks


def week_length(window: tuple[float, float]) -> float:
    """A week, or what stands in for one in a short window."""
    return min(WEEK, (window[1] - window[0]) / _FEWEST_WEEKS)


def unexplained_share(jobs: pd.DataFrame, window: tuple[float, float]) -> float | None:
    """That of a result's table of jobs, or None if the log records no starts."""
    if jobs["recorded_start"].isna().all():
        return None
    recorded = recorded_waits(jobs)
    measured = (jobs["submit"].between(*window) & recorded.notna() & jobs["wait"].notna()).to_numpy()
    weeks = (jobs["submit"].to_numpy()[measured] - window[0]) // week_length(window)
    users = jobs["user"].cat.codes.to_numpy(np.int64)[measured]
    user_weeks, _ = pd.factorize(users * (weeks.max(initial=0) + 1) + weeks)
    return misplaced_share(user_weeks, recorded.to_numpy()[measured], jobs["wait"].to_numpy()[measured])


def misplaced_share(groups: np.ndarray, recorded: np.ndarray, replayed: np.ndarray) -> float:
    """The share of the waiting that the log and the replay don't both give to the same group of jobs."""
    sums = [np.bincount(groups, waits) for waits in (recorded, replayed)]
    most = max(each.sum() for each in sums)
    return float(1 - np.minimum(*sums).sum() / most) if most else 0.0
