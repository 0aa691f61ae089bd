"""Look after the jobs that walls could shut out for good, so that they neither starve nor block others.

A wall is a closure that never ends: nodes retire, or an event repeats without end. A job that fits no gap
between the walls is rejected. One that fits only if it needn't wait for a boot has its nodes kept on.
"""

import math

import numpy as np

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.allocations import new_node_set
from batchcast.sim.machine.closures import node_mask
from batchcast.sim.machine.node_sets import NodeSet, add_mask, clear
from batchcast.sim.machine.power_saving import keep_on
from batchcast.sim.machine.records import RESUME, Machine
from batchcast.sim.machine.room import could_fit_beside, may_use
from batchcast.sim.queue.admission import move_to_lane, set_estimate
from batchcast.sim.queue.kinds import Kinds, matches
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.lanes import first_in_lane
from batchcast.sim.queue.limits.charges import meets_all
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import NO_GAP, RETIREMENT
from batchcast.sim.running.attempts import give_up
from batchcast.sim.running.passes import pass_again
from batchcast.sim.running.state import State
from batchcast.sim.spec import Closure
from batchcast.workloads.units import MINUTE


class _Wall:
    """A closure that never ends."""

    first_period: int  # its periods are Walls.periods[first_period:last_period]
    last_period: int
    known_from: float
    announced: bool  # if not, it only keeps jobs from starting


class _Period:
    """A time in which a wall stands."""

    start: float
    end: float


class _KnownGap:
    """The last job of a lane that was found to have a gap, and until when that holds."""

    row: int
    attempts: int
    until: float


@struct
class _Walls(Struct):
    """All the walls, and room to work in."""

    walls: Array[_Wall]
    periods: Array[_Period]
    masks: Array[np.uint64]  # each wall's nodes
    welcome: Array[bool]  # by lane and wall
    repeats_end: float
    longest_repeat: float
    known_gaps: Array[_KnownGap]  # by lane
    barred: NodeSet


def install(state: State, lanes: LaneTable) -> None:
    """Look at each job that arrives, and again at each lane's first as time goes by."""
    rules = lanes.rules
    ends = np.cumsum([len(wall.periods) for wall in rules.walls]).tolist()
    walls = _Walls(repeats_end=rules.repeats_end, longest_repeat=rules.longest_repeat)
    walls.walls = [
        (end - len(wall.periods), end, wall.known_from, wall.announced)
        for wall, end in zip(rules.walls, ends, strict=True)
    ]
    walls.periods = [period for wall in rules.walls for period in wall.periods]
    walls.masks = np.concatenate([node_mask(state.machine, wall) for wall in rules.walls])
    walls.barred = new_node_set(state.machine)

    def describe(kinds: Kinds) -> None:
        welcome = [_is_welcome(wall, kinds) for wall in rules.walls]
        walls.welcome = np.column_stack(welcome).ravel()
        walls.resize(known_gaps=len(kinds["cores"]))

    lanes.watch(describe)
    state.admissible.add(_admit_to_gap, state, walls)
    state.on_settled.add(_look_after_waiting, state, walls)


def _is_welcome(wall: Closure, kinds: Kinds) -> np.ndarray:
    if wall.audience.breaks:
        return ~meets_all(wall.audience, kinds)
    return np.any(matches(wall.audience, kinds), axis=0)


@kernel
def _admit_to_gap(state: State, walls: _Walls, handle: int) -> int:
    """Move a job on to the first of its partitions that has a gap for it, or say why it is rejected."""
    job = state.queue.jobs[handle]
    lane = _lane_with_gap(state, walls, job, job.estimate)
    if lane < 0 and job.time_limit == math.inf:
        lane = _shorten_estimate(state, walls, job)
    if lane < 0:
        return _cause(state, walls, job)
    move_to_lane(job, lane)
    return 0


@inlined
def _shorten_estimate(state: State, walls: _Walls, job: Job) -> int:
    """Halve the guess for a job without a limit until it takes half a gap at most. Return its lane, or -1.

    A guess that filled the gap would let the job start only in the gap's first moment.
    """
    guess = job.estimate / 2
    while guess > MINUTE:
        lane = _lane_with_gap(state, walls, job, guess)
        guess /= 2
        if lane >= 0:
            set_estimate(job, guess)
            return lane
    return -1


