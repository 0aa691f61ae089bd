"""Start and release attempts. `try_start` and `try_backfill` are what every scheduler calls."""

import math

from batchcast.sim.lanes import dequeue
from batchcast.sim.nodes import refresh, wake
from batchcast.sim.placement import pick, ready_time
from batchcast.sim.running import add_running, remove_running, spare_cores
from batchcast.sim.state import ON, RUNNING, Attempt, Job, Share, State
from batchcast.sim.struct import inlined, kernel
from batchcast.sim.users import charge, within_limits


@kernel
def fits(state: State, job: Job) -> bool:
    """Whether a waiting job could start now. If so, its nodes are picked."""
    state.refused_beyond = -1.0
    return (
        job.cores <= state.free_cores
        and within_limits(state, job.user, job.cores)
        and pick(state, job, False)
    )


@kernel
def try_start(state: State, job: Job) -> bool:
    """Start a waiting job if it fits now."""
    if not fits(state, job):
        return False
    start_picked(state, job)
    return True


@kernel
def try_backfill(state: State, job: Job) -> bool:
    """Start a waiting job if it fits now, and ends by the shadow time or leaves the reservation room."""
    crowds = job.cores > spare_cores(state)
    if crowds and job.estimate > state.shadow - state.now:
        state.refused_beyond = state.shadow - state.now
        return False
    if not fits(state, job):
        return False
    longest = state.shadow - ready_time(state)
    if job.estimate > longest and (crowds or not (state.flat or pick(state, job, True))):
        state.refused_beyond = max(state.refused_beyond, longest)
        return False
    start_picked(state, job)
    return True


@kernel
def start_picked(state: State, job: Job) -> None:
    """Give a waiting job the nodes that `fits` picked for it, and boot those that are off."""
    dequeue(state, job)
    charge(state, job, 1)
    job.status = RUNNING
    job.attempts += 1
    attempt = state.attempts[state.attempt_count]
    attempt.job, attempt.number, attempt.reserved_mib = job.index, job.attempts, job.reserved_mib
    attempt.allocated, attempt.start, attempt.end = state.now, ready_time(state), math.nan
    attempt.expected_end = attempt.start + job.estimate
    attempt.running = attempt.start <= state.now
    attempt.first_share, attempt.outcome = -1, -1
    for index in range(state.pick_count):
        share = _keep_share(state, attempt, state.picks[index])
        node = state.nodes[share.node]
        if node.power != ON and not node.wanted:
            wake(state, node)
        attempt.held_cores += share.held_cores
        _hold(state, job, share, 1, attempt.running)
    add_running(state, state.attempt_count)
    state.attempt_count += 1


@kernel
def begin(state: State, attempt: Attempt) -> None:
    """Begin to run an attempt whose nodes have booted."""
    attempt.running = True
    index = attempt.first_share
    while index >= 0:
        share = state.shares[index]
        state.nodes[share.node].running_cores += share.cores
        refresh(state, state.nodes[share.node])
        index = share.next


@kernel
def release(state: State, index: int) -> None:
    """Take back what an attempt holds."""
    attempt = state.attempts[index]
    job, last = state.jobs[attempt.job], attempt.first_share
    while True:
        _hold(state, job, state.shares[last], -1, attempt.running)
        if state.lists_shares:
            _unlist(state, state.shares[last])
        if state.shares[last].next < 0:
            break
        last = state.shares[last].next
    remove_running(state, index)
    charge(state, job, -1)
    state.shares[last].next, state.spare_share = state.spare_share, attempt.first_share


@inlined
def _keep_share(state: State, attempt: Attempt, picked: Share) -> Share:
    index = state.spare_share
    if index >= 0:
        state.spare_share = state.shares[index].next
    else:
        index = state.share_count
        state.share_count += 1
    picked.attempt, picked.next = state.attempt_count, attempt.first_share
    if state.lists_shares:
        _list(state, picked, index)
    state.shares[index], attempt.first_share = picked, index
    if state.detail:
        state.placements[state.placement_count] = picked
        state.placement_count += 1
    return picked


@kernel
def _list(state: State, share: Share, index: int) -> None:
    node = state.nodes[share.node]
    share.older, share.newer = node.newest_share, -1
    if share.older >= 0:
        state.shares[share.older].newer = index
    node.newest_share = index


@kernel
def _unlist(state: State, share: Share) -> None:
    if share.older >= 0:
        state.shares[share.older].newer = share.newer
    if share.newer >= 0:
        state.shares[share.newer].older = share.older
    else:
        state.nodes[share.node].newest_share = share.older


@inlined
def _hold(state: State, job: Job, share: Share, sign: int, running: bool) -> None:
    node = state.nodes[share.node]
    node.attempts += sign
    node.free_cores -= sign * share.held_cores
    node.free_memory -= sign * share.cores * job.core_memory
    node.free_gpus -= sign * share.gpus
    node.running_cores += sign * share.cores * running
    state.groups[node.group].free_cores -= sign * share.held_cores
    state.free_cores -= sign * share.held_cores
    refresh(state, node)
