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
from batchcast.sim.queue.limits.counting import limit_for_parts
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import CORES, OVER_LIMIT, READY, RESERVATION
from batchcast.sim.running.checks import clear_bars
from batchcast.sim.running.holders import end_of_first, put_back, set_aside_first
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
    state.admissible.add(_always_over_limit, state, state.machine)
    queue.on_enqueue.add(_try_together, state, state.machine)
    state.on_reserve.add(_reserve_for_all_parts, state, state.machine)


@kernel
def _place_other_parts(state: State, machine: Machine, handle: int) -> int:
    allocation = state.allocation
    job = state.queue.jobs[handle]
    if state.queue.lanes[job.lane].next_part == job.lane:
        return READY
    fit, reopens = _add_parts(state, job, job.lane, True, state.now)
    if not (fit or allocation.named):
        fit, reopens = _select_in_any_order(state, job, state.now)
    if fit:
        return RESERVATION if _runs_into_closure(state) else READY
    is_last_chance = state.running.count == 0 and state.queue.lanes[allocation.lane].fallback < 0
    if is_last_chance and reopens == math.inf and not (allocation.excludes or _any_away(machine)):
        # The parts never fit together, so they run one after another.
        allocation.count = 0
        return READY if _add_part(state, job, state.now)[0] else CORES
    return CORES


@kernel
def _always_over_limit(state: State, machine: Machine, handle: int) -> int:
    """Move a part on to a partition in whose limits it fits beside the others, or else return OVER_LIMIT."""
    job = state.queue.jobs[handle]
    while limit_for_parts(state.queue, state.queue.lanes[job.lane], True) != READY:
        if state.queue.lanes[job.lane].fallback < 0:
            return OVER_LIMIT
        job.lane = state.queue.lanes[job.lane].fallback
    return 0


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
        reservation.fits_at = max(reservation.fits_at, time)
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
    last_start = state.settings.last_sure_start
    if state.now >= last_start:
        last_start = math.inf
    time = state.now
    while time < last_start:
        fits_at, reopens = _first_fit(state, job, time)
        if fits_at == time:
            break
        time = min(fits_at, reopens)  # other closures may be in the way then
    put_back(state)
    state.allocation.job = -1
    if time < last_start:
        return time
    if state.allocation.excludes or _any_away(state.machine):
        return math.inf
    _separate(state, job)
    return state.now


@inlined
def _first_fit(state: State, job: Job, time: float) -> tuple[float, float]:
    """When the parts fit beside the closures that a start at this time meets, and when one of those ends."""
    enough = state.running.count
    set_aside_first(state, enough)
    fit, reopens = _select_in_any_partition(state, job, time)
    if not fit:
        return math.inf, reopens
    too_few = -1
    while enough - too_few > 1:
        ended = (too_few + enough) // 2
        set_aside_first(state, ended)
        if _select_in_any_partition(state, job, time)[0]:
            enough = ended
        else:
            too_few = ended
    set_aside_first(state, enough)
    _select_in_any_partition(state, job, time)
    return max(time, end_of_first(state, enough)), reopens


@kernel
def _select_in_any_partition(state: State, job: Job, time: float) -> tuple[bool, float]:
    allocation = state.allocation
    allocation.lane = job.lane
    first_reopens = math.inf
    while allocation.lane >= 0:
        fit, reopens = _select_in_any_order(state, job, time)
        first_reopens = min(first_reopens, reopens)
        if fit:
            return True, first_reopens
        allocation.lane = state.queue.lanes[allocation.lane].fallback
    return False, first_reopens


@kernel
def _select_in_any_order(state: State, job: Job, time: float) -> tuple[bool, float]:
    """Let each part in turn choose first, since one may take the only nodes that suit another.

    Return whether they fit, and when the first closure in their way ends.
    """
    first_reopens = math.inf
    lane = state.queue.lanes[job.lane]
    while True:
        if lane.first >= 0:
            state.allocation.count = 0
            fit, reopens = _add_parts(state, job, lane.index, False, time)
            first_reopens = min(first_reopens, reopens)
            if fit:
                return True, first_reopens
        lane = state.queue.lanes[lane.next_part]
        if lane.index == job.lane:
            return False, first_reopens


@kernel
def _add_parts(state: State, job: Job, first: int, has_first: bool, time: float) -> tuple[bool, float]:
    """Add nodes for the waiting parts, from that in the lane `first` on, which may have its own already."""
    allocation = state.allocation
    candidates = allocation.candidate_count
    held = 0
    fit = True
    first_reopens = math.inf
    lane = state.queue.lanes[first]
    while True:
        if lane.first >= 0 and not (has_first and lane.index == first):
            _hold(state, held, allocation.count, 1)
            held = allocation.count
            allocation.job = job.handle
            part = job if lane.index == job.lane else state.queue.jobs[lane.first]
            fit, reopens = _add_part(state, part, time)
            first_reopens = min(first_reopens, reopens)
        lane = state.queue.lanes[lane.next_part]
        if lane.index == first or not fit:
            break
    _hold(state, 0, held, -1)
    allocation.job = job.handle
    allocation.candidate_count = candidates
    return fit, first_reopens


@kernel
def _add_part(state: State, part: Job, time: float) -> tuple[bool, float]:
    allocation = state.allocation
    machine = state.machine
    shape = machine.shapes[allocation.lane if part.handle == allocation.job else part.lane]
    clear_bars(allocation)
    allocation.candidate_count = -1
    allocation.job = part.handle
    if allocation.count == 0:
        reopens = bar_closed(machine, shape, time, time + part.estimate, allocation)
        return select_nodes(machine, shape, part.core_memory, allocation), reopens
    reopens = bar_closed(machine, shape, time, max(time, allocation.ready) + part.estimate, allocation)
    return add_nodes(machine, shape, part.core_memory, allocation), reopens


@inlined
def _separate(state: State, job: Job) -> None:
    """Make each part a job of its own, and ask for a pass in which they are that."""
    lane = state.queue.lanes[job.lane]
    while lane.next_part != lane.index:
        following = state.queue.lanes[lane.next_part]
        lane.next_part = lane.index
        lane = following
    state.allocation.count = 0
    state.history.separated += 1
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
