"""How attempts end: they finish, time out, run out of memory or lose a node."""

from batchcast.sim.admission import per_core, requeue, retire, retry_mib
from batchcast.sim.attempts import release
from batchcast.sim.fit import most_core_memory
from batchcast.sim.heap import push
from batchcast.sim.state import FINISHED, NODE_FAILED, OUT_OF_MEMORY, TIMED_OUT, Attempt, State
from batchcast.sim.struct import kernel
from batchcast.sim.truth import BEGIN, END, PEAK, Truth


@kernel
def plan(state: State, truth: Truth, index: int) -> None:
    """Put the events of a new attempt in the heap."""
    attempt = state.attempts[index]
    job, behaviour = state.jobs[attempt.job], truth.jobs[attempt.job]
    duration = behaviour.runtime - behaviour.saved_s
    to_peak = max(0.0, truth.kill_at * behaviour.runtime - behaviour.saved_s)
    exceeds = behaviour.peak_mib > (job.reserved_mib if job.reserved_mib > 0 else 0.0)
    limited = job.reserved_mib > 0 and not job.reserved_mib >= job.requested_mib
    behaviour.fate, behaviour.overruns = FINISHED, exceeds and not limited
    behaviour.peak_at = attempt.start + to_peak
    if exceeds and limited:
        behaviour.fate, duration = OUT_OF_MEMORY, to_peak
    if truth.enforce_limits and duration > job.time_limit:
        behaviour.fate, duration = TIMED_OUT, job.time_limit
    _expect(truth, attempt.start + duration, END, index)
    if not attempt.running:
        _expect(truth, attempt.start, BEGIN, index)
    elif len(truth.node_peaks):
        count_peak(state, truth, index)


@kernel
def _expect(truth: Truth, time: float, kind: int, attempt: int) -> None:
    truth.event_count = push(truth.events, truth.event_count, time, kind, attempt)


@kernel
def count_peak(state: State, truth: Truth, index: int) -> None:
    """Count the peak of an attempt that begins to run. If its nodes can't hold it, have them checked."""
    attempt = state.attempts[index]
    job, behaviour = state.jobs[attempt.job], truth.jobs[attempt.job]
    peak = per_core(state, job, behaviour.peak_mib)
    behaviour.core_peak = peak if behaviour.overruns else min(peak, job.core_memory)
    if behaviour.core_peak and _add_peak(state, truth, attempt, behaviour.core_peak):
        _expect(truth, state.now, PEAK, index)


@kernel
def _add_peak(state: State, truth: Truth, attempt: Attempt, core_peak: int) -> bool:
    """Add to the peaks on an attempt's nodes, and say whether any now exceeds its memory."""
    exceeded, index = False, attempt.first_share
    while index >= 0:
        share = state.shares[index]
        truth.node_peaks[share.node] += core_peak * share.cores
        exceeded |= _excess(state, truth, share.node) > 0
        index = share.next
    return exceeded


@kernel
def _excess(state: State, truth: Truth, node: int) -> int:
    return truth.node_peaks[node] - state.groups[state.nodes[node].group].memory


@kernel
def check_peaks(state: State, truth: Truth, index: int) -> None:
    """Where the peaks exceed one of an attempt's nodes, kill overrunning attempts, the newest first.

    One that has not reached its peak yet is checked again when it does.
    """
    link = state.attempts[index].first_share
    while link >= 0 and state.attempts[index].running:
        node, link = state.shares[link].node, state.shares[link].next
        excess, older = _excess(state, truth, node), state.nodes[node].newest_share
        while excess > 0:
            share = state.shares[older]
            older, behaviour = share.older, truth.jobs[state.attempts[share.attempt].job]
            if not (behaviour.overruns and behaviour.core_peak):
                continue
            excess -= behaviour.core_peak * share.cores
            if behaviour.peak_at <= state.now:
                end(state, truth, share.attempt, OUT_OF_MEMORY)
            elif not behaviour.watched:
                behaviour.watched = True
                _expect(truth, behaviour.peak_at, PEAK, share.attempt)


@kernel
def end(state: State, truth: Truth, index: int, outcome: int) -> None:
    """End an attempt now, and requeue or retire its job."""
    attempt = state.attempts[index]
    job, behaviour = state.jobs[attempt.job], truth.jobs[attempt.job]
    if behaviour.core_peak:
        _add_peak(state, truth, attempt, -behaviour.core_peak)
    release(state, index)
    behaviour.core_peak, behaviour.watched = 0, False
    attempt.start, attempt.end = min(attempt.start, state.now), state.now
    attempt.outcome, attempt.running = outcome, False
    truth.ended[truth.ended_count] = index
    truth.ended_count += 1
    if outcome == OUT_OF_MEMORY and job.core_memory < most_core_memory(state, job):
        requeue(state, job, retry_mib(state, truth, job))
    elif outcome == NODE_FAILED and behaviour.node_failures < truth.failure_requeues:
        behaviour.node_failures += 1
        requeue(state, job, job.reserved_mib)
    else:
        retire(truth, job, outcome)
    if outcome != FINISHED:
        truth.kills += 1
        state.needs_care = True
        if truth.checkpoint and job.outcome < 0:
            attempt.saved_s = (attempt.end - attempt.start) // truth.checkpoint * truth.checkpoint
            behaviour.saved_s += attempt.saved_s
