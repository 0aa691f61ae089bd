"""Find the jobs that start now if the first of the queue are all booked anew, in order.

Most of that plan is never worked out. A job is a candidate if the bookings so far would let it start now. A
job ahead of it can prevent that only by beginning before its end, the horizon. The others are passed over,
each with a time before which it can't begin. To book a job that runs past such a time, its own end becomes
the horizon for a while. So the starts are those of the whole plan, at a cost that hardly grows with depth.
"""

import math

from batchcast.policies.scheduling._lineup import Lineup, Listed, batch_end, line_up, new_lineup
from batchcast.policies.scheduling._order import Order
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import WAITING, Engine, Job, State, fits, spare_cores
from batchcast.sim.kernels.planning import (
    Bookings,
    catch_up,
    copies_free,
    earliest,
    free_until,
    not_before,
    note_shape,
    start_due,
    take,
    want,
)
from batchcast.sim.kernels.queue import within_limits


class _Batch:
    """Like jobs that stand together in the queue, and have yet to be booked."""

    start: float  # they can't begin sooner; infinite once all are dealt with
    first: int  # their positions in the lineup
    end: int
    tried: bool  # they were due, and failed to start
    outer_target: int  # what was being worked out before their end became the horizon
    outer_horizon: float


class _LaneBounds:
    """What this pass has found out about a lane. Room only shrinks, so it holds for the rest of the pass."""

    number: int  # of the pass
    longest: float  # no longer job can start now,
    refused_memory: int  # if it needs at least this memory a core
    start: float  # no job can begin sooner,
    estimate: float  # if it is at least this long,
    core_memory: int  # and needs at least this memory


@struct
class Plan(Struct):
    """The scratch space of a pass."""

    lineup: Lineup
    bookings: Bookings
    number: int  # of the pass
    begun: bool  # the head of the queue is booked
    bounds: Array[_LaneBounds]  # by lane
    batches: Array[_Batch]
    first_open: int  # the batches before this one are dealt with


def empty_plan(engine: Engine, order: Order, depth: int) -> Plan:
    """Room to plan for so many jobs."""
    plan = Plan(lineup=new_lineup(engine, order, depth), bookings=engine.new_bookings(depth))
    engine.watch_size(lambda jobs: plan.resize(batches=min(depth, jobs)))
    engine.lanes.watch(lambda kinds: plan.resize(bounds=len(kinds["cores"])))
    return plan


@inlined
def backfill_by_new_plan(state: State, plan: Plan) -> None:
    """Start the jobs that can, behind a head of the queue that can't."""
    count = line_up(state, plan.lineup)
    plan.number += 1
    plan.begun = False
    plan.first_open = 0
    index = 0
    position = 1
    while position < count and state.machine.free_cores:
        listed = plan.lineup.jobs[position]
        batch = plan.batches[index]
        batch.start = state.now
        batch.tried = False
        batch.first = position
        position = batch_end(plan.lineup, position, count)
        batch.end = position
        if listed.cores <= state.machine.free_cores and _is_candidate(state, plan, listed):
            _decide(state, plan, index)
        index += 1


@inlined
def _book_head(state: State, plan: Plan) -> None:
    """Begin the plan, with the head of the queue."""
    catch_up(state, plan.bookings)
    plan.begun = True
    job = state.queue.jobs[plan.lineup.jobs[0].handle]
    profile = plan.bookings.supply.profile
    want(plan.bookings.supply, job)
    start = earliest(profile, state.now, job.estimate, math.inf)
    start = max(start, not_before(state, plan.bookings, job, start == state.now))
    start = earliest(profile, start, job.estimate, math.inf)
    if start < math.inf:
        take(profile, start, start + job.estimate, 1)


@inlined
def _bounds_of(plan: Plan, lane: int) -> _LaneBounds:
    bounds = plan.bounds[lane]
    if bounds.number != plan.number:
        bounds.number = plan.number
        bounds.longest = math.inf
        bounds.start = 0.0
    return bounds


@inlined
def _is_candidate(state: State, plan: Plan, listed: Listed) -> bool:
    """Whether a job has the nodes to start now, and the bookings so far leave it the time."""
    bounds = _bounds_of(plan, listed.lane)
    if _is_refused(bounds, listed):
        return False
    job = state.queue.jobs[listed.handle]
    if job.status != WAITING:
        return False
    bookings = plan.bookings
    note_shape(state, bookings, job)
    is_first = not plan.begun  # until there is one, no plan is needed
    if is_first:
        if bookings.by_nodes and not fits(state, job, bookings.allocation):
            _refuse(bounds, plan.bookings.allocation.longest, job.core_memory)
            return False
        _book_head(state, plan)
    before_deadline = state.reservation.deadline - state.now
    if bookings.has_reservation and job.cores > spare_cores(state) and job.estimate > before_deadline:
        _refuse(bounds, before_deadline, 0)
        return False
    want(bookings.supply, job)
    end = state.now + job.estimate
    until = free_until(bookings.supply.profile, state.now, end)
    if until < end:
        _refuse(bounds, until - state.now, 0 if bookings.supply.cores_alone else job.core_memory)
        return False
    if bookings.by_nodes and not is_first and not fits(state, job, bookings.allocation):
        _refuse(bounds, plan.bookings.allocation.longest, job.core_memory)
        return False
    return True


