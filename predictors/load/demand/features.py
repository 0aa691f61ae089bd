"""The inputs of the demand predictors: a row for each level, made from starts, ends and the queue.

A group's nodes are pictured as a stack whose lowest *places* are in use. A job that takes unused nodes
*claims* the highest place that it reaches, and waits for a boot unless that place is awake. Levels count
from the nodes in use, so they move up and down the stack, while places stay where they are.
"""

import math
from typing import NamedTuple

import numpy as np

from batchcast.workloads.compiled import compiled, inner
from batchcast.workloads.units import DAY, HOUR, MINUTE, WEEK


class _Feature(NamedTuple):
    """An amount, which predictors get as log(1 + amount / unit)."""

    meaning: str
    unit: float
    span_s: float = 0  # if set, the amount is a moving mean over slots, which fades in so many seconds


FEATURES = {
    "reached_lately": _Feature("slots in which demand reached the level", 0.02, 30 * MINUTE),
    "reached_today": _Feature("the same", 0.004, 6 * HOUR),
    "reached_usually": _Feature("the same", 0.0005, 2 * WEEK),
    "jobs_lately": _Feature("jobs that claimed a place in the level", 0.02, 30 * MINUTE),
    "jobs_today": _Feature("the same", 0.004, 6 * HOUR),
    "jobs_usually": _Feature("the same", 0.0005, 2 * WEEK),
    "arrived_now": _Feature("jobs of the level's size that came and started at once", 0.04, 10 * MINUTE),
    "arrived_lately": _Feature("the same", 0.008, HOUR),
    "arrived_today": _Feature("the same", 0.001, 8 * HOUR),
    "ended_now": _Feature("jobs of the level's size that ended", 0.05, 7 * MINUTE),
    "larger_arrived": _Feature("`arrived_now` of this level and the higher ones", 0.08),
    "claimed_now": _Feature("claims in the last minutes on the places that now make up the level", 0.1),
    "claimed_lately": _Feature("the same in the last hour", 0.1),
    "first_unused": _Feature("seconds since its lowest place was in use", MINUTE),
    "last_unused": _Feature("the same for its highest", MINUTE),
    "queue_likely": _Feature("waiting jobs that will reach it if running jobs end as usual", 0.02),
    "queue_due": _Feature("those that will by the scheduler's estimates", 0.1),
    "queue_held": _Feature("those that would reach it and fit, but are held back", 0.1),
    "queue": _Feature("waiting jobs that could use the group", 1),
    "young": _Feature("nodes of jobs that have just started, over the level's size", 0.2),
    "ending": _Feature("nodes that jobs will free if they end as usual, likewise", 0.2),
    "due": _Feature("nodes that they will free by the scheduler's estimates, likewise", 0.2),
    "rise": _Feature("by how much the nodes in use rose in the last slot, likewise", 0.2),
    "fall": _Feature("by how much they have fallen since its peak, likewise", 0.2),
    "room": _Feature("unused nodes, likewise", 0.5),
    "high": _Feature("the level's size: the most nodes that it stands for", 1),
    "top": _Feature("1 if it holds the last unused node", 0.5),
    "quiet": _Feature("seconds since the group's last claim", MINUTE),
    "time_of_day": _Feature("how often jobs come at this hour, over how often they come at any", 0.1),
    "time_of_week": _Feature("the same for these four hours of the week", 0.1),
    "open": _Feature("1; a level above the last unused node has a row of zeros", 1 / (math.e - 1)),
}
AMOUNTS = np.dtype([(name, "f8") for name in FEATURES])
QUEUE_DEPTH = 32
# The slots that a forecast covers. A node that is woken only at the next forecast is on a slot after that.
HORIZON = 2

# What a cluster tells of each start and end, for each group that the job has nodes in.
CHANGE = np.dtype(
    [
        ("time", "f8"),
        ("group", "i8"),
        ("in_use", "i8"),  # the group's nodes that any job holds afterwards
        ("size", "f8"),  # the job's cores, in the group's nodes
        ("wait_s", "f8"),  # for how long a job that starts was queued; -1 for one that ends
    ]
)
# What it tells of each group at the end of a slot. Sizes are in the group's nodes.
GROUP_STATUS = np.dtype(
    [
        ("unused", "i8"),  # nodes that are not in use, nor down
        ("awake", "i8"),  # those of them that are on or booting
        ("young", "f8"),  # this and the next two are as in FEATURES
        ("ending", "f8"),
        ("due", "f8"),
        ("waiting", "i8"),  # how many entries `queue` has
        ("queue", "f8", QUEUE_DEPTH),  # the sizes of some waiting jobs, the earliest first
    ]
)

