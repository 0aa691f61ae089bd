"""Place each job on nodes with consecutive numbers, as Slurm's --contiguous does."""

from collections.abc import Iterable

from batchcast.sim import Cluster, Job
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import at_or_before
from batchcast.sim.compiled.struct import Struct, struct
from batchcast.sim.kernels import Allocation, State, engine_of, place_with
from batchcast.sim.kernels.nodes import (
    DOWN,
    Machine,
    NodeSet,
    Shape,
    add_bits,
    add_range,
    add_set,
    bar_closed,
    begin_naming,
    block_of,
    clear,
    copy_set,
    may_use,
    name_range,
    new_node_set,
    next_inside,
    next_outside,
    nodes_down,
    note_fits_at,
    remove_range,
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
        search = _Search(**{name: new_node_set(machine) for name in _Search.__annotations__})
        machine.on_refile.add(_note_if_full, machine, search)
        self._named_nodes = place_with(cluster, Contiguous.place, _place, search)

    def place(self, job: Job, cluster: Cluster) -> Iterable[int] | None:
        """Consecutive nodes for the job, or None."""
        return self._named_nodes()


@struct
class _Search(Struct):
    """The search for a stretch: consecutive nodes that hold a job and are all needed."""

    full: NodeSet  # nodes that are known to have no free core
    held: NodeSet  # these count as they are now, and the others as empty
    closed: NodeSet
    useless: NodeSet  # barred, or held and full: the search passes over them a word at a time


@kernel
def _note_if_full(machine: Machine, search: _Search, first: int) -> int:
    """A hook: keep up with a block that has changed."""
    block = machine.blocks[first]
    if block.free_cores:
        remove_range(search.full, first, first + block.count)
    else:
        add_range(search.full, first, first + block.count)
    return 0


@kernel
def _place(state: State, search: _Search, allocation: Allocation) -> int:
    machine = state.machine
    job = state.queue.jobs[allocation.job]
    shape = machine.shapes[allocation.lane]
    add_range(search.held, 0, len(machine.blocks))
    copy_set(search.useless, allocation.terms.barred)
    add_set(search.useless, search.full)
    first, end = _next_stretch(machine, search, shape, job.core_memory, 0)
    while first >= 0:
        # A reservation may keep the job off one of them, which would leave a gap.
        if _select_among(state, allocation, first, end) and _nodes_taken(allocation) == end - first:
            return 1
        first, end = _next_stretch(machine, search, shape, job.core_memory, end)

    clear(search.held)
    clear(search.closed)
    bar_closed(machine, shape, state.now, state.now + job.estimate, search.closed)
    copy_set(search.useless, search.closed)
    first, end = _next_stretch(machine, search, shape, job.core_memory, 0)
    if first < 0:
        return int(_select_among(state, allocation, 0, len(machine.blocks)))
    if allocation.terms.asks_when:
        note_fits_at(allocation, _free_at(state, search, shape, job.core_memory, first, end))
    return 0


@kernel
def _select_among(state: State, allocation: Allocation, first: int, end: int) -> bool:
    begin_naming(allocation)
    name_range(allocation, first, end)
    return select_again(state, allocation)


@inlined
def _free_at(state: State, search: _Search, shape: Shape, core_memory: int, first: int, end: int) -> float:
    """When consecutive nodes are expected to be free, so that other jobs can backfill until then.

    It is given the first stretch on empty nodes, and puts the jobs back, the last to end first, until none
    is left. Only a job on the stretch in hand calls for a new search.
    """
    for position in range(state.running.count - 1, -1, -1):
        on_stretch = False
        index = holder_at(state, position).first_share
        while index >= 0:
            share = state.running.shares[index]
            add_range(search.held, share.first, share.first + share.count)
            on_stretch |= share.first < end and share.first + share.count > first
            index = share.next
        if on_stretch:
            _find_useless(search)
            # With less room no stretch ends sooner, and none has more nodes than the need.
            first, end = _next_stretch(state.machine, search, shape, core_memory, max(end - shape.need, 0))
            if first < 0:
                return end_of_first(state, position + 1)
    return state.now


@inlined
def _find_useless(search: _Search) -> None:
    copy_set(search.useless, search.closed)
    for word in range(len(search.full.words)):
        add_bits(search.useless, word, search.held.words[word] & search.full.words[word])


@kernel
def _next_stretch(
    machine: Machine, search: _Search, shape: Shape, core_memory: int, node: int
) -> tuple[int, int]:
    """The first node and the end of the first stretch from this node on, or -1 for both."""
    nodes = len(machine.blocks)
    fewest = shape.nodes if shape.nodes else -(-shape.need // machine.most_cores)
    while True:
        node = next_outside(search.useless, node, nodes)
        if node + fewest > nodes:
            return -1, -1
        end = next_inside(search.useless, node, nodes)
        if end < node + fewest:
            node = at_or_before(search.useless.words, node + fewest - 1)
            continue
        first, stop = _stretch_within(machine, search, shape, core_memory, node, end)
        if first >= 0:
            return first, stop
        node = end


@inlined
def _stretch_within(
    machine: Machine, search: _Search, shape: Shape, core_memory: int, first: int, end: int
) -> tuple[int, int]:
    """The same among these nodes. It adds like nodes in front, and drops those that it can spare behind."""
    missing = shape.need
    extra_missing = shape.extra_need
    node = first
    while node < end:
        basic, extra, count = _like_rooms(machine, search, shape, core_memory, node, end)
        if basic == 0:
            first = node = node + count
            missing = shape.need
            extra_missing = shape.extra_need
            continue
        if count * basic > missing:
            count = max(-(-missing // basic), 1)
        missing -= count * basic
        extra_missing -= count * extra
        node += count
        while missing < 0:
            basic, extra, count = _like_rooms(machine, search, shape, core_memory, first, node)
            if basic > -missing:
                break
            count = min(count, -missing // basic)
            missing += count * basic
            extra_missing += count * extra
            first += count
        if missing <= 0 and extra_missing <= 0:
            return first, node
    return -1, -1


@inlined
def _like_rooms(
    machine: Machine, search: _Search, shape: Shape, core_memory: int, node: int, end: int
) -> tuple[int, int, int]:
    """What a node gives towards the shape's two needs, and how many from it on give the same."""
    block = block_of(machine, node)
    group = machine.groups[block.group]
    in_group = min(group.first_node + group.count, end) - node
    in_block = min(block.first + block.count, end) - node
    if not may_use(machine, shape, block.group):
        return 0, 0, in_group
    if block.power == DOWN:
        return 0, 0, in_block
    empty = next_inside(search.held, node, node + in_group) - node
    if empty == 0:
        basic, extra = room_now(machine, shape, core_memory, block)
        return basic, extra, in_block
    basic, extra = room_if_empty(shape, core_memory, group)
    return basic, extra, in_block if nodes_down(machine, block.group) else empty


@inlined
def _nodes_taken(allocation: Allocation) -> int:
    nodes = 0
    for index in range(allocation.count):
        nodes += allocation.shares[index].count
    return nodes
