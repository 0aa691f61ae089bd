"""Free resources over time, as steps: what conservative backfilling plans on.

The resources are each partition's cores, then memory and GPUs, summed over the nodes. While free cores
alone decide what fits, the first is the only one.
"""

import math

from batchcast.sim.fit import in_partition
from batchcast.sim.intrinsics import move
from batchcast.sim.state import DOWN, Job, State
from batchcast.sim.struct import Array, Struct, kernel, struct


@struct
class Profile(Struct):
    times: Array[float]  # when each step begins; the last never ends
    free: Array[float]  # by step and resource
    steps: int
    resources: int
    partitions: int
    demand: Array[float]  # by resource, of what is being booked


@kernel
def clear(state: State, profile: Profile) -> None:
    """Begin with what the running jobs and maintenance leave free."""
    profile.resources = resources = 1 if state.flat else profile.partitions + 2
    profile.times[0], profile.steps = state.now, 1
    _want_nothing(profile)
    for index in range(len(state.groups)):
        group = state.groups[index]
        _want(state, profile, index, group.free_cores, 0.0, 0)
    for index in range(0 if state.flat else len(state.nodes)):
        if state.nodes[index].power != DOWN:
            _want(state, profile, -1, 0, float(state.nodes[index].free_memory), state.nodes[index].free_gpus)
    for position in range(-1, state.running_count):
        if position >= 0:
            _add_held(state, profile, position)
        for resource in range(resources):
            profile.free[(profile.steps - 1) * resources + resource] = profile.demand[resource]
    for index in range(len(state.windows)):
        window, group = state.windows[index], state.groups[state.windows[index].group]
        if window.end > state.now:
            _want_nothing(profile)
            _want(state, profile, window.group, group.count * group.cores, 0.0, 0)
            book(profile, max(window.start, state.now), window.end, 1)


@kernel
def _add_held(state: State, profile: Profile, position: int) -> None:
    """Begin a step at a running attempt's expected end, and add what it holds to the demand."""
    entry = state.running[position]
    if entry.expected_end > profile.times[profile.steps - 1]:
        profile.times[profile.steps] = entry.expected_end
        profile.steps += 1
    if state.flat:
        profile.demand[0] += entry.held_cores
        return
    attempt = state.attempts[entry.attempt]
    index, core_memory = attempt.first_share, state.jobs[attempt.job].core_memory
    while index >= 0:
        share = state.shares[index]
        group = state.nodes[share.node].group
        _want(state, profile, group, share.held_cores, float(share.cores * core_memory), share.gpus)
        index = share.next


@kernel
def _want_nothing(profile: Profile) -> None:
    for resource in range(profile.resources):
        profile.demand[resource] = 0


@kernel
def _want(state: State, profile: Profile, group: int, cores: int, memory: float, gpus: int) -> None:
    """Add to the demand. Cores count in each partition that has their group."""
    if state.flat:
        profile.demand[0] += cores
        return
    for partition in range(profile.partitions if cores else 0):
        profile.demand[partition] += cores * state.partitions[partition * len(state.groups) + group]
    profile.demand[profile.partitions] += memory
    profile.demand[profile.partitions + 1] += gpus


@kernel
def want_job(state: State, profile: Profile, job: Job) -> None:
    """Set the demand to a waiting job's. Its cores count in each partition that contains its own."""
    profile.demand[0] = job.cores
    if state.flat:
        return
    lane = state.lanes[job.lane]
    for partition in range(profile.partitions):
        covers = True
        for group in range(len(state.groups)):
            covers &= state.partitions[partition * len(state.groups) + group] >= in_partition(
                state, lane, group
            )
        profile.demand[partition] = job.cores * covers
    profile.demand[profile.partitions] = float(job.cores) * job.core_memory
    profile.demand[profile.partitions + 1] = lane.least_gpus * lane.nodes + lane.odd_gpus


@kernel
def book(profile: Profile, start: float, end: float, sign: int) -> bool:
    """Take (1) or give back (-1) the demand for a period. Return whether there was enough."""
    first, enough = _step_at(profile, start), True
    last = _step_at(profile, end)
    for resource in range(profile.resources):
        free, width, wanted = profile.free, profile.resources, sign * profile.demand[resource]
        for step in range(first, last if wanted else first):
            free[step * width + resource] -= wanted
            enough &= free[step * width + resource] >= 0
    return enough


@kernel
def earliest(profile: Profile, start: float, duration: float, latest: float) -> float:
    """The first time from `start` on at which the demand is free this long, or any time after `latest`."""
    for step in range(_step_before(profile, start), profile.steps):
        if profile.times[step] >= start + duration or start > latest:
            break
        if not _holds(profile, step):
            start = profile.times[step + 1] if step + 1 < profile.steps else math.inf
    return start


@kernel
def _holds(profile: Profile, step: int) -> bool:
    if profile.resources == 1:
        return profile.free[step] >= profile.demand[0]
    enough = True
    for resource in range(profile.resources):
        wanted = profile.demand[resource]
        enough &= wanted == 0 or profile.free[step * profile.resources + resource] >= wanted
    return enough


@kernel
def _step_before(profile: Profile, time: float) -> int:
    low, high = 0, profile.steps
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if profile.times[middle] <= time else (low, middle)
    return low


@kernel
def _step_at(profile: Profile, time: float) -> int:
    """The step that begins at a time, split off if there was none."""
    step, width = _step_before(profile, time), profile.resources
    if profile.times[step] == time:
        return step
    move(profile.times, step + 1, step, profile.steps - step)
    move(profile.free, (step + 1) * width, step * width, (profile.steps - step) * width)
    profile.times[step + 1] = time
    profile.steps += 1
    return step + 1
