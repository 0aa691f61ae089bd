"""Limits on nodes. As in Slurm, a node counts once, however many of the holder's jobs are on it.

So what a job adds depends on where it lands. It is at the limit if the room on the nodes that count already,
and as many empty nodes as the limit still allows, would not hold it. If it isn't, it is kept to such nodes.
"""

import numpy as np

from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import flip, has, next_number
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.machine.allocations import (
    Allocation,
    Request,
    copy_request,
    new_node_set,
    new_request,
    set_terms,
)
from batchcast.sim.machine.blocks import block_at, block_of, next_free
from batchcast.sim.machine.closures import bar_closed
from batchcast.sim.machine.node_sets import (
    NodeSet,
    add_all_but,
    add_mask,
    add_range,
    clear,
    copy_set,
    count_outside,
)
from batchcast.sim.machine.records import Block, Machine, Shape
from batchcast.sim.machine.room import may_use, room_if_empty, room_now
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.lanes import first_in_lane, note_scattered
from batchcast.sim.queue.limits.counting import (
    COUNTER_UNIT,
    NO_LIMIT,
    NO_SET,
    charged,
    count_nodes,
    starts_with,
)
from batchcast.sim.queue.records import Counter, Job, Lane, Queue
from batchcast.sim.reasons import FRAGMENTATION, OVER_LIMIT, READY
from batchcast.sim.running.attempts import give_up, lane_of_part
from batchcast.sim.running.checks import select_again
from batchcast.sim.running.holders import end_of_first, put_back, set_aside_first
from batchcast.sim.running.reservation import fits_no_sooner, keep_nodes
from batchcast.sim.running.state import State

_NEVER = 2**40  # as a number of nodes
_FEW_NODES = 32  # a larger set has more nodes than the cluster has partly used ones, as a rule


@struct
class _NodeLimits(Struct):
    """The nodes that count towards each limit, and room to work in. A limit for each job has NO_SET."""

    machine: Machine
    jobs: Array[Int32]  # by set and node: how many of the holder's jobs are on it
    masks: Array[np.uint64]  # by set: the nodes with any
    sizes: Array[int]
    in_groups: Array[int]  # by set and group: how many of its nodes are there

    need: int  # what a job still lacks, in the units of its shape
    extra_need: int
    spare_nodes: Array[int]  # by group
    best: Array[Entry]
    closed: NodeSet  # to a job
    allowed: NodeSet
    narrowed: Request  # the caller's, without the nodes that would break a limit
    narrowing: bool


def install(state: State, lanes: LaneTable) -> None:
    """Count the nodes of running jobs, and have `check` keep to the limits."""
    machine = state.machine
    nodes = len(machine.blocks)
    words = len(machine.block_starts)
    sets = _NodeLimits(machine=machine, narrowed=new_request(machine))
    sets.closed = new_node_set(machine)
    sets.allowed = new_node_set(machine)
    sets.resize(spare_nodes=len(machine.groups), best=nodes + 1)

    def fit(_: object) -> None:
        count = lanes.counters.node_sets
        sets.resize(jobs=count * nodes, masks=count * words, sizes=count)
        sets.resize(in_groups=count * len(machine.groups))

    lanes.watch(fit)
    state.queue.out_of_nodes.add(_out_of_nodes, state.queue, sets)
    state.rules.add(_keep_to_limits, state, sets)
    state.admissible.add(_always_too_many, state, sets)
    state.on_reserve.add(_reserve_few_nodes, state, sets)
    state.on_start.add(_count_start, state, sets)
    state.on_stop.add(_count_stop, state, sets)
    state.on_settled.add(_reject_outgrown, state, sets)


@kernel
def _count_start(state: State, sets: _NodeLimits, handle: int) -> int:
    _count(state, sets, state.queue.jobs[handle], 1)
    return 0


@kernel
def _count_stop(state: State, sets: _NodeLimits, handle: int) -> int:
    _count(state, sets, state.queue.jobs[handle], -1)
    return 0


@kernel
def _count(state: State, sets: _NodeLimits, job: Job, sign: int) -> None:
    lane = state.queue.lanes[job.running_lane]
    for position in range(lane.first_charge, lane.last_counted):
        charge = state.queue.charges[position]
        limit = state.queue.limits[charge.limit]
        if limit.node_set > NO_SET:
            _count_in_set(state, sets, job, limit.node_set, sign)
        if limit.node_set >= NO_SET:
            count_nodes(limit, sets.sizes[limit.node_set])