# What is kept from slot to slot.
LEVEL = np.dtype([("group", "i8"), ("low", "i8"), ("high", "i8")])  # from low + 1 to high more nodes
# A place's `level` is that of a job of so many nodes.
PLACE = np.dtype([("level", "i8"), ("freed_at", "f8"), ("claimed_now", "f8"), ("claimed_lately", "f8")])
# A group's `usual`, `hours` and `shifts` are the share of slots with arrivals: in all, by the hour of the
# day, and by four hours of the week.
GROUP = np.dtype(
    [(name, "i8") for name in ("nodes", "first_place", "in_use", "peak", "arrivals")]
    + [("bases", "i8", HORIZON)]  # the nodes in use at the latest forecasts, oldest first
    + [("boot_s", "f8"), ("claimed_at", "f8"), ("usual", "f8"), ("hours", "f8", 24), ("shifts", "f8", 42)]
)

AT_ONCE_S = MINUTE  # a job that waited no longer than this started because it came
JOINING = 0.45  # the chance that a job that takes no unused node lands on the one that was claimed last
LATER = 0.5  # the weight of a job in a forecast's second slot, which the next forecast can still help
BURST = 2  # jobs beyond so many count for less, or one job array would sway everything
BURST_SHARE = 0.25
NOT_FIRST = 0.2  # the weight of a waiting job that has others before it
NOW_S = 5 * MINUTE
LONG_AGO_S = DAY
TINY = 1e-30  # keeps what fades out of the denormal numbers, which are slow


@compiled(_nrt=False)
def _follow_changes(
    changes: np.ndarray, groups: np.ndarray, places: np.ndarray, amounts: np.ndarray, outcomes: np.ndarray
) -> None:
    """Take in a slot's starts and ends.

    `outcomes` are those of the forecasts that cover the slot, oldest first. Each receives the levels that
    were reached, and the jobs in each, counted from the nodes that were in use when it was made.
    """
    for change in changes:
        group = groups[change.group]
        stack = places[group.first_place :]
        of_its_size = amounts[stack[min(math.ceil(change.size), group.nodes)].level]
        for place in range(change.in_use + 1, group.in_use + 1):
            stack[place].freed_at = change.time
        claims = change.in_use > group.in_use
        if claims:
            group.claimed_at = change.time
            stack[change.in_use].claimed_now += 1
            stack[change.in_use].claimed_lately += 1
        group.in_use = change.in_use
        group.peak = max(group.peak, group.in_use)
        if change.wait_s < 0:
            of_its_size.ended_now += 1
            continue
        if change.wait_s <= AT_ONCE_S:
            group.arrivals += 1
            weight = 1 / (1 + group.arrivals / BURST)
            of_its_size.arrived_now += weight
            of_its_size.arrived_lately += weight
            of_its_size.arrived_today += weight
        boot_left = max(1 - (change.time - group.claimed_at) / group.boot_s, 0.0)
        jobs = 1.0 if claims else JOINING * boot_left
        for which in range(HORIZON):
            if group.in_use > group.bases[which]:
                level = stack[group.in_use - group.bases[which]].level
                in_burst = outcomes[which, 1, level] >= BURST
                counted = jobs
                if in_burst:
                    counted *= BURST_SHARE
                if which == 0:  # the oldest forecast, whose second slot this is
                    counted *= LATER
                outcomes[which, 1, level] += counted
                for lower in range(stack[0].level, level + 1):
                    outcomes[which, 0, lower] = 1
    for level in range(len(amounts)):
        reached = outcomes[-1, 0, level]
        jobs = outcomes[-1, 1, level]
        row = amounts[level]
        row.reached_lately += reached
        row.reached_today += reached
        row.reached_usually += reached
        row.jobs_lately += jobs
        row.jobs_today += jobs
        row.jobs_usually += jobs


