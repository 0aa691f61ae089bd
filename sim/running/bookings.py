"""Bookings: many reservations at once, each a start time that no job booked later may delay.

They are made on sums over the nodes, so a job whose time has come may still lack the right nodes. The first
job that has to wait in a pass therefore also gets EASY's node-by-node reservation, so that it can't starve.
Bookings last from one pass to the next. If an overrun, a boot or a failure breaks one, all are cancelled.
"""

import math

from batchcast.sim.compiled.hooks import any_hooks
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.allocations import Allocation, new_allocation
from batchcast.sim.queue.kinds import Kinds
from batchcast.sim.queue.records import WAITING, Job
from batchcast.sim.running.profile import _earliest_move, earliest, free_until, take
from batchcast.sim.running.reservation import is_in_line, reserve
from batchcast.sim.running.starting import try_backfill, try_start
from batchcast.sim.running.state import State
from batchcast.sim.running.supply import (
    NEAR_PERIODS,
    Supply,
    _new_supply,
    _note_held,
    _refill,
    _set_demands,
    want,
)

STARTED = -1.0
_STEPS_FOR_A_JOB = 8  # more than one booking can add to the profile


class Booking:
    """A job's start time."""

    start: float  # infinite if it has none
    row: int
    attempts: int
    rank: int  # a booking ends when its job moves in the queue, as after a hold
    place: int
    gains: int  # Bookings.gains when it was made
    listed: bool  # in Bookings.handles


@struct
class Bookings(Struct):
    """The booked jobs, and the profile that they leave."""

    supply: Supply
    allocation: Allocation  # of the job that was last tried
    of_jobs: Array[Booking]  # by handle
    handles: Array[int]  # of the jobs that may have one
    count: int
    by_nodes: bool  # more than free cores has decided what fits, at some time

    # The profile is up to date while these are as they were.
    version: int
    changes: int
    instant: int

    gains: int  # how often room has come free, after which a job may move earlier
    ended: int
    down_nodes: int
    closures_over: int

    # Of this pass.
    has_head: bool
    has_reservation: bool  # a job holds the node-by-node reservation
    next_start: float
    moved: int  # the handle of the job that was moved up last, while nothing else has changed since; or -1


def lay_out_bookings(state: State, by_nodes: bool) -> Bookings:
    """Bookings without room for any job. `fit_lanes` and `fit_jobs` give them that."""
    supply = _new_supply(state.machine)
    state.on_start.add(_note_held, state, supply)
    return Bookings(supply=supply, allocation=new_allocation(state.machine), by_nodes=by_nodes, instant=-1)


def fit_lanes(state: State, bookings: Bookings, most: float, kinds: Kinds) -> None:
    """Make room for these kinds of job."""
    _set_demands(bookings.supply, state, kinds)
    fit_jobs(state, bookings, most, len(state.queue.jobs))


def fit_jobs(state: State, bookings: Bookings, most: float, jobs: int) -> None:
    """Make room for so many jobs, of which `most` may be booked at once."""
    supply = bookings.supply
    booked = int(min(most, jobs)) + 2
    steps = len(state.running.holders) + _STEPS_FOR_A_JOB * booked + 2 * NEAR_PERIODS
    bookings.resize(of_jobs=jobs, handles=jobs)
    bookings.version = -1
    supply.resize(held=jobs * (supply.sets + 2), holder_steps=len(state.running.holders))
    supply.profile.resize(times=steps, free=steps * (supply.sets + 2))


@kernel
def book(state: State, bookings: Bookings, job: Job) -> float:
    """Start a waiting job if that delays no booking, or else book the earliest time that doesn't.

    Return STARTED or that time, which is infinite if none is in sight.
    """
    booking = bookings.of_jobs[job.handle]
    alone = bookings.count == 0 and not (bookings.instant == state.instants and bookings.has_reservation)
    if alone and try_start(state, job, bookings.allocation):
        return STARTED
    catch_up(state, bookings)
    if not is_in_line(state, state.queue.lanes[job.lane]):
        return math.inf
    note_shape(state, bookings, job)
    is_head = not bookings.has_head
    bookings.has_head = True
    stands = booking.listed and state.now < booking.start < math.inf and booking.gains == bookings.gains
    if is_head or not (stands or _move_up(state, bookings, job)):
        _give_back(bookings, job)
        start = _start_or_find_time(state, bookings, job, is_head)
        if start == STARTED:
            return STARTED
        _keep(bookings, job, start)

    # A booking may begin when nothing else happens.
    bookings.next_start = min(bookings.next_start, booking.start)
    ends_first = state.running.count > 0 and state.running.holders[0].expected_end <= bookings.next_start
    state.next_pass = bookings.next_start
    if ends_first or bookings.next_start <= state.now:
        state.next_pass = math.inf
    return booking.start


