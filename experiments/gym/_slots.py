"""The waiting jobs that an agent is offered, what it sees of them, and what it can do with them.

These are kernels, so a step costs a few calls however many slots there are. None reads `state.future`.
"""

import numpy as np

from batchcast.sim import Cluster
from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.compiled.struct import Array, Int8, Struct, struct
from batchcast.sim.kernels import (
    READY,
    Allocation,
    Job,
    State,
    check,
    engine_of,
    new_allocation,
    reserve,
    try_start,
)
from batchcast.sim.kernels.planning import holder_at
from batchcast.sim.kernels.queue import LIMIT, SCHEDULER, Kinds, active_lane, behind
from batchcast.workloads.units import DAY, GIB, HOUR, MINUTE

_JOB_FEATURES = 6
_HORIZONS_S = (0, 10 * MINUTE, HOUR, 6 * HOUR, DAY)  # for the shares of cores that will be free


def feature_count(slots: int) -> int:
    """How many numbers describe the slots, the cores that will be free, and the queue's length."""
    return slots * _JOB_FEATURES + len(_HORIZONS_S) + 1


@struct
class _Offer(Struct):
    """One decision."""

    handles: Array[int]  # by slot
    mask: Array[Int8]  # by action
    features: Array[np.float32]

    may_reserve: bool  # so a job that doesn't fit can be chosen too
    delay: float  # from when a job is eligible until it enters the queue
    horizons: Array[float]
    gpus: Array[float]  # by lane
    fronts: Array[Entry]  # a heap of each lane's next job
    allocation: Allocation


class Slots:
    """The first waiting jobs that no limit or pause holds.

    Attributes:
        mask: 1 for each slot that can be chosen, and at the end for waiting.
        features: The observation without the clock, as of the last `observe`.
        fill: Fills the slots and the mask, and says whether any slot can be chosen.
        observe: Works out the features.
        start: Starts a slot's job if it can, and says whether it did.
        reserve: Gives a slot's job the reservation.
    """

    def __init__(self, cluster: Cluster, count: int, may_reserve: bool) -> None:
        engine = engine_of(cluster)
        state = engine.state
        offer = _Offer(
            may_reserve=may_reserve,
            delay=engine.rules.delay,
            horizons=_HORIZONS_S,
            allocation=new_allocation(state.machine),
        )
        offer.resize(handles=count, mask=count + 1, features=feature_count(count))

        def fit_lanes(kinds: Kinds) -> None:
            offer.gpus = kinds["gpus"]
            offer.resize(fronts=len(kinds["gpus"]) + 1)

        engine.lanes.watch(fit_lanes)
        self.mask: np.ndarray = offer.mask[:]
        self.features: np.ndarray = offer.features[:]
        self.fill = bind(_fill, state, offer)
        self.observe = bind(_observe, state, offer)
        self.start = bind(_start, state, offer, int)
        self.reserve = bind(_reserve, state, offer, int)


@kernel
def _fill(state: State, offer: _Offer) -> bool:
    """Merge the lanes in order of arrival, as far as there are slots."""
    queue = state.queue
    slots = len(offer.handles)
    for slot in range(slots):
        offer.handles[slot] = -1
        offer.mask[slot] = 0
    offer.mask[slots] = state.running.count > 0

    lanes = 0
    for position in range(queue.active_count):
        lanes = _line_up(state, offer, lanes, active_lane(queue, position).first)
    any_choice = False
    slot = 0
    while lanes and slot < slots:
        job = queue.jobs[offer.fronts[0].item]
        lanes = pop(offer.fronts, lanes)
        reason = check(state, job, state.any_nodes, offer.allocation)
        if reason == SCHEDULER or reason >= LIMIT:
            continue  # a pause or a limit holds the rest of its lane too
        offer.handles[slot] = job.handle
        offer.features[slot * _JOB_FEATURES] = reason == READY
        if reason == READY or offer.may_reserve:
            offer.mask[slot] = 1
            any_choice = True
        slot += 1
        lanes = _line_up(state, offer, lanes, behind(queue, job))
    return any_choice


@inlined
def _line_up(state: State, offer: _Offer, lanes: int, handle: int) -> int:
    """Put a lane's next job in the heap, if it has one. Return the heap's size."""
    if handle < 0:
        return lanes
    job = state.queue.jobs[handle]
    return push(offer.fronts, lanes, float(job.rank), job.place, handle)


@kernel
def _observe(state: State, offer: _Offer) -> None:
    slots = len(offer.handles)
    for slot in range(slots):
        first = slot * _JOB_FEATURES
        if offer.handles[slot] >= 0:
            _describe(state, offer, state.queue.jobs[offer.handles[slot]], first)
        else:
            for feature in range(first, first + _JOB_FEATURES):
                offer.features[feature] = 0.0

    free = state.machine.free_cores
    ended = 0  # the running jobs are in order of expected end
    for index in range(len(offer.horizons)):
        horizon = state.now + offer.horizons[index]
        while ended < state.running.count and holder_at(state, ended).expected_end <= horizon:
            free += holder_at(state, ended).cores
            ended += 1
        offer.features[slots * _JOB_FEATURES + index] = min(free / state.machine.total_cores, 1.0)
    offer.features[len(offer.features) - 1] = _squash(state.queue.waiting, slots)


@inlined
def _describe(state: State, offer: _Offer, job: Job, first: int) -> None:
    """Write a job's features but the first, since `_fill` has noted whether it fits."""
    memory_mib = job.reserved_mib if job.reserved_mib > 0 else 0.0
    offer.features[first + 1] = job.cores / state.machine.total_cores
    offer.features[first + 2] = _squash(job.estimate, HOUR)
    offer.features[first + 3] = _squash(state.now - job.arrival + offer.delay, HOUR)
    offer.features[first + 4] = _squash(memory_mib / job.cores, 4 * GIB)
    offer.features[first + 5] = _squash(offer.gpus[job.lane], 4)


@inlined
def _squash(value: float, middle: float) -> float:
    """A number from 0 up as one from 0 to 1, which is a half at `middle`."""
    return value / (value + middle)


@kernel
def _start(state: State, offer: _Offer, slot: int) -> bool:
    return try_start(state, state.queue.jobs[offer.handles[slot]], offer.allocation)


@kernel
def _reserve(state: State, offer: _Offer, slot: int) -> None:
    reserve(state, state.queue.jobs[offer.handles[slot]])
