"""Preemption by QOS and by partition tier.

Victims are taken as in Slurm: the lowest priority first, then the fewest nodes, then the oldest. Only those
are stopped without which the job wouldn't fit. One with a grace time runs on that long, and the job waits.

Jobs that wait like that claim their room. At the end of the instant they are planned together, in order, so
that each has its own victims and all grace times run at once.
"""

import math
from collections.abc import Callable

import numpy as np

from batchcast.sim.compiled.heap import Entry, pair, pop, push
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.allocations import Allocation, Request, is_narrow, new_allocation
from batchcast.sim.machine.holding import try_holding
from batchcast.sim.machine.records import Share
from batchcast.sim.machine.room import may_use
from batchcast.sim.queue.admission import set_estimate
from batchcast.sim.queue.kinds import Kinds, distinct
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.lanes import active_lane, behind
from batchcast.sim.queue.limits.counting import count_against_limits, within_limits
from batchcast.sim.queue.records import WAITING, Job
from batchcast.sim.reasons import READY
from batchcast.sim.running.attempts import start, stop
from batchcast.sim.running.checks import check, fits
from batchcast.sim.running.endings import GRACE_ENDS, expect
from batchcast.sim.running.holders import (
    expect_end_by,
    holder_at,
    put_back,
    put_one_back,
    set_aside,
    set_yielding,
)
from batchcast.sim.running.state import PREEMPTED, State
from batchcast.sim.site import Partition, Qos

_TIERS = 65_536  # more than a partition's tier can be


class _Rank:
    """What decides whom a lane's jobs may preempt, and who may preempt them."""

    qos: int  # 0 for none that the site lists
    tier: int
    priority: float
    grace_time: float
    yields_to_tiers: bool


class _Note:
    """A job's part in preemption."""

    room_at: float  # when the grace times end that it waits for
    claimed_in: int  # the last instant in which it claimed room from its victims
    has_notice: bool  # it will be preempted when its grace time is over


@struct
class _Preemption(Struct):
    """Who may preempt whom, and room to choose victims in."""

    ranks: Array[_Rank]  # by lane
    preempts: Array[bool]  # by the QOS of the job and of the victim
    qos_count: int
    notes: Array[_Note]  # by handle
    allocation: Allocation
    candidates: Array[Entry]
    victims: Array[int]
    victim_count: int
    claims: Array[int]  # the jobs that have claimed room in this instant
    claim_count: int
    claimed: Array[Share]  # while they are planned: what each will get
    claimed_count: int
    blocked: Array[bool]  # by group: an earlier claim on it can't be met


def install(state: State, lanes: LaneTable, watch_size: Callable[[Callable[[int], None]], None]) -> None:
    """Let `try_start` preempt."""
    site = lanes.rules.site
    numbers = {name: number for number, name in enumerate(site.qos, 1)}
    preempts = np.zeros((len(numbers) + 1, len(numbers) + 1), bool)
    for name, qos in site.qos.items():
        preempts[numbers[name], [numbers[victim] for victim in qos.preempt]] = True
    preemption = _Preemption(preempts=preempts.ravel(), qos_count=len(preempts))
    preemption.allocation = new_allocation(state.machine)
    cores = state.machine.total_cores
    preemption.resize(candidates=cores + 1, victims=cores, claimed=cores, blocked=len(state.machine.groups))
    watch_size(lambda jobs: preemption.resize(claims=jobs, notes=jobs))

    def describe(kinds: Kinds) -> None:
        preemption.resize(ranks=len(kinds["qos"]))
        for (name, partition_name), members in distinct(kinds, ("qos", "partition")):
            qos = site.qos.get(name) or Qos()
            partition = site.partitions.get(partition_name) or Partition()
            grace_time = max(qos.grace_time, partition.grace_time)
            yields = partition.preempt_mode != "off"
            preemption.ranks[members] = (
                numbers.get(name, 0),
                partition.tier,
                qos.priority,
                grace_time,
                yields,
            )

    lanes.watch(describe)
    state.preemption.make_room.add(_make_room, state, preemption)
    state.preemption.claim.add(_claim, state, preemption)
    state.preemption.has_claimed.add(_has_claimed, state, preemption)
    state.preemption.keep_claims.add(_start_claimants, state, preemption)
    state.admissible.add(_note_arrival, state, preemption)
    state.on_start.add(_note_start, state, preemption)
    state.on_reserve.add(_count_on_victims, state, preemption)
    state.on_settled.add(_meet_claims, state, preemption)


@kernel
def _note_arrival(state: State, preemption: _Preemption, handle: int) -> int:
    preemption.notes[handle].room_at = 0.0
    preemption.notes[handle].claimed_in = -1
    return 0


@kernel
def _note_start(state: State, preemption: _Preemption, handle: int) -> int:
    preemption.notes[handle].room_at = 0.0
    preemption.notes[handle].has_notice = False
    return 0