@inlined
def _move_up(state: State, bookings: Bookings, job: Job) -> bool:
    """Move a booking as early as it can go, unless it has none or could begin now. Say whether that was done.

    It comes to the same as giving it back and booking anew, but touches only the steps that change.
    """
    booking = bookings.of_jobs[job.handle]
    if not (booking.listed and state.now < booking.start < math.inf):
        return False
    search_from = state.now
    if bookings.moved >= 0 and _is_like(state.queue.jobs[bookings.moved], job):
        like = bookings.of_jobs[bookings.moved]
        if like.start <= booking.start:
            search_from = like.start  # nothing before that was free for the last one
    profile = bookings.supply.profile
    want(bookings.supply, job)
    start = _earliest_move(profile, search_from, job.estimate, booking.start)
    if start <= state.now:
        return False
    if start < booking.start:
        take(profile, start, min(start + job.estimate, booking.start), 1)
        take(profile, max(start + job.estimate, booking.start), booking.start + job.estimate, -1)
    booking.start = start
    booking.gains = bookings.gains
    bookings.moved = job.handle
    return True


@inlined
def _is_like(job: Job, other: Job) -> bool:
    return job.lane == other.lane and job.estimate == other.estimate and job.core_memory == other.core_memory


@inlined
def _start_or_find_time(state: State, bookings: Bookings, job: Job, is_head: bool) -> float:
    profile = bookings.supply.profile
    start = earliest(profile, state.now, job.estimate, math.inf)
    due = start == state.now
    if due and start_due(state, bookings, job):
        return STARTED
    if due or is_head:
        shadow = not_before(state, bookings, job, due)
        if start > shadow and not state.queue.arrival_decides:
            bookings.has_reservation = False  # it came to the head after others had booked, and they go first
        start = earliest(profile, max(start, shadow), job.estimate, math.inf)
    return start


@kernel
def start_beside(state: State, bookings: Bookings, job: Job) -> bool:
    """Start a waiting job if that delays no booking and not the reservation, but book nothing for it."""
    catch_up(state, bookings)
    booking = bookings.of_jobs[job.handle]
    own_start = booking.start if booking.listed else math.inf
    own_gains = booking.gains
    _give_back(bookings, job)
    end = state.now + job.estimate
    if free_until(bookings.supply.profile, state.now, end) == end and start_due(state, bookings, job):
        return True
    if own_start < math.inf:
        _keep(bookings, job, own_start)
        booking.gains = own_gains
    return False


@kernel
def start_due(state: State, bookings: Bookings, job: Job) -> bool:
    """Try to start the job whose demand the profile has, and has room for now."""
    waiting = state.queue.waiting
    changes = state.queue.changes
    if bookings.has_reservation:
        started = try_backfill(state, job, bookings.allocation)
    else:
        started = try_start(state, job, bookings.allocation)
    if not started:
        return False
    take(bookings.supply.profile, state.now, job.expected_end, 1)
    only_this_job = state.queue.waiting == waiting - 1 and state.queue.changes == changes + 1
    if only_this_job:
        bookings.version = state.machine.version
        bookings.changes = state.queue.changes
    return True


@kernel
def not_before(state: State, bookings: Bookings, job: Job, due: bool) -> float:
    """When a job that is first, or that failed to start when due, might have the right nodes."""
    if not is_in_line(state, state.queue.lanes[job.lane]):
        return math.inf
    if bookings.has_reservation:
        return state.running.holders[0].expected_end if state.running.count else math.inf
    shadow = reserve(state, job)
    # Where cores alone decide, its booking protects it, until overruns or failures keep putting it off.
    has_rules = any_hooks(state.rules) or len(state.queue.charges) > 0
    bookings.has_reservation = due or bookings.by_nodes or state.reservation.upset or has_rules
    return shadow


