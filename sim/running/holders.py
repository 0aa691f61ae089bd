"""The jobs that hold nodes, in order of expected end.

The first `reservation.released` of them are counted as ended by the shadow time. Finding that time moves
the boundary from where the last pass left it, so a pass costs what has changed, not the size of the cluster.
"""

import math

from batchcast.sim.compiled.intrinsics import move
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.closures import find_drained
from batchcast.sim.machine.holding import try_holding
from batchcast.sim.machine.kept_room import count_as_freed, room_from
from batchcast.sim.machine.node_sets import count_outside
from batchcast.sim.queue.records import Job
from batchcast.sim.running.state import Running, State

# An estimate that runs out grows by these steps in turn, stopping once at the time limit.
_EXTENSIONS_S = (60, 300, 900, 1_800, 3_600, 7_200, 18_000, 36_000, 72_000, 180_000, 360_000)
# Predictions often fall short of the truth, so they upset a reservation only once it is this old.
_PATIENCE_S = 7 * 86_400


@inlined
def holder_at(state: State, position: int) -> Job:
    """The job at a position among those that hold nodes."""
    return state.queue.jobs[state.running.holders[position].job]


@kernel
def _add_holder(state: State, job: Job) -> None:
    """List a job that has just been given nodes, or a new expected end."""
    running = state.running
    reservation = state.reservation
    position = _position(state, job)
    move(running.holders, position + 1, position, running.count - position)
    running.count += 1
    holder = running.holders[position]
    holder.expected_end = job.expected_end
    holder.job = job.handle
    holder.held_cores = _undrained_cores(state, job)
    on_boundary = position == reservation.released and job.expected_end <= reservation.shadow
    _count_as_ended(state, position, int(position < reservation.released or on_boundary))


@kernel
def _undrained_cores(state: State, job: Job) -> int:
    """The cores that a running job holds, but for those that no other can have after it."""
    machine = state.machine
    if not machine.drained.used or job.allocated > machine.last_outage:
        return job.held_cores
    cores = 0
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        cores += share.held_cores * count_outside(machine.drained, share.first, share.first + share.count)
        index = share.next
    return cores


@kernel
def recount_drained(state: State) -> None:
    """Count the free and the held cores anew, since other nodes may be drained now."""
    find_drained(state.machine)
    reservation = state.reservation
    reservation.released_cores = 0
    for position in range(state.running.count):
        holder = state.running.holders[position]
        job = state.queue.jobs[holder.job]
        holder.held_cores = _undrained_cores(state, job)
        if position < reservation.released or job.yields:
            reservation.released_cores += holder.held_cores


@kernel
def _remove_holder(state: State, job: Job) -> None:
    """Take a job off the list."""
    running = state.running
    position = _position(state, job)
    if job.yields:
        set_yielding(state, position, False)
    _count_as_ended(state, position, -int(position < state.reservation.released))
    running.count -= 1
    move(running.holders, position, position + 1, running.count - position)


@inlined
def _count_as_ended(state: State, position: int, sign: int) -> None:
    """Count a holder as ended (1) or no longer (-1), and recount the room on its nodes in any case."""
    holder = state.running.holders[position]
    state.reservation.released += sign
    if state.reservation.yielding and state.queue.jobs[holder.job].yields:
        return  # it counts as ended either way
    state.reservation.released_cores += sign * holder.held_cores
    if state.machine.kept_room.counts:
        _recount_nodes(state, state.queue.jobs[holder.job], sign)


@inlined
def _is_needed(state: State, position: int) -> bool:
    """Whether the reserved job would lack room without the nodes of a holder that counts as ended."""
    kept = state.machine.kept_room
    job = holder_at(state, position)
    if not kept.counts or job.yields:
        return False
    slack = kept.room - kept.need
    extra_slack = kept.extra_room - kept.extra_need
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        basic, extra = room_from(state.machine, share, job.core_memory)
        slack -= basic
        extra_slack -= extra
        if slack < 0 or extra_slack < 0:
            return True
        index = share.next
    return False


