"""Choose the nodes to book for a job, as select/cons_tres does without a topology.

The nodes with room are cut into runs of neighbours. The lowest weight goes first. Within it, the job takes
the smallest run that holds all that it still needs, or else the largest run, and looks again. Whether a node
is idle now plays no part.
"""

from batchcast.policies.scheduling.slurm._records import Releases, Run
from batchcast.sim.compiled.heap import pair, pop, push
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels.nodes import NodeSet, Shape, add_range, add_set, clear, next_inside, next_outside


@kernel
def choose_nodes(releases: Releases, shape: Shape, barred: NodeSet) -> None:
    """Fill `releases.chosen` from the nodes that `will_run` has just found, and add them to `barred`."""
    clear(releases.chosen)
    clear(releases.offered)
    for index in range(releases.counted):
        number = releases.open_gains[index].release
        first = releases.records[number].first
        releases.offers[first] = number
        add_range(releases.offered, first, first + 1)
    if shape.extra_need:
        _choose(releases, shape.extra_need, True, barred)
    _choose(releases, shape.need - shape.extra_need, False, barred)


@kernel
def _choose(releases: Releases, need: int, extra: bool, barred: NodeSet) -> None:
    heap = releases.best_runs
    size = 0
    for index in range(_list_runs(releases, extra, barred)):
        run = releases.runs[index]
        size = push(heap, size, run.weight, pair(-run.cores, index), index)
    while need > 0 and size:
        run = releases.runs[heap[0].item]
        if run.room >= need:
            run = _smallest_sufficient(releases, size, run, need)
        size = pop(heap, size)
        need = _take(releases, run, need)
    add_set(barred, releases.chosen)


@inlined
def _list_runs(releases: Releases, extra: bool, barred: NodeSet) -> int:
    """Cut the offered nodes into stretches and runs, and return the number of runs."""
    nodes = len(releases.offers)
    runs = 0
    stretches = 0
    previous_end = -1
    first = next_inside(releases.offered, 0, nodes)
    while first < nodes:
        release = releases.records[releases.offers[first]]
        weight = release.weight
        room = release.extra_room if extra else release.room
        end = first + release.count
        node = next_outside(barred, first, end) if room else end
        while node < end:
            stretch = releases.stretches[stretches]
            stretch.first = node
            stretch.count = next_inside(barred, node, end) - node
            stretch.room = room
            stretch.cores = release.cores
            if node != previous_end or releases.runs[runs - 1].weight != weight:
                _begin_run(releases.runs[runs], stretches, weight)
                runs += 1
            stretches += 1
            run = releases.runs[runs - 1]
            run.last_stretch = stretches
            run.room += room * stretch.count
            run.cores += stretch.cores * stretch.count
            previous_end = node + stretch.count
            node = next_outside(barred, previous_end, end)
        first = next_inside(releases.offered, end, nodes)
    return runs


@inlined
def _begin_run(run: Run, first_stretch: int, weight: int) -> None:
    run.first_stretch = first_stretch
    run.weight = weight
    run.room = 0
    run.cores = 0


@inlined
def _smallest_sufficient(releases: Releases, size: int, best: Run, need: int) -> Run:
    for position in range(size):
        run = releases.runs[releases.best_runs[position].item]
        is_smaller = (run.cores, run.first_stretch) < (best.cores, best.first_stretch)
        if run.weight == best.weight and run.room >= need and is_smaller:
            best = run
    return best


@inlined
def _take(releases: Releases, run: Run, need: int) -> int:
    """Take a run's fullest node that is enough alone, or else its nodes in order. Return what is lacking."""
    fullest = -1
    for index in range(run.first_stretch, run.last_stretch):
        stretch = releases.stretches[index]
        if stretch.room >= need and (fullest < 0 or stretch.cores < releases.stretches[fullest].cores):
            fullest = index
    index = max(fullest, run.first_stretch)
    while need > 0 and index < run.last_stretch:
        stretch = releases.stretches[index]
        count = min(stretch.count, (need + stretch.room - 1) // stretch.room)
        add_range(releases.chosen, stretch.first, stretch.first + count)
        need -= count * stretch.room
        index += 1
    return need
