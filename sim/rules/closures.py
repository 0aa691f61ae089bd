"""Keep jobs out of maintenance, of reservations for others, and off drained nodes."""

from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.machine.allocations import Allocation, Request, note_late_ready, note_longest
from batchcast.sim.machine.closures import avoid_closed
from batchcast.sim.machine.records import Machine
from batchcast.sim.reasons import READY, RESERVATION
from batchcast.sim.running.checks import select_again
from batchcast.sim.running.state import State


def install(state: State) -> None:
    """Have `check` keep clear of the closures, with whatever nodes the rules before this one chose."""
    state.rules.add(_avoid_closures, state, state.machine)


@kernel
def _avoid_closures(state: State, machine: Machine, request: Request, allocation: Allocation) -> int:
    """Select anew without the closed nodes. A boot may put the end off into a further closure."""
    job = state.queue.jobs[allocation.job]
    shape = machine.shapes[allocation.lane]
    start = state.now
    while True:
        avoid_closed(machine, shape, state.now, start + job.estimate, allocation)
        note_late_ready(allocation, start)
        if allocation.terms.barred.used and not select_again(state, allocation):
            # Which shorter job might pass depends on the boots that it needs, so none is ruled out.
            if start > state.now:
                note_longest(allocation, job.estimate)
            return RESERVATION
        if allocation.ready <= start:
            return READY
        start = allocation.ready
