"""Select nodes for a job. The answer goes in the allocation, and the nodes stay as they are.

Nodes that are on come before those that are booting or off. Among those, the lowest weight comes first,
and then the fullest node, which keeps whole nodes free for wide jobs and for sleeping.
"""

import numpy as np

from batchcast.sim.compiled.intrinsics import lowest_bit
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import ANY_NODES, Allocation, allow_any_nodes, make_void
from batchcast.sim.machine.blocks import _placement_key, block_at, block_of, next_free
from batchcast.sim.machine.kept_room import _room_beside
from batchcast.sim.machine.node_sets import NodeSet, copy_set, count_outside, next_inside, next_outside
from batchcast.sim.machine.power import _next_slot
from batchcast.sim.machine.records import FAILED, ON, ON_IN_USE, RESUME, TIERS, Block, Machine, Shape, Share
from batchcast.sim.machine.room import may_use, room_if_empty, room_now


@inlined
def select_nodes(machine: Machine, shape: Shape, core_memory: int, allocation: Allocation) -> bool:
    """Fill an allocation with nodes for a job of this shape, on its terms. Say whether there were enough."""
    drop_shares(machine, allocation)
    return add_nodes(machine, shape, core_memory, allocation, allocation.job)


@inlined
def drop_shares(machine: Machine, allocation: Allocation) -> None:
    """Empty an allocation."""
    allocation.count = 0
    allocation.held_cores = 0
    allocation.ready = machine.now
    allocation.woken = 0
    allocation.version = machine.version
    allocation.slack = machine.kept_room.room - machine.kept_room.need
    allocation.extra_slack = machine.kept_room.extra_room - machine.kept_room.extra_need


@kernel
def add_nodes(machine: Machine, shape: Shape, core_memory: int, allocation: Allocation, owner: int) -> bool:
    """Add nodes for a job, or one of its parts, to the shares that the allocation has already."""
    if not shape.plain and _usable_cores(machine, shape) < shape.cores:
        return False
    terms = allocation.terms
    takes_any = terms.named_count == ANY_NODES
    allocation.need = shape.need
    allocation.extra_need = shape.extra_need
    position = 0  # in the order of placement, or among the named nodes
    met_idle = False
    while allocation.need:
        if takes_any:
            position = _next_key(machine, shape, shape.least_cores * core_memory, position)
            if position < 0:
                return False
            block = block_at(machine, position)
            node = block.first
            end = node + block.count
            if block.attempts == 0 and not met_idle and allocation.need > block.count:
                met_idle = True
                if _most_room_from(machine, shape, core_memory, position) < allocation.need:
                    return False
        else:
            if position == terms.named_count:
                return False
            node = terms.named[position]
            block = block_of(machine, node)
            end = node + 1 if may_use(machine, shape, block.group) else node
        position += 1
        need = allocation.need
        while node < end and allocation.need:
            node = _take(machine, shape, core_memory, allocation, owner, block, node, end)
        if allocation.need == need and takes_any:
            position += _next_worth_trying(machine, allocation, block) - block.first - 1
    return True


@kernel
def has_room_beside(
    machine: Machine, shape: Shape, core_memory: int, barred: NodeSet, allocation: Allocation
) -> bool:
    """Whether the nodes that aren't barred would hold a job now, if the site had no rules."""
    make_void(allocation)
    allow_any_nodes(allocation)
    copy_set(allocation.terms.barred, barred)
    allocation.terms.leaves_room = False
    return select_nodes(machine, shape, core_memory, allocation)


@inlined
def fits_without_gpus(machine: Machine, shape: Shape, allocation: Allocation) -> bool:
    """Whether there would be nodes for a job if it needed neither GPUs nor memory."""
    machine.spare_shape[0] = shape
    without = machine.spare_shape[0]
    without.least_gpus = 0
    without.extra_gpus = 0
    without.extra_need = shape.extra_cores
    return select_nodes(machine, without, 0, allocation)


@kernel
def _next_worth_trying(machine: Machine, allocation: Allocation, block: Block) -> int:
    """After a block that gave nothing: the first node of the next that might, among those like it.

    Barred nodes never do. If an idle node was refused, so are the others of its group, but for those that
    the reservation can't use.
    """
    terms = allocation.terms
    group = machine.groups[block.group]
    end = group.first_node + group.count
    node = block.first + block.count
    refused = block.attempts == 0 and count_outside(terms.barred, block.first, node) > 0
    if refused and not (terms.leaves_room and machine.kept_room.barred.used):
        return end
    before = -1
    while node != before:
        before = node
        if refused:
            node = next_inside(machine.kept_room.barred, node, end)
        node = next_outside(terms.barred, node, end)
    if node == end:
        return end
    return block_of(machine, node).first


@kernel
def _most_room_from(machine: Machine, shape: Shape, core_memory: int, key: int) -> int:
    """No less than what the blocks from this key on can give, so that a wide job needn't visit them all."""
    total = 0
    for index in range(len(machine.groups)):
        if not may_use(machine, shape, index):
            continue
        group = machine.groups[index]
        nodes = group.count - machine.census[index * TIERS + FAILED]
        if _placement_key(machine, index, ON_IN_USE, group.cores) <= key:
            nodes -= machine.census[index * TIERS + ON_IN_USE]
        basic, _ = room_if_empty(shape, core_memory, group)
        total += nodes * basic
    return total


@inlined
def _usable_cores(machine: Machine, shape: Shape) -> int:
    """The free cores in the groups that a job may use."""
    cores = 0
    for index in range(len(machine.groups)):
        if may_use(machine, shape, index):
            cores += machine.groups[index].free_cores
    return cores


