"""A policy keeps a job out of the queue, until a time or until it releases the job.

No scheduler sees the job meanwhile, so it has no reservation or booking and blocks nobody. It comes back as
if it had just arrived, since Slurm too starts a job's age anew after a hold. The parts of a heterogeneous
job are held and released together, or some would start without the others.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.queue.lanes import end_hold, put_on_hold
from batchcast.sim.queue.records import ON_HOLD, WAITING, Job
from batchcast.sim.running.passes import change_at, pass_again
from batchcast.sim.running.state import State


class _Period:
    """One hold of one job."""

    row: int
    start: float
    end: float  # as planned, while it lasts: infinite if only the policy can end it


@struct
class _Record(Struct):
    """Every hold so far, and those that will end by themselves."""

    periods: Array[_Period]
    count: int
    latest: Array[Int32]  # by handle: a job's latest period
    due: Array[Entry]  # a heap of planned ends. Each has its period as its tie, and a handle as its item.
    due_count: int


class Holds:
    """Hooks the rule into a replay, and knows afterwards when each job was on hold."""

    def __init__(self, state: State, jobs: pd.DataFrame) -> None:
        self._state = state
        self._record = _Record()
        self._room = 0  # for so many more periods
        self._parts = _parts_by_row(jobs)
        self._hold = bind(_hold, state, self._record, int, float)
        self._release = bind(_release_now, state, self._record, int)
        state.on_change_due.add(_release_due, state, self._record)

    def fit_to(self, jobs: int) -> None:
        """Make room for so many jobs."""
        self._record.resize(latest=jobs)

    def hold(self, row: int, until: float) -> bool:
        """Keep a job out until a later time. Return False, and do nothing, unless it waits or is on hold."""
        if not self._hold_one(row, until):
            return False
        for part in self._parts.get(row, ()):
            if part != row:
                self._hold_one(part, until)
        return True

    def release(self, row: int) -> bool:
        """Let a job back in now. Return False, and do nothing, unless it is on hold."""
        if not self._release(row):
            return False
        for part in self._parts.get(row, ()):
            self._release(part)
        return True

    def parts_held_until(self, row: int) -> float:
        """When the hold on the other parts of a job ends. It is 0 if they have none."""
        queue = self._state.queue
        for part in self._parts.get(row, ()):
            handle = queue.handles[part] - 1
            if handle >= 0 and queue.jobs["status"][handle] == ON_HOLD:
                return float(self._record.periods["end"][self._record.latest[handle]])
        return 0.0

    def periods(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, start and end of each hold."""
        periods: Any = self._record.periods[: self._record.count]
        return periods["row"], periods["start"], periods["end"]

    def _hold_one(self, row: int, until: float) -> bool:
        if not self._room:
            record = self._record
            self._room = record.count + 1_024
            record.resize(periods=record.count + self._room, due=record.count + self._room + 1)
        self._room -= 1
        return self._hold(row, until)


def _parts_by_row(jobs: pd.DataFrame) -> dict[int, list[int]]:
    """For each part of a heterogeneous job, the rows of all its parts."""
    rows = pd.Series(np.flatnonzero(jobs["het_job"].notna()))
    if rows.empty:
        return {}
    groups = [parts.tolist() for _, parts in rows.groupby(jobs["het_job"].array.codes[rows])]
    return {row: parts for parts in groups for row in parts}


@kernel
def _hold(state: State, record: _Record, row: int, until: float) -> bool:
    if state.queue.handles[row] <= 0:
        return False
    job = state.queue.jobs[state.queue.handles[row] - 1]
    if job.status == WAITING:
        put_on_hold(state.queue, job)
        call(state.queue.on_hold_begun, state, job.handle)
        pass_again(state)
    elif job.status == ON_HOLD:
        record.periods[record.latest[job.handle]].end = state.now
    else:
        return False
    period = record.periods[record.count]
    period.row = row
    period.start = state.now
    period.end = until
    record.latest[job.handle] = record.count
    if until < math.inf:
        record.due_count = push(record.due, record.due_count, until, record.count, job.handle)
        change_at(state, until)
    record.count += 1
    return True


@kernel
def _release_now(state: State, record: _Record, row: int) -> bool:
    handle = state.queue.handles[row] - 1
    if handle < 0 or state.queue.jobs[handle].status != ON_HOLD:
        return False
    _release(state, record, state.queue.jobs[handle])
    return True


@kernel
def _release_due(state: State, record: _Record, _: int) -> int:
    """A hook: release the jobs whose time has come, in the order in which they were held."""
    while record.due_count:
        first = record.due[0]
        job = state.queue.jobs[first.item]
        stands = job.status == ON_HOLD and record.latest[job.handle] == first.tie
        if stands and first.key > state.now:
            change_at(state, first.key)
            break
        record.due_count = pop(record.due, record.due_count)
        if stands:
            _release(state, record, job)
    return 0


@inlined
def _release(state: State, record: _Record, job: Job) -> None:
    record.periods[record.latest[job.handle]].end = state.now
    end_hold(state.queue, job, state.now)
    call(state.queue.on_enqueue, state, job.handle)
    pass_again(state)
