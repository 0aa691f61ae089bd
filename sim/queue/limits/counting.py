"""Count running jobs against their limits."""

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.records import Counter, Lane, Queue
from batchcast.sim.reasons import READY

# Counters are whole numbers of these parts, so that the usual fractions of an hour add up exactly.
COUNTER_UNIT = 2**8 * 3**2 * 5 * 7 * 11 * 13
NO_LIMIT = 2**62
NO_SET = 0  # the set of nodes that stays empty, for the limits on the nodes of each job


@inlined
def limit_reached(queue: Queue, lane: Lane) -> int:
    """The reason of the first limit that one more job of this lane would break, or READY."""
    if lane.next_part != lane.index:
        return limit_for_parts(queue, lane, False)
    for index in range(lane.first_charge, lane.last_charge):
        charge = queue.charges[index]
        if _is_reached(queue, lane, charge.limit, charge.amount):
            return queue.limits[charge.limit].reason
    return READY


@inlined
def _is_reached(queue: Queue, lane: Lane, number: int, amount: int) -> bool:
    limit = queue.limits[number]
    if limit.most == NO_LIMIT:  # it is for another period
        return False
    if limit.timed_limit >= 0 and limit.used > limit.most:  # it began while jobs held more than it allows
        return True
    # An undated limit on each job's nodes has rejected the jobs that need more. One for a period holds them.
    if limit.node_set > NO_SET or (limit.node_set == NO_SET and limit.timed_limit >= 0):
        return call(queue.out_of_nodes, queue, lane.index, number) != 0
    return limit.used + amount > limit.most


@kernel
def limit_for_parts(queue: Queue, lane: Lane, ever: bool) -> int:
    """The same for a heterogeneous job, whose waiting parts meet each other's limits together.

    With `ever`, it is a limit that they would break even if no other job ran.
    """
    part = lane
    while True:
        last_charge = part.last_charge if starts_with(queue, lane, part) else part.first_charge
        for index in range(part.first_charge, last_charge):
            number = queue.charges[index].limit
            limit = queue.limits[number]
            amount = _amount_of_parts(queue, lane, number)
            if ever and limit.timed_limit < 0 and amount > limit.most:
                return limit.reason
            if not ever and _is_reached(queue, lane, number, amount):
                return limit.reason
        part = queue.lanes[part.next_part]
        if part.index == lane.index:
            return READY


@inlined
def _amount_of_parts(queue: Queue, lane: Lane, number: int) -> int:
    amount = 0
    part = lane
    while True:
        if starts_with(queue, lane, part):
            amount += charged(queue, part, number)
        part = queue.lanes[part.next_part]
        if part.index == lane.index:
            return amount


@kernel
def starts_with(queue: Queue, lane: Lane, part: Lane) -> bool:
    """Whether a lane of the same ring is this one, or has another part that waits."""
    if part.index == lane.index:
        return True
    if part.first < 0:
        return False
    while part.fallback >= 0 and part.fallback != lane.index:
        part = queue.lanes[part.fallback]
    return part.fallback < 0  # or else it holds the same part, in a partition that it prefers


@kernel
def charged(queue: Queue, lane: Lane, number: int) -> int:
    """What a job of a lane counts towards one limit."""
    for index in range(lane.first_charge, lane.last_counted):
        if queue.charges[index].limit == number:
            return queue.charges[index].amount
    return 0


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


@inlined
def count_nodes(counter: Counter, nodes: int) -> None:
    """Set the counter of a limit on nodes, since jobs that share a node don't add up."""
    counter.used = nodes * COUNTER_UNIT


@inlined
def set_timed_limit(queue: Queue, timed_limit: int, most: int) -> None:
    """Change what a limit allows, for each holder that it counts."""
    for number in range(len(queue.limits)):
        if queue.limits[number].timed_limit == timed_limit:
            queue.limits[number].most = most


@kernel
def puts_at_limit(queue: Queue, lane: Lane, other: Lane) -> bool:
    """Whether one more job of a lane would take what a job of another lane needs of some limit."""
    for index in range(other.first_charge, other.last_charge):
        wanted = queue.charges[index]
        limit = queue.limits[wanted.limit]
        amount = charged(queue, lane, wanted.limit)
        if amount and limit.node_set != NO_SET and limit.used + amount + wanted.amount > limit.most:
            return True
    return False