@inlined
def _refuse(bounds: _LaneBounds, longest: float, core_memory: int) -> None:
    bounds.longest = longest
    bounds.refused_memory = core_memory


@inlined
def _is_refused(bounds: _LaneBounds, listed: Listed) -> bool:
    return listed.estimate > bounds.longest and listed.core_memory >= bounds.refused_memory


@kernel
def _decide(state: State, plan: Plan, candidate: int) -> None:
    """Book the batches that could be in a candidate's way, until one is or its jobs have had their turn."""
    candidate_end = state.now + _next_of(plan, plan.batches[candidate]).estimate
    target = candidate + 1  # the batches before this one that begin before the horizon are to be booked
    horizon = candidate_end
    index = plan.first_open
    known_until = math.inf  # none of the jobs that were passed over begins sooner
    while index <= candidate:
        batch = plan.batches[index]
        if index == target:
            horizon = batch.outer_horizon
            target = batch.outer_target
        if batch.start < horizon:
            batch.start = _find_start(state, plan, batch, horizon)
        start = batch.start
        if start >= horizon:
            known_until = min(known_until, start)
            if start == math.inf and index == plan.first_open:
                plan.first_open += 1
            index += 1
        elif index == candidate and (start > state.now or batch.tried):
            return
        elif start + _next_of(plan, batch).estimate > known_until:
            batch.outer_horizon = horizon
            batch.outer_target = target
            horizon = start + _next_of(plan, batch).estimate
            target = index
            index = plan.first_open
            known_until = math.inf
        else:
            end = min(start + _next_of(plan, batch).estimate, candidate_end)
            _settle(state, plan, batch)
            if index < candidate and start < end and _is_blocked(state, plan, candidate, start, end):
                return


@inlined
def _next_of(plan: Plan, batch: _Batch) -> Listed:
    return plan.lineup.jobs[batch.first]


@inlined
def _find_start(state: State, plan: Plan, batch: _Batch, horizon: float) -> float:
    """A batch's next start beside the bookings so far. Past the horizon, it may be some time too early."""
    listed = _next_of(plan, batch)
    supply = plan.bookings.supply
    bounds = _bounds_of(plan, listed.lane)
    start = batch.start
    needs_more = supply.cores_alone or listed.core_memory >= bounds.core_memory
    if listed.estimate >= bounds.estimate and needs_more:
        start = max(start, bounds.start)
    if start >= horizon:
        return start
    job = state.queue.jobs[listed.handle]
    if job.status != WAITING or not within_limits(state.queue, state.queue.lanes[listed.lane]):
        return math.inf
    want(supply, job)
    start = earliest(supply.profile, start, listed.estimate, horizon)
    tells_more = listed.estimate <= bounds.estimate or start > bounds.start
    if tells_more and not batch.tried:
        bounds.start = start
        bounds.estimate = listed.estimate
        bounds.core_memory = listed.core_memory
    return start


@inlined
def _settle(state: State, plan: Plan, batch: _Batch) -> None:
    """Use the start that was just found: book as many jobs as fit then, start one, or put them all off."""
    listed = _next_of(plan, batch)
    job = state.queue.jobs[listed.handle]
    profile = plan.bookings.supply.profile
    bounds = _bounds_of(plan, listed.lane)
    note_shape(state, plan.bookings, job)
    if batch.start > state.now or batch.tried:
        end = batch.start + job.estimate
        copies = batch.end - batch.first
        if copies > 1:
            copies = max(copies_free(profile, batch.start, end, copies), 1)
        take(profile, batch.start, end, copies)
        batch.first += copies
    elif not _is_refused(bounds, listed) and _try(state, plan, bounds, job):
        batch.first += 1
    else:
        batch.tried = True
        batch.start = max(state.now, not_before(state, plan.bookings, job, True))
    if batch.first == batch.end:
        batch.start = math.inf


@inlined
def _try(state: State, plan: Plan, bounds: _LaneBounds, job: Job) -> bool:
    started = start_due(state, plan.bookings, job)
    if not started:
        _refuse(bounds, plan.bookings.allocation.longest, job.core_memory)
    return started


@inlined
def _is_blocked(state: State, plan: Plan, candidate: int, start: float, end: float) -> bool:
    """Whether a booking for this period has taken a candidate's room."""
    want(plan.bookings.supply, state.queue.jobs[_next_of(plan, plan.batches[candidate]).handle])
    return copies_free(plan.bookings.supply.profile, start, end, 1) < 1
