"""Split the time that jobs spend in the queue by cause.

The jobs of a lane wait for the same reason, so after each instant only each lane's first job is explained.
Every lane has a clock for each cause, and the one of its present cause runs. A job notes its lane's clocks
when it enters the queue. When it starts, what they have gained is added to the totals of its user.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.compiled.hooks import any_hooks, call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.engine import Engine
from batchcast.sim.machine.allocations import Allocation, Request, new_allocation, new_request
from batchcast.sim.machine.closures import open_cores
from batchcast.sim.queue.kinds import number_rows
from batchcast.sim.queue.lanes import active_lane
from batchcast.sim.queue.limits.counting import limit_reached
from batchcast.sim.queue.records import Lane
from batchcast.sim.reasons import CORES, FRAGMENTATION, LIMIT, OUTAGE, PRIORITY, READY, SCHEDULER
from batchcast.sim.running.checks import cores_decide
from batchcast.sim.running.explain import explain
from batchcast.sim.running.state import FITTING, State

_DEEP_QUEUE = 50
_STALE_SHARE = 0.02  # of the time that the job has waited
_ON_HOLD = -1.0  # as a job's time of entry: what its clocks have gained is put by
_RELEASED = -2.0


class _LaneCause:
    """Why a lane's jobs wait."""

    cause: int
    since: float  # until when its clocks have run
    explained: int  # the last answer of `explain`
    explained_at: float


@struct
class _Clocks(Struct):
    """The seconds waited, by cause. Each array has `width` numbers for each of its subjects."""

    width: int
    lanes: Array[_LaneCause]
    of_lanes: Array[float]
    at_entry: Array[float]  # by handle
    entered: Array[float]  # one for each handle
    owners: Array[Int32]  # one for each row: its user and partition, or -1 if it is not measured
    totals: Array[float]  # by owner
    waiting: Array[float]  # the jobs that wait now
    any_waiting: bool
    updated: float
    row: int
    timeline: Array[float]  # by row of the timeline
    request: Request
    allocation: Allocation


class WaitCauses:
    """Hooks the clocks into a replay, and knows whose totals they hold."""

    def __init__(self, engine: Engine, jobs: pd.DataFrame, window: tuple[float, float]) -> None:
        state = engine.state
        self._window = window
        self._state = state
        self.limits = engine.lanes.counters.labels
        width = LIMIT + len(self.limits)
        clocks = self.clocks = _Clocks(width=width, allocation=new_allocation(state.machine))
        clocks.request = new_request(state.machine, skips_placement=True)
        owners = number_rows([jobs[name].array.codes.astype(np.int32) + 1 for name in ("user", "partition")])
        examples = np.empty(owners.max() + 1, np.int64)
        examples[owners] = np.arange(len(owners))
        names = (jobs[name].array[examples].to_numpy(object, na_value=None) for name in ("user", "partition"))
        self.owners = {pair: number for number, pair in enumerate(zip(*names, strict=True))}
        submit = jobs["submit"].to_numpy()
        owners[(submit < window[0]) | (submit > window[1])] = -1
        clocks.owners = owners
        clocks.resize(totals=len(examples) * width, waiting=width, timeline=len(state.machine.marks) * width)

        engine.watch_size(lambda size: clocks.resize(at_entry=size * width, entered=size, owners=size))
        engine.lanes.watch(
            lambda kinds: clocks.resize(lanes=len(kinds["cores"]), of_lanes=len(kinds["cores"]) * width)
        )
        state.queue.on_enqueue.add(_note_entry, state, clocks)
        state.on_start.add(_add_to_totals, state, clocks)
        state.on_settled.add(_find_causes, state, clocks)

    def heed_holds(self) -> None:
        """Stop a job's clocks while it is on hold. The holds have their own record of that time."""
        self._state.queue.on_hold_begun.add(_put_by, self._state, self.clocks)

    def add_job(self, row: int, job: Mapping[str, Any]) -> None:
        """Count a job that is submitted during the run."""
        owner = self.owners.setdefault((job.get("user"), job.get("partition")), len(self.owners))
        self.clocks.resize(totals=len(self.owners) * self.clocks.width)
        self.clocks.owners[row] = owner if self._window[0] <= job["submit"] <= self._window[1] else -1


@kernel
def _note_entry(state: State, clocks: _Clocks, handle: int) -> int:
    lane = state.queue.jobs[handle].lane
    _run_clock(clocks, lane, state.now)
    if clocks.entered[handle] == _ON_HOLD:
        clocks.entered[handle] = _RELEASED
        for cause in range(clocks.width):
            clocks.at_entry[handle * clocks.width + cause] += clocks.of_lanes[lane * clocks.width + cause]
        return 0
    clocks.entered[handle] = state.now
    for cause in range(clocks.width):
        clocks.at_entry[handle * clocks.width + cause] = clocks.of_lanes[lane * clocks.width + cause]
    return 0


