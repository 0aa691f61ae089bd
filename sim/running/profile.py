"""Free resources over time, as steps: what bookings are made on.

The resources are the cores of each set of groups that jobs may use, then memory and GPUs, each summed over
the nodes. The first set is all groups. Only those that could run out are kept, which is often cores alone.
"""

import math

from batchcast.sim.compiled.intrinsics import move
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct


@struct
class Profile(Struct):
    """What is free in each step of time."""

    times: Array[float]  # when each step begins; the last never ends
    free: Array[int]  # a row as long as `times` for each resource
    steps: int
    resources: Array[int]  # the first so many are kept
    resource_count: int
    demand: Array[int]  # by resource, of what is being booked or looked for


@kernel
def take(profile: Profile, start: float, end: float, copies: int) -> bool:
    """Take the demand so many times for a period, or with -1 give it back. Say whether there was enough."""
    first = _split_at(profile, start)
    last = _split_at(profile, end) if end < math.inf else profile.steps
    free = profile.free
    least = 0
    for index in range(profile.resource_count):
        resource = profile.resources[index]
        wanted = copies * profile.demand[resource]
        if wanted == 0:
            continue
        row = resource * len(profile.times)
        for cell in range(row + first, row + last):
            free[cell] -= wanted
            least = min(least, free[cell])
    return least == 0


@inlined
def earliest(profile: Profile, start: float, duration: float, latest: float) -> float:
    """The first time from `start` on at which the demand is free for this long.

    If that is after `latest`, the search stops at some time between the two.
    """
    return _search(profile, start, duration, latest, math.inf)


@inlined
def _earliest_move(profile: Profile, start: float, duration: float, booked: float) -> float:
    """The first time from `start` on to which a booking could move up, or else its own."""
    return min(_search(profile, start, duration, booked, booked), booked)


@kernel
def _search(profile: Profile, start: float, duration: float, latest: float, held_from: float) -> float:
    agreed = 0
    index = 0
    while agreed < profile.resource_count and start <= latest and start < math.inf:
        found = _earliest_for(profile, profile.resources[index], start, duration, latest, held_from)
        agreed = agreed + 1 if found == start else 1
        start = found
        index = index + 1 if index + 1 < profile.resource_count else 0
    return start


@inlined
def _earliest_for(
    profile: Profile, resource: int, start: float, duration: float, latest: float, held_from: float
) -> float:
    wanted = profile.demand[resource]
    if wanted == 0:
        return start
    times = profile.times
    free = profile.free
    steps = profile.steps
    row = resource * len(times)
    step = _step_of(profile, start)
    while True:
        end = min(start + duration, held_from)
        while step < steps and times[step] < end and free[row + step] >= wanted:
            step += 1
        if step == steps or times[step] >= end:
            return start
        while step < steps and free[row + step] < wanted and times[step] <= latest:
            step += 1
        if step == steps:
            return math.inf
        start = times[step]
        if start > latest:
            return start


@kernel
def free_until(profile: Profile, start: float, end: float) -> float:
    """The first time from `start` on at which the demand is not free, or `end` if that comes first."""
    first = _step_of(profile, start)
    for index in range(profile.resource_count):
        resource = profile.resources[index]
        wanted = profile.demand[resource]
        if wanted == 0:
            continue
        row = resource * len(profile.times)
        for step in range(first, profile.steps):
            if profile.times[step] >= end:
                break
            if profile.free[row + step] < wanted:
                end = max(profile.times[step], start)
                break
    return end


@kernel
def copies_free(profile: Profile, start: float, end: float, most: int) -> int:
    """How many times the demand is free throughout a period, up to `most`."""
    first = _step_of(profile, start)
    last = _step_of(profile, end)
    if profile.times[last] < end:
        last += 1
    for index in range(profile.resource_count):
        resource = profile.resources[index]
        wanted = profile.demand[resource]
        row = resource * len(profile.times)
        least = most * wanted
        for cell in range(row + first, row + last):
            least = min(least, profile.free[cell])
        if wanted and least < most * wanted:
            most = least // wanted
    return most


@inlined
def _step_of(profile: Profile, time: float) -> int:
    """The step that a time falls in."""
    low = 0
    length = profile.steps
    while length > 1:
        half = length >> 1
        low += half * (profile.times[low + half] <= time)  # quicker than a branch
        length -= half
    return low


@kernel
def _split_at(profile: Profile, time: float) -> int:
    """The step that begins at a time, split off if there was none."""
    step = _step_of(profile, time)
    if profile.times[step] == time:
        return step
    later = profile.steps - step
    move(profile.times, step + 1, step, later)
    for index in range(profile.resource_count):
        cell = profile.resources[index] * len(profile.times) + step
        move(profile.free, cell + 1, cell, later)
    profile.times[step + 1] = time
    profile.steps += 1
    return step + 1
