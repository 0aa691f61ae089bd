"""`start` and `stop`: the only ways in which an attempt gets nodes and gives them back."""

import math

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import Allocation
from batchcast.sim.machine.holding import free_share, run_share, take_share
from batchcast.sim.machine.meters import add_to_busy
from batchcast.sim.machine.records import Share
from batchcast.sim.queue.admission import free_record, retry_mib, set_reservation
from batchcast.sim.queue.lanes import dequeue, enqueue, mark_running, send_to_back
from batchcast.sim.queue.limits.counting import count_against_limits
from batchcast.sim.queue.records import WAITING, Job
from batchcast.sim.running.draws import _add_draw
from batchcast.sim.running.endings import RETURN, _plan_ending, expect
from batchcast.sim.running.holders import _add_holder, _extend_once, _remove_holder
from batchcast.sim.running.lengths import _keep_work, _set_speed
from batchcast.sim.running.scaling import as_asked
from batchcast.sim.running.state import NODE_FAILED, OUT_OF_MEMORY, REJECTED, TIMED_OUT, State


@kernel
def start(state: State, job: Job, allocation: Allocation) -> bool:
    """Give a waiting job the nodes that `check` just found for it, and boot those that are off.

    Return False, and do nothing, if the allocation is another job's or the machine has changed since.
    The other parts of a heterogeneous job, which have shares in the same allocation, start with it.
    """
    if allocation.job != job.handle or allocation.version != state.machine.version or job.status != WAITING:
        return False
    position = 0
    while position < allocation.count:
        part = state.queue.jobs[allocation.shares[position].owner]
        _open_attempt(state, part, lane_of_part(allocation, part), allocation.ready)
        while position < allocation.count and allocation.shares[position].owner == part.handle:
            share = allocation.shares[position]
            _keep_share(state, part, share)
            take_share(state.machine, share, part.core_memory, part.begun)
            _add_draw(state, part, share)
            _count_gpus(state, part, share)
            position += 1
        _add_holder(state, part)
        _set_speed(state, part)
        _plan_ending(state, part)
        call(state.on_start, state, part.handle)
        if part.begun:
            add_to_busy(state.machine, part.extra_nanowatts)
            call(state.on_begin, state, part.handle)
    return True


@inlined
def lane_of_part(allocation: Allocation, part: Job) -> int:
    """The lane in which a job is being checked, or the own lane of another of its parts."""
    return allocation.lane if part.handle == allocation.job else part.lane


@inlined
def _open_attempt(state: State, job: Job, lane: int, ready: float) -> None:
    history = state.history
    dequeue(state.queue, job)
    count_against_limits(state.queue, state.queue.lanes[lane], 1)
    mark_running(job, True)
    job.running_lane = lane
    job.attempts += 1
    job.attempt = history.count
    job.allocated = state.now
    job.start = ready
    job.expected_end = job.start + job.estimate
    job.begun = job.start <= state.now
    job.extensions = 0
    job.first_share = -1
    job.held_cores = 0
    job.extra_nanowatts = 0

    history.count += 1
    history.rows[job.attempt] = job.row
    history.numbers[job.attempt] = job.attempts
    history.allocated[job.attempt] = job.allocated
    history.starts[job.attempt] = job.start
    history.ends[job.attempt] = math.nan
    history.reserved_mib[job.attempt] = job.reserved_mib
    history.cores[job.attempt] = job.cores
    history.frequencies[job.attempt] = job.frequency
    history.outcomes[job.attempt] = -1


@inlined
def _keep_share(state: State, job: Job, share: Share) -> None:
    running = state.running
    index = running.spare_share
    if index >= 0:
        running.spare_share = running.shares[index].next
    else:
        index = running.share_count
        running.share_count += 1
    running.shares[index] = share
    running.shares[index].next = job.first_share
    job.first_share = index
    job.held_cores += share.held_cores * share.count
    if state.machine.detail:
        history = state.history
        history.placements[history.placement_count] = share
        history.placements[history.placement_count].owner = job.attempt
        history.placement_count += 1


