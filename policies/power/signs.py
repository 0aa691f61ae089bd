"""Estimate the claims on each band in the coming slot, as a weighted sum of signs.

Each sign has a weight for each situation, such as the hour or whether jobs wait. The weights are learned by
online expectation-maximisation: a trial's claims are shared out among the signs that foretold them.
So a sign that is no use on a cluster, the load forecast included, ends up with no weight there.
"""

import math

from batchcast.policies.power.claims import TINY, growth
from batchcast.policies.power.habits import expect_regulars, octave
from batchcast.policies.power.pool import CONTEXTS, FIRST_WEIGHT, SIGNS, TRIALS, Band, Pool
from batchcast.sim.state import State
from batchcast.sim.struct import kernel
from batchcast.workloads.units import HOUR, MINUTE, WEEK

PRIOR_EXPOSURE, MEMORY_S = 10, 10 * WEEK
BURST, BURST_SHARE = 5, 0.3  # claims beyond so many count for less, or one job array would sway everything


@kernel
def estimate(state: State, pool: Pool, trial: int) -> None:
    """Fill in the bands' expected claims, and a trial's terms."""
    expect_regulars(state, pool, trial)
    group, bands = state.groups[pool.group], len(pool.bands)
    unused, queue = group.count - pool.in_use, int(state.waiting > 0)
    quiet = octave((state.now - pool.claimed_at) / MINUTE, 9)
    hour, weekday = int(state.now / (2 * HOUR)) % 12, int(state.now / (6 * HOUR)) % 28
    rise, upper_rise = _bands_to(state, pool, pool.forecast_cores), _bands_to(state, pool, pool.upper_cores)
    brief, long = growth(state, pool)
    tail = 0.0
    for index in range(bands - 1, -1, -1):
        band, size = pool.bands[index], min(index // 2, 7)
        band.expected = 0
        if band.low < unused:
            claims_brief, claims_long = _traces(pool, band)
            kind = 2 * size + queue
            signs = (  # an amount, and its situation
                (band.usual, 2 * hour + queue),
                (band.usual, weekday),
                (band.usual, 10 * kind + quiet),
                (band.today, 24 * (quiet // 2) + 2 * hour + queue),
                (band.lately, 2 * quiet + queue),
                (0.02, 8 * index + 2 * min(pool.band_of[unused] - index, 3) + queue),
                (claims_brief / brief, kind),
                (claims_long / long / 5, 5 * kind + quiet // 2),
                (4 * band.active, kind),
                (4 * band.resting, 2 * hour + queue),
                (4 * band.repeat, kind),
                (band.head, size),
                (band.backfill, size),
                (band.due, size),
                (1.0 * (rise > 0), 9 * size + min(max(index + 5 - rise, 0), 8)),
                (band.usual * (upper_rise > 0), min(max(index + 5 - upper_rise, 0), 8)),
            )
            for sign in range(SIGNS):
                term = pool.terms[(trial * bands + index) * SIGNS + sign]
                term.amount, term.weight = signs[sign][0], sign * CONTEXTS + signs[sign][1]
                band.expected += term.amount * pool.weights[term.weight].value
        tail += band.expected
        band.tail = tail


@kernel
def _bands_to(state: State, pool: Pool, cores: float) -> int:
    """How many bands it would reach into if this group met a rise to so many cores."""
    group = state.groups[pool.group]
    nodes = min(
        math.ceil((cores - state.total_cores + state.free_cores) / group.cores - 0.3),
        group.count - pool.in_use,
    )
    return pool.band_of[nodes] + 1 if nodes > 0 else 0


@kernel
def _traces(pool: Pool, band: Band) -> tuple[float, float]:
    """The recent claims on the levels that now make up a band."""
    brief = long = 0.0
    for level in pool.levels[pool.in_use + band.low + 1 : min(pool.in_use + band.high, pool.highest) + 1]:
        brief, long = brief + level.claims_brief, long + level.claims_long
    return brief, long


@kernel
def reach(pool: Pool, tail: float) -> int:
    """Where in `pool.reached` the chance belongs that a band with this tail is reached."""
    return octave(1_000 * tail, len(pool.reached) - 1)


@kernel
def learn(pool: Pool, trial: int) -> None:
    """Learn from a trial that is over."""
    bands, tick_s, reached = len(pool.bands), pool.slot_s / TRIALS, False
    for index in range(bands - 1, -1, -1):
        band, outcome = pool.bands[index], pool.trials[trial * bands + index]
        claims = min(outcome.claims, BURST) + BURST_SHARE * max(outcome.claims - BURST, 0)
        reached |= claims > 0
        band.today += (claims + TINY - band.today) * min(tick_s / (6 * HOUR), 1)
        band.lately += (claims + TINY - band.lately) * min(tick_s / (30 * MINUTE), 1)
        if outcome.expected == 0:
            continue  # the group had no such levels left
        band.usual += (claims + TINY - band.usual) / min(pool.ticks + 1, 2 * WEEK / tick_s)
        chance = pool.reached[reach(pool, outcome.tail)]
        chance.exposure = min(chance.exposure + 1, 2_000)
        chance.value += (reached + TINY - chance.value) / (chance.exposure + 1)
        kept, surprise = 1 - tick_s / MEMORY_S, claims / outcome.expected
        for term in pool.terms[(trial * bands + index) * SIGNS :][:SIGNS]:
            if term.amount > 1e-9:
                weight = pool.weights[term.weight]
                weight.outcomes = kept * weight.outcomes + min(surprise * term.amount * weight.value, claims)
                weight.exposure = kept * weight.exposure + term.amount
                weight.value = (weight.outcomes + FIRST_WEIGHT * PRIOR_EXPOSURE) / (
                    weight.exposure + PRIOR_EXPOSURE
                )
