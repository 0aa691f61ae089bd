"""The parts of a heterogeneous job start together. Each part has a lane of its own, and those form a ring."""

import math

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import (
    Allocation,
    Request,
    allow_any_nodes,
    is_narrow,
    make_void,
    new_allocation,
    note_late_ready,
    open_allocation,
    set_terms,
)
from batchcast.sim.machine.closures import avoid_closed
from batchcast.sim.machine.holding import try_holding
from batchcast.sim.machine.node_sets import count_outside
from batchcast.sim.machine.placement import add_nodes, drop_shares
from batchcast.sim.machine.records import Machine
from batchcast.sim.machine.room import may_use
from batchcast.sim.queue.admission import move_to_lane
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.limits.counting import limit_for_parts
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import CORES, OVER_LIMIT, READY, RESERVATION
from batchcast.sim.running.arrivals import separate_parts
from batchcast.sim.running.attempts import lane_of_part
from batchcast.sim.running.holders import end_of_first, put_back, set_aside_first
from batchcast.sim.running.reservation import fits_no_sooner, keep_nodes
from batchcast.sim.running.state import State


def install(state: State, lanes: LaneTable) -> None:
    """Have `check` find nodes for all the waiting parts at once, and the reservation keep them."""
    lanes.watch(lambda _: lanes.link_parts())
    planned = new_allocation(state.machine)
    state.rules.add(_place_other_parts, state, state.machine)
    state.admissible.add(_always_over_limit, state, state.machine)
    state.queue.on_enqueue.add(_try_together, state, planned)
    state.on_reserve.add(_reserve_for_all_parts, state, planned)


@inlined
def _has_parts(state: State, job: Job) -> bool:
    return state.queue.lanes[job.lane].next_part != job.lane


@kernel
def _place_other_parts(state: State, machine: Machine, request: Request, allocation: Allocation) -> int:
    job = state.queue.jobs[allocation.job]
    if not _has_parts(state, job):
        return READY
    fit, reopens = _add_parts(state, request, allocation, job.lane, state.now)
    if not fit:
        fit, reopens = _select_in_any_order(state, request, allocation, state.now)
    if fit:
        return RESERVATION if _runs_into_closure(state, allocation) else READY
    is_last_chance = state.running.count == 0 and state.queue.lanes[allocation.lane].fallback < 0
    if is_last_chance and reopens == math.inf and not (is_narrow(request) or _any_away(machine)):
        # The parts never fit together, so they run one after another.
        drop_shares(machine, allocation)
        fit, _ = _add_part(state, request, allocation, job, state.now)
    return READY if fit else CORES


@kernel
def _always_over_limit(state: State, machine: Machine, handle: int) -> int:
    """Move a part on to a partition in whose limits it fits beside the others, or else return OVER_LIMIT."""
    job = state.queue.jobs[handle]
    while limit_for_parts(state.queue, state.queue.lanes[job.lane], True) != READY:
        if state.queue.lanes[job.lane].fallback < 0:
            return OVER_LIMIT
        move_to_lane(job, state.queue.lanes[job.lane].fallback)
    return 0


@kernel
def _try_together(state: State, planned: Allocation, handle: int) -> int:
    """Find out on arrival if the parts can never fit together, so that nobody drains the cluster for them."""
    job = state.queue.jobs[handle]
    if not _has_parts(state, job):
        return 0
    # A part that was held or ran while the others arrived was not counted against their limits.
    if limit_for_parts(state.queue, state.queue.lanes[job.lane], True) != READY:
        separate_parts(state, job)
    elif job.attempts == 0:
        plan_parts(state, job, state.any_nodes, planned)
    return 0


@kernel
def _reserve_for_all_parts(state: State, planned: Allocation, handle: int) -> int:
    """Put the reservation off until all the parts fit, and have it keep their nodes."""
    job = state.queue.jobs[handle]
    if not _has_parts(state, job):
        return 0
    time = plan_parts(state, job, state.any_nodes, planned)
    fits_no_sooner(state, time)
    if time < math.inf:
        for index in range(planned.count):
            keep_nodes(state, planned.shares[index].first, planned.shares[index].count)
    if time == math.inf or state.reservation.upset:  # then any of the nodes that they may use could be needed
        _keep_their_groups(state, job)
    return 0


@kernel
def plan_parts(state: State, job: Job, request: Request, allocation: Allocation) -> float:
    """When the waiting parts of a job will fit together, if running jobs end as expected, or infinity.

    The allocation then has their shares, though not for `start`. Parts that never will fit are separated.
    """
    last_start = state.settings.last_sure_start
    if state.now >= last_start:
        last_start = math.inf
    open_allocation(allocation, job.handle, job.estimate)
    time = state.now
    while time < last_start:
        fits_at, reopens = _first_fit(state, request, allocation, time)
        if fits_at == time:
            break
        time = min(fits_at, reopens)  # other closures may be in the way then
    put_back(state)
    make_void(allocation)
    if time < last_start:
        return time
    if is_narrow(request) or _any_away(state.machine):
        return math.inf
    drop_shares(state.machine, allocation)
    separate_parts(state, job)
    return state.now


