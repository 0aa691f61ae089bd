"""Queue orders. The job with the least rank goes first, and equal ranks keep their order of arrival."""

import math

from batchcast.policies.scheduling.priority.multifactor import Priorities, priority
from batchcast.sim.kernels import (
    READY,
    Job,
    State,
    Struct,
    check,
    front,
    inlined,
    is_in_line,
    kernel,
    precedes,
    reserved_job,
    struct,
    within_limits,
)

ORDERS = ("submission", "shortest", "smallest", "multifactor")
SUBMISSION, SHORTEST, SMALLEST, MULTIFACTOR = range(4)

_OVERDUE = -(2.0**41)  # the rank of a job that shorter or smaller ones have kept waiting for max_age
_PRECEDENCE = 2.0**43  # a step in a lane's precedence outweighs any other rank


@struct
class Order(Struct):
    """The order of the queue."""

    kind: int
    max_age: float
    priorities: Priorities  # for MULTIFACTOR


@inlined
def rank(state: State, order: Order, job: Job) -> float:
    """A job's rank in the queue now."""
    ahead = state.queue.lanes[job.lane].precedence * _PRECEDENCE
    if order.kind == SUBMISSION:
        return -ahead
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
    if first < 0 or queue.lanes[queue.jobs[first].lane].held_at < queue.jobs[first].arrival:
        return first
    reserved = reserved_job(state)
    if reserved >= 0 and _may_be_first(state, queue.jobs[reserved]):
        since = min(state.reservation.held_since, _wide_since(state, queue.jobs[reserved]))
        return _first_but(state, order, reserved, since)[0]
    if first_wide >= 0 and first_wide != first:
        since = _wide_since(state, queue.jobs[first_wide])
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
        lane = queue.lanes[queue.active[position].lane]
        job = queue.jobs[lane.first]
        if not _may_be_first(state, job):
            continue
        if order.kind == SHORTEST and state.now - job.arrival <= order.max_age:
            job = queue.jobs[front(queue, lane, True)]
        if lane.held_at >= max(since, job.arrival):
            kept_lane = queue.lanes[queue.jobs[kept].lane]
            if lane.index != kept_lane.index and lane.precedence <= kept_lane.precedence:
                continue
        job_rank = rank(state, order, job)
        if precedes(job_rank, job.place, best_rank, best_place):
            best = job.handle
            best_rank = job_rank
            best_place = job.place
        if lane.wide and precedes(job_rank, job.place, wide_rank, wide_place):
            wide = job.handle
            wide_rank = job_rank
            wide_place = job.place
    return best, wide


@inlined
def _wide_since(state: State, job: Job) -> float:
    """Since when a wide job has waited with no limit in its way. For any other job, infinity."""
    lane = state.queue.lanes[job.lane]
    return max(job.arrival, lane.held_at + 1) if lane.wide else math.inf


@inlined
def was_passed_over(state: State, job: Job) -> bool:
    """Whether a limit has held a job back since the reservation last changed hands."""
    held_at = state.queue.lanes[job.lane].held_at
    return held_at >= state.reservation.held_since and held_at >= job.arrival


@inlined
def _may_be_first(state: State, job: Job) -> bool:
    lane = state.queue.lanes[job.lane]
    if not is_in_line(state, lane):
        lane.held_at = state.now
        return False
    return lane.gives_way_to < 0 or not gives_way(state, job)


@kernel
def gives_way(state: State, job: Job) -> bool:
    """Whether a job can't start, and any room that was kept for it would go to jobs of a higher precedence.

    Those do go first when a limit lets them, since the site says so. It lasts until none of them is left.
    """
    lane = state.queue.lanes[job.lane]
    if lane.gives_way_to >= 0 and state.queue.lanes[lane.gives_way_to].waiting == 0:
        lane.gives_way_to = -1
    if lane.gives_way_to < 0 or within_limits(state.queue, state.queue.lanes[lane.gives_way_to]):
        return False
    return check(state, job) != READY


@inlined
def _earliest(state: State) -> int:
    queue = state.queue
    least = 2**62
    for position in range(queue.active_count):
        active = queue.active[position]
        least = min(least, (active.place << 32) + active.lane)
    return queue.lanes[least & 0xFFFFFFFF].first if queue.active_count else -1
