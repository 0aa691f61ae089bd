"""The queue, in lanes of jobs with one shape.

Each lane is a tree over its jobs in order of arrival, which knows the least estimate and memory under each
branch. So a scheduler looks at one job for each shape, however many are waiting.
"""

import math

from batchcast.sim.heap import precedes
from batchcast.sim.state import WAITING, Bound, Job, Lane, State
from batchcast.sim.struct import Array, inlined, kernel


@kernel
def enqueue(state: State, job: Job) -> None:
    lane = state.lanes[job.lane]
    if lane.waiting == 0:
        lane.position = state.active_count
        state.active_lanes[lane.position] = job.lane
        state.active_count += 1
        lane.first = lane.shortest = job.index
    job.status = WAITING
    _count(state, job, 1)
    show(state, job)


@kernel
def dequeue(state: State, job: Job) -> None:
    lane = state.lanes[job.lane]
    _count(state, job, -1)
    hide(state, job)
    if lane.waiting == 0:
        state.active_count -= 1
        moved = state.active_lanes[state.active_count]
        state.active_lanes[lane.position] = moved
        state.lanes[moved].position = lane.position


@kernel
def _count(state: State, job: Job, change: int) -> None:
    state.lanes[job.lane].waiting += change
    state.waiting += change
    state.queue_log[state.queue_changes] = job.index
    state.queue_changes += 1


@kernel
def show(state: State, job: Job) -> None:
    """Let searches of its lane find a waiting job."""
    lane = state.lanes[job.lane]
    if lane.first >= 0 and job.slot < state.jobs[lane.first].slot:
        lane.first = job.index
    if lane.shortest >= 0:
        shortest = state.jobs[lane.shortest]
        if precedes(job.estimate, job.slot, shortest.estimate, shortest.slot):
            lane.shortest = job.index
    _set_bounds(state, job, job.estimate, float(job.core_memory))


@kernel
def hide(state: State, job: Job) -> None:
    """Keep searches from a job, so that they find the next."""
    lane = state.lanes[job.lane]
    if lane.first == job.index:
        lane.first = -1
    if lane.shortest == job.index:
        lane.shortest = -1
    _set_bounds(state, job, math.inf, math.inf)


@kernel
def _set_bounds(state: State, job: Job, estimate: float, core_memory: float) -> None:
    lane = state.lanes[job.lane]
    branch = lane.width + job.slot
    while branch:
        bound, sibling = state.bounds[lane.root + branch], state.bounds[lane.root + (branch ^ 1)]
        if bound.estimate == estimate and bound.core_memory == core_memory:
            return
        bound.estimate, bound.core_memory = estimate, core_memory
        estimate, core_memory = min(estimate, sibling.estimate), min(core_memory, sibling.core_memory)
        branch >>= 1


@kernel
def front(state: State, lane: Lane, shortest: bool) -> int:
    """The earliest or the shortest of a lane's waiting jobs."""
    if shortest:
        if lane.shortest < 0:
            lane.shortest = _search(state, lane, -1, 0, state.bounds[lane.root + 1].estimate)
        return lane.shortest
    if lane.first < 0:
        lane.first = _search(state, lane, -1, 0, math.inf)
    return lane.first


@kernel
def behind(state: State, job: Job) -> int:
    """The next waiting job in a job's lane, or -1."""
    return _search(state, state.lanes[job.lane], -1, job.slot + 1, math.inf)


@kernel
def list_waiting(state: State, indexes: Array[int]) -> None:
    """Write down every waiting job, lane by lane."""
    count = 0
    for position in range(state.active_count):
        index = front(state, state.lanes[state.active_lanes[position]], False)
        while index >= 0:
            indexes[count] = index
            count += 1
            index = behind(state, state.jobs[index])


@kernel
def refuse(state: State, lane: Lane, longer_than: float, core_memory: int) -> None:
    """Keep `offer` from a lane's jobs that are longer than this and need at least this memory.

    A pass begins by setting `state.refusal_count` to 0 and each lane's `refusal` to -1.
    """
    refusal = state.refusals[state.refusal_count]
    refusal.longer_than, refusal.core_memory, refusal.next = longer_than, core_memory, lane.refusal
    if lane.refusal >= 0:
        last = state.refusals[lane.refusal]
        if longer_than <= last.longer_than and core_memory <= last.core_memory:
            refusal.next = last.next
    lane.refusal = state.refusal_count
    state.refusal_count += 1


@kernel
def offer(state: State, lane: Lane, shortest: bool) -> int:
    """The earliest or the shortest of a lane's jobs that is not refused, or -1."""
    if _hopeless(state, state.bounds[lane.root + 1], lane.refusal, math.inf):
        return -1
    index = front(state, lane, shortest)
    if not _hopeless(
        state, state.bounds[lane.root + lane.width + state.jobs[index].slot], lane.refusal, math.inf
    ):
        return index
    best = found = _search(state, lane, lane.refusal, 0, math.inf)
    while shortest and found >= 0:
        best = found
        job = state.jobs[best]
        found = _search(state, lane, lane.refusal, job.slot + 1, job.estimate * (1 - 1e-15))
    return best


@kernel
def _search(state: State, lane: Lane, refusal: int, slot: int, longest: float) -> int:
    """The first job from `slot` on that is not refused and has at most the `longest` estimate, or -1."""
    if slot == lane.width:
        return -1
    branch = lane.width + slot if slot else 1
    while True:
        if _hopeless(state, state.bounds[lane.root + branch], refusal, longest):
            while branch & 1:
                branch >>= 1
            if branch == 0:
                return -1
            branch += 1
        elif branch < lane.width:
            branch *= 2
        else:
            return state.members[lane.first_member + branch - lane.width]


@inlined
def _hopeless(state: State, bound: Bound, index: int, longest: float) -> bool:
    if bound.estimate > longest or bound.estimate == math.inf:
        return True
    while index >= 0:
        refusal = state.refusals[index]
        if bound.estimate > refusal.longer_than and bound.core_memory >= refusal.core_memory:
            return True
        index = refusal.next
    return False
