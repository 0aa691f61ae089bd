"""Choose the nodes to book for a job, as select/cons_tres does without a topology.

The nodes with room are cut into runs of neighbours. The lowest weight goes first. Within it, the job takes
the smallest run that holds all that it still needs, or else the largest run, and looks again. Whether a node
is idle now plays no part.
"""

import numpy as np

from batchcast.policies.scheduling.slurm._records import Choice, Gain, Release, Releases, Run
from batchcast.policies.scheduling.slurm._releases import counted_release
from batchcast.policies.scheduling.slurm._will_run import drop_barred
from batchcast.sim.compiled.intrinsics import count_bits, lowest_bit, move
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.masks import at_or_before, flip, next_number
from batchcast.sim.kernels.nodes import (
    Shape,
    add_bits,
    add_range,
    clear,
    contains,
    next_outside,
    overlap,
    remove_range,
)

_TAKEN = 2**63 - 1  # as a rank
_NONE = np.uint64(0)
_ONE = np.uint64(1)


@inlined
def choose_nodes(choice: Choice, releases: Releases, shape: Shape) -> None:
    """Fill `choice.nodes` from the nodes that `will_run` has just found."""
    runs_hold = not shape.extra_need and _runs_hold(choice, releases)
    clear(choice.nodes)
    if shape.extra_need:
        _list_runs(choice, releases, True)
        _choose(choice, releases, shape.extra_need, True)
    if not runs_hold:
        _list_runs(choice, releases, False)
    _choose(choice, releases, shape.need - shape.extra_need, False)


@inlined
def _runs_hold(choice: Choice, releases: Releases) -> bool:
    """Whether the runs that the last job left are just those that this one would find."""
    if choice.sifting != releases.siftings or choice.counted != releases.counted:
        return False
    return contains(releases.barred, choice.nodes) and not overlap(releases.barred, choice.offered)


@kernel
def _list_runs(choice: Choice, releases: Releases, extra: bool) -> None:
    drop_barred(releases)
    choice.sifting = releases.siftings
    choice.counted = releases.counted
    _offer(choice, releases, extra)
    _cut_into_runs(choice, releases)
    _add_up_runs(choice, releases, extra)


@kernel
def _choose(choice: Choice, releases: Releases, need: int, extra: bool) -> None:
    _rank_runs(choice)
    while need > 0 and choice.run_count and choice.ranks[1] != _TAKEN:
        number = choice.ranks[1] & ((1 << choice.run_bits) - 1)
        if choice.runs[number].room >= need:
            _take_part(choice, releases, _smallest_sufficient(choice, number, need), need, extra)
            return
        first, end = _nodes_of(choice, choice.runs[number])
        _take(choice, first, end)
        need -= choice.runs[number].room
        _withdraw(choice, number)


@inlined
def _offer(choice: Choice, releases: Releases, extra: bool) -> None:
    """Find the nodes that have room, and are not chosen yet."""
    clear(choice.offered)
    for index in range(releases.counted):
        gain = releases.open_gains[index]
        room = gain.extra_room if extra else gain.room
        add_bits(choice.offered, gain.word, gain.bits if room else _NONE)
    for word in range(len(choice.offered.words)):
        choice.offered.words[word] &= ~choice.nodes.words[word]


@inlined
def _cut_into_runs(choice: Choice, releases: Releases) -> None:
    count = 0
    carry = _NONE
    for word in range(len(choice.run_starts)):
        offered = choice.offered.words[word]
        continued = ((offered << _ONE) | carry) & ~releases.weight_steps.words[word]
        choice.run_starts[word] = offered & ~continued
        choice.runs_before[word] = count
        count += count_bits(offered & ~continued)
        carry = offered >> np.uint64(63)
    choice.run_count = count
    for number in range(count):
        choice.runs[number].room = 0
        choice.runs[number].cores = 0


@inlined
def _add_up_runs(choice: Choice, releases: Releases, extra: bool) -> None:
    """Give each run its gains. Barred nodes may have cut a gain's nodes into several."""
    for index in range(releases.counted):
        gain = releases.open_gains[index]
        bits = gain.bits & choice.offered.words[gain.word]
        while bits:
            all_but_first = bits & (bits - _ONE)
            later_starts = all_but_first & choice.run_starts[gain.word]
            before_next_start = ~later_starts & (later_starts - _ONE) if later_starts else bits
            piece = bits & before_next_start
            _add_to_run(choice, gain, piece, extra)
            bits ^= piece


