"""Follow the claims on a group's nodes, and what a plain timeout would have made of them."""

import math

from batchcast.policies.power.habits import note_claim, note_ends
from batchcast.policies.power.pool import TRIALS, Pool
from batchcast.sim.state import COMING_IN_USE, ON_IN_USE, TIERS, Attempt, State
from batchcast.sim.struct import kernel

BRIEF_S, LONG_S = 300, 3_600  # over which the traces fade
TINY = 1e-30  # keeps what fades out of the denormal numbers, which are slow


@kernel
def follow_claims(state: State, pool: Pool) -> bool:
    """Take in an instant's ends and starts. Return whether the number of nodes in use has changed."""
    note_ends(state, pool)
    before, census = pool.in_use, state.census[pool.group * TIERS :]
    in_use = census[ON_IN_USE] + census[COMING_IN_USE]
    if in_use == before and pool.seen == state.attempt_count:
        return False
    pool.in_use = in_use - _count_taken(state, pool)
    for level in range(pool.in_use + 1, before + 1):
        pool.levels[level].freed_at = state.now
    for index in range(pool.seen, state.attempt_count):
        _claim(state, pool, state.attempts[index])
    pool.seen = state.attempt_count
    return in_use != before


@kernel
def growth(state: State, pool: Pool) -> tuple[float, float]:
    """By how much the brief and the long traces have grown since the last tick."""
    seconds = min(state.now - pool.ticked_at, pool.slot_s)
    return math.exp(seconds / BRIEF_S), math.exp(seconds / LONG_S)


@kernel
def fade_traces(state: State, pool: Pool) -> None:
    """Scale the traces back, at a tick."""
    brief, long = growth(state, pool)
    brief, long = 1 / brief, 1 / long
    for level in pool.levels[: pool.highest + 1]:
        level.claims_brief = level.claims_brief * brief + TINY
        level.claims_long = level.claims_long * long + TINY
    pool.timeout_idle_s += max(pool.excluded - pool.in_use, 0) * (state.now - pool.ticked_at)
    pool.ticked_at = state.now


@kernel
def _first_share(attempt: Attempt) -> int:
    """An attempt that a timer started may have ended unseen, and then its shares are no longer its own."""
    return attempt.first_share if attempt.outcome < 0 else -1


@kernel
def _count_taken(state: State, pool: Pool) -> int:
    """The nodes that hold none but this instant's new attempts."""
    taken, first = 0, state.groups[pool.group].first_node
    for index in range(pool.seen, state.attempt_count):
        link = _first_share(state.attempts[index])
        while link >= 0:
            node, link = state.nodes[state.shares[link].node], state.shares[link].next
            if node.group == pool.group:
                seat = pool.seats[node.index - first]
                seat.new_shares += 1
                taken += seat.new_shares == node.attempts
    return taken


@kernel
def _claim(state: State, pool: Pool, attempt: Attempt) -> None:
    """Stack up the nodes that an attempt takes. Joining one that may still be booting is a part claim."""
    group, link = state.groups[pool.group], _first_share(attempt)
    top, size, below = 0, 0.0, pool.in_use
    while link >= 0:
        node, link = state.nodes[state.shares[link].node], state.shares[link].next
        if node.group == pool.group:
            seat = pool.seats[node.index - group.first_node]
            if seat.new_shares == node.attempts:
                pool.in_use += 1
                seat.level, seat.taken_at = pool.in_use, state.now
            seat.new_shares = 0
            boot_left = 1 - (state.now - seat.taken_at) / max(group.boot_time, 1)
            if boot_left > 0 and seat.level > top:
                top, size = seat.level, boot_left
    regular = note_claim(state, pool, state.jobs[attempt.job].user, top > 0)
    if top:
        _charge_timeout(state, pool, below, top)
        _record(state, pool, top, size, regular)


@kernel
def _charge_timeout(state: State, pool: Pool, below: int, top: int) -> None:
    """Add what the levels just taken would have cost a timeout: their idling, their boots and the wait."""
    boot_s, awake = state.groups[pool.group].boot_time, 0
    for level in pool.levels[max(below, pool.excluded) + 1 : pool.in_use + 1]:
        idle_s = state.now - level.freed_at
        if idle_s > pool.timeout_s:
            idle_s, level.ready_at = pool.timeout_s + pool.break_even_s, state.now + boot_s
        pool.timeout_idle_s += idle_s
        awake += level.ready_at <= state.now
    wait_s = max(pool.levels[top].ready_at - state.now, 0)
    pool.timeout_idle_s += awake * wait_s
    pool.timeout_waits += wait_s / max(boot_s, 1)


@kernel
def _record(state: State, pool: Pool, top: int, size: float, regular: int) -> None:
    """Leave a claim in the traces, and count it in each trial that began below it."""
    brief, long = growth(state, pool)
    pool.levels[top].claims_brief += size * brief
    pool.levels[top].claims_long += size * long
    pool.claimed_at, pool.highest = state.now, max(pool.highest, top)
    for trial in range(TRIALS):
        if top > pool.trial_levels[trial]:
            band, visit = pool.band_of[top - pool.trial_levels[trial]], trial * len(pool.regulars) + regular
            pool.trials[trial * len(pool.bands) + band].claims += size
            pool.visits[visit].claimed = True
            pool.visit_claims[visit * len(pool.bands) + band] += size
