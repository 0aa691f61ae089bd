"""The queue, in lanes of like jobs, so that a scheduler looks at one job a lane however many are waiting.

Each lane is a treap: a search tree in order of arrival, kept shallow by pseudo-random heights. Every job in
it knows the least estimate and memory in its branch, so a search skips the branches that can't start.
Where a policy gives jobs ranks, those come first, and "earliest" means first by rank and then by arrival.
"""

import math

import numpy as np

from batchcast.sim.compiled.heap import precedes
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import just_below
from batchcast.sim.queue.records import HELD, ON_HOLD, RECENT_CHANGES, RUNNING, WAITING, Job, Lane, Queue

FRONT = -(2**31)  # a rank before that of any job
BACK = 2**31  # and one behind

_ARRIVAL_BITS = 31  # of a job's place
_ARRIVAL_MASK = 2**_ARRIVAL_BITS - 1


@inlined
def enqueue(queue: Queue, job: Job) -> None:
    """Put a job in its place in the queue."""
    lane = queue.lanes[job.lane]
    if lane.waiting == 0:
        lane.position = queue.active_count
        queue.active_count += 1
        queue.active[lane.position].lane = job.lane
        queue.active[lane.position].cores = lane.cores
    job.status = WAITING
    _count(queue, job, 1)
    show(queue, job)


@inlined
def dequeue(queue: Queue, job: Job) -> None:
    """Take a job out of the queue."""
    lane = queue.lanes[job.lane]
    job.status = HELD
    _count(queue, job, -1)
    hide(queue, job)
    if lane.waiting == 0:
        queue.active_count -= 1
        queue.active[lane.position] = queue.active[queue.active_count]
        queue.lanes[queue.active[lane.position].lane].position = lane.position


@inlined
def mark_running(job: Job, runs: bool) -> None:
    """Note that a job which is out of the queue has got nodes, or has given them back."""
    job.status = RUNNING if runs else HELD


@inlined
def send_to_back(queue: Queue, job: Job, now: float) -> None:
    """Let a waiting job count as having just arrived."""
    hide(queue, job)
    _arrive_anew(queue, job, now)
    show(queue, job)


@inlined
def _arrive_anew(queue: Queue, job: Job, now: float) -> None:
    job.arrival = now
    job.place = (job.place & ~_ARRIVAL_MASK) | queue.arrived
    queue.arrived += 1


@inlined
def put_on_hold(queue: Queue, job: Job) -> None:
    """Take a waiting job out of the queue, until `end_hold`."""
    dequeue(queue, job)
    job.status = ON_HOLD
    queue.on_hold += 1


@inlined
def end_hold(queue: Queue, job: Job, now: float) -> None:
    """Put a job that was on hold in the queue, as if it had just arrived."""
    queue.on_hold -= 1
    _arrive_anew(queue, job, now)
    enqueue(queue, job)


@inlined
def set_rank(job: Job, rank: float) -> None:
    """Give a job that is out of the queue a policy's rank.

    Schedulers add a lane's precedence to a rank, which would round a float. So its 64 bits are kept as whole
    numbers that sort as it does: the upper half in `rank`, and the lower in `place`, above the arrival.
    """
    bits = int(np.float64(abs(rank)).view(np.int64))
    if rank < 0:
        bits = -bits
    job.rank = bits >> 32
    job.place = ((bits & 0xFFFFFFFF) << _ARRIVAL_BITS) | (job.place & _ARRIVAL_MASK)


@inlined
def _is_ahead(job: Job, other: Job) -> bool:
    return precedes(job.rank, job.place, other.rank, other.place)


@inlined
def note_scattered(job: Job) -> None:
    """Note that a job's room was on more nodes than a limit allows."""
    job.scattered = True


@inlined
def note_declined(lane: Lane, declined: bool) -> None:
    """Note whether the placement policy found no nodes for a lane's job."""
    lane.declined = declined


@inlined
def _count(queue: Queue, job: Job, change: int) -> None:
    queue.lanes[job.lane].waiting += change
    queue.waiting += change
    queue.recent[queue.changes & (RECENT_CHANGES - 1)] = job.row
    queue.changes += 1


