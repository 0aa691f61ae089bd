"""The backfill scheduler. In each pass, one job after another starts or books whole nodes for later.

A plan is forgotten after its pass, so it matters only while some job further down might still start. The pass
keeps one such job in view, and ends when there is none. That saves most of the work: see _candidates.py and
_look_ahead.py.
"""

import math

from batchcast.policies.scheduling.slurm._candidates import find_candidate, is_ruled_out
from batchcast.policies.scheduling.slurm._look_ahead import begin_looking, has_prospect, note_turn
from batchcast.policies.scheduling.slurm._node_choice import choose_nodes
from batchcast.policies.scheduling.slurm._plan import bar_booked, book, is_full, round_down, window_end
from batchcast.policies.scheduling.slurm._queue import (
    begin_pass,
    cursor_job,
    cursor_lane,
    drop_first,
    follow,
    may_reserve,
    next_in_lane,
    within_quotas,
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
from batchcast.sim.kernels.nodes import NodeSet, add_range, clear, could_fit_beside, overlap
from batchcast.sim.kernels.planning import plan_parts
from batchcast.sim.kernels.queue import FRAGMENTATION, limit_reached


@kernel
def backfill(state: State, controller: Controller) -> int:
    """Make one pass, and return how many jobs it started."""
    begin_pass(state, controller)
    plan = controller.plan
    plan.count = 0
    controller.releases.count = -1
    begin_looking(controller.prospect)
    if not has_prospect(state, controller, 0):
        return 0
    tested = 0
    started = 0
    candidate = find_candidate(state, controller)
    while candidate >= 0 and tested < controller.bf_max_job_test and started < controller.bf_max_job_start:
        job = cursor_job(state, controller.cursors, 0)
        lane = cursor_lane(state, controller.cursors, 0)
        drop_first(controller)
        plan.took_free_nodes = False
        following = next_in_lane(state, job)
        if job.status == WAITING:
            if at_job_limit(state, controller, lane) or not within_quotas(controller, lane):
                following = -1
            elif limit_reached(state.queue, lane) != READY:
                tested += 1
            elif _starts(state, controller, job, lane):
                tested += 1
                started += 1
            else:
                tested += _plan(state, controller, job, lane)
        follow(state, controller, following, lane)
        if is_full(plan):
            break
        has_run_out = following < 0 and lane.index == candidate
        if has_run_out or plan.took_free_nodes or job.status != WAITING:
            candidate = find_candidate(state, controller)
        note_turn(controller.prospect, job, plan.took_free_nodes)
        if candidate >= 0 and not has_prospect(state, controller, tested):
            break
    return started


@inlined
def _starts(state: State, controller: Controller, job: Job, lane: Lane) -> bool:
    """Start a job on nodes that nobody has booked before it is expected to end."""
    end = state.now + _longest_part(state, job)
    if is_ruled_out(controller, job, lane):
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
    while notes.planned_from < window_end(state, controller):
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
    choose_nodes(controller.choice, releases, shape)
    if start > time:
        _bar_taken(state, controller, job, lane, start)
        if overlap(barred, controller.choice.nodes):
            return start
    _book(controller, start, job.estimate, controller.choice.nodes)
    return -1.0


@inlined
def _book_few_nodes(state: State, controller: Controller, job: Job) -> None:
    """Book no more nodes than a limit allows, from when the job will fit on so few."""
    start = reserve(state, job)
    kept = state.reservation.beside.barred
    if kept.used and start <= state.now + controller.bf_window:
        _book(controller, start, job.estimate, kept)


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
        nodes = controller.barred
        clear(nodes)
        for index in range(allocation.count):
            share = allocation.shares[index]
            add_range(nodes, share.first, share.first + share.count)
        _book(controller, start, _longest_part(state, job), nodes)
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
def _book(controller: Controller, start: float, seconds: float, nodes: NodeSet) -> None:
    first = round_down(controller, start)
    last = max(round_down(controller, start + seconds), first + controller.bf_resolution)
    book(controller.plan, first, last, nodes)
    controller.plan.took_free_nodes = overlap(nodes, controller.releases.free_now)


@kernel
def _bar_taken(state: State, controller: Controller, job: Job, lane: Lane, time: float) -> float:
    """Bar the nodes that a job can't have from this time to its end. Return when there may be more."""
    reopens = bar_unusable(state, controller, job, lane, time)
    return min(reopens, bar_booked(controller.plan, time, time + job.estimate, controller.barred))
