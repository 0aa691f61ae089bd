"""Count the room that the job with the reservation will have at its shadow time, block by block."""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.node_sets import NodeSet, copy_set, count_outside, differ
from batchcast.sim.machine.records import Block, Machine, Shape, Share
from batchcast.sim.machine.room import may_use, room


@inlined
def count_for(machine: Machine, shape: Shape, core_memory: int, barred: NodeSet) -> None:
    """Count the room for this job from now on. If none was counted before, no share counts as freed."""
    kept = machine.kept_room
    was_counted = kept.counts
    same_room = kept.shape == shape.index or (shape.plain and machine.shapes[kept.shape].plain)
    is_current = was_counted and same_room and kept.core_memory == core_memory
    kept.counts = True
    kept.shape = shape.index
    kept.core_memory = core_memory
    set_need(machine, shape.need, shape.extra_need)
    if not is_current or differ(kept.barred, barred):
        copy_set(kept.barred, barred)
        _recount_all(machine, not was_counted)


@inlined
def stop_counting(machine: Machine) -> None:
    """Save the work while free cores alone decide what fits."""
    machine.kept_room.counts = False


@inlined
def set_need(machine: Machine, need: int, extra_need: int) -> None:
    """Say how much room the jobs that backfill must leave."""
    machine.kept_room.need = need
    machine.kept_room.extra_need = extra_need


@inlined
def _room_beside(machine: Machine, block: Block, cores: int, memory: int, gpus: int) -> tuple[int, int]:
    """A node's room at the shadow time, if this much more of it were taken."""
    shape = machine.shapes[machine.kept_room.shape]
    if not may_use(machine, shape, block.group):
        return 0, 0
    return room(
        shape,
        machine.kept_room.core_memory,
        machine.groups[block.group],
        block.free_cores + block.freed_cores - cores,
        block.free_memory + block.freed_memory - memory,
        block.free_gpus + block.freed_gpus - gpus,
    )


@inlined
def _recount(machine: Machine, block: Block) -> None:
    """Bring the room up to date with a block."""
    kept = machine.kept_room
    if not kept.counts:
        return
    basic, extra = _room_beside(machine, block, 0, 0, 0)
    nodes = count_outside(kept.barred, block.first, block.first + block.count)
    kept.room += nodes * (basic - block.room)
    kept.extra_room += nodes * (extra - block.extra_room)
    block.room = basic
    block.extra_room = extra


@inlined
def count_as_freed(machine: Machine, share: Share, core_memory: int, sign: int) -> None:
    """Count a share as free by the shadow time (1) or no longer (-1), or only recount its nodes (0)."""
    node = share.first
    while node < share.first + share.count:
        block = machine.blocks[node]
        block.freed_cores += sign * share.held_cores
        block.freed_memory += sign * share.memory_cores * core_memory
        block.freed_gpus += sign * share.gpus
        _recount(machine, block)
        node += block.count


@inlined
def room_from(machine: Machine, share: Share, core_memory: int) -> tuple[int, int]:
    """How much of the room comes from a share that counts as freed."""
    total = 0
    extra_total = 0
    node = share.first
    while node < share.first + share.count:
        block = machine.blocks[node]
        memory = share.memory_cores * core_memory
        basic, extra = _room_beside(machine, block, share.held_cores, memory, share.gpus)
        nodes = count_outside(machine.kept_room.barred, node, node + block.count)
        total += nodes * (block.room - basic)
        extra_total += nodes * (block.extra_room - extra)
        node += block.count
    return total, extra_total


@inlined
def takes_as_much_room(machine: Machine, shape: Shape, core_memory: int) -> bool:
    """Whether each core that a job gets is sure to cost the reservation one, on whichever nodes."""
    kept = machine.kept_room
    reserved = machine.shapes[kept.shape]
    both_spread = shape.nodes == 0 and reserved.nodes == 0 and not reserved.exclusive
    same_nodes = (reserved.plain or reserved.groups == shape.groups) and not kept.barred.used
    return both_spread and same_nodes and core_memory >= kept.core_memory


@kernel
def _recount_all(machine: Machine, forget_freed: bool) -> None:
    machine.kept_room.room = 0
    machine.kept_room.extra_room = 0
    node = 0
    while node < len(machine.blocks):
        block = machine.blocks[node]
        block.room = 0
        block.extra_room = 0
        if forget_freed:
            block.freed_cores = 0
            block.freed_memory = 0
            block.freed_gpus = 0
        _recount(machine, block)
        node += block.count
