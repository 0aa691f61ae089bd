"""The `forecast` policy's link to the engine: what it sees of each slot, and the knobs that it turns."""

import math
from typing import Annotated, Any

import numpy as np

from batchcast.policies.power._headroom import HEADROOM
from batchcast.predictors.load.demand.features import CHANGE, GROUP_STATUS, HORIZON, QUEUE_DEPTH
from batchcast.predictors.load.forecaster import SlotEnd
from batchcast.sim import Cluster
from batchcast.sim.compiled.kernel import bind, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import State, engine_of
from batchcast.sim.kernels.nodes import (
    BOOTING,
    BUSY,
    ON,
    SHUTTING_DOWN,
    may_use,
    nodes_awake,
    nodes_down,
    nodes_in_use,
    room,
    save_power,
    set_knobs,
)
from batchcast.sim.kernels.planning import holder_at
from batchcast.sim.kernels.queue import behind

MOST_CHANGES = 2**20  # in one slot. Any more go unseen, which only blurs that slot's features.
RUNNING_SAMPLE = 128  # of many running jobs, about so many stand for all
YOUNG_S = 900
TYPICAL_S = 300  # a job's chance of ending soon is about this, over its age plus this


@struct
class _Records(Struct):
    slot_s: float
    group_of: Array[int]  # by node
    last_event: Array[int]  # by group, the number of the last start or end that touched it
    events: int
    changes: Array[Annotated[Any, CHANGE]]
    change_count: int
    held_cores: int
    peak_cores: int
    statuses: Array[Annotated[Any, GROUP_STATUS]]
    headroom: Array[Annotated[Any, HEADROOM]]
    min_nodes: Array[int]


class Monitor:
    """Follows starts and ends in compiled code, so that Python need act only once a slot.

    After `close_slot`, `statuses` describes each group, and `slot_end` the cores that jobs hold.
    `keep_awake(idle_time)` acts on `headroom`.
    """

    def __init__(self, cluster: Cluster, slot_s: float, min_nodes: np.ndarray) -> None:
        sizes = [group.count for group in cluster.groups]
        state = engine_of(cluster).state
        records = _Records(
            slot_s=slot_s, min_nodes=min_nodes, group_of=np.repeat(np.arange(len(sizes)), sizes)
        )
        records.resize(last_event=len(sizes), changes=MOST_CHANGES, statuses=len(sizes), headroom=len(sizes))
        state.on_start.add(_note_change, state, records)
        state.on_stop.add(_note_change, state, records)
        self.statuses = records.statuses[:]
        self.headroom = records.headroom[:]
        self.keep_awake = bind(_keep_awake, state, records, float)
        self._close_slot = bind(_close_slot, state, records)
        self._records = records
        self._machine = state.machine
        self._marks_read = 0
        self._read = np.zeros(len(state.machine.meters))

    def close_slot(self, now: float) -> np.ndarray:
        """End a slot, and return its `CHANGE` records. They last until the cluster moves on."""
        self.slot_end = SlotEnd(now, self._records.held_cores, self._records.peak_cores)
        return self._records.changes[: self._close_slot()]

    def joules(self, off_watts: float) -> tuple[float, float]:
        """What unused nodes, and busy ones, have drawn so far beyond being off."""
        machine = self._machine
        meters = len(machine.meters)

        def beyond_off(readings: np.ndarray) -> np.ndarray:
            return (readings["joules"] - off_watts * readings["node_s"]).reshape(-1, meters).sum(axis=0)

        # The engine moves its meters' totals to readings as it goes.
        self._read += beyond_off(machine.readings[self._marks_read * meters : machine.mark * meters])
        self._marks_read = machine.mark
        joules = self._read + beyond_off(machine.meters[:])
        return joules[ON] + joules[BOOTING] + joules[SHUTTING_DOWN], joules[BUSY]


@kernel
def _note_change(state: State, records: _Records, handle: int) -> int:
    """Note a start or an end, once for each group that the job has nodes in."""
    job = state.queue.jobs[handle]
    starts = state.history.outcomes[job.attempt] < 0
    records.held_cores += job.held_cores if starts else -job.held_cores
    records.peak_cores = max(records.peak_cores, records.held_cores)
    records.events += 1
    link = job.first_share
    while link >= 0 and records.change_count < MOST_CHANGES:
        share = state.running.shares[link]
        link = share.next
        group = records.group_of[share.first]
        if records.last_event[group] != records.events:
            records.last_event[group] = records.events
            change = records.changes[records.change_count]
            records.change_count += 1
            change.time = state.now
            change.group = group
            change.in_use = nodes_in_use(state.machine, group)
            change.size = job.cores / state.machine.groups[group].cores
            change.wait_s = max(state.now - job.arrival, 0.0) if starts else -1.0
    return 0


@kernel
def _close_slot(state: State, records: _Records) -> int:
    """Fill in the statuses, and begin the next slot. Return the number of changes in the last."""
    machine = state.machine
    for group in range(len(machine.groups)):
        status = records.statuses[group]
        down = nodes_down(machine, group)
        status.unused = machine.groups[group].count - down - nodes_in_use(machine, group)
        status.awake = nodes_awake(machine, group)
        status.young = 0
        status.ending = 0
        status.due = 0
        status.waiting = 0
        if status.unused:
            _list_queue(state, group, status)

    stride = state.running.count // RUNNING_SAMPLE + 1
    for position in range(0, state.running.count, stride):
        job = holder_at(state, position)
        group = records.group_of[state.running.shares[job.first_share].first]
        status = records.statuses[group]
        size = stride * job.held_cores / machine.groups[group].cores
        age_s = state.now - job.allocated
        if age_s < YOUNG_S:
            status.young += size
        status.ending += size * TYPICAL_S / (age_s + TYPICAL_S)
        if job.expected_end < state.now + HORIZON * records.slot_s:
            status.due += size

    count = records.change_count
    records.change_count = 0
    records.peak_cores = records.held_cores
    return count


@kernel
def _list_queue(state: State, index: int, status: np.record) -> None:
    """List the first waiting jobs of each lane that could use a group, with the earliest in front."""
    queue = state.queue
    group = state.machine.groups[index]
    earliest = math.inf
    for position in range(queue.active_count):
        lane = queue.active[position].lane
        shape = state.machine.shapes[lane]
        handle = queue.lanes[lane].first
        gives = room(shape, queue.jobs[handle].core_memory, group, group.cores, group.memory, group.gpus)[0]
        if not gives or not may_use(state.machine, shape, index):
            continue
        left = max(QUEUE_DEPTH // queue.active_count, 1)
        while left and handle >= 0:
            job = queue.jobs[handle]
            status.waiting = min(status.waiting + 1, QUEUE_DEPTH)
            place = status.waiting - 1
            if job.arrival < earliest:
                earliest = job.arrival
                status.queue[place] = status.queue[0]
                place = 0
            status.queue[place] = job.cores / group.cores
            handle = behind(queue, job)
            left -= 1


@kernel
def _keep_awake(state: State, records: _Records, idle_time: float) -> None:
    """Switch off all idle nodes but the headroom, or wake it. Nodes that come free later get `idle_time`."""
    machine = state.machine
    for index in range(len(machine.groups)):
        wanted = nodes_in_use(machine, index) + records.headroom[index].awake
        set_knobs(machine, index, 0.0, records.headroom[index].spare, max(wanted, records.min_nodes[index]))
    save_power(machine)
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        set_knobs(machine, index, idle_time, group.spare_nodes, group.min_nodes)