@kernel
def show(queue: Queue, job: Job) -> None:
    """Let searches of its lane find a waiting job."""
    lane = queue.lanes[job.lane]
    job.left = -1
    job.right = -1
    job.parent = -1
    job.least_estimate = job.estimate
    job.least_memory = job.core_memory
    below = lane.root
    while below >= 0:
        above = queue.jobs[below]
        above.least_estimate = min(above.least_estimate, job.estimate)
        above.least_memory = min(above.least_memory, job.core_memory)
        job.parent = below
        below = above.left if _is_ahead(job, above) else above.right
    _attach(queue, job.parent, job, job.handle)
    while job.parent >= 0 and _height(job) > _height(queue.jobs[job.parent]):
        _rotate_up(queue, job)

    if lane.first < 0 or _is_ahead(job, queue.jobs[lane.first]):
        lane.first = job.handle
        queue.active[lane.position].place = job.place
    if lane.shortest >= 0:
        shortest = queue.jobs[lane.shortest]
        if precedes(job.estimate, job.place, shortest.estimate, shortest.place):
            lane.shortest = job.handle


@kernel
def hide(queue: Queue, job: Job) -> None:
    """Keep searches from a waiting job, so that they find the next. `show` it before the pass is over."""
    lane = queue.lanes[job.lane]
    if lane.first == job.handle:
        lane.first = behind(queue, job)
        if lane.first >= 0:
            queue.active[lane.position].place = queue.jobs[lane.first].place
    if lane.shortest == job.handle:
        lane.shortest = -1

    while job.left >= 0 and job.right >= 0:
        left = queue.jobs[job.left]
        right = queue.jobs[job.right]
        _rotate_up(queue, left if _height(left) > _height(right) else right)
    _attach(queue, job.parent, job, max(job.left, job.right))
    above = job.parent
    while above >= 0 and _summarise(queue, queue.jobs[above]):
        above = queue.jobs[above].parent


@inlined
def _height(job: Job) -> int:
    mixed = (job.place * 0x2C1B3C6D) & 0x7FFFFFFF
    return ((mixed ^ (mixed >> 15)) * 0x297A2D39) & 0x7FFFFFFF


@inlined
def _attach(queue: Queue, parent: int, side: Job, child: int) -> None:
    """Hang a child, or none, under a parent or at the root, on the side where the job `side` belongs."""
    if child >= 0:
        queue.jobs[child].parent = parent
    if parent < 0:
        queue.lanes[side.lane].root = child
    elif _is_ahead(side, queue.jobs[parent]):
        queue.jobs[parent].left = child
    else:
        queue.jobs[parent].right = child


@kernel
def _rotate_up(queue: Queue, job: Job) -> None:
    """Swap a job with its parent, keeping the order of arrival."""
    parent = queue.jobs[job.parent]
    _attach(queue, parent.parent, job, job.handle)
    _attach(queue, parent.handle, job, job.right if _is_ahead(job, parent) else job.left)
    _attach(queue, job.handle, parent, parent.handle)
    job.least_estimate = parent.least_estimate
    job.least_memory = parent.least_memory
    _summarise(queue, parent)


@inlined
def _summarise(queue: Queue, job: Job) -> bool:
    """Work out the least estimate and memory in a job's branch, and say whether they changed."""
    estimate = job.estimate
    memory = job.core_memory
    if job.left >= 0:
        estimate = min(estimate, queue.jobs[job.left].least_estimate)
        memory = min(memory, queue.jobs[job.left].least_memory)
    if job.right >= 0:
        estimate = min(estimate, queue.jobs[job.right].least_estimate)
        memory = min(memory, queue.jobs[job.right].least_memory)
    changed = estimate != job.least_estimate or memory != job.least_memory
    job.least_estimate = estimate
    job.least_memory = memory
    return changed


@inlined
def active_lane(queue: Queue, position: int) -> Lane:
    """One of the `queue.active_count` lanes in which jobs wait."""
    return queue.lanes[queue.active[position].lane]


@inlined
def first_in_lane(queue: Queue, position: int) -> Job:
    """The earliest job of such a lane."""
    return queue.jobs[active_lane(queue, position).first]


