"""List what is free on the nodes now, and what the running jobs will free, in order of expected end."""

from batchcast.policies.scheduling.slurm._records import Release, Releases
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import Job, State
from batchcast.sim.kernels.nodes import Block, add_range, block_at, clear, next_free
from batchcast.sim.kernels.planning import holder_at

_ASLEEP_WEIGHT = 2**40  # above that of any group: nodes that are on come first, and then those that boot


@kernel
def list_until(state: State, releases: Releases, time: float) -> None:
    """Lengthen the list up to a time."""
    if releases.count < 0:
        _list_free_nodes(state, releases)
    running = state.running
    while releases.holders < running.count and running.holders[releases.holders].expected_end <= time:
        _list_end(state, releases, holder_at(state, releases.holders))
        releases.holders += 1


@inlined
def _list_free_nodes(state: State, releases: Releases) -> None:
    machine = state.machine
    releases.count = 0
    releases.holders = 0
    clear(releases.free_now)
    key = next_free(machine, 0)
    while key >= 0:
        block = block_at(machine, key)
        node = block.first
        add_range(releases.free_now, node, node + block.count)
        while node < block.first + block.count:
            node += _add_release(releases, block, node, state.now).count
        key = next_free(machine, key + 1)


@inlined
def _list_end(state: State, releases: Releases, job: Job) -> None:
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        node = share.first
        block = state.machine.blocks[node]
        while node < share.first + share.count:
            if node == block.first + block.count:
                block = state.machine.blocks[node]
            release = _add_release(releases, block, node, job.expected_end)
            release.cores += share.held_cores
            release.memory += share.memory_cores * job.core_memory
            release.gpus += share.gpus
            node += release.count
        index = share.next


@inlined
def _add_release(releases: Releases, block: Block, node: int, time: float) -> Release:
    """A further record for a block's nodes from `node` to the end of its word, with what is free so far."""
    release = releases.records[releases.count]
    previous = releases.latest[node]
    # `latest` is never cleared, so it may point to a record of an earlier pass.
    if previous < releases.count and releases.records[previous].first == node:
        releases.records[releases.count] = releases.records[previous]
        release.previous = previous
    else:
        release.first = node
        release.count = min(block.first + block.count, (node | 63) + 1) - node
        release.group = block.group
        release.weight = releases.weights[block.group] + (block.tier >> 1) * _ASLEEP_WEIGHT
        release.cores = block.free_cores
        release.memory = block.free_memory
        release.gpus = block.free_gpus
        release.previous = -1
    release.time = time
    releases.latest[node] = releases.count
    releases.count += 1
    return release