@kernel
def _make_room(
    state: State, preemption: _Preemption, handle: int, request: Request, allocation: Allocation
) -> int:
    job = state.queue.jobs[handle]
    note = preemption.notes[handle]
    if not within_limits(state.queue, state.queue.lanes[job.lane]):
        return 0
    preemption.victim_count = 0
    # While it waits for a grace time anyway, the jobs that will end before then are in nobody's way.
    is_waiting = note.room_at > state.now
    if is_waiting:
        _set_aside_until(state, note.room_at)
    has_room = is_waiting and check(state, job, request, allocation) == READY
    has_room = has_room or _choose_victims(state, preemption, job, request, allocation)
    if has_room or is_waiting:
        put_back(state)
    if not has_room:
        note.room_at = 0.0
        return 0

    for index in range(preemption.victim_count):
        victim = state.queue.jobs[preemption.victims[index]]
        if _grace_time(preemption, victim) == 0:
            stop(state, victim, PREEMPTED, state.queue.lanes[victim.running_lane].requeues)
        else:
            _give_notice(state, preemption, victim)
            note.room_at = max(note.room_at, victim.expected_end)
    if check(state, job, request, allocation) == READY:
        return 1
    if note.room_at > state.now and not is_narrow(request):  # the joint plan wouldn't know the terms
        _claim(state, preemption, handle)
    return 0


@kernel
def _claim(state: State, preemption: _Preemption, handle: int) -> int:
    if not _has_claimed(state, preemption, handle):
        preemption.notes[handle].claimed_in = state.instants
        preemption.claims[preemption.claim_count] = handle
        preemption.claim_count += 1
    return 0


@kernel
def _has_claimed(state: State, preemption: _Preemption, handle: int) -> int:
    return int(preemption.notes[handle].claimed_in == state.instants)


@kernel
def _start_claimants(state: State, preemption: _Preemption, _: int) -> int:
    """Start the jobs whose victims have gone. A policy might put those back first, again and again."""
    queue = state.queue
    for position in range(queue.active_count - 1, -1, -1):
        if position >= queue.active_count or not active_lane(queue, position).preempts:
            continue
        handle = active_lane(queue, position).first
        while handle >= 0 and 0 < preemption.notes[handle].room_at <= state.now:
            job = queue.jobs[handle]
            preemption.notes[handle].room_at = 0.0
            handle = behind(queue, job)
            if fits(state, job, preemption.allocation):
                start(state, job, preemption.allocation)
    return 0


@kernel
def _meet_claims(state: State, preemption: _Preemption, _: int) -> int:
    """Give notice to the further victims that this instant's claims need."""
    claims = preemption.claim_count
    preemption.claim_count = 0
    if claims < 2:
        return 0
    preemption.victim_count = 0
    preemption.claimed_count = 0
    for group in range(len(preemption.blocked)):
        preemption.blocked[group] = False
    _set_aside_until(state, preemption.notes[preemption.claims[0]].room_at)
    for position in range(state.running.count):
        if preemption.notes[holder_at(state, position).handle].has_notice:
            set_aside(state, holder_at(state, position))

    for index in range(claims):
        job = state.queue.jobs[preemption.claims[index]]
        if job.status == WAITING and _has_claimed(state, preemption, job.handle):
            _plan_claim(state, preemption, job)
    _hold_claimed(state, preemption, 0, -1)
    put_back(state)

    # Victims without a grace time are left alone until their job's turn comes.
    for index in range(preemption.victim_count):
        victim = state.queue.jobs[preemption.victims[index]]
        if _grace_time(preemption, victim):
            _give_notice(state, preemption, victim)
    return 0


@inlined
def _plan_claim(state: State, preemption: _Preemption, job: Job) -> None:
    """Hold room for a job, beside that of the claims before it."""
    shape = state.machine.shapes[job.lane]
    if not within_limits(state.queue, state.queue.lanes[job.lane]):
        return
    for group in range(len(preemption.blocked)):
        if preemption.blocked[group] and may_use(state.machine, shape, group):
            return
    allocation = preemption.allocation
    if not fits(state, job, allocation):
        _choose_victims(state, preemption, job, state.any_nodes, allocation)
    if not fits(state, job, allocation):
        for group in range(len(preemption.blocked)):
            preemption.blocked[group] |= may_use(state.machine, shape, group)
        return
    first = preemption.claimed_count
    for index in range(allocation.count):
        preemption.claimed[first + index] = allocation.shares[index]
        preemption.notes[allocation.shares[index].owner].claimed_in = -1  # its other parts too
    preemption.claimed_count += allocation.count
    _hold_claimed(state, preemption, first, 1)


@kernel
def _hold_claimed(state: State, preemption: _Preemption, first: int, sign: int) -> None:
    """Take (1) or free (-1) the claimed shares from this one on, and what their jobs count towards limits."""
    owner = -1
    for index in range(first, preemption.claimed_count):
        share = preemption.claimed[index]
        job = state.queue.jobs[share.owner]
        try_holding(state.machine, share, job.core_memory, sign)
        if share.owner != owner:
            owner = share.owner
            count_against_limits(state.queue, state.queue.lanes[job.lane], sign)


