"""Scheduling passes that protect the head of the queue: no backfilling, EASY and first fit."""

from collections.abc import Callable

from batchcast.policies.scheduling.order import SHORTEST, Order, head, rank
from batchcast.sim.attempts import try_backfill, try_start
from batchcast.sim.heap import Entry, pop, push
from batchcast.sim.lanes import offer, refuse
from batchcast.sim.running import reserve, spare_cores
from batchcast.sim.state import Lane, State
from batchcast.sim.struct import Array, Struct, kernel, struct
from batchcast.sim.users import within_limits

NONE, IN_ORDER, SHORTEST_FIRST, FIRST_FIT = range(4)


@struct
class Backfill(Struct):
    rule: int
    offers: Array[Entry]  # a heap of each lane's best job
    offer_count: int


def scheduler(state: State, order: Order, rule: int) -> Callable[[], None]:
    """A function that makes one pass."""
    backfill = Backfill(rule=rule)
    backfill.resize(offers=len(state.lanes) + 2)
    return state.bind(_schedule, order, backfill)


@kernel
def _schedule(state: State, order: Order, backfill: Backfill) -> None:
    first = start_from_head(state, order)
    if first >= 0 and backfill.rule != NONE:
        if backfill.rule != FIRST_FIT:
            reserve(state, state.jobs[first])
        _backfill(state, order, backfill)


@kernel
def start_from_head(state: State, order: Order) -> int:
    """Start jobs in order while they fit. Return the one that doesn't, or -1 if no other could either."""
    while state.free_cores:
        first = head(state, order)
        if first < 0 or not try_start(state, state.jobs[first]):
            return first if _any_small_enough(state) else -1
    return -1


@kernel
def _any_small_enough(state: State) -> bool:
    for position in range(state.active_count):
        if state.lanes[state.active_lanes[position]].cores <= state.free_cores:
            return True
    return False


@kernel
def _backfill(state: State, order: Order, backfill: Backfill) -> None:
    """Try the waiting jobs in order. Room only shrinks, so a job that fails rules out all like it."""
    guarded = backfill.rule != FIRST_FIT
    state.refusal_count = backfill.offer_count = 0
    for position in range(state.active_count):
        lane = state.lanes[state.active_lanes[position]]
        if lane.cores <= state.free_cores:
            lane.refusal = -1
            if guarded and lane.cores > spare_cores(state):
                refuse(state, lane, state.shadow - state.now, 0)
            _take_offer(state, order, backfill, lane)
    while backfill.offer_count and state.free_cores:
        job = state.jobs[backfill.offers[0].item]
        lane = state.lanes[job.lane]
        backfill.offer_count = pop(backfill.offers, backfill.offer_count)
        if not (try_backfill(state, job) if guarded else try_start(state, job)):
            refuse(state, lane, state.refused_beyond, job.core_memory)
        _take_offer(state, order, backfill, lane)


@kernel
def _take_offer(state: State, order: Order, backfill: Backfill, lane: Lane) -> None:
    if lane.cores > state.free_cores or not within_limits(state, lane.user, lane.cores):
        return
    shortest = backfill.rule == SHORTEST_FIRST
    index = offer(state, lane, shortest or order.kind == SHORTEST)
    if index >= 0:
        job = state.jobs[index]
        key = job.estimate if shortest else rank(state, order, job)
        backfill.offer_count = push(backfill.offers, backfill.offer_count, key, job.place, index)
