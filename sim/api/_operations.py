"""The compiled entries behind the Cluster's operations. They take a job's row, and check its status."""

import math

from batchcast.sim.api._loops import Calls
from batchcast.sim.compiled.heap import precedes
from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.room import most_core_memory
from batchcast.sim.queue.admission import per_core, set_estimate, set_reservation, suppose_memory
from batchcast.sim.queue.lanes import (
    BACK,
    accept_all,
    active_lane,
    begin_refusals,
    dequeue,
    enqueue,
    refuse,
    search,
    set_rank,
)
from batchcast.sim.queue.limits.counting import within_limits
from batchcast.sim.queue.records import HELD, ON_HOLD, WAITING, Job
from batchcast.sim.running.arrivals import admit, arrive, next_row
from batchcast.sim.running.attempts import stop
from batchcast.sim.running.bookings import STARTED, Bookings, book, heed_reservation, start_beside
from batchcast.sim.running.checks import fits
from batchcast.sim.running.explain import explain
from batchcast.sim.running.instants import MANAGE
from batchcast.sim.running.passes import pass_again
from batchcast.sim.running.reservation import reserve, spare_cores
from batchcast.sim.running.starting import may_backfill, try_backfill, try_start, try_start_on
from batchcast.sim.running.state import FINISHED, PREEMPTED, State

START, START_ON_NAMED, FIT, RESERVE, BACKFILL, BOOK = range(6)

# An operation's answer is a time, a yes or a no, or one of these.
NOT_WAITING = -1
NO_RESERVATION = -2
_NOT_DONE = -3  # Python must first look for a loop, or for a call from inside the placement plug-in
PLACEMENT_FAILED = -4
STARTED_AT_ONCE = -5
IS_ON_HOLD = -6


@kernel
def operate(state: State, calls: Calls, row: int, operation: int) -> float:
    """One of a scheduler's operations on a waiting job. Return its answer, or else what is wrong."""
    fault = count_call(state, calls, row)
    if fault:
        return fault
    job = _job(state, row)
    if operation == RESERVE:
        answer = reserve(state, job)
    elif operation == BACKFILL:
        if state.reservation.made_at != state.now:
            return NO_RESERVATION
        answer = try_backfill(state, job, calls.allocation)
    elif operation == START:
        answer = try_start(state, job, calls.allocation)
    elif operation == START_ON_NAMED:
        answer = try_start_on(state, job, calls.named, calls.allocation)
        if answer and state.step != MANAGE:  # in a pass, the loop is already at that next step
            pass_again(state)
    else:
        answer = fits(state, job, calls.allocation)
    return PLACEMENT_FAILED if state.interrupted else answer


@kernel
def operate_with_bookings(state: State, calls: Calls, bookings: Bookings, row: int, operation: int) -> float:
    """The same, for a scheduler that has used `book`. The others need not compile this."""
    heeds_bookings = operation == BACKFILL and (bookings.count > 0 or state.reservation.made_at != state.now)
    if operation != BOOK and not heeds_bookings:
        answer = operate(state, calls, row, operation)
        if operation == RESERVE and answer >= 0:
            heed_reservation(state, bookings)
        return answer
    fault = count_call(state, calls, row)
    if fault:
        return fault
    if operation == BOOK:
        answer = book(state, bookings, _job(state, row))
        if answer == STARTED:
            answer = STARTED_AT_ONCE
    else:
        answer = start_beside(state, bookings, _job(state, row))
    return PLACEMENT_FAILED if state.interrupted else answer


@inlined
def count_call(state: State, calls: Calls, row: int) -> int:
    """Count a call on a job, and return what stands in its way, or 0."""
    if calls.placing or calls.left == 0:
        return _NOT_DONE
    calls.left -= 1
    return 0 if _has_status(state, row, WAITING) else NOT_WAITING


@kernel
def next_candidate(state: State, calls: Calls, after_rank: int, after: int) -> tuple[int, int, int]:
    """The row, rank and place of the first job behind these that may backfill. Without one, the row is -1."""
    if state.reservation.made_at != state.now:
        return NO_RESERVATION, 0, 0
    queue = state.queue
    row = -1
    rank = BACK
    place = 0
    for position in range(queue.active_count):
        lane = active_lane(queue, position)
        if lane.cores > state.machine.free_cores or not within_limits(queue, lane):
            continue
        longest = math.inf
        if lane.cores > spare_cores(state):
            longest = state.reservation.deadline - state.now
        begin_refusals(queue)
        accept_all(lane)
        handle = search(queue, lane, -1, after_rank, after, longest)
        while handle >= 0 and precedes(queue.jobs[handle].rank, queue.jobs[handle].place, rank, place):
            job = queue.jobs[handle]
            if may_backfill(state, job, calls.allocation):
                row = job.row
                rank = job.rank
                place = job.place
                break
            refuse(queue, lane, calls.allocation.longest, job.core_memory)
            handle = search(queue, lane, lane.refusal, job.rank, job.place, longest)
    return row, rank, place


