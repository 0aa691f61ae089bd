"""Conservative backfilling: every waiting job has a booked start, which no later job may delay.

A queue in order of arrival keeps its bookings, and after each end every job moves as early as the others
allow. Priorities and preemption would reorder the bookings, so any other queue is planned anew in each pass,
as in Slurm. That is far quicker, and `kept_bookings` asks for it in a long queue.
"""

import math

from batchcast.policies.scheduling._backfill import Backfill, any_small_enough, start_from_head
from batchcast.policies.scheduling._lineup import line_up
from batchcast.policies.scheduling._order import SUBMISSION
from batchcast.policies.scheduling._replanning import Plan, backfill_by_new_plan, empty_plan
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Struct, struct
from batchcast.sim.kernels import WAITING, Engine, State, pass_at
from batchcast.sim.kernels.planning import book, cancel_all, note_shape

_ANY_NUMBER = 2**40  # of jobs


@struct
class Conservative(Struct):
    """The context for `schedule`."""

    backfill: Backfill
    plan: Plan
    kept: int
    longest_queue: int


def new_plan(engine: Engine, backfill: Backfill, depth: int, kept: int | None = None) -> Conservative:
    """Plan for the first `depth` jobs of the queue, and keep the bookings while at most `kept` jobs wait."""
    depth = min(depth, _ANY_NUMBER)
    in_order = backfill.order.kind == SUBMISSION and not backfill.preempts
    plan = empty_plan(engine, backfill.order, depth)
    if not in_order:
        kept = 0
    elif kept is None:
        kept = _ANY_NUMBER
    return Conservative(backfill=backfill, plan=plan, kept=min(kept, _ANY_NUMBER))


@kernel
def schedule(state: State, conservative: Conservative, _: int) -> int:
    """Make one pass."""
    plan = conservative.plan
    pass_at(state, math.inf)
    conservative.longest_queue = max(conservative.longest_queue, state.queue.waiting)
    if state.queue.waiting <= conservative.kept:
        _book_in_order(state, plan)
        return 0
    while True:
        cancel_all(plan.bookings)
        first = start_from_head(state, conservative.backfill)
        if first < 0:
            return 0
        note_shape(state, plan.bookings, state.queue.jobs[first])
        waiting = state.queue.waiting
        if any_small_enough(state):
            backfill_by_new_plan(state, plan)
        more_in_reach = waiting > max(state.queue.waiting, plan.lineup.depth)
        if not more_in_reach:
            return 0


@inlined
def _book_in_order(state: State, plan: Plan) -> None:
    while True:
        waiting = state.queue.waiting
        count = line_up(state, plan.lineup)
        for position in range(count):
            job = state.queue.jobs[plan.lineup.jobs[position].handle]
            if job.status == WAITING:  # or it has started as a part of a heterogeneous job
                book(state, plan.bookings, job)
        more_in_reach = count == plan.lineup.depth < waiting and state.queue.waiting < waiting
        if not more_in_reach:
            return
