"""A power cap: no job starts that would take the nodes above it. Jobs that run already carry on.

`check` counts exactly, with each node's ceiling: the most that it may draw until a job comes or goes. To that
it adds what each job draws beyond the model: as predicted until the job runs, and from then on as metered.

The reservation looks ahead with estimates. The cluster is taken to draw a floor, with every node at rest,
plus a part for each job. A node rests off if there is power saving, and otherwise idle.
"""

import math
from collections.abc import Callable

import numpy as np

from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.allocations import Allocation, Request, new_allocation, note_longest
from batchcast.sim.machine.blocks import block_of, running_nanowatts
from batchcast.sim.machine.meters import set_cap
from batchcast.sim.machine.records import (
    BOOTING,
    DOWN,
    NO_CAP,
    OFF,
    ON,
    SHUTTING_DOWN,
    Block,
    Group,
    Machine,
    Shape,
)
from batchcast.sim.machine.room import may_use, room_if_empty
from batchcast.sim.queue.lanes import first_in_lane
from batchcast.sim.queue.records import RUNNING, Job
from batchcast.sim.reasons import OVER_CAP, POWER_CAP, READY
from batchcast.sim.rules.node_limits import has_node_limit
from batchcast.sim.running.attempts import give_up
from batchcast.sim.running.checks import check
from batchcast.sim.running.draws import beyond_model
from batchcast.sim.running.holders import holder_at
from batchcast.sim.running.passes import change_at, first_change_at, follow_power
from batchcast.sim.running.reservation import find_shadow
from batchcast.sim.running.state import OUTLASTING, State
from batchcast.sim.spec import Rules

_NANOWATTS_PER_KW = 1e12
_METER_INTERVAL_S = 30.0
_ROUNDING = 1 + 1e-9  # an estimate may exceed a cap by this factor, and still be taken to meet it


class _Step:
    """The cap from some time on."""

    time: float
    nanowatts: int


@struct
class PowerCap(Struct):
    """The cap, and what counts against it. All power is in nanowatts."""

    steps: Array[_Step]  # in order of time
    step: int  # the one in force
    ceilings: Array[int]  # of each of a block's nodes, by its first node
    ceiling: int  # their sum over all nodes, with the extras
    predicted_w: Array[float]  # by row; 0 without a prediction
    predicts: bool  # some job has had one, so like jobs may differ in their draw
    extras: Array[int]  # by handle: what a running job is taken to draw beyond the model
    unread: Array[int]  # the handles of the jobs that have begun in this instant
    unread_count: int
    least_core: int  # that a further running core adds to a node that is on
    last_added: int  # to that, by the allocation that was checked last
    draws: Array[int]  # by handle: about how much a running job's end will save
    spare: int  # that backfilled jobs may take and still leave the reserved job its own
    refused_in: int  # the reservation's `handovers` when the cap last refused its job
    allocation: Allocation


def install(state: State, rules: Rules, watch_size: Callable[[Callable[[int], None]], None]) -> PowerCap:
    """Have `check`, the reservation and power saving keep to the cap, and reject jobs that never could."""
    machine = state.machine
    steps = [(time, min(round(kw * _NANOWATTS_PER_KW), NO_CAP)) for time, kw in rules.power_caps]
    cap = PowerCap(steps=[(-math.inf, NO_CAP), *steps], refused_in=-1, allocation=new_allocation(machine))
    cap.resize(ceilings=len(machine.blocks))
    watch_size(lambda jobs: cap.resize(draws=jobs, extras=jobs, predicted_w=jobs, unread=jobs))
    for first in machine.groups["first_node"].tolist():
        bind(_count_block, machine, cap, int)(first)
    first_change_at(state, steps[0][0])

    follow_power(state)  # a node that is off leaves power for others
    machine.on_refile.add(_count_block, machine, cap)
    machine.on_split.add(_copy_ceiling, machine, cap)
    machine.keeps_asleep.add(_keep_asleep, machine, cap)
    state.on_change_due.add(_follow_steps, state, cap)
    if not state.has_placement:  # its answer is a cause of waiting, so it must be asked
        cap.least_core = _least_for_a_core(machine)
        state.screens.add(_lacks_power, state, cap)
    state.rules.add(_keep_to_cap, state, cap)
    state.on_shadow.add(_reserve_watts, state, cap)
    state.on_outlast.add(_takes_reserved_watts, state, cap)
    state.on_start.add(_note_draw, state, cap)
    state.on_begin.add(_await_reading, state, cap)
    state.on_settled.add(_read_meters, state, cap)
    state.on_stop.add(_forget_extra, state, cap)
    state.admissible.add(_always_too_much, state, cap)
    state.on_settled.add(_reject_stuck, state, cap)
    return cap


