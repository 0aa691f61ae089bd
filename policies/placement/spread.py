"""Place jobs on the least loaded nodes, as Slurm's CR_LLN does."""

from collections.abc import Iterable

from batchcast.sim import Cluster, Job
from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import Allocation, State, place_with
from batchcast.sim.kernels.nodes import begin_naming, may_use, name_range, power_and_weight_key, select_again


class Spread:
    """Take the nodes with the most free cores first. Those that are off still come last."""

    def setup(self, cluster: Cluster) -> None:
        """Lay out the compiled rule."""
        blocks = _Blocks()
        blocks.resize(heap=sum(group.count for group in cluster.groups) + 1)
        self._named_nodes = place_with(cluster, Spread.place, _place, blocks)

    def place(self, job: Job, cluster: Cluster) -> Iterable[int] | None:
        """Every node with a free core, the emptiest first."""
        return self._named_nodes()


@struct
class _Blocks(Struct):
    heap: Array[Entry]


@kernel
def _place(state: State, blocks: _Blocks, allocation: Allocation) -> int:
    machine = state.machine
    shape = machine.shapes[allocation.lane]
    size = 0
    node = 0
    while node < len(machine.blocks):
        block = machine.blocks[node]
        if block.free_cores and may_use(machine, shape, block.group):
            key = power_and_weight_key(machine, block) - block.free_cores
            size = push(blocks.heap, size, float(key), node, block.count)
        node += block.count

    begin_naming(allocation)
    while size:
        first = blocks.heap[0].tie
        name_range(allocation, first, first + blocks.heap[0].item)
        size = pop(blocks.heap, size)
    return int(select_again(state, allocation))
