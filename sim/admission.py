"""Let jobs into the queue with a reservation that can be placed: at first, and again after a kill."""

import math

from batchcast.sim.fit import could_fit, in_partition, most_core_memory
from batchcast.sim.lanes import enqueue
from batchcast.sim.state import DONE, MIB, REJECTED, UNLIMITED_MEMORY, Job, State
from batchcast.sim.struct import kernel
from batchcast.sim.truth import RETRY_DOUBLE, RETRY_NODE, Truth


@kernel
def admit(state: State, truth: Truth, estimate: float, reserved_mib: float) -> None:
    """Queue the next arrival, or reject it if it can never run."""
    job = state.jobs[truth.arrivals[truth.arrived]]
    truth.arrived += 1
    more = truth.arrived < len(truth.arrivals)
    truth.next_arrival = state.jobs[truth.arrivals[truth.arrived]].arrival if more else math.inf
    user = state.users[job.user]
    state.users_seen += not user.seen
    user.seen = True
    job.estimate = estimate
    # A policy's reservation is cut to what can be placed. A user's own request is not.
    needed_mib = job.requested_mib if reserved_mib >= job.requested_mib else 0.0
    if job.cores <= user.max_cores and could_fit(state, job, per_core(state, job, needed_mib)):
        requeue(state, job, reserved_mib)
    else:
        retire(truth, job, REJECTED)


@kernel
def requeue(state: State, job: Job, reserved_mib: float) -> None:
    """Put a job in its place in the queue, with this reservation or the most that can be placed."""
    job.reserved_mib, job.core_memory = reserved_mib, per_core(state, job, reserved_mib)
    heavy = job.core_memory > state.light_memory
    if heavy and not could_fit(state, job, job.core_memory):
        job.core_memory = most_core_memory(state, job)
        # Whole KiB where that comes to the same, so that all of a node's memory is exactly that.
        most = (job.core_memory + 1) * job.cores - 1
        job.reserved_mib = max(job.core_memory * job.cores, most - most % 1_024) / MIB
    if state.flat and (heavy or not state.lanes[job.lane].plain):
        state.flat, state.released, state.released_cores = False, 0, 0
    enqueue(state, job)


@kernel
def retire(truth: Truth, job: Job, outcome: int) -> None:
    job.status, job.outcome = DONE, outcome
    truth.unfinished -= 1


@kernel
def per_core(state: State, job: Job, mib: float) -> int:
    """A job's memory as whole bytes for each core, small enough for no sum over a node to overflow."""
    return int(min(mib * MIB / job.cores, UNLIMITED_MEMORY / state.tier_width)) if mib > 0 else 0


@kernel
def retry_mib(state: State, truth: Truth, job: Job) -> float:
    """The reservation with which a job is requeued after it ran out of memory."""
    lane, core_share, whole_nodes = state.lanes[job.lane], math.inf, math.inf
    for index in range(len(state.groups)):
        group = state.groups[index]
        if in_partition(state, lane, index) and group.memory < UNLIMITED_MEMORY:
            nodes = lane.nodes if lane.nodes else math.ceil(job.cores / group.cores)
            core_share = min(core_share, group.memory / group.cores * job.cores / MIB)
            whole_nodes = min(whole_nodes, group.memory * nodes / MIB)
    more = 2 * job.reserved_mib if job.reserved_mib > 0 else core_share
    if truth.retry == RETRY_NODE and whole_nodes < math.inf:
        return whole_nodes if not whole_nodes <= job.reserved_mib else more
    if truth.retry != RETRY_DOUBLE and job.requested_mib > job.reserved_mib:
        return job.requested_mib
    return more
