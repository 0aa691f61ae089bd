"""The backfill scheduler. In each pass, one job after another starts or books whole nodes for later.

A plan is forgotten after its pass, so it matters only while some job further down might still start. The pass
keeps one such job in view, and ends when there is none. That saves most of the work.
"""

import math

from batchcast.policies.scheduling.slurm._node_choice import choose_nodes
from batchcast.policies.scheduling.slurm._plan import bar_booked, book, is_full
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
from batchcast.policies.scheduling.slurm._will_run import will_run
from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import READY, WAITING, Job, Lane, State, reserve
from batchcast.sim.kernels.nodes import add_range, clear, copy_set, could_fit_beside, has_room_beside, overlap
from batchcast.sim.kernels.planning import plan_parts
from batchcast.sim.kernels.queue import FRAGMENTATION, limit_reached


@kernel
def backfill(state: State, controller: Controller) -> int:
    """Make one pass, and return how many jobs it started."""
    if state.queue.waiting > controller.bf_max_job_test:
        _give_up_on_deep_lanes(state, controller)
    begin_pass(state, controller)
    plan = controller.plan
    plan.count = 0
    plan.word_count = 0
    releases = controller.releases
    releases.count = -1
    tested = 0
    started = 0
    candidate = _find_candidate(state, controller)
    while candidate >= 0 and tested < controller.bf_max_job_test and started < controller.bf_max_job_start:
        job = cursor_job(state, controller, 0)
        lane = cursor_lane(state, controller, 0)
        drop_first(controller)
        bookings = plan.count
        following = next_in_lane(state, job)
        if job.status == WAITING:
            if at_job_limit(state, controller, lane) or not _within_quotas(controller, lane):
                following = -1
            elif limit_reached(state.queue, lane) != READY:
                tested += 1
            elif _starts(state, controller, job, lane):
                tested += 1
                started += 1
            else:
                tested += _plan(state, controller, job, lane)
        follow(state, controller, following, lane)
        if is_full(plan, len(controller.barred.words)):
            break
        has_run_out = following < 0 and lane.index == candidate
        took_free_nodes = plan.count > bookings and overlap(releases.chosen, releases.free_now)
        if has_run_out or took_free_nodes or job.status != WAITING:
            candidate = _find_candidate(state, controller)
    return started


@kernel
def _give_up_on_deep_lanes(state: State, controller: Controller) -> None:
    """Rule out, for the coming pass, the lanes that it can't reach within `bf_max_job_test`."""
    begin_pass(state, controller)
    for position in range(controller.cursor_count):
        controller.lanes[cursor_lane(state, controller, position).index].ruled_out_in = controller.passes + 1
    unreached = controller.cursor_count
    tested = 0
    while unreached and controller.cursor_count and tested < controller.bf_max_job_test:
        job = cursor_job(state, controller, 0)
        lane = cursor_lane(state, controller, 0)
        drop_first(controller)
        if controller.lanes[lane.index].ruled_out_in > controller.passes:
            unreached -= 1
        controller.lanes[lane.index].ruled_out_in = 0
        if not at_job_limit(state, controller, lane) and _within_quotas(controller, lane):
            tested += controller.lanes[lane.index].one_node
            follow(state, controller, next_in_lane(state, job), lane)


@inlined
def _within_quotas(controller: Controller, lane: Lane) -> bool:
    """Count a job towards the bf_max_job_* limits, unless one of them is reached."""
    first = lane.index * controller.quota_count
    for index in range(first, first + controller.quota_count):
        if not count_once(controller, controller.lane_tallies[index], False):
            return False
    for index in range(first, first + controller.quota_count):
        count_once(controller, controller.lane_tallies[index], True)
    return True