@inlined
def _count_in_set(state: State, sets: _NodeLimits, job: Job, number: int, sign: int) -> None:
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        group = number * len(state.machine.groups) + block_of(state.machine, share.first).group
        for node in range(share.first, share.first + share.count):
            cell = number * len(state.machine.blocks) + node
            was_in = sets.jobs[cell] > 0
            sets.jobs[cell] += sign
            if was_in != (sets.jobs[cell] > 0):
                flip(sets.masks, _first_bit(sets, number) + node)
                sets.sizes[number] += sign
                sets.in_groups[group] += sign
        index = share.next


@kernel
def _out_of_nodes(queue: Queue, sets: _NodeLimits, lane_number: int, number: int) -> int:
    """Whether a lane's first job is at a limit on nodes."""
    lane = queue.lanes[lane_number]
    limit = queue.limits[number]
    spare = _spare(limit)
    if lane.next_part == lane.index and lane.cores <= spare:
        return 0
    return int(_nodes_needed(queue, sets, lane, number, limit.node_set, -1) > spare)


@kernel
def _always_too_many(state: State, sets: _NodeLimits, handle: int) -> int:
    """OVER_LIMIT if a job needs more nodes than a limit allows at all, in each of its partitions."""
    queue = state.queue
    index = queue.jobs[handle].lane
    while index >= 0:
        lane = queue.lanes[index]
        allowed = True
        for position in range(lane.first_charge, lane.last_charge):
            number = queue.charges[position].limit
            limit = queue.limits[number]
            if limit.node_set >= NO_SET and limit.timed_limit < 0:
                needed = _nodes_needed(queue, sets, lane, number, NO_SET, handle)
                allowed &= needed <= limit.most // COUNTER_UNIT
        if allowed:
            return 0
        index = lane.fallback
    return OVER_LIMIT


@kernel
def _reject_outgrown(state: State, sets: _NodeLimits, _: int) -> int:
    """Give up a job that came to need too many nodes, since it got more memory or large nodes retired."""
    queue = state.queue
    any_down = state.machine.down_nodes > 0
    for position in range(queue.active_count):
        job = first_in_lane(queue, position)
        may_have_changed = any_down or job.attempts > 0 or state.running.count == 0
        if may_have_changed and _always_too_many(state, sets, job.handle):
            give_up(state, job, OVER_LIMIT)
            return 0
    return 0


@kernel
def _nodes_needed(queue: Queue, sets: _NodeLimits, lane: Lane, limit: int, number: int, handle: int) -> int:
    """The fewest nodes that a job and its other parts need beside those of a set, if the rest were empty.

    With -1 as the handle, the job is the lane's first.
    """
    machine = sets.machine
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        in_set = sets.in_groups[number * len(machine.groups) + index]
        sets.spare_nodes[index] = 0 if group.retired else group.count - in_set
    needed = 0
    part = lane
    while True:
        if part.index != lane.index or handle < 0:
            handle = part.first
        if starts_with(queue, lane, part) and charged(queue, part, limit) > 0:
            shape = machine.shapes[part.index]
            core_memory = 0
            estimate = 0.0
            if handle >= 0:
                core_memory = queue.jobs[handle].core_memory
                estimate = queue.jobs[handle].estimate
            _use_set(sets, part, core_memory, estimate, number)
            needed += _use_empty_nodes(sets, shape, core_memory)
        part = queue.lanes[part.next_part]
        if part.index == lane.index:
            return needed


@kernel
def _use_set(sets: _NodeLimits, lane: Lane, core_memory: int, estimate: float, number: int) -> None:
    """Work out what a job still lacks once it has the free room on a set's open nodes.

    As in Slurm, each part of a heterogeneous job is taken to need nodes of its own.
    """
    machine = sets.machine
    shape = machine.shapes[lane.index]
    sets.need = shape.need
    sets.extra_need = shape.extra_need
    if sets.sizes[number] == 0 or lane.next_part != lane.index:
        return
    clear(sets.closed)
    bar_closed(machine, shape, machine.now, machine.now + estimate, sets.closed)
    if sets.sizes[number] <= _FEW_NODES:
        _look_through_set(sets, shape, core_memory, _first_bit(sets, number))
    else:
        _look_through_shared(sets, shape, core_memory, _first_bit(sets, number))


@inlined
def _look_through_set(sets: _NodeLimits, shape: Shape, core_memory: int, first_bit: int) -> None:
    end = first_bit + len(sets.machine.blocks)
    bit = next_number(sets.masks, True, first_bit, end)
    while bit < end and _lacks(sets):
        block = block_of(sets.machine, bit - first_bit)
        _use_block(sets, shape, core_memory, block)
        bit = next_number(sets.masks, True, bit + block.count, end)


