"""What it means for a job to fit: on a node, and on an empty cluster."""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.node_sets import NodeSet, count_outside
from batchcast.sim.machine.records import Block, Group, Machine, Shape


@inlined
def may_use(machine: Machine, shape: Shape, group: int) -> bool:
    """Whether a group is in the job's partition, and has its features and type of GPU."""
    return machine.allowed[shape.groups * len(machine.groups) + group]


@inlined
def room(shape: Shape, core_memory: int, group: Group, cores: int, memory: int, gpus: int) -> tuple[int, int]:
    """What a node with these free resources gives towards a shape's `need` and `extra_need`."""
    if shape.exclusive and cores < group.cores:
        return 0, 0
    if shape.nodes == 0:
        if cores * core_memory <= memory:
            return cores, 0
        return memory // core_memory, 0
    least_memory = shape.least_cores * core_memory
    if cores < shape.least_cores or gpus < shape.least_gpus or memory < least_memory:
        return 0, 0
    extra = (
        cores >= shape.least_cores + (shape.extra_cores > 0)
        and gpus >= shape.least_gpus + (shape.extra_gpus > 0)
        and memory >= least_memory + shape.extra_core_has_memory * core_memory
    )
    return 1, int(extra)


@inlined
def room_now(machine: Machine, shape: Shape, core_memory: int, block: Block) -> tuple[int, int]:
    """What each of a block's nodes gives as it is."""
    group = machine.groups[block.group]
    return room(shape, core_memory, group, block.free_cores, block.free_memory, block.free_gpus)


@inlined
def room_if_empty(shape: Shape, core_memory: int, group: Group) -> tuple[int, int]:
    """What each of a group's nodes gives when nothing runs on it."""
    return room(shape, core_memory, group, group.cores, group.memory, group.gpus)


@inlined
def could_fit(machine: Machine, shape: Shape, core_memory: int) -> bool:
    """Whether a job with this memory a core would fit if the cluster were empty."""
    return could_fit_beside(machine, shape, core_memory, machine.no_nodes)


@kernel
def could_fit_beside(machine: Machine, shape: Shape, core_memory: int, barred: NodeSet) -> bool:
    """The same, without some of the nodes."""
    total = 0
    extra_total = 0
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        if may_use(machine, shape, index) and not group.retired:
            nodes = count_outside(barred, group.first_node, group.first_node + group.count)
            basic, extra = room_if_empty(shape, core_memory, group)
            total += basic * nodes
            extra_total += extra * nodes
    return total >= shape.need and extra_total >= shape.extra_need


@kernel
def most_core_memory(machine: Machine, shape: Shape) -> int:
    """The most memory a core with which a job can be placed. Where nodes have no limit, a PiB in all."""
    low = 0
    high = min(2**50 // shape.memory_cores, 2**62 // (machine.most_cores + 1))
    if could_fit(machine, shape, high):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if could_fit(machine, shape, middle):
            low = middle
        else:
            high = middle
    return low
