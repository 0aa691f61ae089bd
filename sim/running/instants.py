"""The compiled loop over time. It runs until Python must act, and is then resumed where it left off.

An instant has four steps: apply what happens, make a scheduling pass, let a power policy have its say, and
find the next instant. Between instants only power states change. Nodes that are off can be allocated
anyway, so such changes need no pass, and the next instant catches up on them.
"""

import math

from batchcast.sim.compiled.heap import pop
from batchcast.sim.compiled.hooks import any_hooks, call
from batchcast.sim.compiled.intrinsics import is_uncompiled
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.meters import move_clock
from batchcast.sim.machine.power import finish_transitions
from batchcast.sim.machine.power_saving import save_power
from batchcast.sim.machine.room import most_core_memory
from batchcast.sim.queue.records import Job
from batchcast.sim.running.arrivals import admit, arrive, next_row
from batchcast.sim.running.attempts import _begin, _join_queue, stop
from batchcast.sim.running.endings import BEGIN, END, GRACE_ENDS, RETURN, _is_void, _read_event
from batchcast.sim.running.holders import _extend_estimate, holder_at
from batchcast.sim.running.lengths import is_split
from batchcast.sim.running.scaling import _asked_core_memory
from batchcast.sim.running.state import OUT_OF_MEMORY, PREEMPTED, TIMED_OUT, State

_ADVANCE, _SCHEDULE, MANAGE, _SETTLE = range(4)  # the steps

# What the loop may ask of Python.
CAUGHT_UP = 0  # everything up to `until` has happened
NOTIFY = 1  # tell policies of the attempts that ended, and admit the jobs that arrive
RUN_SCHEDULER = 2
RUN_POWER_POLICY = 3
TIDY_UP = 4  # lengthen or empty arrays, and show progress
IDLE = 5  # nothing is left to happen
ADMIT = 6  # plus a row: that job has arrived. It stands for NOTIFY where no policy hears of endings.

LOG_CHUNK = 65_536  # rows of detail that gather before Python takes them
_TIDY_INSTANTS = 16_384


@kernel
def resume(state: State, until: float) -> int:
    """Go on through the instants up to this time, and return what Python must do."""
    while True:
        if state.step == _ADVANCE:
            time = min(state.due, until)
            if time == math.inf or is_over(state):
                return IDLE
            _advance(state, time)
            if time < state.due:
                state.step = _SETTLE  # Python is about to act, and may change anything
                return CAUGHT_UP
            state.step = _SCHEDULE
            has_news = state.history.ending_count > 0 or state.future.next_arrival <= time
            if has_news and state.history.lists_endings:
                return NOTIFY
        if state.step == _SCHEDULE:
            if state.python_admits and not state.history.lists_endings:
                row = next_row(state)
                if row >= 0:
                    arrive(state, row)  # a pass follows, since `_advance` has set `changed`
                    return ADMIT + row
            state.step = MANAGE
            needs_pass = state.changed and state.queue.waiting > 0
            state.changed = False
            if needs_pass and not any_hooks(state.scheduler):
                call(state.preemption.keep_claims, state, 0)
                return RUN_SCHEDULER
            if needs_pass:
                call(state.scheduler, state, 0)
        if state.step == MANAGE:
            state.step = _SETTLE
            if state.python_manages:
                return RUN_POWER_POLICY
        _settle(state)
        state.step = _ADVANCE
        if _needs_tidying(state):
            return TIDY_UP


@inlined
def is_over(state: State) -> bool:
    """Whether every job has its outcome and the measured window has ended."""
    told = state.history.ending_count == 0
    return state.future.unfinished == 0 and state.machine.mark == len(state.machine.marks) and told


@inlined
def _advance(state: State, time: float) -> None:
    """Apply every power transition, end, outage and arrival up to this time."""
    machine = state.machine
    future = state.future
    while True:
        step = min(future.power_due, time)
        move_clock(machine, step)
        if future.power_due == step:
            finish_transitions(machine)
            state.changed |= state.follows_power
        if step == time:
            break
        future.power_due = save_power(machine)
    state.now = time

    while future.event_count and future.events[0].key <= time:
        _apply_event(state)
    if future.change_due <= time:
        future.change_due = math.inf
        call(state.on_change_due, state, 0)
        state.changed = True
    while state.running.count and state.running.holders[0].expected_end <= time:
        _extend_estimate(state, holder_at(state, 0))
    if state.next_pass <= time:
        state.next_pass = math.inf
        state.changed = True

    state.changed |= future.next_arrival <= time
    while not state.python_admits:
        row = next_row(state)
        if row < 0:
            break
        job = state.queue.jobs[arrive(state, row)]
        admit(state, job, job.requested_mib)


@inlined
def _apply_event(state: State) -> None:
    future = state.future
    void = _is_void(state, future.events[0])
    handle, kind, outcome = _read_event(future.events[0])
    job = state.queue.jobs[handle]
    future.event_count = pop(future.events, future.event_count)
    if void:
        return
    if kind in (END, GRACE_ENDS):
        stop(state, job, outcome, is_retried(state, job, outcome))
        state.changed = True
    elif kind == BEGIN:
        _begin(state, job)
    elif kind == RETURN:
        _join_queue(state, job)
        state.changed = True
    else:
        call(state.on_peak, state, job.handle)


@inlined
def is_retried(state: State, job: Job, outcome: int) -> bool:
    """Whether a job is requeued after it was preempted, split, or ran out of memory and could have more."""
    if outcome == OUT_OF_MEMORY:
        most = most_core_memory(state.machine, state.machine.shapes[job.lane])
        return _asked_core_memory(state, job) < most
    if outcome == TIMED_OUT:
        return is_split(state, job)
    return outcome == PREEMPTED and state.queue.lanes[job.running_lane].requeues


@inlined
def _settle(state: State) -> None:
    """Let power saving act, and find the next instant."""
    machine = state.machine
    future = state.future
    if machine.switches:
        future.power_due = save_power(machine)
    call(state.on_settled, state, 0)
    state.instants += 1

    while future.event_count and _is_void(state, future.events[0]):
        future.event_count = pop(future.events, future.event_count)
    due = min(future.next_arrival, future.change_due)
    if future.event_count:
        due = min(due, future.events[0].key)
    if machine.mark < len(machine.marks):
        due = min(due, machine.marks[len(machine.marks) - 1])
    if state.queue.waiting:
        due = min(due, state.next_pass)
        if state.follows_power:
            due = min(due, future.power_due)
    if state.changed or state.history.ending_count:
        due = state.now
    state.due = max(due, state.now)


@inlined
def _needs_tidying(state: State) -> bool:
    history = state.history
    logged = history.placement_count + state.machine.power_change_count
    routine = logged > LOG_CHUNK or state.instants % _TIDY_INSTANTS == 0
    routine |= is_uncompiled()  # Python may switch to machine code after any instant
    return routine or state.interrupted or needs_longer_history(state)


@inlined
def needs_longer_history(state: State) -> bool:
    """Whether the history could overflow in the next instant, in which each job may start twice."""
    return state.history.count + 2 * state.future.unfinished > len(state.history.rows)
