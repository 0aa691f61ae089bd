"""What it means for a job to fit: on a node, on an empty cluster, and around maintenance."""

import math

from batchcast.sim.state import ON_IDLE, ON_IN_USE, TIERS, Job, Lane, State, Window
from batchcast.sim.struct import inlined, kernel


@inlined
def room(lane: Lane, core_memory: int, cores: int, memory: int, gpus: int) -> tuple[int, int]:
    """What a node with these free resources gives towards a lane's `need` and `big_need`."""
    if cores * core_memory > memory:
        cores = memory // core_memory
    if lane.nodes == 0:
        return cores, 0
    small = cores >= lane.least_cores and gpus >= lane.least_gpus
    big = cores >= lane.least_cores + min(lane.odd_cores, 1) and gpus >= lane.least_gpus + min(
        lane.odd_gpus, 1
    )
    return int(small), int(big)


@kernel
def in_partition(state: State, lane: Lane, group: int) -> bool:
    return state.partitions[lane.partition * len(state.groups) + group]


@kernel
def could_fit(state: State, job: Job, core_memory: int) -> bool:
    """Whether a job with this memory a core would fit if the cluster were empty."""
    lane, total, big_total = state.lanes[job.lane], 0, 0
    for index in range(len(state.groups)):
        if in_partition(state, lane, index):
            group = state.groups[index]
            small, big = room(lane, core_memory, group.cores, group.memory, group.gpus)
            total += small * group.count
            big_total += big * group.count
    return total >= lane.need and big_total >= lane.big_need


@kernel
def most_core_memory(state: State, job: Job) -> int:
    """The most memory a core with which a job can be placed. Where nodes have no limit, a PiB in all."""
    low, high = 0, min(2**50 // job.cores, 2**62 // state.tier_width)
    if could_fit(state, job, high):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if could_fit(state, job, middle):
            low = middle
        else:
            high = middle
    return low


@kernel
def open_groups(state: State, job: Job, time: float) -> float:
    """Mark the groups on which a job may start at this time. Return when that next changes."""
    for index in range(len(state.groups)):
        state.groups[index].open = in_partition(state, state.lanes[job.lane], index)
    state.refused_beyond, change = -1.0, math.inf
    for index in range(len(state.windows)):
        window = state.windows[index]
        if time < window.end:
            longest = _last_start(state, window) - time
            if job.estimate > longest:
                state.groups[window.group].open = False
                state.refused_beyond = max(state.refused_beyond, longest)
                change = min(change, window.end)
    return change


@kernel
def _last_start(state: State, window: Window) -> float:
    """The start of a window, less the time that a job might wait for the group's nodes to boot."""
    group, census = state.groups[window.group], state.census[window.group * TIERS :]
    if census[ON_IN_USE] + census[ON_IDLE] == group.count:
        return window.start
    return window.start - group.shutdown_time - group.boot_time