@kernel
def _put_by(state: State, clocks: _Clocks, handle: int) -> int:
    lane = state.queue.jobs[handle].lane
    _run_clock(clocks, lane, state.now)
    clocks.entered[handle] = _ON_HOLD
    for cause in range(clocks.width):
        clocks.at_entry[handle * clocks.width + cause] -= clocks.of_lanes[lane * clocks.width + cause]
    return 0


@kernel
def _add_to_totals(state: State, clocks: _Clocks, handle: int) -> int:
    job = state.queue.jobs[handle]
    owner = clocks.owners[job.row]
    if owner < 0 or clocks.entered[handle] == state.now:
        return 0
    _run_clock(clocks, job.lane, state.now)
    for cause in range(clocks.width):
        gained = (
            clocks.of_lanes[job.lane * clocks.width + cause] - clocks.at_entry[handle * clocks.width + cause]
        )
        clocks.totals[owner * clocks.width + cause] += gained
    return 0


@inlined
def _run_clock(clocks: _Clocks, lane: int, now: float) -> None:
    own = clocks.lanes[lane]
    clocks.of_lanes[lane * clocks.width + own.cause] += now - own.since
    own.since = now


@kernel
def _find_causes(state: State, clocks: _Clocks, _: int) -> int:
    queue = state.queue
    if clocks.any_waiting:
        _add_to_timeline(state, clocks)
    clocks.updated = state.now
    clocks.any_waiting = queue.waiting > 0
    for position in range(queue.active_count):
        lane = active_lane(queue, position)
        cause = _cause(state, clocks, lane)
        if cause != clocks.lanes[lane.index].cause:
            _run_clock(clocks, lane.index, state.now)
            clocks.lanes[lane.index].cause = cause
        clocks.waiting[cause] += lane.waiting
    return 0


@inlined
def _cause(state: State, clocks: _Clocks, lane: Lane) -> int:
    machine = state.machine
    reason = limit_reached(state.queue, lane)
    if reason != READY and lane.fallback < 0:
        return reason
    if reason == READY and lane.cores > machine.free_cores and machine.down_nodes == 0:
        return CORES
    has_room = reason == READY and lane.cores <= machine.free_cores and cores_decide(state, lane.index)
    if not has_room:
        reason = _explained(state, clocks, lane)
    elif any_hooks(state.rules):
        reason = _by_the_rules(state, clocks, lane)
    if reason != READY:
        return reason
    if lane.declined:
        return FRAGMENTATION
    # A job that could start, with nobody in a better position, waits only for the scheduler to look.
    return PRIORITY if state.queue.waiting > 1 else SCHEDULER


@inlined
def _by_the_rules(state: State, clocks: _Clocks, lane: Lane) -> int:
    """The cause for a lane that the free cores would hold. Drains and screens need no search of the nodes."""
    machine = state.machine
    job = state.queue.jobs[lane.first]
    end = math.inf if machine.switches else state.now + job.estimate  # a boot may put it off
    if end <= machine.clear_until and lane.fallback < 0:
        if lane.cores > open_cores(machine):
            return OUTAGE
        if state.closures_first and len(state.rules.hooks) == 1:  # no other rule could refuse it
            return READY
        reason = call(state.screens, state, job.handle, FITTING)
        if reason:
            return reason
    return _explained(state, clocks, lane)


@inlined
def _explained(state: State, clocks: _Clocks, lane: Lane) -> int:
    """Explain a lane's first job. That searches the nodes, so a deep queue reuses a recent answer."""
    job = state.queue.jobs[lane.first]
    known = clocks.lanes[lane.index]
    future = state.future
    next_instant = min(future.next_arrival, future.events[0].key) if future.event_count else math.inf
    recent = next_instant - known.explained_at < _STALE_SHARE * (state.now - job.arrival)
    if not (recent and state.queue.waiting > _DEEP_QUEUE):
        known.explained = explain(state, job, clocks.request, clocks.allocation)
        known.explained_at = state.now
    return known.explained


@inlined
def _add_to_timeline(state: State, clocks: _Clocks) -> None:
    """Add the jobs that have waited since the last instant to the rows that this time falls in."""
    marks = state.machine.marks
    time = max(clocks.updated, marks[0])
    while time < state.now and clocks.row < len(marks) - 1:
        end = min(state.now, marks[clocks.row + 1])
        for cause in range(clocks.width):
            clocks.timeline[clocks.row * clocks.width + cause] += clocks.waiting[cause] * max(end - time, 0.0)
        time = max(time, end)
        if end == marks[clocks.row + 1]:
            clocks.row += 1
    for cause in range(clocks.width):
        clocks.waiting[cause] = 0
