"""The time limits that a scenario gives jobs, and what becomes of the jobs that reach them."""

from functools import cache

import numpy as np
import pandas as pd

from batchcast.sim.queue.limits.scopes import Scopes
from batchcast.sim.running.state import FAILS, RUNS_ON, SPLITS
from batchcast.sim.site import Site
from batchcast.sim.spec import Rules
from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_JOBS
from batchcast.workloads.table.over_limit import DEFAULT, FAIL, OVER_LIMIT, SPLIT, with_limits
from batchcast.workloads.units import format_duration


def with_default_times(jobs: pd.DataFrame, site: Site) -> pd.DataFrame:
    """Give the jobs that have no time limit their partition's default, or else the longest allowed."""
    if not site.partitions:
        return jobs
    lacking = jobs["time_limit"].isna() & jobs["partition"].isin(site.partitions)
    owners = jobs.loc[lacking, ["user", "account", "qos", "partition"]].astype(object)
    default_time = cache(Scopes(site).default_time)
    times = [default_time(*owner) for owner in owners.where(owners.notna(), None).to_numpy()]
    return with_limits(jobs, pd.Series(times, owners.index, float), DEFAULT)


def over_limits(jobs: pd.DataFrame, rules: Rules) -> np.ndarray:
    """What becomes of each job at its limit. It is empty if every job has the limit that its user gave it."""
    if OVER_LIMIT not in jobs:
        return np.zeros(0, np.int8)
    chosen = jobs[OVER_LIMIT]
    if rules.enforce_limits:
        return np.where(chosen == SPLIT, SPLITS, FAILS)
    return np.select([chosen == FAIL, chosen.isin([SPLIT, DEFAULT])], [FAILS, SPLITS], RUNS_ON)


def check_limits(jobs: pd.DataFrame, rules: Rules) -> None:
    """Refuse checkpoints that leave a job no time to compute, and limits that make too many attempts."""
    checkpoints = rules.checkpoints
    if OVER_LIMIT not in jobs and not (checkpoints.write_time or checkpoints.restart_time):
        return
    limits = jobs["time_limit"].to_numpy()
    runtimes = jobs["runtime"].to_numpy()
    splits = np.zeros(len(jobs), bool)
    if OVER_LIMIT in jobs:
        splits = (over_limits(jobs, rules) == SPLITS) & (runtimes > limits)
    # Most logs have some limits of a minute. They do no harm if those jobs never write a checkpoint.
    writes = splits | (np.fmin(runtimes, limits) > (checkpoints.interval or np.inf))
    # A split job reads one and writes one in the same attempt. Any other must have time for either.
    longer = max(("write_time", "restart_time"), key=lambda key: getattr(checkpoints, key))
    both = checkpoints.write_time + checkpoints.restart_time
    overheads = np.where(splits, both, getattr(checkpoints, longer))
    too_long = limits <= overheads
    if too_long.all() or (too_long := too_long & writes).any():
        job = jobs.iloc[too_long.argmax()]
        keys = "write_time and restart_time" if splits[too_long.argmax()] else longer
        raise InputError(
            f"checkpoints: with this {keys}, a checkpoint takes "
            f"{format_duration(overheads[too_long.argmax()])}, which leaves job {job['job_id']} nothing of "
            f"its time limit of {format_duration(job['time_limit'])}"
        )
    attempts = (runtimes[splits] / (limits - overheads)[splits]).sum()
    if attempts > MAX_JOBS:
        raise InputError(
            f"workload.route: the time limits would split jobs into {attempts:,.0f} attempts, and the most "
            f"is {MAX_JOBS:,}; a limit without a unit is in seconds"
        )
