"""Preemption by QOS and by partition tier.

Victims are taken as in Slurm: the lowest priority first, then the fewest nodes, then the oldest. Only those
are stopped without which the job wouldn't fit. One with a grace time runs on that long, and the job waits.

Jobs that wait like that claim their room. At the end of the instant they are planned together, in order, so
that each has its own victims and all grace times run at once.
"""

import math
from collections.abc import Callable

import numpy as np

from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.blocks import try_holding
from batchcast.sim.machine.records import Share
from batchcast.sim.machine.room import may_use
from batchcast.sim.queue.kinds import Kinds, distinct
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.lanes import behind
from batchcast.sim.queue.limits.counting import count_against_limits, within_limits
from batchcast.sim.queue.records import WAITING, Job
from batchcast.sim.reasons import READY
from batchcast.sim.running.attempts import start, stop
from batchcast.sim.running.checks import check
from batchcast.sim.running.endings import GRACE_ENDS, expect
from batchcast.sim.running.holders import (
    add_holder,
    put_back,
    put_one_back,
    remove_holder,
    set_aside,
    set_yielding,
)
from batchcast.sim.running.state import PREEMPTED, State
from batchcast.sim.site import Partition, Qos


class Standing:
    """How a lane's jobs stand in preemption."""

    qos: int  # 0 for none that the site lists
    tier: int
    priority: float
    grace_time: float
    yields_to_tiers: bool


@struct
class Preemption(Struct):
    """Who may preempt whom, and room to choose victims in."""

    standings: Array[Standing]  # by lane
    preempts: Array[bool]  # by the QOS of the job and of the victim
    qos_count: int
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
    preemption = Preemption(preempts=preempts.ravel(), qos_count=len(preempts))
    cores = state.machine.total_cores
    preemption.resize(candidates=cores + 1, victims=cores, claimed=cores, blocked=len(state.machine.groups))
    watch_size(lambda jobs: preemption.resize(claims=jobs))

    def describe(kinds: Kinds) -> None:
        preemption.resize(standings=len(kinds["qos"]))
        for (name, partition_name), members in distinct(kinds, ("qos", "partition")):
            qos = site.qos.get(name) or Qos()
            partition = site.partitions.get(partition_name) or Partition()
            grace_time = max(qos.grace_time, partition.grace_time)
            yields = partition.preempt_mode != "off"
            preemption.standings[members] = (
                numbers.get(name, 0),
                partition.tier,
                qos.priority,
                grace_time,
                yields,
            )

    lanes.watch(describe)
    state.preempt.add(_make_room, state, preemption)
    state.claim.add(_claim, state, preemption)
    state.keep_claims.add(_start_claimants, state, preemption)
    state.on_reserve.add(_count_on_victims, state, preemption)
    state.on_settled.add(_meet_claims, state, preemption)


@kernel
def _make_room(state: State, preemption: Preemption, handle: int) -> int:
    job = state.queue.jobs[handle]
    if not within_limits(state.queue, state.queue.lanes[job.lane]):
        return 0
    preemption.victim_count = 0
    # While it waits for a grace time anyway, the jobs that will end before then are in nobody's way.
    is_waiting = job.room_at > state.now
    if is_waiting:
        _set_aside_until(state, job.room_at)
    has_room = (is_waiting and check(state, job) == READY) or _choose_victims(state, preemption, job)
    if has_room or is_waiting:
        put_back(state)
    if not has_room:
        job.room_at = 0.0
        return 0

    for index in range(preemption.victim_count):
        victim = state.queue.jobs[preemption.victims[index]]
        if _grace_time(preemption, victim) == 0:
            stop(state, victim, PREEMPTED, state.queue.lanes[victim.running_lane].requeues)
        else:
            _doom(state, preemption, victim)
            job.room_at = max(job.room_at, victim.expected_end)
    if check(state, job) == READY:
        return 1
    is_confined = state.allocation.excludes or state.allocation.named  # the joint plan wouldn't know
    if job.room_at > state.now and not is_confined:
        _claim(state, preemption, handle)
    return 0


@kernel
def _claim(state: State, preemption: Preemption, handle: int) -> int:
    job = state.queue.jobs[handle]
    if job.claimed_in != state.instants:
        job.claimed_in = state.instants
        preemption.claims[preemption.claim_count] = handle
        preemption.claim_count += 1
    return 0


@kernel
def _start_claimants(state: State, preemption: Preemption, _: int) -> int:
    """Start the jobs whose victims have gone. A policy might put those back first, again and again."""
    queue = state.queue
    for position in range(queue.active_count - 1, -1, -1):
        if position >= queue.active_count or not queue.lanes[queue.active[position].lane].preempts:
            continue
        handle = queue.lanes[queue.active[position].lane].first + 0
        while handle >= 0 and 0 < queue.jobs[handle].room_at <= state.now:
            job = queue.jobs[handle]
            handle = behind(queue, job)
            job.room_at = 0.0
            if check(state, job) == READY:
                start(state, job)
    return 0


@kernel
def _meet_claims(state: State, preemption: Preemption, _: int) -> int:
    """Give notice to the further victims that this instant's claims need."""
    claims = preemption.claim_count
    preemption.claim_count = 0
    if claims < 2:
        return 0
    preemption.victim_count = 0
    preemption.claimed_count = 0
    for group in range(len(preemption.blocked)):
        preemption.blocked[group] = False
    _set_aside_until(state, state.queue.jobs[preemption.claims[0]].room_at)
    for position in range(state.running.count):
        if state.queue.jobs[state.running.holders[position].job].doomed:
            set_aside(state, state.queue.jobs[state.running.holders[position].job])

    for index in range(claims):
        job = state.queue.jobs[preemption.claims[index]]
        if job.status == WAITING and job.claimed_in == state.instants:
            _plan_claim(state, preemption, job)
    _hold_claimed(state, preemption, 0, -1)
    put_back(state)

    # Victims without a grace time are left alone until their job's turn comes.
    for index in range(preemption.victim_count):
        victim = state.queue.jobs[preemption.victims[index]]
        if _grace_time(preemption, victim):
            _doom(state, preemption, victim)
    return 0


