"""Fill a profile with what running jobs, outages and maintenance leave free, and state each job's demand."""

import math

import numpy as np

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.allocations import new_node_set
from batchcast.sim.machine.node_sets import (
    NodeSet,
    add_bits,
    add_mask,
    add_range,
    clear,
    copy_set,
    count_outside,
)
from batchcast.sim.machine.records import DOWN, Machine
from batchcast.sim.queue.kinds import Kinds
from batchcast.sim.queue.records import Job
from batchcast.sim.running.holders import holder_at
from batchcast.sim.running.profile import Profile, take
from batchcast.sim.running.state import State

NEAR_PERIODS = 32  # of maintenance. A repeated one may have thousands, and later ones come into view in time
_MOST_BYTES = 2**53  # more memory than this, as where none is stated, is taken never to run out


class _ClosedPeriod:
    """A time in which the same nodes are in maintenance, however many closures overlap in it."""

    start: float
    end: float
    mask: int  # where its nodes begin in Supply.masks


@struct
class Supply(Struct):
    """A profile, and the tables from which it is filled."""

    profile: Profile
    sets: int  # of groups. Memory and GPUs are the two resources after them
    has_memory_limit: bool
    has_gpus: bool
    cores_alone: bool  # there is one set of groups, and memory and GPUs can't run out now
    demands: Array[int]  # by lane and resource, with memory for one byte a core
    held: Array[int]  # by handle and resource: what a running job holds
    held_known: bool  # for every running job, in the present layout
    holder_steps: Array[int]  # by position among the holders: the step that begins at its expected end
    periods: Array[_ClosedPeriod]
    periods_over: int
    masks: Array[np.uint64]
    away: NodeSet  # the nodes that are down or drained, for nobody knows how long
    closed: NodeSet  # the nodes that are being taken out


def _new_supply(machine: Machine) -> Supply:
    """A supply without lanes or steps."""
    supply = Supply(has_gpus=bool(machine.groups["gpus"].any()))
    supply.has_memory_limit = bool(
        machine.groups["memory"] @ machine.groups["count"].astype(float) < _MOST_BYTES
    )
    supply.away = new_node_set(machine)
    supply.closed = new_node_set(machine)
    _lay_out_maintenance(supply, machine)
    return supply


def _lay_out_maintenance(supply: Supply, machine: Machine) -> None:
    """Cut the time at each start and end of maintenance, and join the nodes of those in force in between."""
    words = len(machine.block_starts)
    closures = machine.closures[machine.closures_over :]
    # Maintenance at short notice is left to `check`, since the profile would show it too early.
    closures = closures[closures["announced"] & closures["for_nobody"] & (closures["known_from"] <= 0)]
    edges = np.unique(np.r_[closures["start"], closures["end"]])
    offsets = np.unique(closures["mask"])
    changes = np.zeros((len(edges), len(offsets)), np.int64)
    columns = np.searchsorted(offsets, closures["mask"])
    np.add.at(changes, (np.searchsorted(edges, closures["start"]), columns), 1)
    np.add.at(changes, (np.searchsorted(edges, closures["end"]), columns), -1)
    in_force = changes.cumsum(axis=0) > 0
    periods = np.flatnonzero(in_force.any(axis=1))
    if len(periods):
        unions, numbers = np.unique(in_force[periods], axis=0, return_inverse=True)
        masks = machine.closure_masks[offsets[:, None] + np.arange(words)]
        supply.masks = np.concatenate([np.bitwise_or.reduce(masks[union]) for union in unions])
        supply.periods = list(zip(edges[periods], edges[periods + 1], numbers.ravel() * words, strict=True))