def expect_watts(cap: PowerCap, row: int, watts: float) -> None:
    """Plan with a predictor's draw for a job, in place of its nodes' watts."""
    cap.predicted_w[row] = watts
    cap.predicts = True


def _least_for_a_core(machine: Machine) -> int:
    steps = []
    for first, cores in machine.groups[:][["first_level", "cores"]].tolist():
        levels = machine.levels[first + np.r_[ON, DOWN + 1 : DOWN + 1 + cores]]
        steps.append(np.diff(levels).min())
    return int(min(steps))


@kernel
def _follow_steps(state: State, cap: PowerCap, _: int) -> int:
    while cap.step + 1 < len(cap.steps):
        if cap.steps[cap.step + 1].time > state.now:
            change_at(state, cap.steps[cap.step + 1].time)
            break
        cap.step += 1
    set_cap(state.machine, cap.steps[cap.step].nanowatts)
    return 0


@inlined
def _headroom(cap: PowerCap) -> int:
    return cap.steps[cap.step].nanowatts - cap.ceiling


# Exact counts.


@kernel
def _ceiling(machine: Machine, block: Block, more_cores: int, more_gpus: int) -> int:
    """The most that a node may draw until it next sleeps, with its present jobs and this much more."""
    group = machine.groups[block.group]
    cores = block.claimed_cores + more_cores
    running = running_nanowatts(machine, group, cores, group.gpus - block.free_gpus + more_gpus)
    if block.sleeps:
        running = max(running, machine.levels[group.first_level + SHUTTING_DOWN])
    if block.power == ON or (block.power == DOWN and not group.absent):
        return running
    if cores == 0 and not block.wanted:
        return block.nanowatts
    return max(running, block.nanowatts, machine.levels[group.first_level + BOOTING])


@kernel
def _count_block(machine: Machine, cap: PowerCap, first: int) -> int:
    block = machine.blocks[first]
    ceiling = _ceiling(machine, block, 0, 0)
    cap.ceiling += block.count * (ceiling - cap.ceilings[first])
    cap.ceilings[first] = ceiling
    return 0


@kernel
def _copy_ceiling(machine: Machine, cap: PowerCap, first: int, rest: int) -> int:
    cap.ceilings[rest] = cap.ceilings[first]
    return 0