@inlined
def _add_to_run(choice: Choice, gain: Gain, bits: np.uint64, extra: bool) -> None:
    up_to_first = bits ^ (bits - _ONE)
    starts_so_far = choice.run_starts[gain.word] & up_to_first
    run = choice.runs[choice.runs_before[gain.word] + count_bits(starts_so_far) - 1]
    run.room += count_bits(bits) * (gain.extra_room if extra else gain.room)
    run.cores += count_bits(bits) * gain.cores
    run.weight = gain.weight
    run.node = (gain.word << 6) + lowest_bit(bits)


@inlined
def _rank_runs(choice: Choice) -> None:
    """By weight, then with the most cores first, and then in order.

    The runs meet in a tournament, which unlike a heap is built without a branch. The second half of `ranks`
    has theirs, and each position before that has the lesser of the two at twice its own. The best is at 1.
    """
    ranks = choice.ranks
    count = choice.run_count
    for number in range(count):
        run = choice.runs[number]
        rank = (((run.weight << choice.core_bits) - run.cores) << choice.run_bits) + number
        ranks[count + number] = rank if run.room else _TAKEN
    for position in range(count - 1, 0, -1):
        ranks[position] = min(ranks[2 * position], ranks[2 * position + 1])


@inlined
def _withdraw(choice: Choice, number: int) -> None:
    """Take a run out of the choice."""
    choice.runs[number].room = 0
    position = choice.run_count + number
    rank = _TAKEN
    while position > 1:
        choice.ranks[position] = rank
        rank = min(rank, choice.ranks[position ^ 1])
        position >>= 1
    choice.ranks[1] = rank


@inlined
def _smallest_sufficient(choice: Choice, largest: int, need: int) -> int:
    weight = choice.runs[largest].weight
    least = _TAKEN
    for number in range(choice.run_count):
        run = choice.runs[number]
        suffices = (run.weight == weight) & (run.room >= need)
        least = min(least, (run.cores << choice.run_bits) + number if suffices else _TAKEN)
    return least & ((1 << choice.run_bits) - 1)


@inlined
def _nodes_of(choice: Choice, run: Run) -> tuple[int, int]:
    """A run's first node, and the one after its last."""
    end = next_outside(choice.offered, run.node, 64 * len(choice.run_starts))
    return at_or_before(choice.run_starts, run.node), next_number(choice.run_starts, True, run.node + 1, end)


@inlined
def _take_part(choice: Choice, releases: Releases, number: int, need: int, extra: bool) -> None:
    """Take a run's fullest node that is enough alone, or else its nodes in order."""
    first, end = _nodes_of(choice, choice.runs[number])
    if need <= choice.most_cores:
        fullest, room_before, cores_before = _fullest_sufficient(releases, first, end, need, extra)
        if fullest > first:
            _split(choice, number, first, room_before, cores_before)
            number += 1
            first = fullest
    run = choice.runs[number]
    node = first
    while need > 0:
        release = counted_release(releases, node)
        room = _room_on(release, extra)
        count = min(min(release.first + release.count, end) - node, (need + room - 1) // room)
        need -= count * room
        run.room -= count * room
        run.cores -= count * release.cores
        node += count
    _take(choice, first, node)
    if node < end:
        run.node = node
        flip(choice.run_starts, node)


@inlined
def _fullest_sufficient(
    releases: Releases, node: int, end: int, need: int, extra: bool
) -> tuple[int, int, int]:
    """The fullest of some nodes that is enough alone, or -1. With it, the room and cores of those before."""
    found = (-1, 0, 0)
    fewest_cores = _TAKEN
    room = 0
    cores = 0
    while node < end:
        release = counted_release(releases, node)
        if _room_on(release, extra) >= need and release.cores < fewest_cores:
            found = (node, room, cores)
            fewest_cores = release.cores
        count = release.first + release.count - node
        room += count * _room_on(release, extra)
        cores += count * release.cores
        node += count
    return found


@inlined
def _split(choice: Choice, number: int, first: int, room: int, cores: int) -> None:
    """Make a run's first nodes, which have this room and these cores, a run of their own."""
    move(choice.runs, number + 1, number, choice.run_count - number)
    choice.run_count += 1
    choice.runs[number].node = first
    choice.runs[number].room = room
    choice.runs[number].cores = cores
    choice.runs[number + 1].room -= room
    choice.runs[number + 1].cores -= cores


@inlined
def _take(choice: Choice, first: int, end: int) -> None:
    add_range(choice.nodes, first, end)
    remove_range(choice.offered, first, end)


@inlined
def _room_on(release: Release, extra: bool) -> int:
    return release.extra_room if extra else release.room
