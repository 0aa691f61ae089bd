"""Place each job on nodes with consecutive numbers, as Slurm's --contiguous does."""

from collections.abc import Iterable

from batchcast.sim import Cluster, Job
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.kernels import Allocation, State, engine_of, place_with
from batchcast.sim.kernels.nodes import (
    DOWN,
    NodeSet,
    Shape,
    bar_closed,
    begin_naming,
    clear,
    may_use,
    name_range,
    new_node_set,
    next_inside,
    note_fits_at,
    room_if_empty,
    room_now,
    select_again,
)
from batchcast.sim.kernels.planning import end_of_first, holder_at


class Contiguous:
    """Take the first nodes with consecutive numbers that hold the job, or wait for some.

    A job that the open nodes couldn't hold in that way even if they were empty takes any nodes.
    """

    def setup(self, cluster: Cluster) -> None:
        """Lay out the compiled rule."""
        machine = engine_of(cluster).state.machine
        search = _Search(closed=new_node_set(machine))
        nodes = len(machine.blocks)
        search.resize(rooms=nodes, extra_rooms=nodes, last_holders=nodes)
        self._named_nodes = place_with(cluster, Contiguous.place, _place, search)

    def place(self, job: Job, cluster: Cluster) -> Iterable[int] | None:
        """Consecutive nodes for the job, or None."""
        return self._named_nodes()


@struct
class _Search(Struct):
    rooms: Array[Int32]  # by node: what it gives towards the shape's `need`,
    extra_rooms: Array[Int32]  # and towards its `extra_need`
    last_holders: Array[int]  # by node: how many jobs are expected to have ended when it is empty
    closed: NodeSet


@kernel
def _place(state: State, search: _Search, allocation: Allocation) -> int:
    job = state.queue.jobs[allocation.job]
    shape = state.machine.shapes[allocation.lane]
    _measure(state, search, shape, job.core_memory, allocation.terms.barred, -1)
    first, end = _next_stretch(search, shape, 0)
    while first >= 0:
        # A reservation may keep the job off one of them, which would leave a gap.
        if _select_among(state, allocation, first, end) and _nodes_taken(allocation) == end - first:
            return 1
        first, end = _next_stretch(search, shape, end)

    clear(search.closed)
    bar_closed(state.machine, shape, state.now, state.now + job.estimate, search.closed)
    _measure(state, search, shape, job.core_memory, search.closed, state.running.count)
    if _next_stretch(search, shape, 0)[0] < 0:
        return int(_select_among(state, allocation, 0, len(search.rooms)))
    if allocation.terms.asks_when:
        note_fits_at(allocation, _free_at(state, search, shape, job.core_memory))
    return 0


@kernel
def _select_among(state: State, allocation: Allocation, first: int, end: int) -> bool:
    begin_naming(allocation)
    name_range(allocation, first, end)
    return select_again(state, allocation)


@inlined
def _free_at(state: State, search: _Search, shape: Shape, core_memory: int) -> float:
    """When consecutive nodes are expected to be free, so that other jobs can backfill until then."""
    running = state.running
    for node in range(len(search.last_holders)):
        search.last_holders[node] = 0
    for position in range(running.count):
        index = holder_at(state, position).first_share
        while index >= 0:
            share = running.shares[index]
            for node in range(share.first, share.first + share.count):
                search.last_holders[node] = position + 1
            index = share.next
    too_few = -1
    enough = running.count
    while enough - too_few > 1:
        ended = (too_few + enough) // 2
        _measure(state, search, shape, core_memory, search.closed, ended)
        if _next_stretch(search, shape, 0)[0] < 0:
            too_few = ended
        else:
            enough = ended
    return end_of_first(state, enough)


@kernel
def _measure(
    state: State, search: _Search, shape: Shape, core_memory: int, barred: NodeSet, ended: int
) -> None:
    """Note each node's room. A node counts as empty if its jobs are among the first `ended` to end."""
    machine = state.machine
    first = 0
    while first < len(machine.blocks):
        block = machine.blocks[first]
        if not may_use(machine, shape, block.group) or block.power == DOWN:
            basic, extra = 0, 0
        elif ended == state.running.count or search.last_holders[first] <= ended:
            basic, extra = room_if_empty(shape, core_memory, machine.groups[block.group])
        else:
            basic, extra = room_now(machine, shape, core_memory, block)
        for node in range(first, first + block.count):
            search.rooms[node] = basic
            search.extra_rooms[node] = extra
        first += block.count
    nodes = len(search.rooms)
    node = next_inside(barred, 0, nodes)
    while node < nodes:
        search.rooms[node] = 0
        node = next_inside(barred, node + 1, nodes)


@kernel
def _next_stretch(search: _Search, shape: Shape, first: int) -> tuple[int, int]:
    """From this node on, the first consecutive ones that hold the job and are all needed, or -1 for both."""
    total = 0
    extra_total = 0
    for node in range(first, len(search.rooms)):
        if search.rooms[node] == 0:
            first = node + 1
            total = 0
            extra_total = 0
            continue
        total += search.rooms[node]
        extra_total += search.extra_rooms[node]
        while total - search.rooms[first] >= shape.need:
            total -= search.rooms[first]
            extra_total -= search.extra_rooms[first]
            first += 1
        if total >= shape.need and extra_total >= shape.extra_need:
            return first, node + 1
    return -1, -1


@inlined
def _nodes_taken(allocation: Allocation) -> int:
    nodes = 0
    for index in range(allocation.count):
        nodes += allocation.shares[index].count
    return nodes