@compiled(_nrt=False)
def _describe_levels(
    now: float,
    slot_s: float,
    count: int,
    statuses: np.ndarray,
    groups: np.ndarray,
    levels: np.ndarray,
    places: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """Set the amounts that are no moving means, and begin the next slot. `count` slots are over."""
    for index in range(len(groups)):
        group = groups[index]
        status = statuses[index]
        stack = places[group.first_place : group.first_place + group.nodes + 1]
        time_of_day, time_of_week = _follow_clock(group, now, slot_s, count)
        larger_arrived = 0.0
        for level in range(stack[group.nodes].level, stack[0].level - 1, -1):
            row = amounts[level]
            larger_arrived += row.arrived_now
            row.larger_arrived = larger_arrived
            row.time_of_day = time_of_day
            row.time_of_week = time_of_week
            row.open = levels[level].low < min(status.unused, group.nodes - group.in_use)
            if row.open:
                _describe_use(row, levels[level], group, status, stack, now)
                _describe_queue(row, levels[level], status)
        kept_now = math.exp(-slot_s / NOW_S)
        kept_lately = math.exp(-slot_s / HOUR)
        for place in stack:
            place.claimed_now = place.claimed_now * kept_now + TINY
            place.claimed_lately = place.claimed_lately * kept_lately + TINY
        group.bases[0] = group.bases[1]
        group.bases[1] = group.in_use
        group.peak = group.in_use
        group.arrivals = 0


@inner
def _follow_clock(group: np.record, now: float, slot_s: float, count: int) -> tuple[float, float]:
    """Note whether jobs came in the last slot. Return how busy this time of day and of the week are."""
    came = min(group.arrivals, 1)
    hour = int((now - slot_s) // HOUR)
    # Each is a plain mean at first, and then a moving one over about a month.
    rate = max(1 / (count + 2), slot_s / (4 * WEEK))
    group.usual += rate * (came - group.usual)
    group.hours[hour % 24] += min(24 * rate, 0.1) * (came - group.hours[hour % 24])
    group.shifts[hour // 4 % 42] += min(42 * rate, 0.02) * (came - group.shifts[hour // 4 % 42])
    hour = int(now // HOUR)
    usual = group.usual + 0.01
    return (group.hours[hour % 24] + 0.01) / usual, (group.shifts[hour // 4 % 42] + 0.01) / usual


@inner
def _describe_use(
    row: np.record, level: np.record, group: np.record, status: np.record, stack: np.ndarray, now: float
) -> None:
    first = group.in_use + level.low + 1
    last = min(group.in_use + min(level.high, status.unused), group.nodes)
    row.claimed_now = 0
    row.claimed_lately = 0
    for place in range(first, last + 1):
        row.claimed_now += stack[place].claimed_now
        row.claimed_lately += stack[place].claimed_lately
    row.first_unused = min(now - stack[first].freed_at, LONG_AGO_S)
    row.last_unused = min(now - stack[last].freed_at, LONG_AGO_S)
    row.quiet = min(now - group.claimed_at, LONG_AGO_S)
    row.young = status.young / level.high
    row.ending = status.ending / level.high
    row.due = status.due / level.high
    row.rise = max(group.in_use - group.bases[1], 0) / level.high
    row.fall = (group.peak - group.in_use) / level.high
    row.room = status.unused / level.high
    row.high = level.high
    row.top = level.high >= status.unused


@inner
def _describe_queue(row: np.record, level: np.record, status: np.record) -> None:
    """A waiting job that is larger than the unused nodes will take them all, once enough others are free."""
    row.queue = status.waiting
    row.queue_likely = 0
    row.queue_due = 0
    row.queue_held = 0
    for position in range(status.waiting):
        size = status.queue[position]
        lacking = size - status.unused
        weight = NOT_FIRST if position else 1.0
        if lacking > 0:
            row.queue_likely += weight * min(status.ending / lacking, 1.0)
            if status.due >= lacking:
                row.queue_due += weight
        elif size > level.low:
            row.queue_held += NOT_FIRST


@compiled(_nrt=False)
def _take_logarithms(amounts: np.ndarray, scales: np.ndarray, features: np.ndarray) -> None:
    """Turn the amounts into features, and let the moving means fade.

    A moving mean is kept as a fading sum. The rows of `scales` are each feature's unit, the share of it that
    outlasts a slot, and the fading sum of its units.
    """
    for column in range(amounts.shape[1]):
        scales[2, column] = scales[2, column] * scales[1, column] + scales[0, column]
    for level in range(len(amounts)):
        is_open = amounts[level, -1] > 0.5
        for column in range(amounts.shape[1]):
            amount = amounts[level, column]
            features[level, column] = math.log(1 + amount / scales[2, column]) if is_open else 0
            amounts[level, column] = amount * scales[1, column] + TINY


@compiled(_nrt=False)
def cap_chances(forecast: np.ndarray, features: np.ndarray) -> None:
    """Bring a forecast's chances within what is possible, given the features that it was made from."""
    for level in range(len(features)):
        is_open = features[level, -1] > 0
        forecast[0, level] = min(forecast[0, level], 1.0) if is_open else 0.0