@inlined
def _look_through_shared(sets: _NodeLimits, shape: Shape, core_memory: int, first_bit: int) -> None:
    machine = sets.machine
    key = next_free(machine, 0)
    while key >= 0 and _lacks(sets):
        block = block_at(machine, key)
        group = machine.groups[block.group]
        if has(sets.masks, first_bit + block.first):
            _use_block(sets, shape, core_memory, block)
        # The idle blocks of a group stand together, and none of them is in a set.
        key += 1 if block.attempts else group.first_node + group.count - block.first
        key = next_free(machine, key)


@inlined
def _use_block(sets: _NodeLimits, shape: Shape, core_memory: int, block: Block) -> None:
    if block.free_cores:
        basic, extra = _room_on(sets.machine, shape, core_memory, block)
        nodes = count_outside(sets.closed, block.first, block.first + block.count)
        sets.need -= basic * nodes
        sets.extra_need -= extra * nodes


@inlined
def _use_empty_nodes(sets: _NodeLimits, shape: Shape, core_memory: int) -> int:
    """Make up what a job lacks from the spare nodes with the most room, and return how many that takes."""
    machine = sets.machine
    count = 0
    while _lacks(sets):
        best = -1
        best_basic = 0
        best_extra = 0
        for index in range(len(machine.groups)):
            group = machine.groups[index]
            basic, extra = room_if_empty(shape, core_memory, group)
            is_usable = sets.spare_nodes[index] > 0 and may_use(machine, shape, index)
            if is_usable and basic + extra > best_basic + best_extra:
                best = index
                best_basic = basic
                best_extra = extra
        if best < 0:
            return _NEVER
        taken = _take(sets, best_basic, best_extra, sets.spare_nodes[best])
        if taken == 0:
            return _NEVER
        sets.spare_nodes[best] -= taken
        count += taken
    return count


@kernel
def _keep_to_limits(state: State, sets: _NodeLimits, request: Request, allocation: Allocation) -> int:
    """If the nodes that were selected break a limit, select again among fewer, by all the rules."""
    if sets.narrowing:
        return READY
    limit = _first_broken(state, sets, allocation)
    if limit < 0:
        return READY
    copy_request(sets.narrowed, request)
    sets.narrowed.skips_placement = True  # a placement policy might insist on other nodes
    sets.narrowing = True
    reason = _narrow_until_kept(state, sets, allocation, limit)
    sets.narrowing = False
    yields_to_reservation = request.leaves_room and state.machine.kept_room.counts
    if reason == FRAGMENTATION and not (request.skips_placement or yields_to_reservation):
        note_scattered(state.queue.jobs[allocation.job])
    return reason


@inlined
def _narrow_until_kept(state: State, sets: _NodeLimits, allocation: Allocation, limit: int) -> int:
    job = state.queue.jobs[allocation.job]
    lane = state.queue.lanes[allocation.lane]
    for _ in range(lane.first_charge, lane.last_charge):
        if not _allow_fewest(state, sets, job, lane, sets.narrowed, limit):
            break
        add_all_but(sets.narrowed.barred, sets.allowed.words, 0)
        set_terms(state.machine, allocation, lane.index, sets.narrowed)
        if not select_again(state, allocation):
            break
        reason = call(state.rules, state, sets.narrowed, allocation)
        if reason != READY:
            return reason
        limit = _first_broken(state, sets, allocation)
        if limit < 0:
            return READY
    return FRAGMENTATION


@kernel
def _first_broken(state: State, sets: _NodeLimits, allocation: Allocation) -> int:
    """The first limit that an allocation would break, or -1."""
    queue = state.queue
    lane = queue.lanes[allocation.lane]
    for position in range(lane.first_charge, lane.last_charge):
        number = queue.charges[position].limit
        limit = queue.limits[number]
        in_force = limit.node_set >= NO_SET and limit.most < NO_LIMIT
        if in_force and _nodes_added(queue, sets, allocation, number) > _spare(limit):
            return number
    return -1


@inlined
def has_node_limit(queue: Queue, lane: Lane) -> bool:
    """Whether a limit on nodes covers a lane's jobs."""
    for position in range(lane.first_charge, lane.last_charge):
        if queue.limits[queue.charges[position].limit].node_set >= NO_SET:
            return True
    return False


@inlined
def _nodes_added(queue: Queue, sets: _NodeLimits, allocation: Allocation, limit: int) -> int:
    _allow_set(sets, queue.limits[limit].node_set)
    added = 0
    for index in range(allocation.count):
        share = allocation.shares[index]
        if charged(queue, queue.lanes[lane_of_part(allocation, queue.jobs[share.owner])], limit):
            added += count_outside(sets.allowed, share.first, share.first + share.count)
            add_range(sets.allowed, share.first, share.first + share.count)  # since two parts may share them
    return added