@inlined
def _set_aside_until(state: State, time: float) -> None:
    for position in range(state.running.count):
        if state.running.holders[position].expected_end > time:
            return
        set_aside(state, holder_at(state, position))


@kernel
def _count_on_victims(state: State, preemption: _Preemption, handle: int) -> int:
    """Have a job's reservation wait only for the jobs that it can't preempt, or for grace times that run."""
    job = state.queue.jobs[handle]
    preempts = state.queue.lanes[job.lane].preempts
    if not (preempts or state.reservation.yielding):
        return 0
    for position in range(state.running.count):
        other = holder_at(state, position)
        if preemption.notes[other.handle].has_notice and _may_preempt(state, preemption, job, other):
            preempts = False
    for position in range(state.running.count):
        other = holder_at(state, position)
        set_yielding(state, position, preempts and _may_preempt(state, preemption, job, other))
    return 0


@kernel
def _choose_victims(
    state: State, preemption: _Preemption, job: Job, request: Request, allocation: Allocation
) -> bool:
    """Add the jobs that must make way to the victims, and set them aside. Return False if that is no help."""
    candidates = _list_candidates(state, preemption, job)
    first = preemption.victim_count
    count = first
    has_room = False
    while candidates and not has_room:
        preemption.victims[count] = preemption.candidates[0].item
        candidates = pop(preemption.candidates, candidates)
        set_aside(state, state.queue.jobs[preemption.victims[count]])
        count += 1
        has_room = check(state, job, request, allocation) == READY

    # Put each back, the last chosen first, and spare it if the job still fits.
    grace_time = 0.0
    for index in range(count - 1, first - 1, -1):
        victim = state.queue.jobs[preemption.victims[index]]
        put_one_back(state, victim)
        if has_room and check(state, job, request, allocation) != READY:
            set_aside(state, victim)
            if not preemption.notes[victim.handle].has_notice:
                grace_time = max(grace_time, _grace_time(preemption, victim))
        else:
            count -= 1
            preemption.victims[index] = preemption.victims[count]

    if has_room and (grace_time == 0 or _fits_after(state, job, request, allocation, grace_time)):
        preemption.victim_count = count
        return True
    for index in range(first, count):
        put_one_back(state, state.queue.jobs[preemption.victims[index]])
    return False


@inlined
def _fits_after(state: State, job: Job, request: Request, allocation: Allocation, seconds: float) -> bool:
    """Whether a job that fits now would still end before its nodes close, if it started this much later."""
    estimate = job.estimate
    set_estimate(job, estimate + seconds)
    has_room = check(state, job, request, allocation) == READY
    set_estimate(job, estimate)
    return has_room


@inlined
def _list_candidates(state: State, preemption: _Preemption, job: Job) -> int:
    """Put the jobs that this one may preempt in a heap. Return their number, or 0 if they are too few."""
    count = 0
    cores = state.machine.free_cores
    for position in range(state.running.count):
        other = holder_at(state, position)
        if not other.aside and _may_preempt(state, preemption, job, other):
            rank = preemption.ranks[other.running_lane]
            key = rank.priority * _TIERS + rank.tier
            if preemption.notes[other.handle].has_notice:
                key = -math.inf
            tie = pair(_node_count(state, other), other.row)
            count = push(preemption.candidates, count, key, tie, other.handle)
            cores += other.held_cores
    return count if cores >= job.cores else 0


@inlined
def _may_preempt(state: State, preemption: _Preemption, job: Job, other: Job) -> bool:
    own = preemption.ranks[job.lane]
    rank = preemption.ranks[other.running_lane]
    by_qos = preemption.preempts[own.qos * preemption.qos_count + rank.qos]
    by_tier = rank.yields_to_tiers and rank.tier < own.tier
    # Jobs that could preempt this one in turn are safe from it, or the two would never stop.
    outranks = state.queue.lanes[job.lane].precedence > state.queue.lanes[other.running_lane].precedence
    return (by_qos or by_tier) and outranks and _shares_groups(state, job, other)


@inlined
def _shares_groups(state: State, job: Job, other: Job) -> bool:
    index = other.first_share
    while index >= 0:
        share = state.running.shares[index]
        if may_use(state.machine, state.machine.shapes[job.lane], state.machine.blocks[share.first].group):
            return True
        index = share.next
    return False


@inlined
def _grace_time(preemption: _Preemption, job: Job) -> float:
    return preemption.ranks[job.running_lane].grace_time


@kernel
def _give_notice(state: State, preemption: _Preemption, victim: Job) -> None:
    """Give a victim notice, unless it has had that."""
    note = preemption.notes[victim.handle]
    if note.has_notice:
        return
    note.has_notice = True
    time = state.now + _grace_time(preemption, victim)
    expect(state, victim, time, GRACE_ENDS, PREEMPTED)
    expect_end_by(state, victim, time)


@inlined
def _node_count(state: State, job: Job) -> int:
    nodes = 0
    index = job.first_share
    while index >= 0:
        nodes += state.running.shares[index].count
        index = state.running.shares[index].next
    return nodes
