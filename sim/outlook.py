"""The running and waiting jobs as NumPy tables, for policies that look at them all."""

import numpy as np

from batchcast.sim.lanes import list_waiting
from batchcast.sim.state import State
from batchcast.sim.struct import Array, Struct, kernel, struct


class Row:
    index: int  # in the job table
    user: int  # a number for each user; 0 if unknown
    cores: int
    eligible: float
    start: float  # NaN for a waiting job
    estimate: float  # as extended, for a running job
    time_limit: float  # infinite if it has none


@struct
class Outlook(Struct):
    rows: Array[Row]
    indexes: Array[int]


def running_jobs(state: State) -> np.ndarray:
    """In order of expected end."""
    outlook = Outlook()
    outlook.resize(rows=state.running_count)
    _list_running(state, outlook)
    return outlook.rows[:]


def waiting_jobs(state: State) -> np.ndarray:
    """In order of arrival."""
    outlook = Outlook()
    outlook.resize(rows=state.waiting, indexes=state.waiting)
    _list_waiting(state, outlook)
    return outlook.rows[np.argsort(state.jobs["place"][outlook.indexes[:]])]


@kernel
def _list_running(state: State, outlook: Outlook) -> None:
    for position in range(state.running_count):
        attempt, row = state.attempts[state.running[position].attempt], outlook.rows[position]
        _describe(state, attempt.job, row)
        row.start, row.estimate = attempt.start, attempt.expected_end - attempt.start


@kernel
def _list_waiting(state: State, outlook: Outlook) -> None:
    list_waiting(state, outlook.indexes)
    for position in range(state.waiting):
        _describe(state, outlook.indexes[position], outlook.rows[position])


@kernel
def _describe(state: State, index: int, row: Row) -> None:
    job = state.jobs[index]
    row.index, row.user, row.cores, row.eligible = index, job.user, job.cores, job.arrival
    row.start, row.estimate, row.time_limit = np.nan, job.estimate, job.time_limit
