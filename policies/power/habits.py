"""Who is likely to claim nodes next, and how many: a user who has just seen a job end often submits again."""

import math

from batchcast.policies.power.pool import MOODS, REGULARS, TRIALS, Pool
from batchcast.sim.state import State
from batchcast.sim.struct import kernel
from batchcast.workloads.units import DAY, MINUTE

PRIOR_TRIALS = 20  # the weight of everyone's habits beside a user's own
USUAL_BURSTS, LAST_BURSTS = 40, 4  # the spans of a habit's two moving means
ACTIVE_OCTAVES = 5  # of minutes


@kernel
def octave(ratio: float, most: int) -> int:
    """0 below 2, 1 below 4, 2 below 8, and so on."""
    return min(math.frexp(max(ratio, 1.0))[1] - 1, most)


@kernel
def note_ends(state: State, pool: Pool) -> None:
    for regular in pool.regulars[: pool.regular_count]:
        jobs = state.users[regular.user].jobs
        if jobs < regular.jobs:
            regular.active_at = state.now
        regular.jobs = jobs


@kernel
def note_claim(state: State, pool: Pool, user: int, claims: bool) -> int:
    """Note a user's start, and return their place among the regulars, which takes a claim to get."""
    place = 0
    while place < pool.regular_count and pool.regulars[place].user != user:
        place += 1
    if place == pool.regular_count:
        if not claims:
            return -1
        place = _make_room(pool)
    regular = pool.regulars[place]
    regular.user, regular.started_at, regular.active_at = user, state.now, state.now
    return place


@kernel
def _make_room(pool: Pool) -> int:
    """A new place, or else that of the regular who has been away longest."""
    place, earliest = pool.regular_count, math.inf
    for other in range(REGULARS if place == REGULARS else 0):
        last_seen = pool.regulars[other].active_at + DAY * (pool.regulars[other].jobs > 0)
        if last_seen < earliest:
            place, earliest = other, last_seen
    pool.regular_count = max(pool.regular_count, place + 1)
    pool.regulars[place].bursts = pool.regulars[place].jobs = 0
    for ratio in pool.returns[place * MOODS :][:MOODS]:
        ratio.outcomes = ratio.exposure = 0
    for trial in range(TRIALS):
        pool.visits[trial * REGULARS + place].mood = -1
    return place


@kernel
def expect_regulars(state: State, pool: Pool, trial: int) -> None:
    """Add up each regular's chance of returning in this slot, times what they then claim."""
    bands = len(pool.bands)
    for band in pool.bands[:]:
        band.active = band.resting = band.repeat = 0
    for place in range(pool.regular_count):
        regular = pool.regulars[place]
        away = octave((state.now - regular.active_at) / MINUTE, MOODS // 3 - 1)
        mood = 3 * away + (0 if regular.active_at == regular.started_at else 1 if regular.jobs else 2)
        if trial < TRIALS:
            pool.visits[trial * REGULARS + place].mood = mood
        own, common = pool.returns[place * MOODS + mood], pool.returns[REGULARS * MOODS + mood]
        chance = (own.outcomes + PRIOR_TRIALS * common.value) / (own.exposure + PRIOR_TRIALS)
        active = chance * (away < ACTIVE_OCTAVES)
        for index in range(bands if regular.bursts and chance > 1e-3 else 0):
            band, habit = pool.bands[index], pool.habits[place * bands + index]
            band.active += active * habit.usual
            band.resting += (chance - active) * habit.usual
            band.repeat += chance * habit.last


@kernel
def learn_habits(pool: Pool, trial: int) -> None:
    """Learn from a trial that is over who returned, and with what."""
    bands = len(pool.bands)
    for place in range(pool.regular_count):
        visit, regular = pool.visits[trial * REGULARS + place], pool.regulars[place]
        if visit.mood >= 0:
            own, common = (
                pool.returns[place * MOODS + visit.mood],
                pool.returns[REGULARS * MOODS + visit.mood],
            )
            own.outcomes, own.exposure = (
                0.998 * own.outcomes + visit.claimed + 1e-30,
                0.998 * own.exposure + 1,
            )
            common.exposure = min(common.exposure + 1, 20_000)
            common.value += (visit.claimed - common.value) / (common.exposure + 1)
        regular.bursts += visit.claimed
        for index in range(bands if visit.claimed else 0):
            habit, entry = pool.habits[place * bands + index], (trial * REGULARS + place) * bands + index
            habit.usual += (pool.visit_claims[entry] + 1e-30 - habit.usual) / min(
                regular.bursts, USUAL_BURSTS
            )
            habit.last += (pool.visit_claims[entry] + 1e-30 - habit.last) / min(regular.bursts, LAST_BURSTS)
            pool.visit_claims[entry] = 0
        visit.claimed = False
