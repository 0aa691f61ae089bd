"""When and how each attempt will end, as events in a heap that no policy sees.

An event's key is its time. Its tie holds its kind and the attempt, and its item the job and the outcome.
The events of an attempt that has ended in some other way stay in the heap, and are passed over.
"""

from batchcast.sim.compiled.heap import Entry, pair, push, unpair
from batchcast.sim.compiled.kernel import inlined
from batchcast.sim.queue.records import HELD, RUNNING, Job
from batchcast.sim.running.lengths import ends_at_limit, time_until
from batchcast.sim.running.state import FINISHED, OUT_OF_MEMORY, TIMED_OUT, State

# The kinds of event, in the order in which they apply at one instant.
LAST_PEAK, END, GRACE_ENDS, BEGIN, PEAK, RETURN = range(6)
_ROUNDING_S = 1e-6  # by which a division by a speed may miss a time limit


@inlined
def _plan_ending(state: State, job: Job) -> None:
    """Put the events of a job's new attempt in the heap."""
    duration = time_until(state, job, 1.0)
    outcome = FINISHED
    if is_confined(job) and state.future.peaks_mib[job.row] > job.reserved_mib:
        duration = time_to_peak(state, job)
        outcome = OUT_OF_MEMORY
    if duration > job.time_limit and ends_at_limit(state, job):
        if duration > job.time_limit + _ROUNDING_S:
            outcome = TIMED_OUT
        duration = job.time_limit
    expect(state, job, job.start + duration, END, outcome)
    if not job.begun:
        expect(state, job, job.start, BEGIN, outcome)


@inlined
def is_confined(job: Job) -> bool:
    """Whether a job is killed for outgrowing its reservation. The log shows that its request was no limit."""
    return job.reserved_mib > 0 and not job.reserved_mib >= job.requested_mib


@inlined
def time_to_peak(state: State, job: Job) -> float:
    """How long into its attempt a job reaches its peak of memory."""
    return time_until(state, job, state.settings.kill_at)


@inlined
def expect(state: State, job: Job, time: float, kind: int, outcome: int) -> None:
    """Add an event for a job's current attempt."""
    future = state.future
    tie = pair(kind, job.attempt)
    future.event_count = push(future.events, future.event_count, time, tie, pair(job.handle, outcome))


@inlined
def _read_event(event: Entry) -> tuple[int, int, int]:
    """An event's handle, kind and outcome."""
    handle, outcome = unpair(event.item)
    kind, _ = unpair(event.tie)
    return handle, kind, outcome


@inlined
def _is_void(state: State, event: Entry) -> bool:
    """Whether an event's attempt has ended already."""
    handle, _ = unpair(event.item)
    kind, attempt = unpair(event.tie)
    job = state.queue.jobs[handle]
    return job.attempt != attempt or job.status != (HELD if kind == RETURN else RUNNING)
