"""The parts of a heterogeneous job start together. Each part has a lane of its own, and those form a ring."""

import math

import numpy as np

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import count_absent
from batchcast.sim.machine.blocks import try_holding
from batchcast.sim.machine.closures import bar_closed
from batchcast.sim.machine.placement import add_nodes, select_nodes
from batchcast.sim.machine.records import Machine
from batchcast.sim.machine.room import may_use
from batchcast.sim.queue.kinds import Kinds, distinct
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.limits.counting import limit_reached
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import CORES, READY, RESERVATION
from batchcast.sim.running.checks import clear_bars
from batchcast.sim.running.holders import put_back, set_aside
from batchcast.sim.running.reservation import keep_nodes
from batchcast.sim.running.state import State


def install(state: State, lanes: LaneTable) -> None:
    """Have `check` find nodes for all the waiting parts at once, and the reservation keep them."""
    queue = state.queue

    def link(kinds: Kinds) -> None:
        for (name,), members in distinct(kinds, ["het_job"]):
            if name is not None:
                queue.lanes["next_part"][members] = np.roll(members, -1)

    lanes.watch(link)
    state.allocation.resize(shares=state.machine.total_cores + 1)
    state.rules.add(_place_other_parts, state, state.machine)
    queue.on_enqueue.add(_try_together, state, state.machine)
    state.on_reserve.add(_reserve_for_all_parts, state, state.machine)


@kernel
def _place_other_parts(state: State, machine: Machine, handle: int) -> int:
    allocation = state.allocation
    job = state.queue.jobs[handle]
    lane = state.queue.lanes[state.queue.lanes[job.lane].next_part]
    if lane.index == job.lane:
        return READY
    while lane.index != job.lane:
        if lane.first >= 0 and limit_reached(state.queue, lane) != READY:
            return limit_reached(state.queue, lane)
        lane = state.queue.lanes[lane.next_part]
    own_shares = allocation.count
    own_cores = allocation.held_cores
    fit, reopens = _add_other_parts(state, job, state.now)
    if fit:
        return RESERVATION if _runs_into_closure(state) else READY
    if state.running.count == 0 and reopens == math.inf and not _any_away(machine):
        # The parts never fit together, so they run one after another.
        allocation.count = own_shares
        allocation.held_cores = own_cores
        return READY
    return CORES


@kernel
def _try_together(state: State, machine: Machine, handle: int) -> int:
    """Find out on arrival if the parts can never fit together, so that nobody drains the cluster for them."""
    job = state.queue.jobs[handle]
    if job.attempts == 0 and state.queue.lanes[job.lane].next_part != job.lane:
        plan_parts(state, job)
    return 0


@kernel
def _reserve_for_all_parts(state: State, machine: Machine, handle: int) -> int:
    """Put the reservation off until all the parts fit, and have it keep their nodes."""
    reservation = state.reservation
    job = state.queue.jobs[handle]
    if state.queue.lanes[job.lane].next_part == job.lane:
        return 0
    time = plan_parts(state, job)
    reservation.parts_short = time == math.inf
    if time < math.inf:
        reservation.parts_fit_at = time
        for index in range(state.allocation.count):
            keep_nodes(state, state.allocation.shares[index].first, state.allocation.shares[index].count)
    if time == math.inf or reservation.upset:  # then any of the nodes that they may use could be needed
        _keep_their_groups(state, job)
    return 0


@kernel
def plan_parts(state: State, job: Job) -> float:
    """When the waiting parts of a job will fit together, if running jobs end as expected, or infinity.

    The allocation then has their shares, though not for `start`. Parts that never will fit are separated.
    """
    running = state.running
    for position in range(running.count if state.reservation.yielding else 0):
        if state.queue.jobs[running.holders[position].job].yields:
            set_aside(state, state.queue.jobs[running.holders[position].job])
    time = state.now
    ended = 0
    last_start = state.settings.last_sure_start if state.now < state.settings.last_sure_start else math.inf
    while time < last_start:
        while ended < running.count and running.holders[ended].expected_end <= time:
            set_aside(state, state.queue.jobs[running.holders[ended].job])
            ended += 1
        fit, next_chance = _select_for_all(state, job, time)
        if fit:
            break
        if ended < running.count:
            next_chance = min(next_chance, running.holders[ended].expected_end)
        time = next_chance
    put_back(state)
    state.allocation.job = -1
    if time < last_start:
        return time
    if ended < running.count or state.allocation.excludes or _any_away(state.machine):
        return math.inf
    _separate(state, job)
    return state.now


