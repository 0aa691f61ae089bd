"""Keep jobs out of maintenance, of reservations for others, and off drained nodes."""

import numpy as np

from batchcast.sim.compiled import masks
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.machine.closures import bar_closed
from batchcast.sim.machine.records import Machine
from batchcast.sim.reasons import READY, RESERVATION
from batchcast.sim.running.checks import select_for
from batchcast.sim.running.state import State
from batchcast.sim.spec import Audience, Closure, Rules


def lay_out(machine: Machine, rules: Rules) -> None:
    """Give the machine the site's closures."""
    audiences = {audience: index for index, audience in enumerate(rules.audiences())}
    words = len(machine.block_starts)
    records = []
    for index, closure in enumerate(rules.closures):
        audience = audiences[closure.audience]
        for_nobody = closure.audience == Audience()
        fields = (index * words, audience, for_nobody, closure.announced, closure.known_from)
        records += [(*period, *fields) for period in closure.periods]
    machine.closures = sorted(records)
    machine.closure_masks = np.concatenate([node_mask(machine, closure) for closure in rules.closures])


def node_mask(machine: Machine, closure: Closure) -> np.ndarray:
    """A closure's nodes."""
    flags = np.zeros(len(machine.blocks), bool)
    for nodes in closure.nodes:
        flags[nodes.start : nodes.stop] = True
    return masks.from_flags(flags)


def install(state: State) -> None:
    """Have `check` keep clear of the closures, with whatever nodes the rules before this one chose."""
    state.rules.add(_avoid_closures, state, state.machine)


@kernel
def _avoid_closures(state: State, machine: Machine, handle: int) -> int:
    """Select anew without the closed nodes. A boot may put the end off into a further closure."""
    job = state.queue.jobs[handle]
    allocation = state.allocation
    shape = machine.shapes[allocation.lane]
    start = state.now
    while True:
        bar_closed(machine, shape, state.now, start + job.estimate, allocation)
        allocation.late_ready = start
        if allocation.bars and not select_for(state, job):
            # Which shorter job might pass depends on the boots that it needs, so none is ruled out.
            if start > state.now:
                allocation.longest = job.estimate
            return RESERVATION
        if allocation.ready <= start:
            return READY
        start = allocation.ready
