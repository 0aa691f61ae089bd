"""What both schedulers ask about a job: whether a limit holds it, where it may run, and if it starts."""

import math

from batchcast.policies.scheduling.slurm._jams import blocker_start, note_start
from batchcast.policies.scheduling.slurm._node_choice import choose_nodes
from batchcast.policies.scheduling.slurm._records import Controller
from batchcast.policies.scheduling.slurm._will_run import will_run
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import READY, Job, Lane, State, check, reserve, start
from batchcast.sim.kernels.nodes import (
    ANY_NODES,
    NodeSet,
    add_all_but,
    add_mask,
    add_range,
    bar_closed,
    block_of,
    clear,
    copy_set,
)
from batchcast.sim.kernels.planning import make_room
from batchcast.sim.kernels.queue import CORES, POWER_CAP, SCHEDULER


@kernel
def at_job_limit(state: State, controller: Controller, lane: Lane) -> bool:
    """Whether a limit on jobs or their time holds a lane. Slurm tests those first, and the others last."""
    for index in range(lane.first_charge, lane.last_charge):
        charge = state.queue.charges[index]
        limit = state.queue.limits[charge.limit]
        if controller.tested_first[limit.reason] and limit.used + charge.amount > limit.most:
            return True
    return False


@inlined
def has_several_lanes(job: Job, lane: Lane) -> bool:
    """Whether a job may use another partition than that of this lane."""
    return job.lane != lane.index or lane.fallback >= 0


@kernel
def try_in_lane(state: State, controller: Controller, job: Job, lane: Lane) -> int:
    """Start a job in one of its partitions, but not on the nodes that `controller.request` bars.

    Return READY if it started, or else the reason. A job that preempts others starts in a later pass.
    """
    request = controller.request
    if (
        has_several_lanes(job, lane) and lane.next_part == lane.index
    ):  # other parts may be in other partitions
        bar_foreign(state, controller, lane, request.barred)
    changes_at = _confine(state, controller, lane, state.now, request.barred)
    controller.clock.next_change = min(controller.clock.next_change, changes_at)
    bar_needed(state, controller, state.now + job.estimate, request.barred)
    reason = check(state, job, request, controller.allocation)
    if reason == READY:
        return _start(state, controller, job, lane)
    if make_room(state, job, request, controller.allocation):
        return CORES
    if reason == POWER_CAP and not controller.watts_awaited:
        _keep_watts(state, controller, job)
    return reason


@inlined
def _start(state: State, controller: Controller, job: Job, lane: Lane) -> int:
    """Start a job that was just checked, and see whether that jams the queue."""
    group = block_of(state.machine, controller.allocation.shares[0].first).group
    blocker_due = blocker_start(state, controller, job, lane, group)
    if lane.next_part == lane.index:
        _place_as_slurm(state, controller, job)
    if not start(state, job, controller.allocation):
        return SCHEDULER
    if blocker_due < math.inf:
        note_start(state, controller, job, group, blocker_due)
    return READY


@inlined
def _keep_watts(state: State, controller: Controller, job: Job) -> None:
    """Slurm has no power cap. Keeping a job's nodes wouldn't stop others from taking its watts for ever."""
    controller.watts_awaited = True
    reserve(state, job)
    for group in range(len(controller.needed_at)):
        controller.needed_at[group] = min(controller.needed_at[group], state.reservation.deadline)


@inlined
def bar_needed(state: State, controller: Controller, end: float, barred: NodeSet) -> None:
    """Bar the groups that an earlier job of this pass needs before this end."""
    for index in range(len(controller.needed_at)):
        group = state.machine.groups[index]
        if end > controller.needed_at[index]:
            add_range(barred, group.first_node, group.first_node + group.count)


@kernel
def _place_as_slurm(state: State, controller: Controller, job: Job) -> None:
    """Move a job that was just checked to the nodes that Slurm would choose, unless a plug-in chose its."""
    allocation = controller.allocation
    if allocation.terms.named_count != ANY_NODES:
        return
    releases = controller.releases
    barred = controller.barred
    shape = state.machine.shapes[allocation.lane]
    copy_set(barred, allocation.terms.barred)
    bar_foreign(state, controller, state.queue.lanes[allocation.lane], barred)
    will_run(state, releases, shape, job.core_memory, barred, state.now)
    choose_nodes(controller.choice, releases, shape)
    clear(controller.chosen.barred)
    add_all_but(controller.chosen.barred, controller.choice.nodes.words, 0)
    if check(state, job, controller.chosen, allocation) != READY:  # a boot or the power cap rules them out
        check(state, job, controller.request, allocation)


@kernel
def bar_unusable(state: State, controller: Controller, job: Job, lane: Lane, time: float) -> float:
    """Set `controller.barred` to the nodes that a job could not have at a time, even if they were idle.

    Return when that may next change for the better.
    """
    barred = controller.barred
    clear(barred)
    bar_foreign(state, controller, lane, barred)
    reopens = bar_closed(state.machine, state.machine.shapes[lane.index], time, time + job.estimate, barred)
    return min(reopens, _confine(state, controller, lane, time, barred))


@inlined
def bar_foreign(state: State, controller: Controller, lane: Lane, barred: NodeSet) -> None:
    """Bar the nodes that a lane's jobs can never use."""
    add_mask(barred, controller.foreign_nodes, state.machine.shapes[lane.index].groups * len(barred.words))


@kernel
def _confine(state: State, controller: Controller, lane: Lane, time: float, barred: NodeSet) -> float:
    """Keep a job that names an advance reservation within it, until it is over. Return when that changes."""
    machine = state.machine
    audience = controller.lanes[lane.index].reservation
    if audience < 0:
        return math.inf
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.audience != audience or closure.end <= time:
            continue
        if closure.start > time:
            add_range(barred, 0, len(machine.blocks))
            return closure.start
        add_all_but(barred, machine.closure_masks, closure.mask)
        return closure.end
    return math.inf