@kernel
def _look_after_waiting(state: State, walls: _Walls, _: int) -> int:
    machine = state.machine
    queue = state.queue
    kept_before = _keep_none_on(machine)
    for position in range(queue.active_count):
        job = first_in_lane(queue, position)
        known = walls.known_gaps[job.lane]
        if known.row == job.row and known.attempts == job.attempts and state.now < known.until:
            continue
        known.row = job.row
        known.attempts = job.attempts
        known.until = _last_start(state, walls, job, job.lane, job.estimate + _longest_boot(machine, job))
        if known.until >= state.now:
            continue
        lane = _lane_with_gap(state, walls, job, job.estimate)
        if lane < 0:
            # This brings another instant at the same time, for the other jobs.
            give_up(state, job, _cause(state, walls, job))
            return 0
        for index in range(len(machine.groups)):
            if may_use(machine, machine.shapes[lane], index):
                keep_on(machine, index, True)
    if _kept_on(machine) != kept_before:
        pass_again(state)  # power saving has yet to act on that
    return 0


@inlined
def _keep_none_on(machine: Machine) -> int:
    """Leave every group to power saving again, and return how many were kept on."""
    count = _kept_on(machine)
    for index in range(len(machine.groups)):
        keep_on(machine, index, False)
    return count


@inlined
def _kept_on(machine: Machine) -> int:
    count = 0
    for index in range(len(machine.groups)):
        count += machine.groups[index].kept_on
    return count


@inlined
def _longest_boot(machine: Machine, job: Job) -> float:
    """The longest that a job may have to wait for nodes that sleep."""
    if not machine.switches:
        return 0.0
    seconds = 0.0
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        seconds = max(seconds, group.shutdown_time + group.boot_time)
    per_minute = machine.rates[RESUME].limit
    if per_minute:
        seconds += MINUTE * (min(job.cores, len(machine.blocks)) // per_minute + 1)
    return seconds


@inlined
def _cause(state: State, walls: _Walls, job: Job) -> int:
    """Why a job has no gap: RETIREMENT if that alone would shut it out."""
    clear(walls.barred)
    for index in range(len(walls.walls)):
        period = walls.periods[walls.walls[index].first_period]
        if period.end == math.inf and period.start < state.now + job.estimate:
            _bar(walls, index)
    return NO_GAP if _fits_beside(state.machine, walls, job, job.lane) else RETIREMENT


@kernel
def _lane_with_gap(state: State, walls: _Walls, job: Job, seconds: float) -> int:
    """The lane of the first of a job's partitions in which there is a gap this long, or -1."""
    lane = job.lane
    while lane >= 0 and _last_start(state, walls, job, lane, seconds) < state.now:
        lane = state.queue.lanes[lane].fallback
    return lane


@kernel
def _last_start(state: State, walls: _Walls, job: Job, lane: int, seconds: float) -> float:
    """How late a job could start in the first gap that holds it on an empty cluster, or -1 without one."""
    # The last repeats are followed by none, which is no gap. Once the run is that far, it is one after all.
    search_end = walls.repeats_end - walls.longest_repeat
    if state.now > search_end - walls.longest_repeat:
        search_end = math.inf
    time = state.now
    while time < search_end:
        reopens, last_start = _bar_walls(state, walls, lane, time, seconds)
        if _fits_beside(state.machine, walls, job, lane):
            return last_start
        time = reopens
    return -1.0


@inlined
def _bar_walls(state: State, walls: _Walls, lane: int, time: float, seconds: float) -> tuple[float, float]:
    """Bar the nodes of the walls that a job would meet from this time on.

    Return when the first of those walls ends, and how late the job could start without meeting another.
    """
    clear(walls.barred)
    reopens = math.inf
    last_start = math.inf
    for index in range(len(walls.walls)):
        wall = walls.walls[index]
        position = _next_period(walls, wall, time)
        if position == wall.last_period or walls.welcome[lane * len(walls.walls) + index]:
            continue
        period = walls.periods[position]
        in_the_way = time + seconds > period.start if wall.announced else time >= period.start
        if wall.known_from > state.now:
            last_start = min(last_start, wall.known_from)
        elif in_the_way:
            reopens = min(reopens, period.end)
            _bar(walls, index)
        else:
            latest = period.start - seconds if wall.announced else period.start
            last_start = min(last_start, max(latest, time))
    return reopens, last_start


@inlined
def _next_period(walls: _Walls, wall: _Wall, time: float) -> int:
    """The first of a wall's periods that ends after a time."""
    low = wall.first_period
    high = wall.last_period
    while low < high:
        middle = (low + high) // 2
        if walls.periods[middle].end <= time:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _bar(walls: _Walls, index: int) -> None:
    add_mask(walls.barred, walls.masks, index * len(walls.barred.words))


@inlined
def _fits_beside(machine: Machine, walls: _Walls, job: Job, lane: int) -> bool:
    return could_fit_beside(machine, machine.shapes[lane], job.core_memory, walls.barred)