@inlined
def _plan_claim(state: State, preemption: Preemption, job: Job) -> None:
    """Hold room for a job, beside that of the claims before it."""
    shape = state.machine.shapes[job.lane]
    if not within_limits(state.queue, state.queue.lanes[job.lane]):
        return
    for group in range(len(preemption.blocked)):
        if preemption.blocked[group] and may_use(state.machine, shape, group):
            return
    if check(state, job) != READY:
        _choose_victims(state, preemption, job)
    if check(state, job) != READY:
        for group in range(len(preemption.blocked)):
            preemption.blocked[group] |= may_use(state.machine, shape, group)
        return
    first = preemption.claimed_count
    for index in range(state.allocation.count):
        preemption.claimed[first + index] = state.allocation.shares[index]
        state.queue.jobs[state.allocation.shares[index].owner].claimed_in = -1  # its other parts too
    preemption.claimed_count += state.allocation.count
    _hold_claimed(state, preemption, first, 1)


@kernel
def _hold_claimed(state: State, preemption: Preemption, first: int, sign: int) -> None:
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
        set_aside(state, state.queue.jobs[state.running.holders[position].job])


@kernel
def _count_on_victims(state: State, preemption: Preemption, handle: int) -> int:
    """Have a job's reservation wait only for the jobs that it can't preempt, or for grace times that run."""
    job = state.queue.jobs[handle]
    preempts = state.queue.lanes[job.lane].preempts
    for position in range(state.running.count if preempts else 0):
        other = state.queue.jobs[state.running.holders[position].job]
        if other.doomed and _may_preempt(state, preemption, job, other):
            preempts = False
    for position in range(state.running.count if preempts or state.reservation.yielding else 0):
        other = state.queue.jobs[state.running.holders[position].job]
        set_yielding(state, position, preempts and _may_preempt(state, preemption, job, other))
    return 0


@kernel
def _choose_victims(state: State, preemption: Preemption, job: Job) -> bool:
    """Add the jobs that must make way to the victims, and set them aside. Return False if that is no help."""
    candidates = _list_candidates(state, preemption, job)
    first = preemption.victim_count
    count = first
    fits = False
    while candidates and not fits:
        preemption.victims[count] = preemption.candidates[0].item
        candidates = pop(preemption.candidates, candidates)
        set_aside(state, state.queue.jobs[preemption.victims[count]])
        count += 1
        fits = check(state, job) == READY

    # Put each back, the last chosen first, and spare it if the job still fits.
    grace_time = 0.0
    for index in range(count - 1, first - 1, -1):
        victim = state.queue.jobs[preemption.victims[index]]
        put_one_back(state, victim)
        if fits and check(state, job) != READY:
            set_aside(state, victim)
            grace_time = max(grace_time, _grace_time(preemption, victim) * (not victim.doomed))
        else:
            count -= 1
            preemption.victims[index] = preemption.victims[count]

    if fits and (grace_time == 0 or _fits_after(state, job, grace_time)):
        preemption.victim_count = count
        return True
    for index in range(first, count):
        put_one_back(state, state.queue.jobs[preemption.victims[index]])
    return False


@inlined
def _fits_after(state: State, job: Job, seconds: float) -> bool:
    """Whether a job that fits now would still end before its nodes close, if it started this much later."""
    estimate = job.estimate
    job.estimate += seconds
    fits = check(state, job) == READY
    job.estimate = estimate
    return fits


@inlined
def _list_candidates(state: State, preemption: Preemption, job: Job) -> int:
    """Put the jobs that this one may preempt in a heap. Return their number, or 0 if they are too few."""
    count = 0
    cores = state.machine.free_cores
    for position in range(state.running.count):
        other = state.queue.jobs[state.running.holders[position].job]
        if not other.aside and _may_preempt(state, preemption, job, other):
            standing = preemption.standings[other.running_lane]
            rank = -math.inf if other.doomed else standing.priority * 65_536 + standing.tier
            tie = (_node_count(state, other) << 32) + other.row
            count = push(preemption.candidates, count, rank, tie, other.handle)
            cores += other.held_cores
    return count if cores >= job.cores else 0


@inlined
def _may_preempt(state: State, preemption: Preemption, job: Job, other: Job) -> bool:
    own = preemption.standings[job.lane]
    standing = preemption.standings[other.running_lane]
    by_qos = preemption.preempts[own.qos * preemption.qos_count + standing.qos]
    by_tier = standing.yields_to_tiers and standing.tier < own.tier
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
def _grace_time(preemption: Preemption, job: Job) -> float:
    return preemption.standings[job.running_lane].grace_time


@kernel
def _doom(state: State, preemption: Preemption, victim: Job) -> None:
    """Give a victim notice, unless it has had that."""
    if victim.doomed:
        return
    time = state.now + _grace_time(preemption, victim)
    victim.doomed = True
    expect(state, victim, time, GRACE_ENDS, PREEMPTED)
    remove_holder(state, victim)
    victim.expected_end = min(victim.expected_end, time)
    add_holder(state, victim)


@inlined
def _node_count(state: State, job: Job) -> int:
    nodes = 0
    index = job.first_share
    while index >= 0:
        nodes += state.running.shares[index].count
        index = state.running.shares[index].next
    return nodes
