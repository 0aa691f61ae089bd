"""Jobs arrive from the job table, and are admitted to the queue or rejected."""

import math

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.admission import choose_lane, new_record, set_reservation
from batchcast.sim.queue.records import HELD, Job
from batchcast.sim.reasons import OVER_LIMIT, TOO_LARGE
from batchcast.sim.running.attempts import give_up, join_queue, retire
from batchcast.sim.running.state import REJECTED, State
from batchcast.workloads.units import DAY

DEFAULT_ESTIMATE_S = float(DAY)  # for a job with neither a time limit nor a prediction


@inlined
def next_row(state: State) -> int:
    """Take the row of the next job to arrive off the future."""
    future = state.future
    row = future.order[future.arrived]
    future.arrived += 1
    more = future.arrived < len(future.order)
    future.next_arrival = future.arrivals[future.order[future.arrived]] if more else math.inf
    return row


@kernel
def arrive(state: State, row: int) -> int:
    """Make the record of a job that arrives now, with its own limit and request. Return its handle."""
    future = state.future
    job = new_record(state.queue, row)
    job.status = HELD
    job.arrival = state.now
    job.lane = future.lanes[row]
    job.cores = state.queue.lanes[job.lane].cores
    job.user = _user_number(state, future.users[row])
    has_limit = future.time_limits[row] > 0
    job.time_limit = future.time_limits[row] if has_limit else math.inf
    job.estimate = job.time_limit if has_limit else DEFAULT_ESTIMATE_S
    job.requested_mib = future.requests_mib[row] if future.requests_mib[row] > 0 else math.nan
    job.core_memory = 0
    job.saved_s = 0.0
    job.attempts = 0
    job.attempt = -1
    job.room_at = 0.0
    job.claimed_in = -1
    job.scattered = False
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
        retire(state, job, REJECTED)
    else:
        join_queue(state, job)


@kernel
def _reject_other_parts(state: State, job: Job) -> None:
    """A limit refuses a heterogeneous job as a whole, with the parts that have yet to arrive."""
    lane = state.queue.lanes[state.queue.lanes[job.lane].next_part]
    while lane.index != job.lane:
        lane.rejected = True
        while lane.first >= 0:
            give_up(state, state.queue.jobs[lane.first], OVER_LIMIT)
        lane = state.queue.lanes[lane.next_part]
