"""The reservation of EASY backfilling: when the first waiting job will fit, and what may start before it.

The shadow time is the earliest expected end by which the job fits. Another job may start if it ends by then,
or leaves the reserved job its room.

Two things put the shadow time off: a node fails, or a job that was let ahead outruns its limit. If each delay
let in more jobs, the reserved one could wait for ever. So after such an upset, only the jobs that were there
before it can set the deadline. While the shadow time is later than that, nothing may take any of the room.
"""

import math

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import new_allocation, new_node_set, new_request
from batchcast.sim.machine.closures import bar_closed, open_cores
from batchcast.sim.machine.kept_room import count_for, set_need, stop_counting, takes_as_much_room
from batchcast.sim.machine.node_sets import add_range, clear, contains, differ
from batchcast.sim.machine.records import Machine
from batchcast.sim.machine.room import could_fit_beside
from batchcast.sim.queue.limits.counting import within_limits
from batchcast.sim.queue.records import WAITING, Job, Lane
from batchcast.sim.reasons import CORES, FRAGMENTATION, READY, RESERVATION
from batchcast.sim.running.checks import check, cores_decide
from batchcast.sim.running.holders import _count_as_ended, _count_yielding, _is_needed, end_of_first
from batchcast.sim.running.state import Barrier, Reservation, State

_ALL_CORES = 2**40


def new_reservation(machine: Machine) -> Reservation:
    """A reservation that no job has had yet."""
    return Reservation(
        row=-1,
        made_at=-1.0,
        held_since=math.inf,
        beside=new_request(machine, leaves_room=True),
        barrier=Barrier(lane=-1),
        closed=new_node_set(machine),
        request=new_request(machine, asks_when=True),
        allocation=new_allocation(machine),
    )


@inlined
def note_head(state: State, job: Job) -> bool:
    """Note which job is first in the queue. Say whether it needs `reserve` even if none may backfill."""
    reservation = state.reservation
    if not _holds_reservation(state, job):
        reservation.row = job.row
        reservation.attempts = job.attempts
        reservation.handovers += 1
        reservation.held_since = state.now
        reservation.upset = False
        reservation.short_since = math.inf
        reservation.lent_until = 0.0
    nodes_are_away = state.machine.down_nodes > 0 or len(state.machine.closures) > 0
    return nodes_are_away or reservation.short_since < math.inf


@inlined
def _holds_reservation(state: State, job: Job) -> bool:
    reservation = state.reservation
    has_stayed = job.arrival <= reservation.held_since  # a job arrives anew after a hold
    return job.row == reservation.row and job.attempts == reservation.attempts and has_stayed


@inlined
def reserved_job(state: State) -> int:
    """The handle of the job that last had the reservation, if it still waits, or else -1."""
    if state.reservation.row < 0:
        return -1
    handle = state.queue.handles[state.reservation.row] - 1
    if handle < 0:
        return -1
    job = state.queue.jobs[handle]
    return handle if job.status == WAITING and _holds_reservation(state, job) else -1


@inlined
def note_upset(state: State) -> None:
    """Note that a node has failed or is drained, which may put the shadow time off."""
    state.reservation.upset = True


@inlined
def is_in_line(state: State, lane: Lane) -> bool:
    """Whether a lane is within its limits, or has the reservation and has only lent them to short jobs."""
    if within_limits(state.queue, lane):
        return True
    if state.now >= state.reservation.lent_until:
        return False
    reserved = reserved_job(state)
    return reserved >= 0 and state.queue.jobs[reserved].lane == lane.index


@inlined
def keep_nodes(state: State, first: int, count: int) -> None:
    """For a hook `on_reserve`: keep these nodes for the job, whatever room is left elsewhere."""
    add_range(state.reservation.beside.barred, first, first + count)


@inlined
def fits_no_sooner(state: State, time: float) -> None:
    """For a hook `on_reserve`: the job won't fit before then. Infinity means until nodes come back."""
    if time == math.inf:
        state.reservation.parts_short = True
    else:
        state.reservation.fits_at = max(state.reservation.fits_at, time)


