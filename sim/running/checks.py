"""`check`: whether a waiting job could start now, and if so on which nodes.

It starts nothing and takes no node. The site's rules come last, as hooks. Each reads and narrows
`allocation.terms`, and looks at the request only to begin again from what the caller asked.
"""

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import (
    Allocation,
    Request,
    is_narrow,
    make_void,
    open_allocation,
    set_terms,
)
from batchcast.sim.machine.placement import drop_shares, select_nodes
from batchcast.sim.queue.limits.counting import limit_reached
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import CORES, FRAGMENTATION, READY
from batchcast.sim.running.state import FITTING, State


@kernel
def check(state: State, job: Job, request: Request, allocation: Allocation) -> int:
    """Why a job can't start now on the terms of a request, or READY. The allocation then has its nodes.

    FRAGMENTATION stands for any lack of the right nodes: `explain` looks closer. A job with several
    partitions gets the first in which it can start, or else the reason of the first.
    """
    open_allocation(allocation, job.handle, job.estimate)
    first_reason = READY
    lane = job.lane
    while lane >= 0:
        reason = _check_in_lane(state, job, lane, request, allocation)
        if reason == READY:
            return READY
        if first_reason == READY:
            first_reason = reason
        lane = state.queue.lanes[lane].fallback
    make_void(allocation)
    return first_reason


@inlined
def fits(state: State, job: Job, allocation: Allocation) -> bool:
    """Whether a job could start now on any nodes."""
    return fits_on(state, job, state.any_nodes, allocation)


@inlined
def fits_on(state: State, job: Job, request: Request, allocation: Allocation) -> bool:
    """The same on the terms of a request. Since no reason is asked for, the nodes may go unsearched."""
    if call(state.screens, state, job.handle, FITTING):
        open_allocation(allocation, job.handle, job.estimate)
        make_void(allocation)
        return False
    return check(state, job, request, allocation) == READY


@inlined
def _check_in_lane(state: State, job: Job, lane: int, request: Request, allocation: Allocation) -> int:
    reason = limit_reached(state.queue, state.queue.lanes[lane])
    if reason != READY:
        return reason
    if job.cores > state.machine.free_cores:
        return CORES
    set_terms(state.machine, allocation, lane, request)
    if _is_left_to_rule(state, allocation):
        drop_shares(state.machine, allocation)
    elif not select_again(state, allocation):
        return FRAGMENTATION
    return call(state.rules, state, request, allocation)


def expect_closures(state: State) -> None:
    """Note that the next rule to be added keeps jobs off closed nodes."""
    state.closures_first |= len(state.rules.hooks) == 0


def expect_placement(state: State) -> None:
    """Note that the next rule to be added is a placement policy."""
    state.has_placement = True
    state.placement_first = len(state.rules.hooks) == 0


@inlined
def _is_left_to_rule(state: State, allocation: Allocation) -> bool:
    """Whether the free cores show that the job fits, and the first rule is about to select its nodes."""
    terms = allocation.terms
    rule_selects = state.closures_first or (state.placement_first and not terms.skips_placement)
    return (
        rule_selects and cores_decide(state, allocation.lane) and not (terms.leaves_room or is_narrow(terms))
    )


@inlined
def cores_decide(state: State, lane: int) -> bool:
    """Whether any free cores will do for a lane's jobs, the site's rules apart."""
    return state.machine.shapes[lane].plain and state.queue.heavy_jobs == 0


@inlined
def select_again(state: State, allocation: Allocation) -> bool:
    """Select nodes for the job that is being checked, on the allocation's terms as they now stand."""
    shape = state.machine.shapes[allocation.lane]
    return select_nodes(state.machine, shape, state.queue.jobs[allocation.job].core_memory, allocation)