@inlined
def _first_fit(state: State, request: Request, allocation: Allocation, time: float) -> tuple[float, float]:
    """When the parts fit beside the closures that a start at this time meets, and when one of those ends."""
    enough = state.running.count
    fit, reopens = _select_after(state, request, allocation, enough, time)
    if not fit:
        return math.inf, reopens
    too_few = -1
    while enough - too_few > 1:
        ended = (too_few + enough) // 2
        if _select_after(state, request, allocation, ended, time)[0]:
            enough = ended
        else:
            too_few = ended
    _select_after(state, request, allocation, enough, time)
    return max(time, end_of_first(state, enough)), reopens


@kernel
def _select_after(
    state: State, request: Request, allocation: Allocation, ended: int, time: float
) -> tuple[bool, float]:
    """Select for all the parts, in any of the job's partitions, as if so many running jobs had ended."""
    set_aside_first(state, ended)
    first_reopens = math.inf
    lane = state.queue.jobs[allocation.job].lane
    while lane >= 0:
        set_terms(state.machine, allocation, lane, request)
        fit, reopens = _select_in_any_order(state, request, allocation, time)
        first_reopens = min(first_reopens, reopens)
        if fit:
            return True, first_reopens
        lane = state.queue.lanes[lane].fallback
    return False, first_reopens


@kernel
def _select_in_any_order(
    state: State, request: Request, allocation: Allocation, time: float
) -> tuple[bool, float]:
    """Let each part in turn choose first, since one may take the only nodes that suit another.

    Return whether they fit, and when the first closure in their way ends.
    """
    own_lane = state.queue.jobs[allocation.job].lane
    first_reopens = math.inf
    lane = state.queue.lanes[own_lane]
    while True:
        if lane.first >= 0:
            drop_shares(state.machine, allocation)
            fit, reopens = _add_parts(state, request, allocation, lane.index, time)
            first_reopens = min(first_reopens, reopens)
            if fit:
                return True, first_reopens
        lane = state.queue.lanes[lane.next_part]
        if lane.index == own_lane:
            return False, first_reopens


@kernel
def _add_parts(
    state: State, request: Request, allocation: Allocation, first: int, time: float
) -> tuple[bool, float]:
    """Add nodes for the waiting parts, from that in the lane `first` on, which may have its own already."""
    job = state.queue.jobs[allocation.job]
    has_first = allocation.count > 0
    held = 0
    fit = True
    first_reopens = math.inf
    lane = state.queue.lanes[first]
    while True:
        if lane.first >= 0 and not (has_first and lane.index == first):
            _hold(state, allocation, held, allocation.count, 1)
            held = allocation.count
            part = job if lane.index == job.lane else state.queue.jobs[lane.first]
            fit, reopens = _add_part(state, request, allocation, part, time)
            first_reopens = min(first_reopens, reopens)
        lane = state.queue.lanes[lane.next_part]
        if lane.index == first or not fit:
            break
    _hold(state, allocation, 0, held, -1)
    return fit, first_reopens


@kernel
def _add_part(
    state: State, request: Request, allocation: Allocation, part: Job, time: float
) -> tuple[bool, float]:
    machine = state.machine
    shape = machine.shapes[lane_of_part(allocation, part)]
    set_terms(machine, allocation, allocation.lane, request)
    if part.handle != allocation.job:  # nodes that were named are for that part alone
        allow_any_nodes(allocation)
    reopens = avoid_closed(machine, shape, time, max(time, allocation.ready) + part.estimate, allocation)
    return add_nodes(machine, shape, part.core_memory, allocation, part.handle), reopens


@inlined
def _keep_their_groups(state: State, job: Job) -> None:
    machine = state.machine
    lane = state.queue.lanes[job.lane]
    while True:
        for index in range(len(machine.groups)):
            if lane.first >= 0 and may_use(machine, machine.shapes[lane.index], index):
                keep_nodes(state, machine.groups[index].first_node, machine.groups[index].count)
        lane = state.queue.lanes[lane.next_part]
        if lane.index == job.lane:
            return


@kernel
def _any_away(machine: Machine) -> bool:
    """Whether nodes are down or drained, other than those that the cluster doesn't have now."""
    absent = 0
    for index in range(len(machine.groups)):
        if machine.groups[index].absent:
            absent += machine.groups[index].count
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.start > machine.now:
            break
        if not closure.announced:
            return True
    return machine.down_nodes > absent


@inlined
def _runs_into_closure(state: State, allocation: Allocation) -> bool:
    """Whether waiting for the last part's nodes to boot would take any part into a closure."""
    machine = state.machine
    if len(machine.closures) == 0:
        return False
    for index in range(allocation.count):
        share = allocation.shares[index]
        part = state.queue.jobs[share.owner]
        shape = machine.shapes[lane_of_part(allocation, part)]
        set_terms(machine, allocation, allocation.lane, state.any_nodes)
        avoid_closed(machine, shape, state.now, allocation.ready + part.estimate, allocation)
        if count_outside(allocation.terms.barred, share.first, share.first + share.count) < share.count:
            note_late_ready(allocation, allocation.ready)
            return True
    return False


@kernel
def _hold(state: State, allocation: Allocation, first: int, end: int, sign: int) -> None:
    for index in range(first, end):
        share = allocation.shares[index]
        try_holding(state.machine, share, state.queue.jobs[share.owner].core_memory, sign)