@kernel
def _reserve_few_nodes(state: State, sets: _NodeLimits, handle: int) -> int:
    """For a job whose room is too scattered: put the reservation off until few enough nodes hold it."""
    job = state.queue.jobs[handle]
    enough = state.running.count
    if not job.scattered:
        return 0
    too_few = -1
    while enough - too_few > 1:
        ended = (too_few + enough) // 2
        if _fits_after(state, sets, job, ended):
            enough = ended
        else:
            too_few = ended
    if _fits_after(state, sets, job, enough):
        fits_no_sooner(state, end_of_first(state, enough))
        for node in range(len(state.machine.blocks)):
            if has(sets.allowed.words, node):
                keep_nodes(state, node, 1)
    put_back(state)
    return 0


@kernel
def _fits_after(state: State, sets: _NodeLimits, job: Job, ended: int) -> bool:
    """Whether a job could keep to its tightest limit once so many others have ended. `allowed` says where."""
    queue = state.queue
    lane = queue.lanes[job.lane]
    tightest = -1
    for position in range(lane.first_charge, lane.last_charge):
        number = queue.charges[position].limit
        is_tighter = tightest < 0 or _spare(queue.limits[number]) < _spare(queue.limits[tightest])
        if queue.limits[number].node_set >= NO_SET and is_tighter:
            tightest = number
    set_aside_first(state, ended)
    return tightest >= 0 and _allow_fewest(state, sets, job, lane, state.any_nodes, tightest)


@inlined
def _allow_set(sets: _NodeLimits, number: int) -> None:
    clear(sets.allowed)
    add_mask(sets.allowed, sets.masks, number * len(sets.allowed.words))


@kernel
def _allow_fewest(
    state: State, sets: _NodeLimits, job: Job, lane: Lane, request: Request, limit: int
) -> bool:
    """Allow the nodes that count already, and the fewest others that hold the job's parts now.

    The job itself is tried in this lane. Return False if there are no such nodes within the limit.
    """
    queue = state.queue
    number = queue.limits[limit].node_set
    _allow_set(sets, number)
    spare = _spare(queue.limits[limit])
    ring = queue.lanes[job.lane]
    handle = job.handle
    while True:
        if handle >= 0:
            part = queue.jobs[handle]
            is_charged = charged(queue, lane, limit) > 0
            _use_set(sets, lane, part.core_memory, part.estimate, number)
            if _lacks(sets) and is_charged and spare == 0:
                return False
            added = _allow_best(state, sets, part, state.machine.shapes[lane.index], request)
            if is_charged:
                spare -= added
            if _lacks(sets) or spare < 0:
                return False
        ring = queue.lanes[ring.next_part]
        lane = ring
        handle = ring.first
        if ring.index == job.lane:
            return True


@inlined
def _allow_best(state: State, sets: _NodeLimits, job: Job, shape: Shape, request: Request) -> int:
    """Make up what a job lacks from the open nodes with the most room now, and return how many it takes."""
    machine = state.machine
    if not _lacks(sets):
        return 0
    copy_set(sets.closed, request.barred)
    bar_closed(machine, shape, state.now, state.now + job.estimate, sets.closed)
    size = 0
    key = next_free(machine, 0)
    while key >= 0:
        block = block_at(machine, key)
        basic, extra = _room_on(machine, shape, job.core_memory, block)
        if basic:
            size = push(sets.best, size, float(-basic - extra), key, block.first)
        key = next_free(machine, key + 1)

    count = 0
    while size and _lacks(sets):
        block = machine.blocks[sets.best[0].item]
        size = pop(sets.best, size)
        basic, extra = _room_on(machine, shape, job.core_memory, block)
        for node in range(block.first, block.first + block.count):
            is_open = not (has(sets.closed.words, node) or has(sets.allowed.words, node))
            if is_open and _take(sets, basic, extra, 1):
                add_range(sets.allowed, node, node + 1)
                count += 1
    return count


@inlined
def _take(sets: _NodeLimits, basic: int, extra: int, most: int) -> int:
    """Take as many nodes with this room as help the job, up to `most`, and return their number."""
    wanted = max((sets.need + basic - 1) // basic, sets.extra_need * extra, 0)
    count = min(wanted, most)
    sets.need -= count * basic
    sets.extra_need -= count * extra
    return count


@inlined
def _lacks(sets: _NodeLimits) -> bool:
    return sets.need > 0 or sets.extra_need > 0


@inlined
def _room_on(machine: Machine, shape: Shape, core_memory: int, block: Block) -> tuple[int, int]:
    if not may_use(machine, shape, block.group):
        return 0, 0
    return room_now(machine, shape, core_memory, block)


@inlined
def _spare(limit: Counter) -> int:
    return max(limit.most - limit.used, 0) // COUNTER_UNIT


@inlined
def _first_bit(sets: _NodeLimits, number: int) -> int:
    """Where a set begins in `masks`."""
    return 64 * number * len(sets.allowed.words)
