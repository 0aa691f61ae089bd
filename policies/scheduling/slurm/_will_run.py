"""When a job will fit on some nodes, if the running jobs end as expected: Slurm's "will run" test.

To save time Slurm doesn't test after every end. It frees jobs in batches, whose span doubles from 30 seconds,
so the start that it plans may be up to twice as far off as the true one. That lets more jobs backfill, and
is followed here.
"""

import math

import numpy as np

from batchcast.policies.scheduling.slurm._records import Gain, Release, Releases
from batchcast.policies.scheduling.slurm._releases import list_until
from batchcast.sim.compiled.intrinsics import count_bits
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array
from batchcast.sim.kernels import State
from batchcast.sim.kernels.nodes import NodeSet, Shape, contains, copy_set, room

_FIRST_BATCH_S = 30.0
_SIFTED_AT_ONCE = 48


@kernel
def fits_now(state: State, releases: Releases, shape: Shape, core_memory: int, barred: NodeSet) -> bool:
    """Whether the nodes that aren't barred have room for a job as they are."""
    list_until(state, releases, state.now, 0)
    lacking = shape.need
    extra_lacking = shape.extra_need
    for index in range(releases.free_count):
        release = releases.records[index]
        nodes = count_bits(release.bits & ~barred.words[release.first >> 6])
        if nodes:
            basic, extra = _room_of(state, release, shape, core_memory)
            lacking -= nodes * basic
            extra_lacking -= nodes * extra
            if lacking <= 0 and extra_lacking <= 0:
                return True
    return False


@kernel
def will_run(
    state: State, releases: Releases, shape: Shape, core_memory: int, barred: NodeSet, latest: float
) -> float:
    """When a job fits on the nodes that aren't barred, or infinity if it doesn't by `latest`."""
    list_until(state, releases, state.now, 0)
    _aim_at(state, releases, shape, core_memory, barred)
    enough = _enough_at(state, releases, shape, latest)
    if enough < 0 or _time_of(releases, enough) > latest:
        return math.inf
    batch_end = _time_of(releases, enough)
    if batch_end > state.now:
        first = _count_until(releases, state.now, 0, enough)
        while not _open_bits(releases, first):
            first += 1
        batch_end = _end_of_batch(_time_of(releases, first), batch_end)
    while _sift_more(state, releases, shape, batch_end):
        pass
    releases.counted = _count_until(releases, batch_end, enough + 1, releases.open_count)
    last = releases.counted - 1
    while not _open_bits(releases, last):
        last -= 1
    return _time_of(releases, last)


@inlined
def drop_barred(releases: Releases) -> None:
    """Rid the open gains of the nodes that were barred after they were sifted."""
    if releases.has_barred:
        releases.has_barred = False
        gains = releases.open_gains
        counted = _keep_open(releases, gains, 0, releases.counted, 0)
        releases.open_count = _keep_open(releases, gains, releases.counted, releases.open_count, counted)
        releases.counted = counted


@inlined
def _aim_at(state: State, releases: Releases, shape: Shape, core_memory: int, barred: NodeSet) -> None:
    """Keep what was worked out for the last job, as far as it holds for this one."""
    if not _has_same_room(state.machine.shapes[releases.shape], shape) or core_memory != releases.core_memory:
        releases.shape = shape.index
        releases.core_memory = core_memory
        releases.rated = 0
    if releases.rated == 0 or not contains(barred, releases.barred):
        releases.open_count = 0
        releases.sifted = 0
        releases.siftings += 1
    copy_set(releases.barred, barred)
    releases.has_barred = releases.open_count > 0


@inlined
def _has_same_room(one: Shape, other: Shape) -> bool:
    """Any node has the same room for all jobs that may spread, however wide."""
    both_spread = one.nodes == 0 and other.nodes == 0 and one.exclusive == other.exclusive
    return both_spread or one.index == other.index


@kernel
def _sift_more(state: State, releases: Releases, shape: Shape, time: float) -> bool:
    """Add the next few releases to the open gains, unless they have all up to a time. Say whether it did."""
    list_until(state, releases, time, releases.sifted + _SIFTED_AT_ONCE)
    if releases.sifted == releases.count or releases.records[releases.sifted].time > time:
        return False
    end = min(releases.sifted + _SIFTED_AT_ONCE, releases.count)
    for index in range(releases.rated, end):
        _rate(state, releases, shape, index)
    releases.rated = max(releases.rated, end)
    releases.open_count = _keep_open(releases, releases.gains, releases.sifted, end, releases.open_count)
    releases.sifted = end
    return True


@inlined
def _rate(state: State, releases: Releases, shape: Shape, index: int) -> None:
    release = releases.records[index]
    basic, extra = _room_of(state, release, shape, releases.core_memory)
    release.room = basic
    release.extra_room = extra
    before = releases.records[max(release.previous, 0)]
    follows = release.previous >= 0  # a branch here would often be mispredicted
    gain = releases.gains[index]
    gain.bits = release.bits
    gain.word = release.first >> 6
    gain.release = index
    gain.room = basic - follows * before.room
    gain.extra_room = extra - follows * before.extra_room
    gain.cores = release.cores - follows * before.cores
    gain.weight = release.weight


@inlined
def _room_of(state: State, release: Release, shape: Shape, core_memory: int) -> tuple[int, int]:
    group = state.machine.groups[release.group]
    return room(shape, core_memory, group, release.cores, release.memory, release.gpus)


@inlined
def _keep_open(releases: Releases, gains: Array[Gain], first: int, end: int, kept: int) -> int:
    """Copy some gains, without their barred nodes, to the open gains from `kept` on. Return the new count."""
    for index in range(first, end):
        bits = gains[index].bits & ~releases.barred.words[gains[index].word]
        releases.open_gains[kept] = gains[index]
        releases.open_gains[kept].bits = bits
        kept += bits != 0  # a branch here would often be mispredicted
    return kept


@inlined
def _open_bits(releases: Releases, index: int) -> np.uint64:
    """The nodes of an open gain that are still not barred. There may be none."""
    gain = releases.open_gains[index]
    return gain.bits & ~releases.barred.words[gain.word]


@inlined
def _enough_at(state: State, releases: Releases, shape: Shape, latest: float) -> int:
    """The open gain with which the job has all the room that it needs. After `latest`, it may be -1."""
    open_gains = releases.open_gains
    lacking = shape.need
    extra_lacking = shape.extra_need
    first = 0
    while True:
        for index in range(first, releases.open_count):
            nodes = count_bits(_open_bits(releases, index))
            lacking -= nodes * open_gains[index].room
            extra_lacking -= nodes * open_gains[index].extra_room
            if lacking <= 0 and extra_lacking <= 0:
                return index
        first = releases.open_count
        if not _sift_more(state, releases, shape, latest):
            return -1


@inlined
def _time_of(releases: Releases, index: int) -> float:
    return releases.records[releases.open_gains[index].release].time


@inlined
def _count_until(releases: Releases, time: float, least: int, most: int) -> int:
    """How many of the open gains come by a time, given these bounds."""
    length = most - least
    while length > 0:
        half = length >> 1
        least += (_time_of(releases, least + half) <= time) * (length - half)  # quicker than a branch
        length = half
    return least


@inlined
def _end_of_batch(first_end: float, time: float) -> float:
    base = (first_end // _FIRST_BATCH_S + 1) * _FIRST_BATCH_S
    span = _FIRST_BATCH_S
    while base + span < time:
        span *= 2
    return base + span
