"""What the job table shows of the time and the memory that a job needs."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from batchcast.workloads.units import MINUTE

_LONGEST_CRASH_S = 2 * MINUTE


def shows_need(jobs: pd.DataFrame) -> pd.Series:
    """Whether each of a result's jobs went on to its natural end. What any other used is only a lower bound.

    Without a state, a very short run may as well have crashed.
    """
    states = jobs["recorded_state"]
    completed = (states == "completed") | (states.isna() & (jobs["runtime"] >= _LONGEST_CRASH_S))
    return completed & ~_is_set(jobs["step_failed"]) & ~_is_set(jobs["step_out_of_memory"])


def ran_out_of_memory(jobs: pd.DataFrame) -> pd.Series:
    """Whether the log says so of each of a result's jobs, or of one of its steps."""
    return (jobs["recorded_state"] == "out_of_memory") | _is_set(jobs["step_out_of_memory"])


def _is_set(flags: pd.Series) -> pd.Series:
    return flags.fillna(False).astype(bool)


def enough_memory(least: ArrayLike, most: ArrayLike, requested: ArrayLike) -> np.ndarray:
    """The memory to count on for a need between two bounds: the upper one, unless the job ran with less."""
    return np.fmax(least, np.minimum(most, requested))


def memory_to_ask_for(jobs: pd.DataFrame, node_cores: float) -> pd.Series:
    """The least request that is sure to hold each job, as a whole job's. Each node gets an equal part.

    Where the log has only a sum over several nodes, one of them may have held it all. A job without a
    number of nodes is taken to fill nodes of `node_cores`.
    """
    peak = jobs["memory_peak_mib"]
    nodes = jobs["nodes"].astype(float).fillna(np.ceil(jobs["cores"] / node_cores)).clip(lower=1)
    all_on_one = enough_memory(peak, peak * nodes, jobs["memory_requested_mib"].fillna(np.inf))
    return np.maximum(jobs["memory_needed_mib"].fillna(pd.Series(all_on_one, jobs.index)), peak)


def replayed_peaks(jobs: pd.DataFrame) -> np.ndarray:
    """The least reservation that each job survives in a replay. A sum over nodes counts as spread evenly."""
    peaks = jobs["memory_peak_mib"].to_numpy()
    if not jobs["memory_needed_mib"].count():
        return peaks
    return np.maximum(peaks, jobs["memory_needed_mib"].fillna(0).to_numpy())
