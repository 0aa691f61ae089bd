"""Select nodes for a job. The answer goes in the allocation, and the nodes stay as they are.

Nodes that are on come before those that are booting or off. Among those, the lowest weight comes first,
and then the fullest node, which keeps whole nodes free for wide jobs and for sleeping.
"""

import numpy as np

from batchcast.sim.compiled.bitset import following
from batchcast.sim.compiled.intrinsics import lowest_bit
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import count_absent, next_number
from batchcast.sim.machine.blocks import block_at, block_of, placement_key
from batchcast.sim.machine.power import next_slot
from batchcast.sim.machine.records import (
    FAILED,
    ON,
    ON_IN_USE,
    RESUME,
    TIERS,
    Allocation,
    Block,
    Machine,
    Shape,
    Share,
)
from batchcast.sim.machine.room import may_use, room, room_beside


@inlined
def select_nodes(machine: Machine, shape: Shape, core_memory: int, allocation: Allocation) -> bool:
    """Fill an allocation with nodes for a job of this shape, and say whether there were enough."""
    allocation.count = 0
    allocation.held_cores = 0
    allocation.ready = machine.now
    allocation.woken = 0
    allocation.version = machine.version
    allocation.slack = machine.guard.room - machine.guard.need
    allocation.big_slack = machine.guard.big_room - machine.guard.big_need
    return add_nodes(machine, shape, core_memory, allocation)


@kernel
def add_nodes(machine: Machine, shape: Shape, core_memory: int, allocation: Allocation) -> bool:
    """Like `select_nodes`, but keeps the shares that the allocation has already."""
    if not shape.plain and open_cores(machine, shape) < shape.cores:
        return False
    allocation.need = shape.need
    allocation.big_need = shape.big_need
    position = 0  # among the candidates, or in the order of placement
    met_idle = False
    while allocation.need:
        if allocation.candidate_count < 0:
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
            if position == allocation.candidate_count:
                return False
            node = allocation.candidates[position]
            block = block_of(machine, node)
            end = node + may_use(machine, shape, block.group)
        position += 1
        need = allocation.need
        while node < end and allocation.need:
            node = _take(machine, shape, core_memory, allocation, block, node, end)
        if allocation.need == need and allocation.candidate_count < 0:
            position += _next_worth_trying(machine, allocation, block) - block.first - 1
    return True


@kernel
def _next_worth_trying(machine: Machine, allocation: Allocation, block: Block) -> int:
    """After a block that gave nothing: the first node of the next that might, among those like it.

    Barred nodes never do. If an idle node was refused, so are the others of its group, but for those that
    the reservation can't use.
    """
    group = machine.groups[block.group]
    end = group.first_node + group.count
    node = block.first + block.count
    was_open = not allocation.bars or count_absent(allocation.barred, block.first, node) > 0
    refused = was_open and block.attempts == 0
    if refused and not (allocation.guarded and machine.guard.bars):
        return end
    before = -1
    while node != before:
        before = node
        if refused:
            node = next_number(machine.guard.barred, True, node, end)
        if allocation.bars:
            node = next_number(allocation.barred, False, node, end)
    return block_of(machine, node).first if node < end else end


@kernel
def _most_room_from(machine: Machine, shape: Shape, core_memory: int, key: int) -> int:
    """No less than what the blocks from this key on can give, so that a wide job needn't visit them all."""
    total = 0
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        nodes = group.count - machine.census[index * TIERS + FAILED]
        if placement_key(machine, index, ON_IN_USE, group.cores) <= key:
            nodes -= machine.census[index * TIERS + ON_IN_USE]
        small, _ = room(shape, core_memory, group, group.cores, group.memory, group.gpus)
        total += nodes * small * may_use(machine, shape, index)
    return total


@inlined
def open_cores(machine: Machine, shape: Shape) -> int:
    """The free cores in the groups that a job may use."""
    cores = 0
    for index in range(len(machine.groups)):
        cores += machine.groups[index].free_cores * may_use(machine, shape, index)
    return cores


@inlined
def _next_key(machine: Machine, shape: Shape, least_memory: int, key: int) -> int:
    """From this key on, that of the first block that the job may use and that has room for a share of it."""
    while True:
        key = following(machine.free_blocks, machine.free_levels, key)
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
            key = placement_key(machine, block.group, block.tier, shape.least_cores)
        else:
            return key


