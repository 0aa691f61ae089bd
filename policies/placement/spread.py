"""Place jobs on the least loaded nodes, as Slurm's CR_LLN does."""

from collections.abc import Iterable

from batchcast.sim import Cluster, Job
from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import Allocation, State, engine_of, place_with
from batchcast.sim.kernels.nodes import (
    begin_naming,
    block_at,
    may_use,
    name_range,
    next_free,
    power_and_weight_key,
    room_now,
    select_again,
)


class Spread:
    """Take the nodes with the most free cores first. Those that are off still come last."""

    def setup(self, cluster: Cluster) -> None:
        """Lay out the compiled rule."""
        blocks = self._blocks = _Blocks(names_all=len(engine_of(cluster).state.rules.hooks) > 1)
        blocks.resize(heap=sum(group.count for group in cluster.groups) + 1)
        self._named_nodes = place_with(cluster, Spread.place, _place, blocks)

    def place(self, job: Job, cluster: Cluster) -> Iterable[int] | None:
        """Every node with a free core, the emptiest first."""
        self._blocks.names_all = True  # for good: a subclass calls this, and may rule nodes out
        return self._named_nodes()


@struct
class _Blocks(Struct):
    heap: Array[Entry]
    names_all: bool  # a later rule or a caller in Python may rule some of the nodes out


@kernel
def _place(state: State, blocks: _Blocks, allocation: Allocation) -> int:
    machine = state.machine
    if not blocks.names_all and _select(state, blocks, allocation, machine.shapes[allocation.lane].need):
        return 1
    return int(_select(state, blocks, allocation, machine.total_cores + 1))


@kernel
def _select(state: State, blocks: _Blocks, allocation: Allocation, wanted: int) -> bool:
    """Select among the emptiest nodes, as many as have this much room together."""
    machine = state.machine
    shape = machine.shapes[allocation.lane]
    size = 0
    key = next_free(machine, 0)
    while key >= 0:
        block = block_at(machine, key)
        if may_use(machine, shape, block.group):
            rank = power_and_weight_key(machine, block) - block.free_cores
            size = push(blocks.heap, size, float(rank), block.first, 0)
        key = next_free(machine, key + 1)

    begin_naming(allocation)
    while size and wanted > 0:
        block = machine.blocks[blocks.heap[0].tie]
        each, _ = room_now(machine, shape, state.queue.jobs[allocation.job].core_memory, block)
        count = min(block.count, wanted)
        name_range(allocation, block.first, block.first + count)
        wanted -= count * each
        size = pop(blocks.heap, size)
    return select_again(state, allocation)
