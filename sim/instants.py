"""The two halves of an instant: `advance` applies what happens, and `settle` follows up what policies did.

Between instants only power states change. They affect no decision, so `advance` catches up on them.
"""

import math

from batchcast.sim.admission import admit
from batchcast.sim.attempts import begin
from batchcast.sim.fates import check_peaks, count_peak, end, plan
from batchcast.sim.heap import pop
from batchcast.sim.meters import move_clock
from batchcast.sim.nodes import finish_transitions, refresh, set_power
from batchcast.sim.power_saving import save_power
from batchcast.sim.running import extend_estimates, recount
from batchcast.sim.state import DOWN, NODE_FAILED, ON, State
from batchcast.sim.struct import kernel
from batchcast.sim.truth import BEGIN, END, Outage, Truth

LOG_CHUNK = 65_536  # rows of detail that gather before Python drains them
PROGRESS_INSTANTS = 8_192


@kernel
def advance(state: State, truth: Truth, time: float) -> bool:
    """Apply every power transition, end, outage and arrival up to this time.

    Return whether jobs or nodes came or went while there is something to schedule.
    """
    while truth.power_due < time:
        move_clock(state, truth.power_due)
        finish_transitions(state)
        truth.power_due = save_power(state)
    move_clock(state, time)
    if truth.power_due == time:
        finish_transitions(state)

    before = truth.ended_count + truth.outage
    while truth.event_count and truth.events[0].key <= time:
        _apply_event(state, truth)
    while truth.outage < len(truth.outages) and truth.outages[truth.outage].time <= time:
        _apply_outage(state, truth, truth.outages[truth.outage])
        truth.outage += 1
    extend_estimates(state)

    arriving = truth.next_arrival <= time
    while truth.admits and truth.next_arrival <= time:
        job = state.jobs[truth.arrivals[truth.arrived]]
        admit(state, truth, job.estimate, job.requested_mib)
    return arriving or (state.waiting > 0 and truth.ended_count + truth.outage > before)


@kernel
def _apply_event(state: State, truth: Truth) -> None:
    kind, index = truth.events[0].tie, truth.events[0].item
    truth.event_count = pop(truth.events, truth.event_count)
    attempt = state.attempts[index]
    if attempt.outcome >= 0:
        return
    if kind == END:
        end(state, truth, index, truth.jobs[attempt.job].fate)
    elif kind == BEGIN:
        begin(state, attempt)
        if len(truth.node_peaks):
            count_peak(state, truth, index)
    else:
        check_peaks(state, truth, index)


@kernel
def _apply_outage(state: State, truth: Truth, outage: Outage) -> None:
    if outage.node < 0:
        return
    node = state.nodes[outage.node]
    while node.attempts:
        end(state, truth, state.shares[node.newest_share].attempt, NODE_FAILED)
    group = state.groups[node.group]
    change = -group.cores if outage.fails else group.cores
    node.free_cores += change
    group.free_cores += change
    state.free_cores += change
    node.wanted = False
    set_power(state, node, DOWN if outage.fails else ON)
    refresh(state, node)
    recount(state, node)


@kernel
def settle(state: State, truth: Truth) -> float:
    """Plan the attempts that just started, and let power saving act. Return the time of the next instant."""
    while truth.planned < state.attempt_count:
        plan(state, truth, truth.planned)
        truth.planned += 1
    truth.power_due = save_power(state)
    truth.instants += 1
    logged = state.placement_count + state.node_change_count
    state.needs_care |= logged > LOG_CHUNK or truth.instants % PROGRESS_INSTANTS == 0

    while truth.event_count and state.attempts[truth.events[0].item].outcome >= 0:
        truth.event_count = pop(truth.events, truth.event_count)
    time = min(truth.next_arrival, truth.events[0].key if truth.event_count else math.inf)
    measuring = state.mark < len(state.marks)
    if measuring:
        time = min(time, state.marks[len(state.marks) - 1])
    if truth.outage < len(truth.outages) and (measuring or truth.unfinished):
        time = min(time, truth.outages[truth.outage].time)
    return time
