"""Turn the live cluster into the snapshots that predictors of one number work from."""

import math
from typing import Annotated, Any

import numpy as np

from batchcast.predictors.load.snapshot import JOB, Snapshot, user_numbers
from batchcast.sim import Cluster
from batchcast.sim.kernels import (
    Array,
    Job,
    State,
    Struct,
    behind,
    bind,
    engine_of,
    job_table,
    kernel,
    struct,
)

QUEUE_DEPTH = 256  # about so many waiting jobs are listed, the earliest of each shape


@struct
class _Lists(Struct):
    present: Array[Annotated[Any, JOB]]  # the running jobs, then the waiting ones
    ended: Array[Annotated[Any, JOB]]
    ended_count: int
    users: Array[int]  # by row of the log, if it holds twins; they then replace the engine's numbers


class Snapshots:
    """Takes snapshots at a cost that doesn't grow with the queue."""

    def __init__(self, cluster: Cluster) -> None:
        engine = engine_of(cluster)
        lists = _Lists()
        jobs = job_table(cluster)
        if jobs["twin"].count():
            lists.users = user_numbers(jobs, jobs["eligible"].to_numpy())
        engine.watch_size(lambda size: lists.resize(present=size, ended=2 * size))
        engine.state.on_stop.add(_note_end, engine.state, lists)
        self._state = engine.state
        self._lists = lists
        self._list_present = bind(_list_present, engine.state, lists)

    def take(self) -> Snapshot:
        """The cluster now. The arrays last until it moves on."""
        lists = self._lists
        running = self._state.running.count
        waiting = lists.present[running : self._list_present()]
        if len(waiting) > 1:
            waiting = waiting.take(waiting["eligible"].argsort(kind="stable"))
        ended = lists.ended[: lists.ended_count]
        lists.ended_count = 0
        return Snapshot(self._state.now, lists.present[:running], waiting, ended)


@kernel
def _note_end(state: State, lists: _Lists, handle: int) -> int:
    if lists.ended_count < len(lists.ended):
        job = state.queue.jobs[handle]
        _describe(lists, job, job.allocated, state.now, lists.ended[lists.ended_count])
        lists.ended_count += 1
    return 0


@kernel
def _list_present(state: State, lists: _Lists) -> int:
    """List the running jobs and the first waiting ones, and return their number."""
    queue = state.queue
    count = state.running.count
    for position in range(count):
        job = queue.jobs[state.running.holders[position].job]
        _describe(lists, job, job.allocated, math.inf, lists.present[position])
    for position in range(queue.active_count):
        handle = queue.lanes[queue.active[position].lane].first
        last = count + max(QUEUE_DEPTH // queue.active_count, 1)
        while handle >= 0 and count < last:
            _describe(lists, queue.jobs[handle], math.inf, math.inf, lists.present[count])
            count += 1
            handle = behind(queue, queue.jobs[handle])
    return count


@kernel
def _describe(lists: _Lists, job: Job, start: float, end: float, row: np.record) -> None:
    row.index = job.row
    row.user = lists.users[job.row] if job.row < len(lists.users) else job.user
    row.cores = job.cores
    row.time_limit = job.time_limit
    row.eligible = job.arrival
    row.start = start
    row.end = end