@inlined
def _starts(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Start a job on nodes that nobody has booked before it is expected to end."""
    end = state.now + _longest_part(state, job)
    if controller.lanes[lane.index].ruled_out_in == controller.passes and job.lane == lane.index:
        return False
    if job.cores > state.machine.free_cores and not lane.preempts:
        return False
    clear(controller.request.barred)
    bar_booked(controller.plan, state.now, end, controller.request.barred)
    reason = try_in_lane(state, controller, job, lane)
    if reason != FRAGMENTATION or lane.preempts:
        controller.releases.count = -1
    return reason == READY


@kernel
def _plan(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Book nodes for a job, if it can start within the window. Return whether it counts as tested."""
    notes = controller.lanes[lane.index]
    asks_no_less = job.estimate >= notes.planned_estimate and job.core_memory >= notes.planned_memory
    if notes.planned_in != controller.passes or not asks_no_less:
        notes.planned_from = state.now
        notes.planned_counts = notes.one_node
    if not may_reserve(state, controller, job, lane):
        return True
    if lane.next_part != lane.index:
        call(controller.plan_parts, state, job.handle)
        return True
    if job.scattered:
        _book_few_nodes(state, controller, job)
        return True
    notes.planned_in = controller.passes
    notes.planned_estimate = job.estimate
    notes.planned_memory = job.core_memory
    window_end = _round_down(controller, state.now + controller.bf_window)
    while notes.planned_from < window_end:
        retry = _book_from(state, controller, job, lane, notes.planned_from)
        if retry < 0:
            break
        notes.planned_from = retry
    return notes.planned_counts


@inlined
def _book_from(state: State, controller: Controller, job: Job, lane: Lane, time: float) -> float:
    """Book some of the nodes that are unbooked from this time on and return -1, or say when to retry."""
    releases = controller.releases
    barred = controller.barred
    shape = state.machine.shapes[lane.index]
    more_nodes_at = _bar_taken(state, controller, job, lane, time)
    if not could_fit_beside(state.machine, shape, job.core_memory, barred):
        return more_nodes_at
    controller.lanes[lane.index].planned_counts = True
    latest = min(more_nodes_at, state.now + controller.bf_window)
    start = max(time, will_run(state, releases, shape, job.core_memory, barred, latest))
    if start > latest:
        return more_nodes_at
    choose_nodes(releases, shape, barred)
    if start > time:
        _bar_taken(state, controller, job, lane, start)
        if overlap(barred, releases.chosen):
            return start
    _book_chosen(controller, start, job.estimate)
    return -1.0


@inlined
def _book_few_nodes(state: State, controller: Controller, job: Job) -> None:
    """Book no more nodes than a limit allows, from when the job will fit on so few."""
    start = reserve(state, job)
    kept = state.reservation.beside.barred
    if kept.used and start <= state.now + controller.bf_window:
        copy_set(controller.releases.chosen, kept)
        _book_chosen(controller, start, job.estimate)


@kernel
def book_parts(state: State, controller: Controller, handle: int) -> int:
    """A hook: book all the parts of a heterogeneous job from one time, on nodes that nobody has booked."""
    job = state.queue.jobs[handle]
    allocation = controller.allocation
    if controller.lanes[job.lane].planned_in == controller.passes:
        return 0
    lane = state.queue.lanes[job.lane]
    while controller.lanes[lane.index].planned_in != controller.passes:
        controller.lanes[lane.index].planned_in = controller.passes
        lane = state.queue.lanes[lane.next_part]

    clear(controller.parts.barred)
    bar_booked(controller.plan, state.now, math.inf, controller.parts.barred)
    start = plan_parts(state, job, controller.parts, allocation)
    if start <= state.now + controller.bf_window:
        clear(controller.releases.chosen)
        for index in range(allocation.count):
            share = allocation.shares[index]
            add_range(controller.releases.chosen, share.first, share.first + share.count)
        _book_chosen(controller, start, _longest_part(state, job))
    return 0


@inlined
def _longest_part(state: State, job: Job) -> float:
    """A job's estimate, or the longest among the parts of a heterogeneous job."""
    longest = job.estimate
    lane = state.queue.lanes[state.queue.lanes[job.lane].next_part]
    while lane.index != job.lane:
        if lane.first >= 0:
            longest = max(longest, state.queue.jobs[lane.first].estimate)
        lane = state.queue.lanes[lane.next_part]
    return longest


@inlined
def _book_chosen(controller: Controller, start: float, seconds: float) -> None:
    first = _round_down(controller, start)
    last = max(_round_down(controller, start + seconds), first + controller.bf_resolution)
    book(controller.plan, first, last, controller.releases.chosen)


@kernel
def _bar_taken(state: State, controller: Controller, job: Job, lane: Lane, time: float) -> float:
    """Bar the nodes that a job can't have from this time to its end. Return when there may be more."""
    reopens = bar_unusable(state, controller, job, lane, time)
    return min(reopens, bar_booked(controller.plan, time, time + job.estimate, controller.barred))


@inlined
def _round_down(controller: Controller, time: float) -> float:
    return math.floor(time / controller.bf_resolution) * controller.bf_resolution


@kernel
def _find_candidate(state: State, controller: Controller) -> int:
    """A lane with a cursor in which some job might yet start in this pass, or -1."""
    for position in range(controller.cursor_count):
        job = cursor_job(state, controller, position)
        lane = cursor_lane(state, controller, position)
        notes = controller.lanes[lane.index]
        is_own_lane = job.lane == lane.index
        if is_own_lane and notes.ruled_out_in == controller.passes:
            continue
        if _might_start(state, controller, state.queue.lanes[job.lane], lane):
            return lane.index
        if is_own_lane:
            notes.ruled_out_in = controller.passes
    return -1


@inlined
def _might_start(state: State, controller: Controller, own_lane: Lane, lane: Lane) -> bool:
    """Whether a job as short and as light as any in a lane would find nodes."""
    if own_lane.root < 0 or (lane.cores > state.machine.free_cores and not lane.preempts):
        return False
    if limit_reached(state.queue, lane) != READY:
        return False
    if lane.preempts:
        return True
    least = state.queue.jobs[own_lane.root]
    clear(controller.barred)
    bar_booked(controller.plan, state.now, state.now + least.least_estimate, controller.barred)
    shape = state.machine.shapes[lane.index]
    return has_room_beside(state.machine, shape, least.least_memory, controller.barred, controller.allocation)
