"""Queue orders. The job with the least rank goes first, and equal ranks keep their order of arrival."""

import math

from batchcast.policies.scheduling.priority.multifactor import Priorities, priority
from batchcast.sim.compiled.heap import pair, precedes, unpair
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import Allocation, Engine, Job, State, fits, new_allocation
from batchcast.sim.kernels.planning import is_in_line, reserved_job
from batchcast.sim.kernels.queue import Kinds, active_lane, front, within_limits

ORDERS = ("submission", "shortest", "smallest", "multifactor")
SUBMISSION, SHORTEST, SMALLEST, MULTIFACTOR = range(4)
_RANKED = 4  # by a queue policy, whichever of those the scheduler has

_OVERDUE = -(2.0**41)  # the rank of a job that shorter or smaller ones have kept waiting for max_age
_PRECEDENCE = 2.0**43  # a step in a lane's precedence outweighs any other rank


class _LaneNotes:
    """What keeps a lane's jobs from the head of the queue, or there."""

    held_at: float  # when it was last passed over for a limit
    gives_way_to: int  # a lane at a limit, whose jobs would take any room that was kept for this one's
    wide: bool  # its jobs need over half of the nodes or cores that they may use


@struct
class Order(Struct):
    """The order of the queue."""

    kind: int
    max_age: float
    priorities: Priorities  # for MULTIFACTOR
    lanes: Array[_LaneNotes]
    allocation: Allocation


def new_order(engine: Engine, kind: int = SUBMISSION, max_age: float = math.inf) -> Order:
    """An order of this kind, unless a policy gives the order. One by priority still needs `priorities`."""
    machine = engine.state.machine
    if engine.state.queue.ranked:
        kind = _RANKED
    order = Order(kind=kind, max_age=max_age, allocation=new_allocation(machine))

    def describe(kinds: Kinds) -> None:
        old = len(order.lanes)
        order.resize(lanes=len(kinds["cores"]))
        order.lanes["held_at"][old:] = -1
        order.lanes["gives_way_to"][old:] = -1
        groups = machine.groups
        shapes = machine.shapes
        allowed = machine.allowed.reshape(-1, len(groups))
        nodes = (allowed @ groups["count"])[shapes["groups"]]
        cores = (allowed @ (groups["count"] * groups["cores"]))[shapes["groups"]]
        by_nodes = kinds["whole_nodes"] & (shapes["nodes"] > nodes / 2)
        order.lanes["wide"] = by_nodes | (shapes["cores"] > cores / 2)

    engine.lanes.watch(describe)
    return order


def replaced_order_notes(state: State, order: str) -> list[str]:
    """A note if a policy's ranks have taken the place of an order that the scenario asks for."""
    if state.queue.ranked and order != "submission":
        return [f'scheduler.order = "{order}" has no effect, since queue.policy ranks the jobs.']
    return []


@inlined
def rank(state: State, order: Order, job: Job) -> float:
    """A job's rank in the queue now."""
    ahead = state.queue.lanes[job.lane].precedence * _PRECEDENCE
    if order.kind == SUBMISSION:
        return -ahead
    if order.kind == _RANKED:
        return job.rank - ahead
    if order.kind == MULTIFACTOR:
        return -ahead - priority(state, order.priorities, job, job.lane, state.now)
    if state.now - job.arrival > order.max_age:
        return _OVERDUE - ahead
    return (job.estimate if order.kind == SHORTEST else job.cores) - ahead


@kernel
def head(state: State, order: Order) -> int:
    """The first waiting job that no limit holds back, or -1.

    A job that was passed over at a limit doesn't take the reservation from the job that got it meanwhile.
    Or else each of a user's jobs would in turn, and the nodes that are kept for that job would stay empty.
    Nor does it get in front of a wide job that is next, since the nodes would be drained anew for each.
    """
    queue = state.queue
    if order.kind == SUBMISSION and queue.arrival_decides:
        return _earliest(state)
    first, first_wide = _first_but(state, order, -1, math.inf)
    if first < 0 or order.lanes[queue.jobs[first].lane].held_at < queue.jobs[first].arrival:
        return first
    reserved = reserved_job(state)
    if reserved >= 0 and _may_be_first(state, order, queue.jobs[reserved]):
        since = min(state.reservation.held_since, _wide_since(state, order, queue.jobs[reserved]))
        return _first_but(state, order, reserved, since)[0]
    if first_wide >= 0 and first_wide != first:
        since = _wide_since(state, order, queue.jobs[first_wide])
        if _first_but(state, order, first_wide, since)[0] == first_wide:
            return first_wide
    return first


@kernel
def _first_but(state: State, order: Order, kept: int, since: float) -> tuple[int, int]:
    """The first job and the first wide one, leaving out those that must stay behind the job `kept`.

    Those are the jobs that a limit has held since this time, unless they have a higher precedence.
    """
    queue = state.queue
    best = -1
    best_rank = math.inf
    best_place = 0
    wide = -1
    wide_rank = math.inf
    wide_place = 0
    for position in range(queue.active_count):
        lane = active_lane(queue, position)
        job = queue.jobs[lane.first]
        if not _may_be_first(state, order, job):
            continue
        if order.kind == SHORTEST and state.now - job.arrival <= order.max_age:
            job = queue.jobs[front(queue, lane, True)]
        if order.lanes[lane.index].held_at >= max(since, job.arrival):
            kept_lane = queue.lanes[queue.jobs[kept].lane]
            if lane.index != kept_lane.index and lane.precedence <= kept_lane.precedence:
                continue
        job_rank = rank(state, order, job)
        if precedes(job_rank, job.place, best_rank, best_place):
            best = job.handle
            best_rank = job_rank
            best_place = job.place
        if order.lanes[lane.index].wide and precedes(job_rank, job.place, wide_rank, wide_place):
            wide = job.handle
            wide_rank = job_rank
            wide_place = job.place
    return best, wide


@inlined
def _wide_since(state: State, order: Order, job: Job) -> float:
    """Since when a wide job has waited with no limit in its way. For any other job, infinity."""
    notes = order.lanes[job.lane]
    return max(job.arrival, notes.held_at + 1) if notes.wide else math.inf


@inlined
def was_passed_over(state: State, order: Order, job: Job) -> bool:
    """Whether a limit has held a job back since the reservation last changed hands."""
    held_at = order.lanes[job.lane].held_at
    return held_at >= state.reservation.held_since and held_at >= job.arrival


@inlined
def _may_be_first(state: State, order: Order, job: Job) -> bool:
    if not is_in_line(state, state.queue.lanes[job.lane]):
        order.lanes[job.lane].held_at = state.now
        return False
    return order.lanes[job.lane].gives_way_to < 0 or not gives_way(state, order, job)


@kernel
def gives_way(state: State, order: Order, job: Job) -> bool:
    """Whether a job can't start, and any room that was kept for it would go to jobs of a higher precedence.

    Those do go first when a limit lets them, since the site says so. It lasts until none of them is left.
    """
    notes = order.lanes[job.lane]
    if notes.gives_way_to >= 0 and state.queue.lanes[notes.gives_way_to].waiting == 0:
        notes.gives_way_to = -1
    if notes.gives_way_to < 0 or within_limits(state.queue, state.queue.lanes[notes.gives_way_to]):
        return False
    return not fits(state, job, order.allocation)


@inlined
def _earliest(state: State) -> int:
    queue = state.queue
    if queue.active_count == 0:
        return -1
    least = 2**62
    for position in range(queue.active_count):
        least = min(least, pair(queue.active[position].place, queue.active[position].lane))
    _, lane = unpair(least)
    return queue.lanes[lane].first
