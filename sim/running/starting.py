"""The two ways in which schedulers start jobs, both built on `check` and `start`."""

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.limits.counting import puts_at_limit
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import READY
from batchcast.sim.running.attempts import start
from batchcast.sim.running.checks import check
from batchcast.sim.running.reservation import is_in_line, reserved_job, spare_cores
from batchcast.sim.running.state import State
from batchcast.sim.running.watts import leaves_watts


@kernel
def try_start(state: State, job: Job) -> bool:
    """Start a waiting job if it fits now, or once the jobs that it may preempt have made way."""
    if check(state, job) == READY:
        return start(state, job)
    if state.queue.lanes[job.lane].preempts and call(state.preempt, state, job.handle):
        return start(state, job)
    return False


@kernel
def try_backfill(state: State, job: Job) -> bool:
    """Start a waiting job if it may backfill."""
    if not may_backfill(state, job):
        return False
    borrows = len(state.queue.charges) > 0 and not _leaves_limits(state, job)
    started = start(state, job)
    if started and borrows:
        state.reservation.lent_until = max(state.reservation.lent_until, job.expected_end)
    return started


@inlined
def may_backfill(state: State, job: Job) -> bool:
    """Whether a job fits now, and ends by the reservation's deadline or leaves it its room."""
    allocation = state.allocation
    deadline = state.reservation.deadline
    if job.cores > spare_cores(state) and job.estimate > deadline - state.now:
        allocation.longest = deadline - state.now
        return False
    if check(state, job) != READY:
        return False
    longest = deadline - allocation.ready
    if job.estimate <= longest:
        return True
    if _leaves_room(state, job) and leaves_watts(state) and _leaves_limits(state, job):
        return True
    allocation.longest = max(allocation.longest, longest)
    return False


@kernel
def _leaves_room(state: State, job: Job) -> bool:
    """Whether a job that was just checked can have nodes that the reserved job doesn't need."""
    allocation = state.allocation
    reservation = state.reservation
    counts = state.machine.guard.counts
    if not (counts or reservation.keeps_nodes):
        return allocation.held_cores <= spare_cores(state)
    if job.cores > spare_cores(state):
        return False
    for word in range(len(reservation.kept) if reservation.keeps_nodes else 0):
        allocation.excluded[word] = reservation.kept[word]
    allocation.excludes = reservation.keeps_nodes
    allocation.guarded = counts
    reason = check(state, job)
    allocation.guarded = False
    allocation.excludes = False
    return reason == READY and (counts or allocation.held_cores <= spare_cores(state))


@kernel
def _leaves_limits(state: State, job: Job) -> bool:
    """Whether the reserved job stays within its limits. If not, its room would have been kept in vain."""
    queue = state.queue
    reserved = reserved_job(state)
    if len(queue.charges) == 0 or reserved < 0 or reserved == job.handle:
        return True
    reserved_lane = queue.lanes[queue.jobs[reserved].lane]
    if not is_in_line(state, reserved_lane):
        return True
    return not puts_at_limit(queue, queue.lanes[state.allocation.lane], reserved_lane)