@inlined
def _select_for_all(state: State, job: Job, time: float) -> tuple[bool, float]:
    """Select nodes for all parts to start at a time. Return whether they fit, and when nodes reopen."""
    allocation = state.allocation
    shape = state.machine.shapes[job.lane]
    clear_bars(allocation)
    allocation.job = job.handle
    reopens = bar_closed(state.machine, shape, time, time + job.estimate, allocation)
    if not select_nodes(state.machine, shape, job.core_memory, allocation):
        return False, reopens
    fit, others_reopen = _add_other_parts(state, job, time)
    return fit, min(reopens, others_reopen)


@kernel
def _add_other_parts(state: State, job: Job, time: float) -> tuple[bool, float]:
    """Add nodes for the job's other parts to its own. Return whether they fit, and when nodes reopen."""
    allocation = state.allocation
    candidates = allocation.candidate_count
    held = 0
    fit = True
    reopens = math.inf
    lane = state.queue.lanes[state.queue.lanes[job.lane].next_part]
    while lane.index != job.lane and fit:
        if lane.first >= 0:
            _hold(state, held, allocation.count, 1)
            held = allocation.count
            part = state.queue.jobs[lane.first]
            shape = state.machine.shapes[part.lane]
            clear_bars(allocation)
            allocation.candidate_count = -1
            allocation.job = part.handle
            end = max(time, allocation.ready) + part.estimate
            reopens = min(reopens, bar_closed(state.machine, shape, time, end, allocation))
            fit = add_nodes(state.machine, shape, part.core_memory, allocation)
        lane = state.queue.lanes[lane.next_part]
    _hold(state, 0, held, -1)
    allocation.job = job.handle
    allocation.candidate_count = candidates
    return fit, reopens


@inlined
def _separate(state: State, job: Job) -> None:
    """Make each part a job of its own, and ask for a pass in which they are that."""
    lane = state.queue.lanes[job.lane]
    while lane.next_part != lane.index:
        following = state.queue.lanes[lane.next_part]
        lane.next_part = lane.index
        lane = following
    state.allocation.count = 0
    state.changed = True


@inlined
def _keep_their_groups(state: State, job: Job) -> None:
    machine = state.machine
    lane = state.queue.lanes[job.lane]
    while True:
        for index in range(len(machine.groups) if lane.first >= 0 else 0):
            if may_use(machine, machine.shapes[lane.index], index):
                keep_nodes(state, machine.groups[index].first_node, machine.groups[index].count)
        lane = state.queue.lanes[lane.next_part]
        if lane.index == job.lane:
            return


@kernel
def _any_away(machine: Machine) -> bool:
    """Whether nodes are down or drained, other than those that the cluster doesn't have now."""
    absent = 0
    for index in range(len(machine.groups)):
        absent += machine.groups[index].count * machine.groups[index].absent
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.start > machine.now:
            break
        if not closure.announced:
            return True
    return machine.down_nodes > absent


@inlined
def _runs_into_closure(state: State) -> bool:
    """Whether waiting for the last part's nodes to boot would take any part into a closure."""
    allocation = state.allocation
    for index in range(allocation.count * (len(state.machine.closures) > 0)):
        share = allocation.shares[index]
        part = state.queue.jobs[share.owner]
        shape = state.machine.shapes[allocation.lane if part.handle == allocation.job else part.lane]
        allocation.bars = False
        bar_closed(state.machine, shape, state.now, allocation.ready + part.estimate, allocation)
        if (
            allocation.bars
            and count_absent(allocation.barred, share.first, share.first + share.count) < share.count
        ):
            allocation.late_ready = allocation.ready
            return True
    return False


@kernel
def _hold(state: State, first: int, end: int, sign: int) -> None:
    for index in range(first, end):
        share = state.allocation.shares[index]
        try_holding(state.machine, share, state.queue.jobs[share.owner].core_memory, sign)