@kernel
def reason_for(state: State, calls: Calls, row: int) -> int:
    """Why a job that waits, or is being admitted, can't start."""
    if _has_status(state, row, ON_HOLD):
        return IS_ON_HOLD
    if not (_has_status(state, row, WAITING) or _has_status(state, row, HELD)):
        return NOT_WAITING
    job = _job(state, row)
    reserved = job.core_memory
    if job.status == HELD and not reserved:
        suppose_memory(job, per_core(state.machine, state.machine.shapes[job.lane], job.requested_mib))
    reason = explain(state, job, state.any_nodes, calls.allocation)
    suppose_memory(job, reserved)
    return reason


@kernel
def resize(state: State, row: int, mib: float) -> float:
    """Give a waiting job another reservation, and return what it got."""
    if not _has_status(state, row, WAITING):
        return NOT_WAITING
    job = _job(state, row)
    dequeue(state.queue, job)
    set_reservation(state.machine, state.queue, job, mib)
    enqueue(state.queue, job)
    pass_again(state)
    return job.reserved_mib


@kernel
def rerank(state: State, row: int, rank: float) -> bool:
    """Give a job another rank. Return False unless it waits or is on hold."""
    if _has_status(state, row, ON_HOLD):
        set_rank(_job(state, row), rank)
        return True
    if not _has_status(state, row, WAITING):
        return False
    job = _job(state, row)
    dequeue(state.queue, job)
    set_rank(job, rank)
    enqueue(state.queue, job)
    pass_again(state)
    return True


@kernel
def preempt(state: State, row: int, requeue: bool) -> None:
    """Stop a running job."""
    stop(state, _job(state, row), PREEMPTED, requeue)
    pass_again(state)


@kernel
def most_memory(state: State, row: int) -> int:
    """The most bytes with which a job can be placed, or 0 if it is rejected anyway."""
    lane = _job(state, row).lane if state.queue.handles[row] > 0 else state.future.lanes[row]
    if state.queue.lanes[lane].rejected:
        return 0
    shape = state.machine.shapes[lane]
    return most_core_memory(state.machine, shape) * shape.memory_cores


@kernel
def take_arrival(state: State, row: int) -> int:
    """Let the job in this row arrive, or with -1 the log's next if it is due. Return its row, or -1."""
    if row < 0:
        row = next_row(state)
    elif call(state.holds_back, state, row):
        row = -1
    if row >= 0:
        arrive(state, row)
        pass_again(state)
    return row


@kernel
def admit_sized(state: State, row: int, estimate: float, reserved_mib: float, rank: float) -> bool:
    """Admit a job that has just arrived, with what policies made of it. Return False if it is rejected."""
    job = _job(state, row)
    set_rank(job, rank)
    set_estimate(job, estimate)
    admit(state, job, reserved_mib)
    return job.status == WAITING


@kernel
def describe_ending(state: State, index: int) -> tuple:
    """What a policy may know of an attempt that ended, with 0 for no reservation or no known peak."""
    history = state.history
    attempt = history.endings[index].attempt
    peak_mib = state.future.peaks_mib[history.rows[attempt]]
    known = history.outcomes[attempt] == FINISHED and peak_mib > 0
    return (
        history.rows[attempt],
        history.numbers[attempt],
        history.starts[attempt],
        history.starts[attempt] - history.allocated[attempt],
        history.endings[index].expected_end,
        0.0 if math.isnan(history.reserved_mib[attempt]) else history.reserved_mib[attempt],
        history.ends[attempt],
        history.outcomes[attempt],
        peak_mib if known else 0.0,
        history.cores[attempt],
        history.saved_s[attempt],
        state.future.powers_w[history.rows[attempt]],
    )


@inlined
def _job(state: State, row: int) -> Job:
    return state.queue.jobs[state.queue.handles[row] - 1]


@inlined
def _has_status(state: State, row: int, status: int) -> bool:
    known = 0 <= row < len(state.queue.handles) and state.queue.handles[row] > 0
    return known and _job(state, row).status == status
