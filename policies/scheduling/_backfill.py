"""Scheduling passes that protect the head of the queue: no backfilling, EASY and first fit."""

from batchcast.policies.scheduling._order import SHORTEST, Order, head, rank, was_passed_over
from batchcast.policies.scheduling._preempting import claim_behind, preempt_behind
from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import (
    WAITING,
    Allocation,
    Engine,
    Job,
    Lane,
    State,
    new_allocation,
    reserve,
    spare_cores,
    try_backfill,
    try_start,
)
from batchcast.sim.kernels.planning import has_claimed, note_head, reserved_job
from batchcast.sim.kernels.queue import accept_all, active_lane, begin_refusals, offer, refuse, within_limits
from batchcast.workloads.units import DAY

NONE, IN_ORDER, SHORTEST_FIRST, FIRST_FIT = range(4)

_FIRST_FIT_PATIENCE_S = DAY  # then the head of the queue gets a reservation after all, or it might starve


@struct
class Backfill(Struct):
    """The settings and the scratch space of a pass."""

    order: Order
    rule: int
    preempts: bool  # some jobs may start although no core is free
    longest_grace: float
    blocked: Array[bool]  # by group, for `preempt_behind`
    offers: Array[Entry]  # a heap of each lane's best job
    offer_count: int
    allocation: Allocation


def new_backfill(engine: Engine, order: Order, rule: int) -> Backfill:
    """The context for `schedule`."""
    site = engine.rules.site
    backfill = Backfill(order=order, rule=rule, preempts=site.preempts())
    backfill.allocation = new_allocation(engine.state.machine)
    grace_times = [qos.grace_time for qos in site.qos.values()]
    grace_times += [partition.grace_time for partition in site.partitions.values()]
    backfill.longest_grace = max(grace_times, default=0.0)
    backfill.resize(blocked=len(engine.groups))
    engine.lanes.watch(lambda kinds: backfill.resize(offers=len(kinds["cores"]) + 1))
    return backfill


@kernel
def schedule(state: State, backfill: Backfill, _: int) -> int:
    """Make one pass."""
    first = start_from_head(state, backfill)
    if first < 0 or backfill.rule == NONE:
        return 0
    job = state.queue.jobs[first]
    if not (note_head(state, job) or backfill.preempts or any_small_enough(state)):
        return 0
    has_reservation = backfill.rule != FIRST_FIT or state.now - job.arrival > _FIRST_FIT_PATIENCE_S
    if has_reservation:
        reserve(state, job)
    if backfill.preempts:
        preempt_behind(state, backfill.order, job, backfill.longest_grace, backfill.blocked)
    _backfill(state, backfill, has_reservation)
    return 0


@inlined
def start_from_head(state: State, backfill: Backfill) -> int:
    """Start jobs in order while they fit. Return the one that doesn't, or -1."""
    while True:
        first = head(state, backfill.order)
        if first < 0:
            return -1
        job = state.queue.jobs[first]
        lacks_cores = job.cores > state.machine.free_cores and not backfill.preempts
        if lacks_cores or not _start_first(state, backfill, job):
            if not state.queue.arrival_decides:
                note_head(state, job)
            if has_claimed(state, job):
                claim_behind(state, backfill.order, backfill.offers)
            return first


@inlined
def _start_first(state: State, backfill: Backfill, job: Job) -> bool:
    if was_passed_over(state, backfill.order, job) and reserved_job(state) >= 0:
        return _start_ahead_of(state, backfill, job, state.queue.jobs[reserved_job(state)])
    return try_start(state, job, backfill.allocation)


@kernel
def _start_ahead_of(state: State, backfill: Backfill, job: Job, reserved: Job) -> bool:
    """Try a job that a limit has let go. If it puts the reserved job off, have that give way from now on."""
    lane = state.queue.lanes[reserved.lane]
    if state.queue.lanes[job.lane].precedence <= lane.precedence:
        return try_start(state, job, backfill.allocation)
    shadow = reserve(state, reserved)
    started = try_start(state, job, backfill.allocation)
    if started and reserve(state, reserved) > shadow:
        backfill.order.lanes[lane.index].gives_way_to = job.lane
    return started


@inlined
def any_small_enough(state: State) -> bool:
    """Whether the free cores are enough for any waiting job."""
    free_cores = state.machine.free_cores
    if free_cores == 0:
        return False
    for position in range(state.queue.active_count):
        if state.queue.active[position].cores <= free_cores:
            return True
    return False


@inlined
def _backfill(state: State, backfill: Backfill, has_reservation: bool) -> None:
    """Try the waiting jobs in order. Room only shrinks, so a job that fails rules out all like it."""
    queue = state.queue
    begin_refusals(queue)
    backfill.offer_count = 0
    for position in range(queue.active_count):
        if queue.active[position].cores <= state.machine.free_cores:
            lane = active_lane(queue, position)
            accept_all(lane)
            if has_reservation and lane.cores > spare_cores(state):
                refuse(queue, lane, state.reservation.deadline - state.now, 0)
            _take_offer(state, backfill, lane)
    while backfill.offer_count and state.machine.free_cores:
        job = queue.jobs[backfill.offers[0].item]
        lane = queue.lanes[job.lane]
        backfill.offer_count = pop(backfill.offers, backfill.offer_count)
        if job.status != WAITING:
            continue  # it has started as a part of a heterogeneous job
        if has_reservation:
            started = try_backfill(state, job, backfill.allocation)
        else:
            started = try_start(state, job, backfill.allocation)
        if not started:
            refuse(queue, lane, backfill.allocation.longest, job.core_memory)
        _take_offer(state, backfill, lane)


@kernel
def _take_offer(state: State, backfill: Backfill, lane: Lane) -> None:
    if lane.cores > state.machine.free_cores or not within_limits(state.queue, lane):
        return
    shortest = backfill.rule == SHORTEST_FIRST
    handle = offer(state.queue, lane, shortest or backfill.order.kind == SHORTEST)
    if handle >= 0:
        job = state.queue.jobs[handle]
        key = job.estimate if shortest else rank(state, backfill.order, job)
        backfill.offer_count = push(backfill.offers, backfill.offer_count, key, job.place, handle)
