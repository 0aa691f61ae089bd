"""Let jobs behind the head of the queue preempt, where that doesn't delay the head."""

import math

from batchcast.policies.scheduling._order import SHORTEST, Order, rank
from batchcast.sim.compiled.heap import Entry, pop, precedes, push
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array
from batchcast.sim.kernels import Job, State, pass_again, try_start
from batchcast.sim.kernels.nodes import may_use
from batchcast.sim.kernels.planning import claim_room, has_claimed
from batchcast.sim.kernels.queue import active_lane, behind, front, within_limits


@kernel
def claim_behind(state: State, order: Order, heap: Array[Entry]) -> None:
    """While the head waits for a grace time, have the jobs that follow it give their victims notice too."""
    queue = state.queue
    size = 0
    for position in range(queue.active_count):
        lane = active_lane(queue, position)
        if lane.preempts and within_limits(queue, lane):
            size = _offer(state, order, heap, size, lane.first)
    cores = 0
    while size and cores < state.machine.total_cores:
        job = queue.jobs[heap[0].item]
        size = pop(heap, size)
        claim_room(state, job)
        cores += job.cores
        size = _offer(state, order, heap, size, behind(queue, job))


@inlined
def _offer(state: State, order: Order, heap: Array[Entry], size: int, handle: int) -> int:
    if handle < 0:
        return size
    job = state.queue.jobs[handle]
    return push(heap, size, rank(state, order, job), job.place, handle)


@kernel
def preempt_behind(state: State, order: Order, head: Job, grace_time: float, blocked: Array[bool]) -> None:
    """Try the jobs that may preempt, in order, once the head has its reservation.

    Choosing victims is slow, so a job that can't start blocks its groups of nodes for those behind it.
    """
    for group in range(len(blocked)):
        blocked[group] = False
    while True:
        handle = _next_to_try(state, order, head, grace_time, blocked)
        if handle < 0:
            return
        job = state.queue.jobs[handle]
        if try_start(state, job, order.allocation):
            pass_again(state)  # its victims may have left room for the head
        else:
            _claim_for_like_jobs(state, job, head, grace_time, blocked)
            for group in range(len(blocked)):
                blocked[group] |= _may_run_on(state, job, group)


@inlined
def _claim_for_like_jobs(state: State, job: Job, head: Job, grace_time: float, blocked: Array[bool]) -> None:
    """If a job now waits for a grace time, have those behind it in its lane give notice too."""
    if not has_claimed(state, job):
        return
    handle = behind(state.queue, job)
    cores = 0
    while handle >= 0 and cores < state.machine.total_cores:
        job = state.queue.jobs[handle]
        if _is_in_the_way(state, job, head, grace_time, blocked):
            return
        claim_room(state, job)
        cores += job.cores
        handle = behind(state.queue, job)


@inlined
def _next_to_try(state: State, order: Order, head: Job, grace_time: float, blocked: Array[bool]) -> int:
    queue = state.queue
    best = -1
    best_rank = math.inf
    best_place = 0
    for position in range(queue.active_count):
        lane = active_lane(queue, position)
        if not lane.preempts or lane.index == head.lane or not within_limits(queue, lane):
            continue
        job = queue.jobs[front(queue, lane, order.kind == SHORTEST)]
        if _is_in_the_way(state, job, head, grace_time, blocked):
            continue
        job_rank = rank(state, order, job)
        if precedes(job_rank, job.place, best_rank, best_place):
            best = job.handle
            best_rank = job_rank
            best_place = job.place
    return best


@inlined
def _is_in_the_way(state: State, job: Job, head: Job, grace_time: float, blocked: Array[bool]) -> bool:
    """Whether a job may use a group that is blocked, or one of the head's until after its deadline."""
    too_long = grace_time + job.estimate > state.reservation.deadline - state.now
    for group in range(len(blocked)):
        wanted = blocked[group] or (too_long and _may_run_on(state, head, group))
        if wanted and _may_run_on(state, job, group):
            return True
    return False


@kernel
def _may_run_on(state: State, job: Job, group: int) -> bool:
    """Whether a group is open to a job in any of its partitions."""
    lane = job.lane
    while lane >= 0 and not may_use(state.machine, state.machine.shapes[lane], group):
        lane = state.queue.lanes[lane].fallback
    return lane >= 0