@inlined
def heed_reservation(state: State, bookings: Bookings) -> None:
    """Keep the jobs of this pass from delaying the one that has just been given the reservation."""
    catch_up(state, bookings)
    bookings.has_reservation = True


@inlined
def note_shape(state: State, bookings: Bookings, job: Job) -> None:
    """Note if more than cores decides whether this job fits."""
    bookings.by_nodes |= state.queue.heavy_jobs > 0 or not state.machine.shapes[job.lane].plain


@kernel
def cancel_all(bookings: Bookings) -> None:
    """Forget every booking."""
    for index in range(bookings.count):
        bookings.of_jobs[bookings.handles[index]].listed = False
    bookings.count = 0
    bookings.instant = -1


@kernel
def catch_up(state: State, bookings: Bookings) -> None:
    """Fill the profile anew if the cluster has changed, and take the bookings that still stand from it."""
    profile = bookings.supply.profile
    same_pass = bookings.instant == state.instants
    unchanged = bookings.version == state.machine.version and bookings.changes == state.queue.changes
    if same_pass and unchanged and profile.steps + _STEPS_FOR_A_JOB < len(profile.times):
        return
    if not same_pass:
        bookings.has_head = False
        bookings.has_reservation = False
        bookings.next_start = math.inf
    bookings.moved = -1
    _count_gains(state, bookings)
    _refill(state, bookings.supply)
    if not _take_standing(state, bookings):
        cancel_all(bookings)
        _refill(state, bookings.supply)
    bookings.instant = state.instants
    bookings.version = state.machine.version
    bookings.changes = state.queue.changes


@inlined
def _count_gains(state: State, bookings: Bookings) -> None:
    machine = state.machine
    ended = state.history.count - state.running.count
    reopened = machine.down_nodes < bookings.down_nodes or machine.closures_over > bookings.closures_over
    if ended > bookings.ended or reopened:
        bookings.gains += 1
    bookings.ended = ended
    bookings.down_nodes = machine.down_nodes
    bookings.closures_over = machine.closures_over


@inlined
def _take_standing(state: State, bookings: Bookings) -> bool:
    """Drop the bookings of jobs that have left or are at a limit. Return whether the others still hold."""
    kept = 0
    hold = True
    for index in range(bookings.count):
        job = state.queue.jobs[bookings.handles[index]]
        booking = bookings.of_jobs[job.handle]
        waits = job.status == WAITING and job.row == booking.row and job.attempts == booking.attempts
        waits = waits and job.rank == booking.rank and job.place == booking.place
        booking.listed = waits and booking.start < math.inf and is_in_line(state, state.queue.lanes[job.lane])
        if booking.listed:
            bookings.handles[kept] = job.handle
            kept += 1
            want(bookings.supply, job)
            hold = hold and booking.start >= state.now
            hold = hold and take(bookings.supply.profile, booking.start, booking.start + job.estimate, 1)
    bookings.count = kept
    return hold


@inlined
def _give_back(bookings: Bookings, job: Job) -> None:
    """Cancel a job's booking, and leave the profile with its demand."""
    booking = bookings.of_jobs[job.handle]
    want(bookings.supply, job)
    bookings.moved = -1
    if booking.listed and booking.start < math.inf:
        take(bookings.supply.profile, booking.start, booking.start + job.estimate, -1)
    booking.start = math.inf


@inlined
def _keep(bookings: Bookings, job: Job, start: float) -> None:
    booking = bookings.of_jobs[job.handle]
    if not booking.listed:
        booking.listed = True
        bookings.handles[bookings.count] = job.handle
        bookings.count += 1
    booking.start = start
    booking.row = job.row
    booking.attempts = job.attempts
    booking.rank = job.rank
    booking.place = job.place
    booking.gains = bookings.gains
    if start < math.inf:
        take(bookings.supply.profile, start, start + job.estimate, 1)
