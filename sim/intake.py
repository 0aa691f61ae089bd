"""Turn a job table into the arrays of a new simulation."""

import math

import numpy as np
import pandas as pd

from batchcast.sim.spec import Rules
from batchcast.sim.state import MIB, State
from batchcast.sim.truth import RETRY_RULES, Truth
from batchcast.workloads.units import DAY

DEFAULT_ESTIMATE_S = DAY  # for a job with neither a time limit nor a prediction
FAILURE_REQUEUES = 20
NO_LIMIT = 2**62


def take_jobs(state: State, jobs: pd.DataFrame, arrival: np.ndarray, rules: Rules) -> Truth:
    """Give the state what a scheduler may know of each job, and return the rest."""
    order = np.argsort(arrival, kind="stable")
    state.resize(jobs=len(jobs))
    known = state.jobs
    known["index"] = np.arange(len(jobs))
    known["place"][order] = np.arange(len(jobs))
    known["arrival"] = arrival
    known["cores"] = jobs["cores"].clip(upper=2**31 - 1)
    known["time_limit"] = _numbers(jobs["time_limit"], math.inf)
    known["estimate"] = _numbers(jobs["time_limit"], DEFAULT_ESTIMATE_S)
    known["requested_mib"] = _numbers(jobs["memory_requested_mib"], math.nan)
    known["user"] = jobs["user"].cat.codes.to_numpy(np.int32) + 1
    known["outcome"] = -1

    # The first stands for jobs without a user, and the last for everyone.
    state.resize(users=len(jobs["user"].cat.categories) + 2)
    state.users["max_jobs"] = state.users["max_cores"] = NO_LIMIT
    state.users["max_jobs"][1:] = rules.max_jobs_per_user or NO_LIMIT
    state.users["max_cores"][1:] = rules.max_cores_per_user or NO_LIMIT

    truth = Truth(
        arrivals=order,
        next_arrival=arrival.min(initial=math.inf),
        unfinished=len(jobs),
        kill_at=rules.kill_at,
        retry=RETRY_RULES.index(rules.retry),
        checkpoint=rules.checkpoint or 0,
        enforce_limits=rules.enforce_limits,
        failure_requeues=FAILURE_REQUEUES if rules.failures.requeue else 0,
    )
    truth.resize(jobs=len(jobs))
    truth.jobs["runtime"] = jobs["runtime"]
    truth.jobs["peak_mib"] = _numbers(jobs["memory_peak_mib"], math.nan)
    if (truth.jobs["peak_mib"] * MIB / known["cores"] > state.light_memory).any():
        truth.resize(node_peaks=len(state.nodes))
    return truth


def _numbers(column: pd.Series, missing: float) -> np.ndarray:
    values = column.to_numpy(float, na_value=math.nan)
    return np.where(values > 0, values, missing)
