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
from batchcast.sim.compiled.masks import flip, has
from batchcast.sim.machine.closures import bar_closed
from batchcast.sim.machine.room import recount_all
from batchcast.sim.queue.limits.counting import within_limits
from batchcast.sim.queue.records import WAITING, Job, Lane
from batchcast.sim.reasons import CORES, FRAGMENTATION, POWER_CAP, READY, RESERVATION
from batchcast.sim.running.checks import check, clear_bars
from batchcast.sim.running.holders import count_as_ended, count_yielding
from batchcast.sim.running.state import State
from batchcast.sim.running.watts import spare_watts, watts_free_at

_ALL_CORES = 2**40


@inlined
def note_head(state: State, job: Job) -> bool:
    """Note which job is first in the queue. Say whether it needs `reserve` even if none may backfill."""
    reservation = state.reservation
    holder = (job.attempts << 32) + job.row
    if reservation.holder != holder:
        reservation.holder = holder
        reservation.held_since = state.now
        reservation.upset = False
        reservation.met_cap = False
        reservation.short_since = math.inf
        reservation.lent_until = 0.0
    return (
        state.machine.down_nodes > 0 or len(state.machine.closures) > 0 or reservation.short_since < math.inf
    )


@inlined
def reserved_job(state: State) -> int:
    """The handle of the job that last had the reservation, if it still waits, or else -1."""
    holder = state.reservation.holder
    if holder < 0:
        return -1
    handle = state.queue.handles[holder & 0xFFFFFFFF] - 1
    if handle < 0:
        return -1
    job = state.queue.jobs[handle]
    return handle if job.status == WAITING and job.attempts == holder >> 32 else -1


@inlined
def is_in_line(state: State, lane: Lane) -> bool:
    """Whether a lane is within its limits, or has the reservation and has only lent them to short jobs."""
    if within_limits(state.queue, lane):
        return True
    if state.now >= state.reservation.lent_until:
        return False
    reserved = reserved_job(state)
    return reserved >= 0 and state.queue.jobs[reserved].lane == lane.index


@kernel
def keep_nodes(state: State, first: int, count: int) -> None:
    """While a job is getting the reservation: keep these nodes for it, whatever room is left elsewhere."""
    reservation = state.reservation
    for word in range(0 if reservation.keeps_nodes else len(reservation.kept)):
        reservation.kept[word] = 0
    reservation.keeps_nodes = True
    for node in range(first, first + count):
        if not has(reservation.kept, node):
            flip(reservation.kept, node)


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
    reservation.keeps_nodes = False
    call(state.on_reserve, state, job.handle)

    # A job may have room by our counts and yet be unable to start.
    shadow, short = _look_ahead(state, job, reservation.fits_at)
    reason = check(state, job) if shadow <= state.now and not short else READY
    if reason == RESERVATION:
        shadow, short = _look_ahead(state, job, _after_boot(state, job))
    elif reason == FRAGMENTATION and not reservation.upset:
        shadow = max(shadow, reservation.not_before)  # a placement may have said when it will find nodes
    if state.machine.capped:
        reservation.met_cap |= reason == POWER_CAP
        shadow, short = _look_ahead(state, job, max(shadow, watts_free_at(state, job, reason == POWER_CAP)))
        reservation.spare_nanowatts = 0 if reservation.met_cap else spare_watts(state, job)
    reservation.shadow = shadow
    short |= reservation.parts_short

    reservation.deadline = min(shadow, _promised(state)) if reservation.upset else shadow
    put_off = shadow > reservation.deadline
    if short:
        _wait_for_nodes(state)
    else:
        reservation.short_since = math.inf
    if short or reason in (CORES, FRAGMENTATION) or put_off:
        _keep_all_room(state)
    return max(shadow, reservation.deadline)


@inlined
def spare_cores(state: State) -> int:
    """The cores left over at the shadow time, beside those of the reserved job."""
    return _cores_by_shadow(state) - state.reservation.cores


@inlined
def _cores_by_shadow(state: State) -> int:
    return state.machine.free_cores + state.reservation.released_cores