@kernel
def reserve(state: State, job: Job) -> float:
    """Give a waiting job the reservation, and return when it is expected to fit."""
    reservation = state.reservation
    note_head(state, job)
    reservation.not_before = state.now
    reservation.made_at = state.now
    reservation.fits_at = state.now
    if state.now < reservation.lent_until and not within_limits(state.queue, state.queue.lanes[job.lane]):
        reservation.fits_at = reservation.lent_until
    reservation.parts_short = False
    clear(reservation.beside.barred)
    call(state.on_reserve, state, job.handle)

    find_shadow(state, job, reservation.fits_at)
    reason = READY
    if reservation.shadow <= state.now and not reservation.short:
        reason = _look_at_refusal(state, job)
    call(state.on_shadow, state, job.handle, reason)

    reservation.deadline = reservation.shadow
    if reservation.upset:
        reservation.deadline = min(reservation.shadow, _promised(state))
    put_off = reservation.shadow > reservation.deadline
    short = reservation.short or reservation.parts_short
    if short:
        _wait_for_nodes(state)
    else:
        reservation.short_since = math.inf
    if short or reason in (CORES, FRAGMENTATION) or put_off:
        _keep_all_room(state)
    return max(reservation.shadow, reservation.deadline)


@inlined
def _look_at_refusal(state: State, job: Job) -> int:
    """A job may have room by our counts and yet be unable to start. Put the shadow time off if so."""
    reservation = state.reservation
    reason = check(state, job, reservation.request, reservation.allocation)
    reservation.not_before = max(reservation.not_before, reservation.allocation.fits_at)
    if reason == RESERVATION:
        find_shadow(state, job, _after_boot(state, job))
    elif reason == FRAGMENTATION and not reservation.upset:
        reservation.shadow = max(reservation.shadow, reservation.not_before)
    return reason


@inlined
def spare_cores(state: State) -> int:
    """The cores left over at the shadow time, beside those of the reserved job."""
    return _cores_by_shadow(state) - state.reservation.cores


@inlined
def is_too_wide(state: State, job: Job) -> bool:
    """Whether a job's cores alone show that it can't leave the reserved job its room."""
    if job.cores > spare_cores(state):
        return True
    if state.has_placement:
        return False  # it must be asked, since its answer is a cause of waiting
    machine = state.machine
    kept = machine.kept_room
    if not kept.counts or job.cores <= kept.room - kept.need or state.queue.lanes[job.lane].fallback >= 0:
        return False
    return takes_as_much_room(machine, machine.shapes[job.lane], job.core_memory)


@inlined
def _cores_by_shadow(state: State) -> int:
    return open_cores(state.machine) + state.reservation.released_cores


@kernel
def find_shadow(state: State, job: Job, time: float) -> None:
    """Set the shadow time, from `time` on. If the job is short of nodes, it is when it has all it can get."""
    reservation = state.reservation
    while True:
        reopens = _find_closed(state, job, time)
        if reopens < math.inf and not _could_fit(state, job):  # this spares a count of every node
            time = _past_barrier(state, job, time, reopens)
            reservation.not_before = time
            continue
        _aim_at(state, job)
        shadow = _move_boundary(state, time)
        short = not _has_room(state)
        if reopens < math.inf and (short or shadow >= reopens):
            time = reopens
            reservation.not_before = time
        elif not short and shadow > time and _closes_by(state, job, shadow):
            time = shadow
        else:
            break
    if short:
        kept = state.machine.kept_room
        set_need(state.machine, min(kept.need, kept.room), min(kept.extra_need, kept.extra_room))
        reservation.cores = 0 if kept.counts else _cores_by_shadow(state)
        shadow = _move_boundary(state, time)
    _release_until(state, shadow)
    reservation.shadow = shadow
    reservation.short = short


@inlined
def _find_closed(state: State, job: Job, time: float) -> float:
    """Find the nodes that are closed to a job that starts then. Return when the first closure ends."""
    if len(state.machine.closures) == 0:
        return math.inf
    clear(state.reservation.closed)
    shape = state.machine.shapes[job.lane]
    return bar_closed(state.machine, shape, time, time + job.estimate, state.reservation.closed)


