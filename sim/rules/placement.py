"""Let a placement policy choose a job's nodes.

It is asked once a job is known to fit somewhere, and names the nodes from which to select.
"""

from collections.abc import Callable

from batchcast.sim.compiled.hooks import Hooks, any_hooks, call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Struct, struct
from batchcast.sim.machine.allocations import ANY_NODES, Allocation, Request, hand_over, new_allocation
from batchcast.sim.queue.lanes import note_declined
from batchcast.sim.reasons import FRAGMENTATION, READY
from batchcast.sim.running.checks import expect_placement, select_again
from batchcast.sim.running.state import State


@struct
class Placement(Struct):
    """The policy, as one of two hooks."""

    compiled: Hooks  # given an allocation, names nodes in it, and returns whether it selected among them
    python: Hooks  # given a job's handle, names nodes in `shown`
    shown: Allocation


def install(state: State, ask_python: Callable[[int], int]) -> Placement:
    """Have `check` ask a policy in Python, unless that adds a compiled hook of its own."""
    placement = Placement(shown=new_allocation(state.machine))
    placement.python.add_python(ask_python)
    expect_placement(state)
    state.rules.add(_place, state, placement)
    return placement


@kernel
def _place(state: State, placement: Placement, request: Request, allocation: Allocation) -> int:
    if request.skips_placement or request.named_count != ANY_NODES:
        return READY
    if any_hooks(placement.compiled):
        found = call(placement.compiled, state, allocation) != 0
    else:
        found = _place_in_python(state, placement, allocation)
    note_declined(state.queue.lanes[state.queue.jobs[allocation.job].lane], not found)
    return READY if found else FRAGMENTATION


@inlined
def _place_in_python(state: State, placement: Placement, allocation: Allocation) -> bool:
    """Python can't reach the caller's allocation, so it works on one that it knows."""
    hand_over(allocation, placement.shown)
    call(placement.python, state, allocation.job)
    hand_over(placement.shown, allocation)
    return select_again(state, allocation)