@inlined
def _next_key(machine: Machine, shape: Shape, least_memory: int, key: int) -> int:
    """From this key on, that of the first block that the job may use and that has room for a share of it."""
    while True:
        key = next_free(machine, key)
        if key < 0:
            return key
        if machine.word_memory[key >> 6] < least_memory:
            key = (key | 63) + 1
            continue
        block = block_at(machine, key)
        group = machine.groups[block.group]
        if block.free_memory < least_memory:
            key = _skip_short_of_memory(machine, key, least_memory)
        elif shape.plain:
            return key
        elif not may_use(machine, shape, block.group):
            key += group.first_node + group.count - block.first
        elif block.free_cores < shape.least_cores:
            key = _placement_key(machine, block.group, block.tier, shape.least_cores)
        else:
            return key


@kernel
def _skip_short_of_memory(machine: Machine, key: int, least_memory: int) -> int:
    """The next of 64 keys whose block has this much memory, or the first of the next 64.

    If there is none, it tightens their bound, so that nodes with free cores and no memory cost later jobs
    next to nothing.
    """
    most = 0
    word = machine.free_blocks[key >> 6]
    while word:
        other = (key & ~63) + lowest_bit(word)
        memory = block_at(machine, other).free_memory
        if memory >= least_memory and other > key:
            return other
        most = max(most, memory)
        word &= word - np.uint64(1)
    machine.word_memory[key >> 6] = most
    return (key | 63) + 1


@inlined
def _take(
    machine: Machine,
    shape: Shape,
    core_memory: int,
    allocation: Allocation,
    owner: int,
    block: Block,
    node: int,
    end: int,
) -> int:
    """Take like shares of a block's nodes from `node` on. Return the node at which to go on."""
    node = next_outside(allocation.terms.barred, node, end)
    end = next_inside(allocation.terms.barred, node, end)
    group = machine.groups[block.group]
    share = allocation.shares[allocation.count]
    basic, extra = room_now(machine, shape, core_memory, block)
    takes_extra = extra > 0 and allocation.extra_need > 0
    count = min(_size_share(shape, allocation, basic, takes_extra, share), end - node)
    share.held_cores = group.cores if group.exclusive or shape.exclusive else share.cores
    if allocation.terms.leaves_room and count:
        count, end = _leave_room(machine, core_memory, allocation, block, share, node, count, end)
    if count == 0:
        return end
    allocation.need -= count * (1 if shape.nodes else share.cores)
    if takes_extra:
        allocation.extra_need -= count
    allocation.held_cores += count * share.held_cores
    if block.power != ON:
        _wait_for(machine, allocation, block, count)
    _keep(allocation, share, owner, node, count, node > group.first_node)
    return node + count


@inlined
def _size_share(shape: Shape, allocation: Allocation, basic: int, takes_extra: bool, share: Share) -> int:
    """Fill in the job's share of its next node, and return on how many nodes it wants the same."""
    share.gpus = shape.least_gpus
    share.cores = shape.least_cores if shape.nodes else min(basic, allocation.need)
    share.memory_cores = share.cores
    if basic == 0:
        return 0
    if shape.nodes == 0:
        return allocation.need // basic if allocation.need >= 2 * basic else 1  # dividing is slow
    if not takes_extra:
        return allocation.need - allocation.extra_need
    # The extra cores and the extra GPUs go to the last of the nodes that take any.
    left_after = 0
    if allocation.extra_need <= shape.extra_cores:
        share.cores += 1
        if shape.extra_core_has_memory:
            share.memory_cores += 1
    else:
        left_after = shape.extra_cores
    if allocation.extra_need <= shape.extra_gpus:
        share.gpus += 1
    else:
        left_after = max(left_after, shape.extra_gpus)
    return allocation.extra_need - left_after


@kernel
def _leave_room(
    machine: Machine,
    core_memory: int,
    allocation: Allocation,
    block: Block,
    share: Share,
    node: int,
    count: int,
    end: int,
) -> tuple[int, int]:
    """How many of these shares the reservation can spare, and the end of the nodes that were considered."""
    # Nodes that the reservation can't use anyway cost it nothing.
    first_usable = next_outside(machine.kept_room.barred, node, end)
    if first_usable > node:
        return min(count, first_usable - node), first_usable
    end = next_inside(machine.kept_room.barred, node, end)
    count = min(count, end - node)
    memory = share.memory_cores * core_memory
    left, extra_left = _room_beside(machine, block, share.held_cores, memory, share.gpus)
    loss = block.room - left
    extra_loss = block.extra_room - extra_left
    if loss:
        count = min(count, max(allocation.slack, 0) // loss)
    if extra_loss:
        count = min(count, max(allocation.extra_slack, 0))
    allocation.slack -= count * loss
    allocation.extra_slack -= count * extra_loss
    return count, end


@kernel
def _wait_for(machine: Machine, allocation: Allocation, block: Block, count: int) -> None:
    """Put off the allocation's start until so many of a block's nodes have booted."""
    boot_at = block.boot_at
    if not block.wanted:
        allocation.woken += count
        boot_at = max(_next_slot(machine.rates[RESUME], machine.now, allocation.woken - 1), block.due)
    allocation.ready = max(allocation.ready, boot_at + machine.groups[block.group].boot_time)


@inlined
def _keep(allocation: Allocation, share: Share, owner: int, node: int, count: int, may_join: bool) -> None:
    """Add a share to the allocation, as part of the last one if it continues that."""
    if allocation.count and may_join:
        last = allocation.shares[allocation.count - 1]
        continues = last.first + last.count == node and last.owner == owner
        if continues and last.cores == share.cores and last.gpus == share.gpus:
            last.count += count
            return
    share.first = node
    share.count = count
    share.owner = owner
    allocation.count += 1
