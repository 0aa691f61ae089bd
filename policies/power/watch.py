"""Turn the live cluster into the snapshots that load predictors work from."""

import math

import numpy as np

from batchcast.predictors.load.snapshot import JOB, Snapshot
from batchcast.sim.lanes import behind, front
from batchcast.sim.state import State
from batchcast.sim.struct import Array, Struct, kernel, struct

QUEUE_DEPTH = 256  # about so many waiting jobs are listed, the earliest of each shape


@struct
class Lists(Struct):
    seen: int  # attempts
    live: Array[int]  # the attempts that ran at the last look, in order of start
    running: int
    waiting: int
    ended: int


class Watch:
    """Takes snapshots at a cost that doesn't grow with the queue."""

    def __init__(self, state: State) -> None:
        self._state, self._lists = state, Lists()
        self._lists.resize(live=len(state.running))
        self._rows = np.empty(0, JOB)

    def snapshot(self) -> Snapshot:
        """The cluster now. Its arrays last until the next call."""
        state, lists = self._state, self._lists
        ran = lists.running + state.attempt_count - lists.seen
        if len(self._rows) < (needed := ran + QUEUE_DEPTH + state.active_count):
            self._rows = np.empty(2 * needed, JOB)
        rows = self._rows
        _list_jobs(state, lists, rows, ran)
        waiting = rows[ran : ran + lists.waiting]
        if lists.waiting > 1:
            waiting = waiting.take(waiting["eligible"].argsort(kind="stable"))
        return Snapshot(state.now, rows[: lists.running], waiting, rows[lists.running : ran])


@kernel
def _list_jobs(state: State, lists: Lists, rows: np.ndarray, ran: int) -> None:
    """Write the running jobs, then those that have ended, then the waiting ones."""
    before, lists.running, lists.ended, lists.waiting = lists.running, 0, 0, 0
    for position in range(ran):
        index = lists.live[position] if position < before else lists.seen + position - before
        attempt = state.attempts[index]
        if attempt.outcome < 0:
            _describe(state, attempt.job, attempt.allocated, math.inf, rows[lists.running])
            lists.live[lists.running] = index
            lists.running += 1
        else:
            _describe(
                state, attempt.job, attempt.allocated, attempt.end, rows[state.running_count + lists.ended]
            )
            lists.ended += 1
    lists.seen = state.attempt_count
    for position in range(state.active_count):
        index = front(state, state.lanes[state.active_lanes[position]], False)
        for _ in range(max(QUEUE_DEPTH // state.active_count, 1)):
            _describe(state, index, math.inf, math.inf, rows[ran + lists.waiting])
            lists.waiting += 1
            index = behind(state, state.jobs[index])
            if index < 0:
                break


@kernel
def _describe(state: State, index: int, start: float, end: float, row: np.record) -> None:
    job = state.jobs[index]
    row.index, row.user, row.cores, row.time_limit = index, job.user, job.cores, job.time_limit
    row.eligible, row.start, row.end = job.arrival, start, end
