"""Walk the queue in Slurm's order, without sorting it.

The jobs of a lane are in order already, so a heap holds a cursor on the next job of each. A job that was
submitted to several partitions has a cursor for each of them. Dropping a cursor skips the rest of its lane.
"""

import math

from batchcast.policies.scheduling.priority.multifactor import whole_priority
from batchcast.policies.scheduling.slurm._records import Controller, Cursors
from batchcast.sim.compiled.heap import pair, pop, push, unpair
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import WAITING, Job, Lane, State
from batchcast.sim.kernels.queue import behind, search

_PRIORITIES = 2.0**33  # a priority has 32 bits, and a sign if some weight is negative


@kernel
def begin_pass(state: State, controller: Controller) -> None:
    """Put a cursor on the first job of every lane."""
    controller.passes += 1
    controller.cursors.count = 0
    controller.watts_awaited = False
    for group in range(len(controller.needed_at)):
        controller.needed_at[group] = math.inf
    for position in range(state.queue.active_count):
        lane = state.queue.active[position].lane
        first = state.queue.lanes[lane].first
        while lane >= 0:
            follow(state, controller, first, state.queue.lanes[lane])
            lane = state.queue.lanes[lane].fallback


@inlined
def cursor_job(state: State, cursors: Cursors, position: int) -> Job:
    """The job at a cursor. The first cursor is at position 0. Its job may have started by another cursor."""
    _, handle = unpair(cursors.heap[position].item)
    return state.queue.jobs[handle]


@inlined
def cursor_lane(state: State, cursors: Cursors, position: int) -> Lane:
    """The lane of the partition for which a cursor stands."""
    lane, _ = unpair(cursors.heap[position].item)
    return state.queue.lanes[lane]


@inlined
def drop_first(controller: Controller) -> None:
    """Remove the first cursor."""
    controller.cursors.count = pop(controller.cursors.heap, controller.cursors.count)


@kernel
def follow(state: State, controller: Controller, handle: int, lane: Lane) -> None:
    """Put a cursor on a job, if there is one."""
    if handle < 0:
        return
    job = state.queue.jobs[handle]
    cursors = controller.cursors
    key = _key(state, controller, job, lane)
    cursors.count = push(cursors.heap, cursors.count, key, job.place, pair(lane.index, handle))


@inlined
def copy_cursors(cursors: Cursors, other: Cursors) -> None:
    """Put some cursors where others are."""
    cursors.count = other.count
    for position in range(other.count):
        cursors.heap[position] = other.heap[position]


@inlined
def move_first(state: State, controller: Controller, cursors: Cursors, handle: int, lane: Lane) -> None:
    """Move the first cursor on to a job, or remove it if there is none.

    That is quicker than `drop_first` and `follow`, but the cursors of one job may come in another order.
    """
    if handle >= 0:
        job = state.queue.jobs[handle]
        entry = cursors.heap[cursors.count]  # `pop` sinks the last entry from the top
        entry.key = _key(state, controller, job, lane)
        entry.tie = job.place
        entry.item = pair(lane.index, handle)
        cursors.count += 1
    cursors.count = pop(cursors.heap, cursors.count)


@inlined
def _key(state: State, controller: Controller, job: Job, lane: Lane) -> float:
    """A job goes by precedence, reservation, and rank or priority."""
    level = 2 * lane.precedence
    if controller.lanes[lane.index].reservation >= 0:
        level += 1
    key = job.rank - level * 2 * _PRIORITIES
    if controller.multifactor:
        key -= max(
            -_PRIORITIES, min(_PRIORITIES, whole_priority(state, controller.priorities, job, lane.index))
        )
    return key


@inlined
def may_reserve(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Whether a job has waited long enough, and has the priority, to keep nodes from others."""
    if state.now - job.arrival < controller.bf_min_age_reserve:
        return False
    if controller.multifactor and controller.bf_min_prio_reserve:
        return whole_priority(state, controller.priorities, job, lane.index) >= controller.bf_min_prio_reserve
    return True


@inlined
def next_in_lane(state: State, job: Job) -> int:
    """The job that waits behind this one, whether or not this one still does."""
    if job.status == WAITING:
        return behind(state.queue, job)
    return search(state.queue, state.queue.lanes[job.lane], -1, job.rank, job.place, math.inf)


@kernel
def count_once(controller: Controller, number: int, counts: bool) -> bool:
    """Say whether a tally has room for one more job in this pass, and count the job if told to."""
    tally = controller.tallies[number]
    if tally.counted_in != controller.passes:
        tally.counted_in = controller.passes
        tally.count = 0
    has_room = tally.count < tally.most
    if counts:
        tally.count += 1
    return has_room


@inlined
def within_quotas(controller: Controller, lane: Lane) -> bool:
    """Count a job towards the bf_max_job_* limits, unless one of them is reached."""
    first = lane.index * controller.quota_count
    for index in range(first, first + controller.quota_count):
        if not count_once(controller, controller.lane_tallies[index], False):
            return False
    for index in range(first, first + controller.quota_count):
        count_once(controller, controller.lane_tallies[index], True)
    return True
