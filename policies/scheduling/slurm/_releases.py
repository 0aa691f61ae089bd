"""List what is free on the nodes now, and what the running jobs will free, in order of expected end."""

from batchcast.policies.scheduling.slurm._records import Release, Releases
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import at_or_before, has
from batchcast.sim.kernels import Job, State
from batchcast.sim.kernels.nodes import (
    Block,
    Machine,
    NodeSet,
    add_bits,
    block_at,
    block_of,
    clear,
    copy_set,
    next_free,
    range_bits,
)
from batchcast.sim.kernels.planning import holder_at


@inlined
def list_until(state: State, releases: Releases, time: float, enough: int) -> None:
    """Lengthen the list up to a time, or until it has enough records. It always has what is free now."""
    if releases.count < 0:
        _list_free_nodes(state, releases)
    running = state.running
    while releases.count < enough and releases.holders < running.count:
        if running.holders[releases.holders].expected_end > time:
            break
        _list_end(state, releases, holder_at(state, releases.holders))
        releases.holders += 1


@inlined
def counted_release(releases: Releases, node: int) -> Release:
    """A node's latest release among those that `will_run` has counted. It must have one."""
    last = releases.open_gains[releases.counted - 1].release
    index = releases.latest[at_or_before(releases.firsts.words, node)]
    while index > last:
        index = releases.records[index].previous
    return releases.records[index]


@kernel
def _list_free_nodes(state: State, releases: Releases) -> None:
    machine = state.machine
    releases.count = 0
    releases.holders = 0
    releases.rated = 0
    clear(releases.listed)
    clear(releases.firsts)
    copy_set(releases.weight_steps, releases.group_steps)
    key = next_free(machine, 0)
    while key >= 0:
        block = block_at(machine, key)
        end = _end_of_like(machine, block)
        node = block.first
        while node < end:
            node += _add_first(state, releases, block, node, end, state.now).count
        key = next_free(machine, key + end - block.first)
    releases.free_count = releases.count
    copy_set(releases.free_now, releases.listed)


@inlined
def _end_of_like(machine: Machine, block: Block) -> int:
    """The node after a block, or after the idle blocks like it that follow. Those share their records."""
    end = block.first + block.count
    while block.attempts == 0 and end < len(machine.blocks):
        other = machine.blocks[end]
        if other.attempts or other.group != block.group or other.tier != block.tier:
            break
        end += other.count
    return end


@kernel
def _list_end(state: State, releases: Releases, job: Job) -> None:
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        node = share.first
        block = state.machine.blocks[node]
        while node < share.first + share.count:
            if node == block.first + block.count:
                block = state.machine.blocks[node]
            if has(releases.firsts.words, node):
                release = _add_further(releases, node, job.expected_end)
            else:
                release = _add_first(
                    state, releases, block, node, block.first + block.count, job.expected_end
                )
            release.cores += share.held_cores
            release.memory += share.memory_cores * job.core_memory
            release.gpus += share.gpus
            node += release.count
        index = share.next


@inlined
def _add_first(state: State, releases: Releases, block: Block, node: int, end: int, time: float) -> Release:
    """The first record for nodes like a block's, up to `end` or that of their word, with what is free now."""
    release = releases.records[releases.count]
    release.first = node
    release.count = min(end, (node | 63) + 1) - node
    release.bits = range_bits(node, release.count)
    release.group = block.group
    release.weight = releases.weights[block.group] + _sleep_of(block) * len(releases.weights)
    release.cores = block.free_cores
    release.memory = block.free_memory
    release.gpus = block.free_gpus
    release.previous = -1
    _add_node(releases.firsts, node)
    add_bits(releases.listed, node >> 6, release.bits)
    if _sleep_of(block):
        _note_step(state, releases, block.first)
        _note_step(state, releases, end)
    return _append(releases, release, time)


@inlined
def _add_further(releases: Releases, node: int, time: float) -> Release:
    """A further record for the nodes that begin with this one, with what is free so far."""
    releases.records[releases.count] = releases.records[releases.latest[node]]
    release = releases.records[releases.count]
    release.previous = releases.latest[node]
    return _append(releases, release, time)


@inlined
def _append(releases: Releases, release: Release, time: float) -> Release:
    release.time = time
    releases.latest[release.first] = releases.count
    releases.count += 1
    return release


@inlined
def _sleep_of(block: Block) -> int:
    """0 for nodes that are on, 1 for those that boot, and more for the rest. It counts before weight."""
    return block.tier >> 1


@kernel
def _note_step(state: State, releases: Releases, node: int) -> None:
    """Note it if the block that begins at a node is more or less asleep than the one before."""
    machine = state.machine
    is_inner = 0 < node < len(machine.blocks)
    if is_inner and _sleep_of(machine.blocks[node]) != _sleep_of(block_of(machine, node - 1)):
        _add_node(releases.weight_steps, node)


@inlined
def _add_node(nodes: NodeSet, node: int) -> None:
    add_bits(nodes, node >> 6, range_bits(node, 1))
