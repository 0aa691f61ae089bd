"""Count running jobs against their limits."""

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.records import Lane, Queue
from batchcast.sim.reasons import READY

# Counters are whole numbers of these parts, so that the usual fractions of an hour add up exactly.
COUNTER_UNIT = 2**8 * 3**2 * 5 * 7 * 11 * 13
NO_SET = 0  # the set of nodes that stays empty, for the limits on the nodes of each job


@inlined
def limit_reached(queue: Queue, lane: Lane) -> int:
    """The reason of the first limit that one more job of this lane would break, or READY."""
    for index in range(lane.first_charge, lane.last_charge):
        charge = queue.charges[index]
        limit = queue.limits[charge.limit]
        if limit.node_set > NO_SET:
            if call(queue.out_of_nodes, queue, (lane.index << 32) + charge.limit):
                return limit.reason
        elif limit.used + charge.needs > limit.most:
            return limit.reason
    return READY


@inlined
def within_limits(queue: Queue, lane: Lane) -> bool:
    """Whether the limits let one more job of this lane run, in any partition that it may use."""
    while limit_reached(queue, lane) != READY:
        if lane.fallback < 0:
            return False
        lane = queue.lanes[lane.fallback]
    return True


@inlined
def count_against_limits(queue: Queue, lane: Lane, sign: int) -> None:
    """Count a job of this lane that starts (1) or stops (-1)."""
    for index in range(lane.first_charge, lane.last_counted):
        charge = queue.charges[index]
        queue.limits[charge.limit].used += sign * charge.amount


@kernel
def puts_at_limit(queue: Queue, lane: Lane, other: Lane) -> bool:
    """Whether one more job of a lane would take what a job of another lane needs of some limit."""
    for index in range(other.first_charge, other.last_charge):
        wanted = queue.charges[index]
        limit = queue.limits[wanted.limit]
        spare = limit.most - limit.used - wanted.needs
        if spare < 0 or limit.node_set == NO_SET:
            continue
        for position in range(lane.first_charge, lane.last_counted):
            if queue.charges[position].limit == wanted.limit and queue.charges[position].needs > spare:
                return True
    return False