@kernel
def _keep_asleep(machine: Machine, cap: PowerCap, first: int, wanted: int) -> int:
    """How many of the nodes that power saving wants to wake there is no power for."""
    each = _ceiling(machine, machine.blocks[first], 1, 0) - cap.ceilings[first]
    allowed = max(_headroom(cap) // max(each, 1), 0)
    return max(wanted - allowed, 0)


@kernel
def _lacks_power(state: State, cap: PowerCap, handle: int, asked: int) -> int:
    """POWER_CAP if a job's cores alone are sure to draw too much."""
    job = state.queue.jobs[handle]
    if state.machine.switches or cap.predicts or job.power_factor < 1:
        return 0  # each of these may make it add less
    lane = state.queue.lanes[job.lane]
    if lane.next_part != lane.index or lane.fallback >= 0 or has_node_limit(state.queue, lane):
        return 0  # other rules may come first, and learn from a search
    allowed = min(_headroom(cap), cap.spare) if asked == OUTLASTING else _headroom(cap)
    return POWER_CAP if job.cores * cap.least_core > allowed else 0


@kernel
def _keep_to_cap(state: State, cap: PowerCap, request: Request, allocation: Allocation) -> int:
    machine = state.machine
    added = 0
    extra = 0
    for index in range(allocation.count):
        share = allocation.shares[index]
        job = state.queue.jobs[share.owner]
        extra += beyond_model(state, job, share, cap.predicted_w[job.row], 0.0)
        node = share.first
        while node < share.first + share.count:
            block = block_of(machine, node)
            count = min(block.first + block.count, share.first + share.count) - node
            each = _ceiling(machine, block, share.cores, share.gpus) - cap.ceilings[block.first]
            if share.owner != allocation.job:  # another part of the job may be on the same node
                each = max(each, _share_draw(machine, machine.groups[block.group], share.cores, share.gpus))
            added += count * each
            node += count
    if state.running.count == 0:  # no job is lost to a prediction
        extra = min(extra, 0)
    cap.last_added = added + extra
    if cap.last_added <= _headroom(cap):
        return READY
    if cap.predicts:  # a like job may be predicted to draw less
        note_longest(allocation, allocation.estimate)
    return POWER_CAP


# Estimates.


@inlined
def _resting(machine: Machine, group: Group) -> int:
    return machine.levels[group.first_level + (OFF if machine.switches else ON)]


@inlined
def _share_draw(machine: Machine, group: Group, cores: int, gpus: int) -> int:
    """What so many cores and GPUs add to resting nodes, on a straight line to their peak."""
    span = running_nanowatts(machine, group, group.cores, 0) - _resting(machine, group)
    return int(span / group.cores * cores) + gpus * group.busy_gpu_nanowatts


@kernel
def _draw_alone(machine: Machine, shape: Shape, predicted_w: float) -> int:
    """What the cluster draws if only this job runs, on the nodes that draw least. The prediction may be 0."""
    floor = 0
    least = NO_CAP
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        if not group.absent:
            floor += group.count * _resting(machine, group)
        holds, _ = room_if_empty(shape, 0, group)
        if not (holds and may_use(machine, shape, index)):
            continue
        draw = _share_draw(machine, group, shape.cores, 0)
        if shape.nodes:
            each = running_nanowatts(machine, group, shape.least_cores, 0) - _resting(machine, group)
            gpus = shape.nodes * shape.least_gpus + shape.extra_gpus
            draw = shape.nodes * each + gpus * group.busy_gpu_nanowatts
        if predicted_w and group.use_meters:
            draw = int(predicted_w * 1e9 - _resting(machine, group) / group.cores * shape.cores)
        least = min(least, draw)
    return floor + least


@inlined
def _least_alone(state: State, cap: PowerCap, job: Job, shape: Shape) -> int:
    """The same, by the model or the job's prediction. On an empty cluster it may start on the lower."""
    modelled = _draw_alone(state.machine, shape, 0.0)
    return min(modelled, _draw_alone(state.machine, shape, cap.predicted_w[job.row]))


@kernel
def _next_step_for(state: State, cap: PowerCap, nanowatts: int) -> tuple[float, int]:
    """The first time from now on at which the cap allows this much, and that cap. It may be never."""
    for index in range(cap.step, len(cap.steps)):
        step = cap.steps[index]
        if nanowatts <= step.nanowatts * _ROUNDING:
            return max(step.time, state.now), step.nanowatts
    return math.inf, cap.steps[cap.step].nanowatts


@kernel
def _note_draw(state: State, cap: PowerCap, handle: int) -> int:
    """Note what a job that starts will draw. If it runs past the deadline, that comes out of the spare."""
    machine = state.machine
    job = state.queue.jobs[handle]
    draw = 0
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        group = machine.groups[machine.blocks[share.first].group]
        draw += share.count * _share_draw(machine, group, share.cores, share.gpus)
        index = share.next
    cap.draws[handle] = draw
    _set_extra(state, cap, job, cap.predicted_w[job.row], 0.0)
    if job.expected_end > state.reservation.deadline:
        cap.spare -= cap.draws[handle]
    return 0


# What jobs draw beyond the model.


@kernel
def _set_extra(state: State, cap: PowerCap, job: Job, watts: float, metered_nodes: float) -> None:
    """Take a job that holds nodes to have this reading. A prediction has no metered nodes."""
    extra = 0
    index = job.first_share
    while index >= 0:
        extra += beyond_model(state, job, state.running.shares[index], watts, metered_nodes)
        index = state.running.shares[index].next
    change = extra - cap.extras[job.handle]
    cap.extras[job.handle] = extra
    cap.draws[job.handle] += change
    cap.ceiling += change


@kernel
def _await_reading(state: State, cap: PowerCap, handle: int) -> int:
    if cap.unread_count < len(cap.unread):  # it is full only if jobs start again and again in one instant
        cap.unread[cap.unread_count] = handle
        cap.unread_count += 1
    return 0


@kernel
def _read_meters(state: State, cap: PowerCap, _: int) -> int:
    """Once this instant's jobs have all been started, the meters show what they draw."""
    planned = cap.ceiling
    for position in range(cap.unread_count):
        job = state.queue.jobs[cap.unread[position]]
        if job.status == RUNNING and job.begun:
            _set_extra(state, cap, job, state.future.powers_w[job.row], state.future.metered_nodes[job.row])
    cap.unread_count = 0
    if cap.ceiling < planned and state.queue.waiting:  # the power that is left over may let others start
        change_at(state, state.now + _METER_INTERVAL_S)
    return 0


@kernel
def _forget_extra(state: State, cap: PowerCap, handle: int) -> int:
    cap.ceiling -= cap.extras[handle]
    cap.extras[handle] = 0
    return 0


# The reservation.


@kernel
def _reserve_watts(state: State, cap: PowerCap, handle: int, reason: int) -> int:
    """Put the shadow time off until there is power for the job, and work out how much is then to spare."""
    reservation = state.reservation
    job = state.queue.jobs[handle]
    shape = state.machine.shapes[job.lane]
    alone = _draw_alone(state.machine, shape, cap.predicted_w[job.row])
    allowed_at, allowed = _next_step_for(state, cap, _least_alone(state, cap, job, shape))
    draw = alone + _draw_from(state, cap, 0)
    if reason == POWER_CAP:
        cap.refused_in = reservation.handovers
        draw = cap.ceiling + cap.last_added - _draw_of_yielding(state, cap)
    for position in range(state.running.count):
        other = holder_at(state, position)
        if draw > allowed and not other.yields:
            draw -= cap.draws[other.handle]
            allowed_at = max(allowed_at, other.expected_end)
    find_shadow(state, job, max(reservation.shadow, allowed_at))

    if cap.refused_in == reservation.handovers:
        cap.spare = 0  # the estimates have proved too low for this job
    else:
        cap.spare = allowed - alone - _draw_from(state, cap, reservation.released)
    return 0


@kernel
def _draw_from(state: State, cap: PowerCap, first: int) -> int:
    """The draw of the running jobs from this position on, but for those that would be preempted."""
    total = 0
    for position in range(first, state.running.count):
        job = holder_at(state, position)
        if not job.yields:
            total += cap.draws[job.handle]
    return total


@inlined
def _draw_of_yielding(state: State, cap: PowerCap) -> int:
    total = 0
    for position in range(state.running.count):
        job = holder_at(state, position)
        if job.yields:
            total += cap.draws[job.handle]
    return total


@kernel
def _takes_reserved_watts(state: State, cap: PowerCap, handle: int) -> int:
    return int(cap.last_added > cap.spare)


# Jobs that can never run.


@kernel
def _always_too_much(state: State, cap: PowerCap, handle: int) -> int:
    """OVER_CAP if a job would break every cap to come even alone, in each of its partitions."""
    job = state.queue.jobs[handle]
    lane = job.lane
    while lane >= 0:
        allowed_at, _ = _next_step_for(state, cap, _least_alone(state, cap, job, state.machine.shapes[lane]))
        if allowed_at < math.inf:
            return 0
        lane = state.queue.lanes[lane].fallback
    return OVER_CAP


@kernel
def _reject_stuck(state: State, cap: PowerCap, _: int) -> int:
    """Reject a waiting job once no cap to come allows it: by the estimate, or on an empty cluster."""
    at_rest = state.running.count == 0 and state.future.power_due == math.inf
    is_final = at_rest and cap.step == len(cap.steps) - 1
    if not (is_final or cap.steps[cap.step].time == state.now):
        return 0
    for position in range(state.queue.active_count):
        job = first_in_lane(state.queue, position)
        is_stuck = is_final and check(state, job, state.any_nodes, cap.allocation) == POWER_CAP
        if is_stuck or _always_too_much(state, cap, job.handle):
            give_up(state, job, OVER_CAP)
            return 0
    return 0