@kernel
def set_yielding(state: State, position: int, yields: bool) -> None:
    """Count a holder as ended whatever the shadow time, since it would be preempted, or no longer."""
    job = holder_at(state, position)
    if job.yields == yields:
        return
    job.yields = yields
    sign = 1 if yields else -1
    state.reservation.yielding += sign
    if position >= state.reservation.released:
        _count_as_free(state, job, sign)


@kernel
def _count_yielding(state: State) -> None:
    """Count the holders that yield as ended again, after all counts were reset."""
    if not state.reservation.yielding:
        return
    for position in range(state.running.count):
        job = holder_at(state, position)
        if job.yields:
            _count_as_free(state, job, 1)


@inlined
def _count_as_free(state: State, job: Job, sign: int) -> None:
    state.reservation.released_cores += sign * _undrained_cores(state, job)
    if state.machine.kept_room.counts:
        _recount_nodes(state, job, sign)


@kernel
def _recount_nodes(state: State, job: Job, sign: int) -> None:
    index = job.first_share
    while index >= 0:
        count_as_freed(state.machine, state.running.shares[index], job.core_memory, sign)
        index = state.running.shares[index].next


@inlined
def expect_end_by(state: State, job: Job, time: float) -> None:
    """Expect a running job to end by this time at the latest."""
    _remove_holder(state, job)
    job.expected_end = min(job.expected_end, time)
    _add_holder(state, job)


@kernel
def _extend_estimate(state: State, job: Job) -> None:
    """Give more time to a job that has outrun its estimate."""
    _remove_holder(state, job)
    while job.expected_end <= state.now:
        _extend_once(state, job)
    _add_holder(state, job)


@kernel
def _extend_once(state: State, job: Job) -> None:
    """Put a job's expected end off by one step. If it was let ahead of the reservation, that may be upset."""
    reservation = state.reservation
    limit = job.start + job.time_limit
    past_limit = job.expected_end >= limit or limit == math.inf
    overdue = job.expected_end > reservation.held_since + _PATIENCE_S
    reservation.upset |= job.allocated > reservation.held_since and (past_limit or overdue)

    later = job.expected_end + _EXTENSIONS_S[job.extensions]
    job.extensions = min(job.extensions + 1, len(_EXTENSIONS_S) - 1)
    job.expected_end = min(later, limit) if job.expected_end < limit else later


@kernel
def set_aside(state: State, job: Job) -> None:
    """Free a running job's nodes, only to see what would fit then. `put_back` must follow."""
    if not job.aside:
        _try_holding(state, job, -1)


@kernel
def set_aside_first(state: State, count: int) -> None:
    """Set aside the first so many holders, and those that yield to the reservation, but no others."""
    for position in range(state.running.count):
        job = holder_at(state, position)
        if position < count or job.yields:
            set_aside(state, job)
        else:
            put_one_back(state, job)


@inlined
def end_of_first(state: State, count: int) -> float:
    """When the first so many holders are expected to have ended."""
    return state.running.holders[count - 1].expected_end if count else state.now


@kernel
def put_back(state: State) -> None:
    """Give every job that was set aside its nodes again."""
    for position in range(state.running.count):
        put_one_back(state, holder_at(state, position))


@inlined
def put_one_back(state: State, job: Job) -> None:
    """Give a job its nodes again, if it was set aside."""
    if job.aside:
        _try_holding(state, job, 1)


@kernel
def _try_holding(state: State, job: Job, sign: int) -> None:
    job.aside = sign < 0
    index = job.first_share
    while index >= 0:
        try_holding(state.machine, state.running.shares[index], job.core_memory, sign)
        index = state.running.shares[index].next


@kernel
def holds_node(running: Running, job: Job, node: int) -> bool:
    """Whether a running job has a share of this node."""
    index = job.first_share
    while index >= 0:
        share = running.shares[index]
        if share.first <= node < share.first + share.count:
            return True
        index = share.next
    return False


@inlined
def _position(state: State, job: Job) -> int:
    """Where a job stands among the holders, or would."""
    holders = state.running.holders
    low = 0
    length = state.running.count
    while length > 0:
        half = length >> 1
        holder = holders[low + half]
        before = holder.expected_end < job.expected_end
        if holder.expected_end == job.expected_end:
            before = state.queue.jobs[holder.job].attempt < job.attempt
        low += before * (length - half)  # a branch here would be mispredicted half the time
        length = half
    return low
