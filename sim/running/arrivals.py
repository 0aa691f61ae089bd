"""Jobs arrive from the job table, and are admitted to the queue or rejected."""

import math

import numpy as np

from batchcast.sim.compiled.heap import pop, precedes, push
from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.admission import (
    choose_lane,
    close_lane,
    new_record,
    set_estimate,
    set_requests,
    set_reservation,
    unlink_parts,
)
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import OVER_LIMIT, TOO_LARGE
from batchcast.sim.running.attempts import _join_queue, _retire, give_up
from batchcast.sim.running.lengths import over_limit
from batchcast.sim.running.scaling import set_scaling
from batchcast.sim.running.state import REJECTED, SPLITS, Future, State


def hold_back(state: State, held: np.ndarray) -> None:
    """Take the flagged rows out of the log's arrivals, since a policy will submit them."""
    future = state.future
    future.arrivals = future.arrivals[:].copy()
    future.order = future.order[~held[future.order[:]]]
    future.next_arrival = future.arrivals[future.order[0]] if len(future.order) else math.inf


def set_arrival(state: State, row: int, time: float) -> None:
    """Note when a job that a policy submits enters the queue."""
    state.future.resize(arrivals=len(state.future.lanes))
    state.future.arrivals[row] = time


@inlined
def arrive_at(state: State, row: int, time: float) -> None:
    """Let a job that a rule has held back arrive at this time."""
    future = state.future
    future.put_off_count = push(future.put_off, future.put_off_count, time, row, row)
    future.next_arrival = min(future.next_arrival, time)


@inlined
def next_row(state: State) -> int:
    """Take the row of the next job that arrives now off the future. It is -1 if none is left."""
    while state.future.next_arrival <= state.now:
        row = _take_next(state.future)
        if not call(state.holds_back, state, row):
            return row
    return -1


@inlined
def _take_next(future: Future) -> int:
    """The next in the log's order, or of those that were put off. Ties go by row."""
    time, row = _next_in_order(future)
    if future.put_off_count and precedes(future.put_off[0].key, future.put_off[0].item, time, row):
        row = future.put_off[0].item
        future.put_off_count = pop(future.put_off, future.put_off_count)
    else:
        future.arrived += 1
    future.next_arrival, _ = _next_in_order(future)
    if future.put_off_count:
        future.next_arrival = min(future.next_arrival, future.put_off[0].key)
    return row


@inlined
def _next_in_order(future: Future) -> tuple[float, int]:
    if future.arrived == len(future.order):
        return math.inf, -1
    row = future.order[future.arrived]
    return future.arrivals[row], row


@kernel
def arrive(state: State, row: int) -> int:
    """Make the record of a job that arrives now, with its own limit and request. Return its handle."""
    future = state.future
    user = _user_number(state, future.users[row])
    job = new_record(state.queue, row, future.lanes[row], user, state.now)
    set_requests(job, future.time_limits[row], future.requests_mib[row])
    set_scaling(job, 1.0, 1.0, 1.0)
    job.saved_work = 0.0
    job.attempts = 0
    job.attempt = -1
    job.node_failures = 0
    return job.handle


@inlined
def _user_number(state: State, code: int) -> int:
    """Number users as they appear, since the table's own codes depend on those who come later."""
    future = state.future
    if code < 0:
        return 0
    if future.user_numbers[code] == 0:
        future.user_count += 1
        future.user_numbers[code] = future.user_count
    return future.user_numbers[code]


@kernel
def admit(state: State, job: Job, reserved_mib: float) -> None:
    """Queue a job that has just arrived, or reject it if it can never run."""
    if over_limit(state, job) == SPLITS:  # a prediction may be of all its attempts together
        set_estimate(job, min(job.estimate, job.time_limit))
    # A policy's reservation is cut to what can be placed. A user's own request is not.
    needed_mib = job.requested_mib if reserved_mib >= job.requested_mib else 0.0
    if choose_lane(state.machine, state.queue, job, needed_mib):
        set_reservation(state.machine, state.queue, job, reserved_mib)
        cause = call(state.admissible, state, job.handle)
    elif state.queue.lanes[job.lane].rejected:
        cause = OVER_LIMIT
    else:
        cause = TOO_LARGE
    if cause:
        state.history.rejected_for[job.row] = cause
        if cause == OVER_LIMIT:
            _reject_other_parts(state, job)
        _retire(state, job, REJECTED)
    else:
        _join_queue(state, job)


@kernel
def _reject_other_parts(state: State, job: Job) -> None:
    """A limit refuses a heterogeneous job as a whole, with the parts that have yet to arrive."""
    lane = state.queue.lanes[state.queue.lanes[job.lane].next_part]
    while lane.index != job.lane:
        close_lane(lane)
        while lane.first >= 0:
            give_up(state, state.queue.jobs[lane.first], OVER_LIMIT)
        lane = state.queue.lanes[lane.next_part]


@inlined
def separate_parts(state: State, job: Job) -> None:
    """Make each part of a heterogeneous job a job of its own, and ask for a pass in which they are that."""
    unlink_parts(state.queue, state.queue.lanes[job.lane])
    state.history.separated += 1
    state.changed = True
