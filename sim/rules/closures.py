"""Keep jobs out of maintenance, of reservations for others, and off drained nodes."""

import math

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import Allocation, Request, note_late_ready, note_longest
from batchcast.sim.machine.closures import avoid_closed, open_cores
from batchcast.sim.machine.node_sets import NodeSet, count_outside
from batchcast.sim.machine.records import Machine
from batchcast.sim.machine.room import could_fit_beside
from batchcast.sim.reasons import READY, RESERVATION
from batchcast.sim.running.checks import expect_closures, select_again
from batchcast.sim.running.state import State


def install(state: State) -> None:
    """Have `check` keep clear of the closures, with whatever nodes the rules before this one chose."""
    expect_closures(state)
    state.rules.add(_avoid_closures, state, state.machine)


@kernel
def _avoid_closures(state: State, machine: Machine, request: Request, allocation: Allocation) -> int:
    """Select anew without the closed nodes. A boot may put the end off into a further closure."""
    job = state.queue.jobs[allocation.job]
    shape = machine.shapes[allocation.lane]
    barred = allocation.terms.barred
    start = state.now
    while True:
        reopens = avoid_closed(machine, shape, state.now, start + job.estimate, allocation)
        note_late_ready(allocation, start)
        is_hopeless = job.cores > open_cores(machine) or (
            reopens < math.inf and not could_fit_beside(machine, shape, job.core_memory, barred)
        )
        if is_hopeless or not (_is_clear_of(allocation, barred) or select_again(state, allocation)):
            # Which shorter job might pass depends on the boots that it needs, so none is ruled out.
            if start > state.now:
                note_longest(allocation, job.estimate)
            return RESERVATION
        if allocation.ready <= start:
            return READY
        start = allocation.ready


@inlined
def _is_clear_of(allocation: Allocation, barred: NodeSet) -> bool:
    """Whether nodes have been selected, and none of them is barred."""
    for index in range(allocation.count if barred.used else 0):
        share = allocation.shares[index]
        if count_outside(barred, share.first, share.first + share.count) < share.count:
            return False
    return allocation.count > 0