@inlined
def _count_gpus(state: State, job: Job, share: Share) -> None:
    """Add the GPUs that a share keeps busy to its attempt's: those it holds, or that follow its cores."""
    group = state.machine.groups[state.machine.blocks[share.first].group]
    if group.gpus:
        state.history.gpus[job.attempt] += max(share.gpus, share.cores * group.gpus_per_core) * share.count


@kernel
def _begin(state: State, job: Job) -> None:
    """Begin to run a job whose nodes have booted."""
    job.begun = True
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        run_share(state.machine, share)
        index = share.next
    add_to_busy(state.machine, job.extra_nanowatts)
    call(state.on_begin, state, job.handle)


@kernel
def stop(state: State, job: Job, outcome: int, requeue: bool) -> None:
    """End a job's attempt now, for whatever reason. The job returns to its place in the queue, or is done."""
    running = state.running
    last_share = _free_nodes(state, job)
    _remove_holder(state, job)
    while job.expected_end < state.now:  # an overrun counts, whether or not an instant fell within it
        _extend_once(state, job)
    count_against_limits(state.queue, state.queue.lanes[job.running_lane], -1)
    _close_attempt(state, job, outcome)
    if state.settings.saves_work:
        _keep_work(state, job, outcome, requeue)
    call(state.on_stop, state, job.handle)
    running.shares[last_share].next = running.spare_share
    running.spare_share = job.first_share
    if requeue:
        _requeue(state, job, outcome)
    else:
        _retire(state, job, outcome)


@inlined
def lose_node(state: State, job: Job) -> None:
    """End an attempt because one of its nodes has failed. The job is requeued, but not without end."""
    job.node_failures += 1
    stop(state, job, NODE_FAILED, job.node_failures <= state.settings.failure_requeues)


@inlined
def _free_nodes(state: State, job: Job) -> int:
    """Take back what a job holds, and return its last share."""
    if job.begun:
        add_to_busy(state.machine, -job.extra_nanowatts)
    index = job.first_share
    while True:
        share = state.running.shares[index]
        free_share(state.machine, share, job.core_memory, job.begun)
        if share.next < 0:
            return index
        index = share.next


@inlined
def _close_attempt(state: State, job: Job, outcome: int) -> None:
    history = state.history
    mark_running(job, False)
    job.start = min(job.start, state.now)
    history.starts[job.attempt] = job.start
    history.ends[job.attempt] = state.now
    history.outcomes[job.attempt] = outcome
    if history.lists_endings:
        history.endings[history.ending_count].attempt = job.attempt
        history.endings[history.ending_count].expected_end = job.expected_end
        history.ending_count += 1


@kernel
def _requeue(state: State, job: Job, outcome: int) -> None:
    settings = state.settings
    as_asked(state, job)
    if outcome == OUT_OF_MEMORY:
        set_reservation(state.machine, state.queue, job, retry_mib(state.machine, job, settings.retry))
    if settings.requeue_delay and outcome != OUT_OF_MEMORY:
        expect(state, job, state.now + settings.requeue_delay, RETURN, outcome)
    else:
        _join_queue(state, job)


@inlined
def _join_queue(state: State, job: Job) -> None:
    """Let a job wait, at its arrival or after an attempt. One that was split queues anew."""
    enqueue(state.queue, job)
    if job.attempts and state.history.outcomes[job.attempt] == TIMED_OUT:
        send_to_back(state.queue, job, state.now)
    call(state.queue.on_enqueue, state, job.handle)


@inlined
def _retire(state: State, job: Job, outcome: int) -> None:
    """Give a job that neither waits nor runs its outcome."""
    state.history.job_outcomes[job.row] = outcome
    state.future.unfinished -= 1
    free_record(state.machine, state.queue, job)
    call(state.on_done, state, job.row)


@kernel
def give_up(state: State, job: Job, cause: int) -> None:
    """Take a job that can never run out of the queue. It ends as its last attempt did, or as rejected."""
    dequeue(state.queue, job)
    state.history.rejected_for[job.row] = cause
    _retire(state, job, state.history.outcomes[job.attempt] if job.attempts else REJECTED)
    state.changed = True