@inlined
def _past_barrier(state: State, job: Job, time: float, reopens: float) -> float:
    """Note that a job can't start from this time until `reopens`. Return until when that is known.

    Or else a job that is too long for the gaps between closures would try every one of them in each pass.
    """
    barrier = state.reservation.barrier
    is_like = barrier.lane == job.lane and barrier.estimate == job.estimate
    is_like = is_like and barrier.core_memory == job.core_memory
    still_holds = barrier.closures_over == state.machine.closures_over
    if is_like and still_holds and barrier.since <= time <= barrier.until:
        barrier.until = max(barrier.until, reopens)
        return barrier.until
    barrier.since = time
    barrier.until = reopens
    barrier.lane = job.lane
    barrier.estimate = job.estimate
    barrier.core_memory = job.core_memory
    barrier.closures_over = state.machine.closures_over
    return reopens


@inlined
def _could_fit(state: State, job: Job) -> bool:
    """Whether the nodes that are not closed to a job would hold it if they were empty."""
    shape = state.machine.shapes[job.lane]
    return could_fit_beside(state.machine, shape, job.core_memory, state.reservation.closed)


@inlined
def _closes_by(state: State, job: Job, time: float) -> bool:
    """Whether other nodes are closed to a job that starts then than those that the count leaves out."""
    _find_closed(state, job, time)
    if not state.machine.kept_room.counts:
        return not contains(state.machine.drained, state.reservation.closed)
    return differ(state.machine.kept_room.barred, state.reservation.closed)


@inlined
def _aim_at(state: State, job: Job) -> None:
    """Have the machine count the room for this job, unless free cores alone decide when it fits."""
    machine = state.machine
    reservation = state.reservation
    shape = machine.shapes[job.lane]
    reservation.cores = job.cores
    if cores_decide(state, job.lane) and contains(machine.drained, reservation.closed):
        stop_counting(machine)
        return
    was_counted = machine.kept_room.counts
    count_for(machine, shape, job.core_memory, reservation.closed)
    if not was_counted:
        reservation.released = 0
        reservation.released_cores = 0
        _count_yielding(state)


@kernel
def _move_boundary(state: State, time: float) -> float:
    """Count as few holders as ended as give the job room, or all. Return when it has that, from `time` on.

    Those that end by `time` stay counted. Ahead of maintenance, each pass would count them all out and in.
    """
    reservation = state.reservation
    while reservation.released and _has_room(state) and end_of_first(state, reservation.released) > time:
        # Looking first spares a wide holder's nodes two counts in every pass.
        if _is_needed(state, reservation.released - 1):
            break
        _count_as_ended(state, reservation.released - 1, -1)
    while reservation.released < state.running.count and not _has_room(state):
        _count_as_ended(state, reservation.released, 1)
    return max(time, end_of_first(state, reservation.released))


@inlined
def _release_until(state: State, time: float) -> None:
    reservation = state.reservation
    running = state.running
    while reservation.released < running.count and running.holders[reservation.released].expected_end <= time:
        _count_as_ended(state, reservation.released, 1)


@inlined
def _has_room(state: State) -> bool:
    kept = state.machine.kept_room
    if kept.counts:
        return kept.room >= kept.need and kept.extra_room >= kept.extra_need
    return spare_cores(state) >= 0


@inlined
def _promised(state: State) -> float:
    """The shadow time as far as closures and the jobs that were there first account for it."""
    reservation = state.reservation
    for position in range(reservation.released - 1, -1, -1):
        holder = state.running.holders[position]
        if state.queue.jobs[holder.job].allocated <= reservation.held_since:
            return max(holder.expected_end, reservation.not_before)
    return reservation.not_before


@inlined
def _after_boot(state: State, job: Job) -> float:
    """For a job that only its boot pushes into a closure: when that closure ends."""
    ready = max(state.reservation.allocation.late_ready, state.now)
    reopens = _find_closed(state, job, ready)
    state.reservation.not_before = reopens if reopens < math.inf else ready
    return state.reservation.not_before


@inlined
def _wait_for_nodes(state: State) -> None:
    """Nobody knows when nodes come back, so expect them to be away for as long again as they have been."""
    reservation = state.reservation
    reservation.short_since = min(reservation.short_since, state.now)
    away_s = state.now - min(reservation.short_since, state.machine.last_outage)
    reservation.deadline = max(reservation.deadline, state.now + away_s)


@inlined
def _keep_all_room(state: State) -> None:
    if state.machine.kept_room.counts:
        set_need(state.machine, _ALL_CORES, _ALL_CORES)
    else:
        state.reservation.cores = _ALL_CORES