@inlined
def front(queue: Queue, lane: Lane, shortest: bool) -> int:
    """The earliest or the shortest of a lane's waiting jobs, or -1."""
    if not shortest or lane.root < 0:
        return lane.first
    if lane.shortest < 0:
        lane.shortest = search(queue, lane, -1, FRONT, 0, queue.jobs[lane.root].least_estimate)
    return lane.shortest


@inlined
def behind(queue: Queue, job: Job) -> int:
    """The next waiting job in a job's lane, or -1."""
    if job.right < 0:
        return _later_ancestor(queue, job.handle)
    handle = job.right
    while queue.jobs[handle].left >= 0:
        handle = queue.jobs[handle].left
    return handle


@inlined
def _later_ancestor(queue: Queue, handle: int) -> int:
    parent = queue.jobs[handle].parent
    while parent >= 0 and queue.jobs[parent].right == handle:
        handle = parent
        parent = queue.jobs[handle].parent
    return parent


@inlined
def begin_refusals(queue: Queue) -> None:
    """Begin a pass. Call `accept_all` on each lane before anything of it is refused or offered."""
    queue.refusal_count = 0


@inlined
def accept_all(lane: Lane) -> None:
    """Forget what an earlier pass refused of a lane."""
    lane.refusal = -1


@inlined
def refuse(queue: Queue, lane: Lane, longer_than: float, core_memory: int) -> None:
    """Keep `offer` from a lane's jobs that are longer than this and need at least this memory."""
    refusal = queue.refusals[queue.refusal_count]
    refusal.longer_than = longer_than
    refusal.core_memory = core_memory
    refusal.next = lane.refusal
    if lane.refusal >= 0:
        last = queue.refusals[lane.refusal]
        if longer_than <= last.longer_than and core_memory <= last.core_memory:
            refusal.next = last.next
    lane.refusal = queue.refusal_count
    queue.refusal_count += 1


@kernel
def offer(queue: Queue, lane: Lane, shortest: bool) -> int:
    """The earliest or the shortest of a lane's jobs that is not refused, or -1."""
    if not _promising(queue, lane.root, lane.refusal, math.inf):
        return -1
    job = queue.jobs[front(queue, lane, shortest)]
    if not _refused(queue, job.estimate, job.core_memory, lane.refusal, math.inf):
        return job.handle
    best = search(queue, lane, lane.refusal, FRONT, 0, math.inf)
    shorter = best
    while shortest and shorter >= 0:
        best = shorter
        job = queue.jobs[best]
        shorter = search(queue, lane, lane.refusal, job.rank, job.place, just_below(job.estimate))
    return best


@kernel
def search(queue: Queue, lane: Lane, refusal: int, rank: int, place: int, longest: float) -> int:
    """A lane's first job behind this rank and place that is not refused, or -1.

    Its estimate is at most `longest`. `refusal` is the lane's, or -1 to heed none.
    """
    handle = lane.root
    if not _promising(queue, handle, refusal, longest):
        return -1
    descending = True
    while handle >= 0:
        job = queue.jobs[handle]
        is_behind = precedes(rank, place, job.rank, job.place)
        if descending and is_behind and _promising(queue, job.left, refusal, longest):
            handle = job.left
            continue
        if is_behind and not _refused(queue, job.estimate, job.core_memory, refusal, longest):
            return handle
        descending = _promising(queue, job.right, refusal, longest)
        handle = job.right if descending else _later_ancestor(queue, handle)
    return -1


@inlined
def _promising(queue: Queue, branch: int, refusal: int, longest: float) -> bool:
    """Whether a branch may hold a job that is not refused."""
    if branch < 0:
        return False
    job = queue.jobs[branch]
    return not _refused(queue, job.least_estimate, job.least_memory, refusal, longest)


@inlined
def _refused(queue: Queue, estimate: float, core_memory: int, index: int, longest: float) -> bool:
    while index >= 0:
        refusal = queue.refusals[index]
        if estimate > refusal.longer_than and core_memory >= refusal.core_memory:
            return True
        index = refusal.next
    return estimate > longest
