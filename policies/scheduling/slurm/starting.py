"""What both schedulers ask about a job: whether a limit holds it, where it may run, and if it starts."""

import math

import numpy as np

from batchcast.policies.scheduling.slurm.jams import blocker_start, note_start
from batchcast.policies.scheduling.slurm.masks import add_all, add_range, clear, count_in_range
from batchcast.policies.scheduling.slurm.node_choice import choose_nodes
from batchcast.policies.scheduling.slurm.records import Controller
from batchcast.policies.scheduling.slurm.will_run import will_run
from batchcast.sim.kernels import (
    CORES,
    POWER_CAP,
    READY,
    SCHEDULER,
    Allocation,
    Job,
    Lane,
    Mask,
    Shape,
    State,
    bar_closed,
    block_of,
    call,
    check,
    inlined,
    kernel,
    reserve,
    room,
    start,
)


@kernel
def at_job_limit(state: State, controller: Controller, lane: Lane) -> bool:
    """Whether a limit on the number of jobs holds a lane. Slurm tests those first, and the others last."""
    for index in range(lane.first_charge, lane.last_charge):
        charge = state.queue.charges[index]
        limit = state.queue.limits[charge.limit]
        if controller.limits_jobs[limit.reason] and limit.used + charge.amount > limit.most:
            return True
    return False


@kernel
def try_in_lane(state: State, controller: Controller, job: Job, lane: Lane) -> int:
    """Start a job in one of its partitions, but not on the nodes in `state.allocation.excluded`.

    Return READY if it started, or else the reason. A job that preempts others starts in a later pass.
    """
    allocation = state.allocation
    has_several = job.lane != lane.index or lane.fallback >= 0
    if has_several and lane.next_part == lane.index:  # other parts may be in other partitions
        _bar_foreign(state, controller, lane, allocation.excluded)
    changes_at = _confine(state, controller, lane, state.now, allocation.excluded)
    controller.clock.next_change = min(controller.clock.next_change, changes_at)
    _bar_needed(state, controller, state.now + job.estimate, allocation.excluded)
    allocation.excludes = True
    reason = check(state, job)
    group = 0
    blocker_due = math.inf
    if reason == READY:
        group = block_of(state.machine, allocation.shares[0].first).group
        allocation.excludes = False
        blocker_due = blocker_start(state, controller, job, lane, group)
        allocation.excludes = True
    if blocker_due < math.inf:
        check(state, job)  # looking ahead has used the allocation
    if reason == READY and lane.next_part == lane.index:
        _place_as_slurm(state, controller, job)
    if reason == READY:
        reason = READY if start(state, job) else SCHEDULER
    elif lane.preempts and call(state.preempt, state, job.handle):
        reason = CORES
    allocation.excludes = False
    if reason == READY and blocker_due < math.inf:
        note_start(state, controller, job, group, blocker_due)
    elif reason == POWER_CAP and not controller.watts_awaited:
        _keep_watts(state, controller, job)
    return reason


@inlined
def _keep_watts(state: State, controller: Controller, job: Job) -> None:
    """Slurm has no power cap. Keeping a job's nodes wouldn't stop others from taking its watts for ever."""
    controller.watts_awaited = True
    reserve(state, job)
    for group in range(len(controller.needed_at)):
        controller.needed_at[group] = min(controller.needed_at[group], state.reservation.deadline)


@inlined
def _bar_needed(state: State, controller: Controller, end: float, barred: Mask) -> None:
    """Bar the groups that an earlier job of this pass needs before this end."""
    for index in range(len(controller.needed_at)):
        group = state.machine.groups[index]
        if end > controller.needed_at[index]:
            add_range(barred, group.first_node, group.first_node + group.count)


@kernel
def _place_as_slurm(state: State, controller: Controller, job: Job) -> None:
    """Move a job that was just checked to the nodes that Slurm would choose, unless a plug-in chose its."""
    allocation = state.allocation
    if allocation.candidate_count >= 0:
        return
    releases = controller.releases
    barred = controller.trial.barred
    shape = state.machine.shapes[allocation.lane]
    clear(barred)
    _bar_foreign(state, controller, state.queue.lanes[allocation.lane], barred)
    if allocation.bars:
        add_all(barred, allocation.barred, 0)
    releases.count = -1
    will_run(state, releases, shape, job.core_memory, barred, state.now)
    choose_nodes(releases, shape, barred)
    _swap_excluded(allocation, releases.chosen)
    if check(state, job) != READY:  # a boot or the power cap rules those nodes out
        _swap_excluded(allocation, releases.chosen)
        check(state, job)


@inlined
def _swap_excluded(allocation: Allocation, allowed: Mask) -> None:
    """Exclude all but the allowed nodes. A second call undoes the first."""
    for word in range(len(allowed)):
        excluded = allocation.excluded[word]
        allocation.excluded[word] = ~allowed[word]
        allowed[word] = ~excluded


@kernel
def bar_unusable(state: State, controller: Controller, job: Job, lane: Lane, time: float) -> float:
    """Set `controller.trial` to bar the nodes that a job could not have at a time, even if they were idle.

    Return when that may next change for the better.
    """
    trial = controller.trial
    clear(trial.barred)
    trial.bars = True
    _bar_foreign(state, controller, lane, trial.barred)
    reopens = bar_closed(state.machine, state.machine.shapes[lane.index], time, time + job.estimate, trial)
    return min(reopens, _confine(state, controller, lane, time, trial.barred))


@kernel
def fits_when_idle(state: State, shape: Shape, core_memory: int, barred: Mask) -> bool:
    """Whether a job would fit on the nodes that aren't barred, if nothing ran on them."""
    total = 0
    big_total = 0
    for index in range(len(state.machine.groups)):
        group = state.machine.groups[index]
        nodes = group.count - count_in_range(barred, group.first_node, group.first_node + group.count)
        small, big = room(shape, core_memory, group, group.cores, group.memory, group.gpus)
        total += small * nodes
        big_total += big * nodes
    return total >= shape.need and big_total >= shape.big_need


@inlined
def _bar_foreign(state: State, controller: Controller, lane: Lane, barred: Mask) -> None:
    add_all(barred, controller.foreign_nodes, state.machine.shapes[lane.index].groups * len(barred))


@kernel
def _confine(state: State, controller: Controller, lane: Lane, time: float, barred: Mask) -> float:
    """Keep a job that names an advance reservation within it, until it is over. Return when that changes."""
    machine = state.machine
    audience = controller.lanes[lane.index].reservation
    if audience < 0:
        return math.inf
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.audience != audience or closure.end <= time:
            continue
        has_begun = closure.start <= time
        for word in range(len(barred)):
            barred[word] |= ~(machine.closure_masks[closure.mask + word] if has_begun else np.uint64(0))
        return closure.end if has_begun else closure.start
    return math.inf
