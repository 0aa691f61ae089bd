"""End a backfill pass once no job within `bf_max_job_test` can start.

In a deep queue, the jobs that make a lane a candidate often lie beyond that. A look ahead walks the queue as
the pass would, but books nothing, up to the first job that might start. The next is made once that job has
had its turn or lost its room.
"""

import math

from batchcast.policies.scheduling.slurm._candidates import finds_room, is_ruled_out
from batchcast.policies.scheduling.slurm._plan import bar_booked, window_end
from batchcast.policies.scheduling.slurm._queue import (
    copy_cursors,
    cursor_job,
    cursor_lane,
    may_reserve,
    move_first,
    next_in_lane,
)
from batchcast.policies.scheduling.slurm._records import NO_LIMIT, Controller, Prospect
from batchcast.policies.scheduling.slurm._releases import list_until
from batchcast.policies.scheduling.slurm._starting import (
    at_job_limit,
    bar_unusable,
    has_several_lanes,
)
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import READY, WAITING, Job, Lane, State
from batchcast.sim.kernels.nodes import add_set, could_fit_beside
from batchcast.sim.kernels.queue import limit_reached

_STEPS_PER_TEST = 64  # so many steps cost about as much as a booking, so looks can't take over a pass


@inlined
def begin_looking(prospect: Prospect) -> None:
    """Forget the last pass."""
    prospect.job = -1
    prospect.next_look = 0


@inlined
def note_turn(prospect: Prospect, job: Job, took_free_nodes: bool) -> None:
    """Note that the pass has dealt with a job."""
    prospect.in_doubt |= took_free_nodes
    if job.handle == prospect.job:
        prospect.job = -1


@kernel
def has_prospect(state: State, controller: Controller, tested: int) -> bool:
    """Whether some job might start in the rest of a pass that has tested so many."""
    prospect = controller.prospect
    tests_left = controller.bf_max_job_test - tested
    if controller.quota_count or state.queue.waiting <= tests_left or tested < prospect.next_look:
        return True
    if prospect.job >= 0 and prospect.in_doubt:
        job = state.queue.jobs[prospect.job]
        if not _might_start(state, controller, job, state.queue.lanes[prospect.lane]):
            prospect.job = -1
    prospect.in_doubt = False
    if prospect.job < 0:
        prospect.next_look = tested + _look_ahead(state, controller, tests_left) // _STEPS_PER_TEST
    return prospect.job >= 0


@kernel
def _look_ahead(state: State, controller: Controller, tests_left: int) -> int:
    """Find the prospect, if there is one. Return the number of steps."""
    prospect = controller.prospect
    prospect.looks += 1
    cursors = prospect.cursors
    copy_cursors(cursors, controller.cursors)
    steps = 0
    while tests_left > 0 and cursors.count:
        job = cursor_job(state, cursors, 0)
        lane = cursor_lane(state, cursors, 0)
        notes = controller.lanes[lane.index]
        following = next_in_lane(state, job)
        if notes.seen_in != prospect.looks and at_job_limit(state, controller, lane):
            following = -1
        elif job.status == WAITING:
            if not _passes_over(state, controller, job, lane):
                prospect.job = job.handle
                prospect.lane = lane.index
                break
            tests_left -= notes.seen_counts
        move_first(state, controller, cursors, following, lane)
        steps += 1
    return steps


@inlined
def _passes_over(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Whether a job's turn can only add to the plan. If so, it becomes the one last seen in its lane."""
    if job.scattered or lane.next_part != lane.index:  # planning these moves the engine's reservation
        return False
    notes = controller.lanes[lane.index]
    asks_no_less = job.estimate >= notes.seen_estimate and job.core_memory >= notes.seen_memory
    if notes.seen_in != controller.prospect.looks or not asks_no_less:
        if _might_start(state, controller, job, lane):
            return False
        notes.seen_counts = _is_sure_to_count(state, controller, job, lane)
    notes.seen_in = controller.prospect.looks
    notes.seen_estimate = job.estimate
    notes.seen_memory = job.core_memory
    return True


@kernel
def _might_start(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Whether a job might start, or trying to might preempt others or ask for a later pass."""
    if is_ruled_out(controller, job, lane) or limit_reached(state.queue, lane) != READY:
        return False
    if job.cores > state.machine.free_cores:
        return lane.preempts
    if lane.preempts or has_several_lanes(job, lane) or controller.lanes[lane.index].reservation >= 0:
        return True
    return finds_room(state, controller, lane, job.estimate, job.core_memory)


@inlined
def _is_sure_to_count(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Whether a job will count as tested, whatever is booked before its turn. So then do its lane's next.

    It does if enough of its nodes stay unbooked, as those do that have no free core within the window.
    """
    if has_several_lanes(job, lane):  # its cursors may tie, and the pass may take them in another order
        return False
    if controller.lanes[lane.index].one_node or limit_reached(state.queue, lane) != READY:
        return True
    if window_end(state, controller) <= state.now or not may_reserve(state, controller, job, lane):
        return False
    list_until(state, controller.releases, state.now + controller.bf_window, NO_LIMIT)
    bar_unusable(state, controller, job, lane, state.now)
    bar_booked(controller.plan, state.now, math.inf, controller.barred)
    add_set(controller.barred, controller.releases.listed)
    return could_fit_beside(
        state.machine, state.machine.shapes[lane.index], job.core_memory, controller.barred
    )
