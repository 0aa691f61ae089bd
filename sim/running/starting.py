"""The two ways in which schedulers start jobs, both built on `check` and `start`.

Each takes the caller's allocation. After a refusal, its `longest` says which like jobs are worth a try.
"""

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import Allocation, Request, make_void, note_longest, open_allocation
from batchcast.sim.queue.limits.counting import puts_at_limit
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import READY
from batchcast.sim.running.attempts import start
from batchcast.sim.running.checks import check, fits, fits_on
from batchcast.sim.running.reservation import is_in_line, is_too_wide, reserved_job, spare_cores
from batchcast.sim.running.state import OUTLASTING, State


@inlined
def try_start(state: State, job: Job, allocation: Allocation) -> bool:
    """Start a waiting job if it fits now, or once the jobs that it may preempt have made way."""
    return try_start_on(state, job, state.any_nodes, allocation)


@kernel
def try_start_on(state: State, job: Job, request: Request, allocation: Allocation) -> bool:
    """The same, on the terms of a request."""
    if fits_on(state, job, request, allocation) or make_room(state, job, request, allocation):
        return start(state, job, allocation)
    return False


@inlined
def make_room(state: State, job: Job, request: Request, allocation: Allocation) -> bool:
    """Preempt for a job that doesn't fit, if it may. Say whether it fits now, as the allocation has it."""
    if not state.queue.lanes[job.lane].preempts:
        return False
    return call(state.preemption.make_room, state, job.handle, request, allocation) != 0


@inlined
def claim_room(state: State, job: Job) -> None:
    """Have a job's victims given notice at the end of this instant, though it is not its turn to start."""
    call(state.preemption.claim, state, job.handle)


@inlined
def has_claimed(state: State, job: Job) -> bool:
    """Whether a job has claimed room in this instant, as one does that has to wait for a grace time."""
    return call(state.preemption.has_claimed, state, job.handle) != 0


@kernel
def try_backfill(state: State, job: Job, allocation: Allocation) -> bool:
    """Start a waiting job if it may backfill."""
    return may_backfill(state, job, allocation) and backfill(state, job, allocation)


@inlined
def backfill(state: State, job: Job, allocation: Allocation) -> bool:
    """Start a job for which `may_backfill` has just said yes."""
    borrows = not _leaves_limits(state, job, allocation)
    started = start(state, job, allocation)
    if started and borrows:
        state.reservation.lent_until = max(state.reservation.lent_until, job.expected_end)
    return started


@inlined
def may_backfill(state: State, job: Job, allocation: Allocation) -> bool:
    """Whether a job fits now, and ends by the reservation's deadline or leaves it its room."""
    deadline = state.reservation.deadline
    outlasts = job.estimate > deadline - state.now
    if outlasts and (is_too_wide(state, job) or call(state.screens, state, job.handle, OUTLASTING) != 0):
        open_allocation(allocation, job.handle, job.estimate)
        note_longest(allocation, deadline - state.now)
        make_void(allocation)
        return False
    if not fits(state, job, allocation):
        return False
    longest = deadline - allocation.ready
    if job.estimate <= longest or _may_outlast(state, job, allocation):
        return True
    note_longest(allocation, longest)
    return False


@kernel
def _may_outlast(state: State, job: Job, allocation: Allocation) -> bool:
    """Whether a job that was just checked leaves the reserved job all that it needs."""
    if not _leaves_room(state, job, allocation):
        return False
    if call(state.on_outlast, state, job.handle):
        return False
    return _leaves_limits(state, job, allocation)


@inlined
def _leaves_room(state: State, job: Job, allocation: Allocation) -> bool:
    """Whether it can have nodes that the reserved job doesn't need. It may get others for that."""
    beside = state.reservation.beside
    counts_nodes = state.machine.kept_room.counts
    if counts_nodes or beside.barred.used:
        if is_too_wide(state, job):
            return False
        if check(state, job, beside, allocation) != READY:
            return False
    return counts_nodes or allocation.held_cores <= spare_cores(state)


@inlined
def _leaves_limits(state: State, job: Job, allocation: Allocation) -> bool:
    """Whether the reserved job stays within its limits. If not, its room would have been kept in vain."""
    return len(state.queue.charges) == 0 or not _puts_reserved_at_limit(state, job, allocation.lane)


@kernel
def _puts_reserved_at_limit(state: State, job: Job, lane: int) -> bool:
    queue = state.queue
    reserved = reserved_job(state)
    if reserved < 0 or reserved == job.handle:
        return False
    reserved_lane = queue.lanes[queue.jobs[reserved].lane]
    return is_in_line(state, reserved_lane) and puts_at_limit(queue, queue.lanes[lane], reserved_lane)
