"""When a job will fit on some nodes, if the running jobs end as expected: Slurm's "will run" test.

To save time Slurm doesn't test after every end. It frees jobs in batches, whose span doubles from 30 seconds,
so the start that it plans may be up to twice as far off as the true one. That lets more jobs backfill, and
is followed here.
"""

import math

from batchcast.policies.scheduling.slurm._records import Gain, Releases
from batchcast.policies.scheduling.slurm._releases import list_until
from batchcast.sim.compiled.intrinsics import count_bits
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array
from batchcast.sim.kernels import State
from batchcast.sim.kernels.nodes import NodeSet, Shape, contains, copy_set, range_bits, room

_FIRST_BATCH_S = 30.0


@kernel
def will_run(
    state: State, releases: Releases, shape: Shape, core_memory: int, barred: NodeSet, latest: float
) -> float:
    """When a job fits on the nodes that aren't barred, or infinity if it doesn't by `latest`."""
    _aim_at(state, releases, shape, core_memory, barred)
    _sift_until(state, releases, shape, latest)
    index = _enough_at(releases, shape)
    if index < 0 or _time_of(releases, index) > latest:
        return math.inf
    batch_end = _time_of(releases, index)
    if batch_end > state.now:
        first_end = _time_of(releases, _count_until(releases, state.now))
        batch_end = _end_of_batch(first_end, batch_end)
        _sift_until(state, releases, shape, batch_end)
    releases.counted = _count_until(releases, batch_end)
    return _time_of(releases, releases.counted - 1)


@inlined
def _aim_at(state: State, releases: Releases, shape: Shape, core_memory: int, barred: NodeSet) -> None:
    """Keep what was worked out for the last job, as far as it holds for this one."""
    same_room = _has_same_room(state.machine.shapes[releases.shape], shape)
    if releases.count < 0 or not same_room or core_memory != releases.core_memory:
        releases.shape = shape.index
        releases.core_memory = core_memory
        releases.rated = 0
    if releases.rated == 0 or not contains(barred, releases.barred):
        releases.open_count = 0
        releases.sifted = 0
    copy_set(releases.barred, barred)
    releases.open_count = _keep_open(releases.open_gains, 0, releases.open_count, releases, 0)


@inlined
def _has_same_room(one: Shape, other: Shape) -> bool:
    """Any node has the same room for all jobs that may spread, however wide."""
    both_spread = one.nodes == 0 and other.nodes == 0 and one.exclusive == other.exclusive
    return both_spread or one.index == other.index


@kernel
def _sift_until(state: State, releases: Releases, shape: Shape, time: float) -> None:
    """Bring the open gains up to a time, at least."""
    list_until(state, releases, time)
    for index in range(releases.rated, releases.count):
        _rate(state, releases, shape, index)
    releases.rated = releases.count
    releases.open_count = _keep_open(
        releases.gains, releases.sifted, releases.count, releases, releases.open_count
    )
    releases.sifted = releases.count


@inlined
def _rate(state: State, releases: Releases, shape: Shape, index: int) -> None:
    release = releases.records[index]
    group = state.machine.groups[release.group]
    basic, extra = room(shape, releases.core_memory, group, release.cores, release.memory, release.gpus)
    release.room = basic
    release.extra_room = extra
    gain = releases.gains[index]
    gain.word = release.first >> 6
    gain.bits = range_bits(release.first, release.count)
    gain.release = index
    gain.room = basic
    gain.extra_room = extra
    if release.previous >= 0:
        gain.room -= releases.records[release.previous].room
        gain.extra_room -= releases.records[release.previous].extra_room


@inlined
def _keep_open(gains: Array[Gain], first: int, end: int, releases: Releases, kept: int) -> int:
    """Copy some gains, without their barred nodes, to the open gains from `kept` on. Return the new count."""
    barred = releases.barred.words
    open_gains = releases.open_gains
    for index in range(first, end):
        bits = gains[index].bits & ~barred[gains[index].word]
        open_gains[kept] = gains[index]
        open_gains[kept].bits = bits
        kept += bits != 0  # a branch here would often be mispredicted
    return kept


@inlined
def _enough_at(releases: Releases, shape: Shape) -> int:
    """The open gain with which the job has all the room that it needs, or -1."""
    open_gains = releases.open_gains
    lacking = shape.need
    extra_lacking = shape.extra_need
    for index in range(releases.open_count):
        nodes = count_bits(open_gains[index].bits)
        lacking -= nodes * open_gains[index].room
        extra_lacking -= nodes * open_gains[index].extra_room
        if lacking <= 0 and extra_lacking <= 0:
            return index
    return -1


@inlined
def _time_of(releases: Releases, index: int) -> float:
    return releases.records[releases.open_gains[index].release].time


@kernel
def _count_until(releases: Releases, time: float) -> int:
    """How many of the open gains come by a time."""
    low = 0
    high = releases.open_count
    while low < high:
        middle = (low + high) >> 1
        if _time_of(releases, middle) <= time:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _end_of_batch(first_end: float, time: float) -> float:
    base = (first_end // _FIRST_BATCH_S + 1) * _FIRST_BATCH_S
    span = _FIRST_BATCH_S
    while base + span < time:
        span *= 2
    return base + span
