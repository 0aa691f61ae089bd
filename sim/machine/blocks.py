"""Split and join blocks of nodes, and keep the indexes and meters in step with each change to one.

Whoever changes a block calls `_refile`. Blocks are split when part of one is singled out, and joined again
when a job takes idle neighbours together.
"""

from batchcast.sim.compiled.bitset import following, toggle
from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import at_or_before, flip
from batchcast.sim.machine.records import (
    ASLEEP,
    BOOTING,
    BUSY,
    COMING_IDLE,
    COMING_IN_USE,
    DOWN,
    FAILED,
    FALLING_ASLEEP,
    IDLING,
    LINES,
    OFF,
    ON,
    ON_IDLE,
    ON_IN_USE,
    SHUTTING_DOWN,
    STARTING,
    STOPPING,
    TIERS,
    WAKING,
    Block,
    Group,
    Machine,
)


@inlined
def block_of(machine: Machine, node: int) -> Block:
    """The block that a node is in."""
    return machine.blocks[at_or_before(machine.block_starts, node)]


@inlined
def block_at(machine: Machine, key: int) -> Block:
    """The block that has this key in the order of placement."""
    return machine.blocks[key & ((1 << machine.node_bits) - 1)]


@inlined
def next_free(machine: Machine, key: int) -> int:
    """The first key from this one on of a block with free cores, or -1."""
    return following(machine.free_blocks, machine.free_levels, key)


@inlined
def _block_from(machine: Machine, node: int, end: int) -> Block:
    """A block that starts at this node and stops by `end`, split off if there was none."""
    block = block_of(machine, node)
    if block.first < node:
        _split(machine, block, node - block.first)
        block = machine.blocks[node]
    if node + block.count > end:
        _split(machine, block, end - node)
    return block


@kernel
def _split(machine: Machine, block: Block, count: int) -> None:
    """Cut a block down to its first so many nodes. The others become a block of their own."""
    machine.blocks[block.first + count] = block
    rest = machine.blocks[block.first + count]
    rest.first += count
    rest.count -= count
    block.count = count
    flip(machine.block_starts, rest.first)
    call(machine.on_split, machine, block.first, rest.first)
    if rest.key >= 0:
        rest.key += count
        _offer(machine, rest)
    if rest.line >= 0 and rest.backwards:
        _link(machine, rest.line, block.previous, rest.first)
        _link(machine, rest.line, rest.first, block.first)
    elif rest.line >= 0:
        _link(machine, rest.line, rest.first, block.next)
        _link(machine, rest.line, block.first, rest.first)


@inlined
def _join_idle(machine: Machine, block: Block, end: int) -> None:
    """Join the like blocks up to `end` to one that is idle or asleep. A job is about to take them all."""
    while block.first + block.count < end and (block.tier == ON_IDLE or block.tier == ASLEEP):
        other = machine.blocks[block.first + block.count]
        if other.tier != block.tier or other.sleeps != block.sleeps:
            return
        if other.first + other.count > end:
            _split(machine, other, end - other.first)
        toggle(machine.free_blocks, machine.free_levels, other.key)
        if other.line >= 0:
            _link(machine, other.line, other.previous, other.next)
        flip(machine.block_starts, other.first)
        block.count += other.count


@kernel
def _refile(machine: Machine, block: Block) -> None:
    """Bring the census, the lines, the order of placement and the meters up to date with a block."""
    tier, line = _classify(block)
    census = block.group * TIERS
    machine.census[census + block.tier] -= block.count
    machine.census[census + tier] += block.count
    block.tier = tier
    if line != block.line:
        _change_line(machine, block, line)

    if block.key >= 0:
        toggle(machine.free_blocks, machine.free_levels, block.key)
    block.key = -1
    if block.free_cores:
        block.key = _placement_key(machine, block.group, tier, block.free_cores) + block.first
        _offer(machine, block)
    _meter(machine, block)
    call(machine.on_refile, machine, block.first)


@inlined
def _offer(machine: Machine, block: Block) -> None:
    """Let placement find a block by its key."""
    toggle(machine.free_blocks, machine.free_levels, block.key)
    machine.word_memory[block.key >> 6] = max(machine.word_memory[block.key >> 6], block.free_memory)


@inlined
def _placement_key(machine: Machine, group: int, tier: int, free_cores: int) -> int:
    """Where such nodes begin in the order of placement. A block's key is this plus its first node."""
    return machine.first_keys[group * TIERS + tier] + (free_cores << machine.node_bits)


@inlined
def power_and_weight_key(machine: Machine, block: Block) -> int:
    """A block's rank in that order, with idle nodes and those in use together. Ranks are many cores apart."""
    tier = block.tier
    if tier in (ON_IN_USE, COMING_IN_USE):
        tier += 1
    return _placement_key(machine, block.group, tier, 0)


@inlined
def _meter(machine: Machine, block: Block) -> None:
    group = machine.groups[block.group]
    old = machine.meters[block.meter]
    old.nodes -= block.count
    old.nanowatts -= block.count * block.nanowatts
    if block.running_cores:
        block.meter = BUSY
        block.nanowatts = running_nanowatts(machine, group, block.running_cores, block.running_gpus)
    else:
        block.meter = block.power
        block.nanowatts = 0 if group.absent else machine.levels[group.first_level + block.power]
    new = machine.meters[block.meter]
    new.nodes += block.count
    new.nanowatts += block.count * block.nanowatts


@inlined
def running_nanowatts(machine: Machine, group: Group, cores: int, gpus: int) -> int:
    """What a node that is on draws with so many cores and GPUs running."""
    level = DOWN + cores if cores else ON
    return machine.levels[group.first_level + level] + gpus * group.busy_gpu_nanowatts


@inlined
def _classify(block: Block) -> tuple[int, int]:
    """A block's tier, and the line that it belongs in."""
    lines = block.group * LINES
    if block.power == ON:
        if block.attempts:
            return ON_IN_USE, -1
        if block.sleeps:
            return ON_IDLE, lines + IDLING
        return ON_IDLE, -1
    coming = COMING_IN_USE if block.attempts else COMING_IDLE
    if block.power == BOOTING:
        return coming, lines + STARTING
    if block.power == SHUTTING_DOWN and block.wanted:
        return coming, lines + STOPPING
    if block.power == SHUTTING_DOWN:
        return FALLING_ASLEEP, lines + STOPPING
    if block.wanted:
        return coming, lines + WAKING
    if block.power == OFF:
        return ASLEEP, -1
    return FAILED, -1


@kernel
def _change_line(machine: Machine, block: Block, line: int) -> None:
    if block.line >= 0:
        _link(machine, block.line, block.previous, block.next)
    block.line = line
    if line < 0:
        return
    before = machine.lines[line].last
    after = -1
    while before >= 0 and machine.blocks[before].due > block.due:
        after = before
        before = machine.blocks[before].previous
    _link(machine, line, before, block.first)
    _link(machine, line, block.first, after)


@inlined
def _link(machine: Machine, line: int, before: int, after: int) -> None:
    if before >= 0:
        machine.blocks[before].next = after
    else:
        machine.lines[line].first = after
    if after >= 0:
        machine.blocks[after].previous = before
    else:
        machine.lines[line].last = before