@kernel
def _look_ahead(state: State, job: Job, time: float) -> tuple[float, bool]:
    """The shadow time, from `time` on, and whether the job is short of nodes even when all others have ended.

    If it is, the shadow time is when it has all the room that it can get.
    """
    while True:
        reopens = _bar_at(state, job, time)
        _aim_at(state, job)
        shadow = max(time, _move_boundary(state))
        short = not _has_room(state)
        if reopens < math.inf and (short or shadow >= reopens):
            time = reopens
            state.reservation.not_before = time
        elif not short and shadow > time and _closes_by(state, job, shadow):
            time = shadow
        else:
            break
    if short:
        guard = state.machine.guard
        guard.need = min(guard.need, guard.room)
        guard.big_need = min(guard.big_need, guard.big_room)
        state.reservation.cores = 0 if guard.counts else _cores_by_shadow(state)
        shadow = max(time, _move_boundary(state))
    _release_until(state, shadow)
    return shadow, short


@inlined
def _bar_at(state: State, job: Job, time: float) -> float:
    """Bar the nodes that are closed to a job that starts then. Return when the first closure ends."""
    clear_bars(state.allocation)
    if len(state.machine.closures) == 0:
        return math.inf
    shape = state.machine.shapes[job.lane]
    return bar_closed(state.machine, shape, time, time + job.estimate, state.allocation)


@inlined
def _closes_by(state: State, job: Job, time: float) -> bool:
    """Whether other nodes are closed to a job that starts then than those that the guard bars."""
    _bar_at(state, job, time)
    return _bars_differ(state)


@inlined
def _bars_differ(state: State) -> bool:
    guard = state.machine.guard
    differ = guard.bars != state.allocation.bars
    for word in range(len(guard.barred) * guard.bars):
        differ |= guard.barred[word] != state.allocation.barred[word]
    return differ


@inlined
def _aim_at(state: State, job: Job) -> None:
    """Have the guard count the room for this job, unless free cores alone decide when it fits."""
    machine = state.machine
    guard = machine.guard
    shape = machine.shapes[job.lane]
    counts = not shape.plain or state.queue.heavy_jobs > 0 or state.allocation.bars
    counted = guard.counts
    same_room = guard.shape == job.lane or (shape.plain and machine.shapes[guard.shape].plain)
    stale = not (counted and same_room and guard.core_memory == job.core_memory) or _bars_differ(state)
    guard.counts = counts
    guard.shape = job.lane
    guard.core_memory = job.core_memory
    guard.need = shape.need
    guard.big_need = shape.big_need
    state.reservation.cores = job.cores
    if not (counts and stale):
        return
    guard.bars = state.allocation.bars
    for word in range(len(guard.barred) * guard.bars):
        guard.barred[word] = state.allocation.barred[word]
    if not counted:
        state.reservation.released = 0
        state.reservation.released_cores = 0
    recount_all(machine, not counted)
    if not counted:
        count_yielding(state)


@kernel
def _move_boundary(state: State) -> float:
    """Count as few holders as ended as give the job room, or all. Return the last one's expected end."""
    reservation = state.reservation
    while reservation.released and _has_room(state):
        count_as_ended(state, reservation.released - 1, -1)
    while reservation.released < state.running.count and not _has_room(state):
        count_as_ended(state, reservation.released, 1)
    return state.running.holders[reservation.released - 1].expected_end if reservation.released else state.now


@inlined
def _release_until(state: State, time: float) -> None:
    reservation = state.reservation
    running = state.running
    while reservation.released < running.count and running.holders[reservation.released].expected_end <= time:
        count_as_ended(state, reservation.released, 1)


@inlined
def _has_room(state: State) -> bool:
    guard = state.machine.guard
    if guard.counts:
        return guard.room >= guard.need and guard.big_room >= guard.big_need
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
    ready = max(state.allocation.late_ready, state.now)
    reopens = _bar_at(state, job, ready)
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
    guard = state.machine.guard
    if guard.counts:
        guard.need = _ALL_CORES
        guard.big_need = _ALL_CORES
    else:
        state.reservation.cores = _ALL_CORES