def _set_demands(supply: Supply, state: State, kinds: Kinds) -> None:
    """Work out each lane's demand. Its cores count in each set that contains all the groups it may use."""
    machine = state.machine
    shapes = machine.shapes[:]
    sets = machine.allowed.reshape(-1, len(machine.groups))
    usable = sets[shapes["groups"]]
    fallbacks = state.queue.lanes["fallback"]
    for lane in np.flatnonzero(fallbacks >= 0)[::-1]:
        usable[lane] |= usable[fallbacks[lane]]
    contained = ~(usable @ ~sets.T)

    # A job that takes whole nodes holds at least this many cores.
    unit = np.gcd.reduce(usable * machine.groups["cores"], axis=1).clip(min=1)
    rounded_up = np.maximum(-(-shapes["cores"] // unit), shapes["nodes"]) * unit
    cores = np.where(kinds["whole_nodes"] & (fallbacks < 0), rounded_up, shapes["cores"])
    gpus = shapes["least_gpus"] * shapes["nodes"] + shapes["extra_gpus"]
    supply.held_known = supply.held_known and supply.sets == len(sets)
    supply.sets = len(sets)
    supply.demands = np.column_stack([contained * cores[:, None], shapes["memory_cores"], gpus]).ravel()
    supply.profile.resize(resources=len(sets) + 2, demand=len(sets) + 2)


@inlined
def want(supply: Supply, job: Job) -> None:
    """Set the profile's demand to a waiting job's."""
    profile = supply.profile
    for index in range(profile.resource_count):
        resource = profile.resources[index]
        amount = supply.demands[job.lane * (supply.sets + 2) + resource]
        profile.demand[resource] = amount * job.core_memory if resource == supply.sets else amount


@kernel
def _refill(state: State, supply: Supply) -> None:
    """Begin the profile anew, with no bookings."""
    _choose_resources(state, supply)
    _add_running(state, supply)
    _find_away(state.machine, supply)
    if supply.away.used:
        copy_set(supply.closed, supply.away)
        _take_out(state, supply, state.now, math.inf)

    periods = supply.periods
    while supply.periods_over < len(periods) and periods[supply.periods_over].end <= state.now:
        supply.periods_over += 1
    for index in range(supply.periods_over, min(len(periods), supply.periods_over + NEAR_PERIODS)):
        period = periods[index]
        clear(supply.closed)
        for word in range(len(supply.away.words)):
            add_bits(supply.closed, word, supply.masks[period.mask + word] & ~supply.away.words[word])
        _take_out(state, supply, max(period.start, state.now), period.end)


@inlined
def _choose_resources(state: State, supply: Supply) -> None:
    profile = supply.profile
    memory_binds = supply.has_memory_limit and state.queue.heavy_jobs > 0
    profile.resource_count = 0
    for resource in range(supply.sets + 2):
        if resource == supply.sets and not memory_binds:
            continue
        if resource == supply.sets + 1 and not supply.has_gpus:
            continue
        profile.resources[profile.resource_count] = resource
        profile.resource_count += 1
    supply.cores_alone = profile.resource_count == 1


@inlined
def _add_running(state: State, supply: Supply) -> None:
    """Make a step at each expected end. It works back from the last, when all the nodes are free."""
    profile = supply.profile
    holders = state.running.holders
    count = state.running.count
    times = profile.times
    steps = supply.holder_steps
    time = state.now
    times[0] = time
    step = 0
    overdue = 0
    for position in range(count):
        end = max(holders[position].expected_end, time)
        if end > time:
            step += 1
        time = end
        times[step] = time
        steps[position] = step
        if step == 0:
            overdue += 1
    profile.steps = step + 1

    if not supply.held_known:
        for position in range(count):
            _note_held(state, supply, holders[position].job)
        supply.held_known = True
    _want_nothing(profile)
    for group in range(len(state.machine.groups)):
        _want_nodes(state, supply, group, state.machine.groups[group].count, True)
    free = profile.free
    held = supply.held
    width = supply.sets + 2
    for index in range(profile.resource_count):
        resource = profile.resources[index]
        row = resource * len(times)
        left = profile.demand[resource]
        free[row + step] = left
        for position in range(count - 1, overdue - 1, -1):
            left -= held[holders[position].job * width + resource]
            free[row + steps[position] - 1] = left


@kernel
def _note_held(state: State, supply: Supply, handle: int) -> int:
    """Add up what a running job holds. It is a hook for each start, and keeps the profile's demand."""
    demand = supply.profile.demand
    width = supply.sets + 2
    for resource in range(width):
        supply.held[handle * width + resource] = demand[resource]
        demand[resource] = 0
    _want_held(state, supply, state.queue.jobs[handle], False)
    for resource in range(width):
        kept = supply.held[handle * width + resource]
        supply.held[handle * width + resource] = demand[resource]
        demand[resource] = kept
    return 0


@inlined
def _find_away(machine: Machine, supply: Supply) -> None:
    """Find the nodes that are down or drained."""
    clear(supply.away)
    node = 0
    while machine.down_nodes and node < len(machine.blocks):
        block = machine.blocks[node]
        if block.power == DOWN:
            add_range(supply.away, node, node + block.count)
        node += block.count
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.start > machine.now:
            break
        if not closure.announced:
            add_mask(supply.away, machine.closure_masks, closure.mask)


@kernel
def _take_out(state: State, supply: Supply, start: float, end: float) -> None:
    """Take the closed nodes for a period. What jobs hold of them now is taken already, so it counts once."""
    profile = supply.profile
    _want_nothing(profile)
    for index in range(len(state.machine.groups)):
        group = state.machine.groups[index]
        still_open = count_outside(supply.closed, group.first_node, group.first_node + group.count)
        _want_nodes(state, supply, index, group.count - still_open, False)
    take(profile, start, end, 1)
    if start > state.now:
        return
    for position in range(state.running.count):
        job = holder_at(state, position)
        _want_nothing(profile)
        _want_held(state, supply, job, True)
        if profile.demand[0] and job.expected_end > start:
            take(profile, start, min(end, job.expected_end), -1)


@inlined
def _want_nothing(profile: Profile) -> None:
    for resource in range(len(profile.demand)):
        profile.demand[resource] = 0


@kernel
def _want_nodes(state: State, supply: Supply, group: int, count: int, whole: bool) -> None:
    """Add the cores of so many nodes to the demand, and if `whole` their memory and GPUs."""
    node = state.machine.groups[group]
    _want_cores(state, supply, group, count * node.cores)
    if whole:
        supply.profile.demand[supply.sets] += count * node.memory
        supply.profile.demand[supply.sets + 1] += count * node.gpus


@kernel
def _want_held(state: State, supply: Supply, job: Job, closed_cores_only: bool) -> None:
    """Add what a running job holds to the demand."""
    demand = supply.profile.demand
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        nodes = share.count
        if closed_cores_only:
            nodes -= count_outside(supply.closed, share.first, share.first + share.count)
        else:
            demand[supply.sets] += nodes * share.memory_cores * job.core_memory
            demand[supply.sets + 1] += nodes * share.gpus
        _want_cores(state, supply, state.machine.blocks[share.first].group, nodes * share.held_cores)
        index = share.next


@inlined
def _want_cores(state: State, supply: Supply, group: int, cores: int) -> None:
    groups = len(state.machine.groups)
    for row in range(supply.sets):
        if state.machine.allowed[row * groups + group]:
            supply.profile.demand[row] += cores