@kernel
def _skip_short_of_memory(machine: Machine, key: int, least_memory: int) -> int:
    """The next of 64 keys whose block has this much memory, or the first of the next 64.

    It also tightens their bound, so that nodes with free cores and no memory cost later jobs next to nothing.
    """
    found = (key | 63) + 1
    most = 0
    word = machine.free_blocks[key >> 6]
    while word:
        other = (key & ~63) + lowest_bit(word)
        memory = block_at(machine, other).free_memory
        most = max(most, memory)
        found = min(found, other) if memory >= least_memory and other > key else found
        word &= word - np.uint64(1)
    machine.word_memory[key >> 6] = most
    return found


@inlined
def _take(
    machine: Machine,
    shape: Shape,
    core_memory: int,
    allocation: Allocation,
    block: Block,
    node: int,
    end: int,
) -> int:
    """Take like shares of a block's nodes from `node` on. Return the node at which to go on."""
    if allocation.bars:
        node = next_number(allocation.barred, False, node, end)
        end = next_number(allocation.barred, True, node, end)
    group = machine.groups[block.group]
    share = allocation.shares[allocation.count]
    small, big = room(shape, core_memory, group, block.free_cores, block.free_memory, block.free_gpus)
    takes_big = big > 0 and allocation.big_need > 0
    count = min(_size_share(shape, allocation, small, takes_big, share), end - node)
    share.held_cores = group.cores if group.exclusive or shape.exclusive else share.cores
    if allocation.guarded and count:
        count, end = _leave_room(machine, core_memory, allocation, block, share, node, count, end)
    if count == 0:
        return end
    allocation.need -= count * (1 if shape.nodes else share.cores)
    allocation.big_need -= count * takes_big
    allocation.held_cores += count * share.held_cores
    if block.power != ON:
        _wait_for(machine, allocation, block, count)
    _keep(allocation, share, node, count, node > group.first_node)
    return node + count


@inlined
def _size_share(shape: Shape, allocation: Allocation, small: int, takes_big: bool, share: Share) -> int:
    """Fill in the job's share of its next node, and return on how many nodes it wants the same."""
    share.gpus = shape.least_gpus
    share.cores = shape.least_cores if shape.nodes else min(small, allocation.need)
    share.memory_cores = share.cores
    if small == 0:
        return 0
    if shape.nodes == 0:
        return 1 if allocation.need < 2 * small else allocation.need // small
    if not takes_big:
        return allocation.need - allocation.big_need
    # The odd cores and the odd GPUs go to the last of the big nodes.
    has_core = allocation.big_need <= shape.odd_cores
    has_gpu = allocation.big_need <= shape.odd_gpus
    share.cores += has_core
    share.memory_cores += has_core and shape.odd_core_has_memory
    share.gpus += has_gpu
    return allocation.big_need - max(0 if has_core else shape.odd_cores, 0 if has_gpu else shape.odd_gpus)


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
    guard = machine.guard
    if guard.bars:
        # Nodes that the reservation can't use anyway cost it nothing.
        first_usable = next_number(guard.barred, False, node, end)
        if first_usable > node:
            return min(count, first_usable - node), first_usable
        end = next_number(guard.barred, True, node, end)
        count = min(count, end - node)
    memory = share.memory_cores * core_memory
    left, big_left = room_beside(machine, block, share.held_cores, memory, share.gpus)
    loss = block.room - left
    big_loss = block.big_room - big_left
    if loss:
        count = min(count, max(allocation.slack, 0) // loss)
    if big_loss:
        count = min(count, max(allocation.big_slack, 0))
    allocation.slack -= count * loss
    allocation.big_slack -= count * big_loss
    return count, end


@kernel
def _wait_for(machine: Machine, allocation: Allocation, block: Block, count: int) -> None:
    """Put off the allocation's start until so many of a block's nodes have booted."""
    boot_at = block.boot_at
    if not block.wanted:
        allocation.woken += count
        boot_at = max(next_slot(machine.rates[RESUME], machine.now, allocation.woken - 1), block.due)
    allocation.ready = max(allocation.ready, boot_at + machine.groups[block.group].boot_time)


@inlined
def _keep(allocation: Allocation, share: Share, node: int, count: int, may_join: bool) -> None:
    """Add a share to the allocation, as part of the last one if it continues that."""
    if allocation.count and may_join:
        last = allocation.shares[allocation.count - 1]
        continues = last.first + last.count == node and last.owner == allocation.job
        if continues and last.cores == share.cores and last.gpus == share.gpus:
            last.count += count
            return
    share.first = node
    share.count = count
    share.owner = allocation.job
    allocation.count += 1
