"""The main scheduler. It starts jobs in order, and the first that finds no nodes blocks its partition's."""

import math

from batchcast.policies.scheduling.slurm._jams import note_blocker
from batchcast.policies.scheduling.slurm._queue import (
    begin_pass,
    count_once,
    cursor_job,
    cursor_lane,
    drop_first,
    follow,
    may_reserve,
    next_in_lane,
)
from batchcast.policies.scheduling.slurm._records import Controller
from batchcast.policies.scheduling.slurm._starting import (
    at_job_limit,
    bar_unusable,
    try_in_lane,
)
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import READY, WAITING, Job, Lane, State
from batchcast.sim.kernels.nodes import (
    add_range,
    add_set,
    clear,
    copy_set,
    could_fit_beside,
    has_room_beside,
    may_use,
)
from batchcast.sim.kernels.queue import limit_reached


@kernel
def schedule_in_order(state: State, controller: Controller, whole_queue: bool) -> bool:
    """Make one pass. Return whether `default_queue_depth` cut it short."""
    begin_pass(state, controller)
    clear(controller.blocked_nodes)
    for group in range(len(controller.blocked_groups)):
        controller.blocked_groups[group] = False
    depth = 0
    while controller.cursors.count:
        job = cursor_job(state, controller.cursors, 0)
        lane = cursor_lane(state, controller.cursors, 0)
        drop_first(controller)
        goes_on = True
        if job.status == WAITING and count_once(controller, controller.lanes[lane.index].partition, True):
            if not whole_queue and depth > controller.default_queue_depth:
                return True
            depth += 1
            was_blocked = _is_blocked(controller, lane)
            if not was_blocked and _consider(state, controller, job, lane) and _all_blocked(controller):
                return False
            # Only a pass of limited depth has to count the jobs that it passes over.
            goes_on = not whole_queue or not (was_blocked or at_job_limit(state, controller, lane))
        if goes_on:
            follow(state, controller, next_in_lane(state, job), lane)
    return False


@kernel
def _consider(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Start a job, pass it over, or block what it waits for. Return whether it blocked a partition."""
    notes = controller.lanes[lane.index]
    if at_job_limit(state, controller, lane):
        return False
    left_to_backfill = lane.next_part != lane.index and controller.clock.bf_interval < math.inf
    within_limits = limit_reached(state.queue, lane) == READY
    if not left_to_backfill:
        if within_limits and _starts(state, controller, job, lane):
            return False
        if not _waits_for_nodes(state, controller, job, lane, within_limits):
            return False
        if not may_reserve(state, controller, job, lane):
            return False
    if notes.reservation >= 0:
        controller.blocked_reservations[notes.reservation] = controller.passes
        return False
    _block(state, controller, notes.partition, job)
    return True


@inlined
def _starts(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    if job.cores > state.machine.free_cores and not lane.preempts:
        return False
    controller.releases.count = -1
    copy_set(controller.request.barred, controller.blocked_nodes)
    return try_in_lane(state, controller, job, lane) == READY


@inlined
def _waits_for_nodes(state: State, controller: Controller, job: Job, lane: Lane, within_limits: bool) -> bool:
    """A job blocks no partition if it waits for maintenance, or if only a limit keeps it from free nodes."""
    if within_limits and len(state.machine.closures) == 0:
        return True
    shape = state.machine.shapes[lane.index]
    reopens = bar_unusable(state, controller, job, lane, state.now)
    if reopens < math.inf and not could_fit_beside(state.machine, shape, job.core_memory, controller.barred):
        if within_limits and may_reserve(state, controller, job, lane):
            _keep_next_gap(state, controller, job, lane, reopens)
        return False
    if within_limits:
        return True
    add_set(controller.barred, controller.blocked_nodes)
    return not has_room_beside(
        state.machine, shape, job.core_memory, controller.barred, controller.allocation
    )


@inlined
def _keep_next_gap(state: State, controller: Controller, job: Job, lane: Lane, time: float) -> None:
    """Leave it to backfill to start the jobs that would run into the first gap that holds this one.

    This scheduler doesn't see bookings. So it would fill every gap, and the job would starve.
    """
    shape = state.machine.shapes[lane.index]
    while time < math.inf:
        reopens = bar_unusable(state, controller, job, lane, time)
        if could_fit_beside(state.machine, shape, job.core_memory, controller.barred):
            break
        time = reopens
    for group in range(len(controller.needed_at)):
        if may_use(state.machine, shape, group):
            controller.needed_at[group] = min(controller.needed_at[group], time)


@inlined
def _block(state: State, controller: Controller, partition: int, job: Job) -> None:
    controller.blocked_partitions[partition] = controller.passes
    groups = state.machine.groups
    for index in range(len(groups)):
        is_in_partition = controller.partition_groups[partition * len(groups) + index]
        if is_in_partition and not controller.blocked_groups[index]:
            note_blocker(controller.jams[index], job)
            controller.blocked_groups[index] = True
            first = groups[index].first_node
            add_range(controller.blocked_nodes, first, first + groups[index].count)


@inlined
def _is_blocked(controller: Controller, lane: Lane) -> bool:
    notes = controller.lanes[lane.index]
    if notes.reservation >= 0:
        return controller.blocked_reservations[notes.reservation] == controller.passes
    return controller.blocked_partitions[notes.partition] == controller.passes


@inlined
def _all_blocked(controller: Controller) -> bool:
    blocked = 0
    for group in range(len(controller.blocked_groups)):
        blocked += controller.blocked_groups[group]
    return blocked == len(controller.blocked_groups)
