"""The first jobs of the queue, in order, as one compact list.

Merging the lanes takes long. So where arrival alone decides the order, the list is kept from pass to pass,
with more jobs than are needed, and hooks note those that come and go.
"""

import math

from batchcast.policies.scheduling._order import SHORTEST, SUBMISSION, Order, gives_way, head, rank
from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.intrinsics import move
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.kernels import Engine, Job, State
from batchcast.sim.kernels.planning import is_in_line
from batchcast.sim.kernels.queue import active_lane, behind, front, hide, show

_GONE = 2**31 - 1  # as the cores of a job that has started, which therefore never fits


class Listed:
    """A waiting job."""

    estimate: float
    core_memory: int
    batch: int  # neighbours with the same number differ only in their arrival, as an array's jobs do
    place: int
    handle: Int32
    lane: Int32
    cores: Int32


@struct
class Lineup(Struct):
    """The list, and what it takes to keep it."""

    order: Order
    jobs: Array[Listed]
    count: int
    depth: int
    changes: int  # of the queue, that the list accounts for; -1 if it is to be made anew
    gone: int  # how many of its jobs have started,
    last_gone: int  # and the position of the last of those
    head: int  # where limits decide, it may come before jobs of a better rank
    fronts: Array[Entry]  # a heap of each lane's next job


def new_lineup(engine: Engine, order: Order, depth: int) -> Lineup:
    """A list of the first `depth` jobs."""
    state = engine.state
    lineup = Lineup(order=order, depth=depth, changes=-1)
    engine.watch_size(lambda jobs: lineup.resize(jobs=2 * min(depth, jobs)))
    engine.lanes.watch(lambda kinds: lineup.resize(fronts=len(kinds["cores"]) + 1))
    if order.kind == SUBMISSION:
        state.queue.on_enqueue.add(_note_entry, state, lineup)
        state.on_start.add(_note_start, state, lineup)
    return lineup


@kernel
def line_up(state: State, lineup: Lineup) -> int:
    """List the first jobs that no limit holds back. Return how many there are, up to the depth."""
    queue = state.queue
    lasts = lineup.order.kind == SUBMISSION and queue.arrival_decides
    enough = lineup.count - lineup.gone >= min(lineup.depth, queue.waiting)
    if not lasts:
        _merge_lanes(state, lineup, lineup.depth)
        lineup.changes = -1
    elif enough and lineup.changes == queue.changes:
        _close_gaps(lineup)
    else:
        _merge_lanes(state, lineup, len(lineup.jobs))
        lineup.changes = queue.changes
    lineup.gone = 0
    lineup.last_gone = -1
    return min(lineup.count, lineup.depth)


@inlined
def batch_end(lineup: Lineup, position: int, count: int) -> int:
    """The position after the last of a job's batch, among the first `count`."""
    batch = lineup.jobs[position].batch
    stride = 1
    while stride:
        if position + stride < count and lineup.jobs[position + stride].batch == batch:
            position += stride
            stride *= 2
        else:
            stride //= 2
    return position + 1


@inlined
def _close_gaps(lineup: Lineup) -> None:
    kept = 0
    for position in range(lineup.last_gone + 1):
        lineup.jobs[kept] = lineup.jobs[position]
        if lineup.jobs[position].cores != _GONE:
            kept += 1
    move(lineup.jobs, kept, lineup.last_gone + 1, lineup.count - lineup.last_gone - 1)
    lineup.count -= lineup.gone


@inlined
def _merge_lanes(state: State, lineup: Lineup, most: int) -> None:
    queue = state.queue
    shortest = lineup.order.kind == SHORTEST
    size = 0
    lineup.head = -1 if queue.arrival_decides else head(state, lineup.order)
    for position in range(queue.active_count):
        lane = active_lane(queue, position)
        if is_in_line(state, lane) and not gives_way(state, lineup.order, queue.jobs[lane.first]):
            size = _offer(state, lineup, size, lane.first)
    lineup.count = 0
    while size and lineup.count < most:
        job = queue.jobs[lineup.fronts[0].item]
        size = pop(lineup.fronts, size)
        _append(lineup, job)
        if shortest:
            hide(queue, job)
            size = _offer(state, lineup, size, queue.lanes[job.lane].first)
        else:
            size = _offer(state, lineup, size, behind(queue, job))
    if shortest:
        for position in range(lineup.count):
            show(queue, queue.jobs[lineup.jobs[position].handle])


@kernel
def _offer(state: State, lineup: Lineup, size: int, earliest: int) -> int:
    """Put a lane's next job in the heap, given its earliest that is not listed. Return the heap's size."""
    if earliest < 0:
        return size
    job = state.queue.jobs[earliest]
    if lineup.order.kind == SHORTEST and state.now - job.arrival <= lineup.order.max_age:
        job = state.queue.jobs[front(state.queue, state.queue.lanes[job.lane], True)]
    key = -math.inf if job.handle == lineup.head else rank(state, lineup.order, job)
    return push(lineup.fronts, size, key, job.place, job.handle)


@inlined
def _append(lineup: Lineup, job: Job) -> None:
    listed = lineup.jobs[lineup.count]
    listed.estimate = job.estimate
    listed.core_memory = job.core_memory
    listed.handle = job.handle
    listed.place = job.place
    listed.lane = job.lane
    listed.cores = job.cores
    listed.batch = 0
    if lineup.count:
        last = lineup.jobs[lineup.count - 1]
        same_needs = last.estimate == job.estimate and last.core_memory == job.core_memory
        listed.batch = last.batch
        if not same_needs or last.lane != job.lane:
            listed.batch += 1
    lineup.count += 1


@kernel
def _note_entry(state: State, lineup: Lineup, handle: int) -> int:
    job = state.queue.jobs[handle]
    comes_last = lineup.count == 0 or lineup.jobs[lineup.count - 1].place < job.place
    if not (comes_last and lineup.changes + 1 == state.queue.changes and lineup.changes >= 0):
        lineup.changes = -1
        return 0
    lineup.changes += 1
    has_all_others = lineup.count - lineup.gone == state.queue.waiting - 1
    if has_all_others and lineup.count < len(lineup.jobs):
        _append(lineup, job)
    return 0


@kernel
def _note_start(state: State, lineup: Lineup, handle: int) -> int:
    if lineup.changes < 0:
        return 0
    lineup.changes += 1
    place = state.queue.jobs[handle].place
    position = 0
    length = lineup.count
    while length > 1:
        half = length >> 1
        position += half * (lineup.jobs[position + half].place <= place)  # quicker than a branch
        length -= half
    if length and lineup.jobs[position].place == place:
        lineup.jobs[position].cores = _GONE
        lineup.gone += 1
        lineup.last_gone = max(lineup.last_gone, position)
    return 0
