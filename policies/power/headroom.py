"""Decide how many of a group's nodes to have awake: those whose expected use is worth their idling."""

from batchcast.policies.power.claims import fade_traces, follow_claims
from batchcast.policies.power.habits import learn_habits
from batchcast.policies.power.pool import TRIALS, Pool
from batchcast.policies.power.signs import estimate, learn, reach
from batchcast.sim.state import COMING_IDLE, ON_IDLE, TIERS, State
from batchcast.sim.struct import kernel


@kernel
def update(state: State, pool: Pool, tick: bool) -> None:
    """Decide again after an instant that took or freed nodes. A tick also starts a trial anew."""
    changed = follow_claims(state, pool)
    if not (tick or (changed and pool.price_s >= 0)):
        return
    trial = pool.ticks % TRIALS if tick else TRIALS
    if tick:
        fade_traces(state, pool)
        learn(pool, trial)
        learn_habits(pool, trial)
    estimate(state, pool, trial)
    if tick:
        _begin_trial(pool, trial)
    if pool.price_s >= 0:
        group = state.groups[pool.group]
        group.idle_time, group.min_nodes = 0, pool.in_use + _best_headroom(state, pool)


@kernel
def _begin_trial(pool: Pool, trial: int) -> None:
    for index in range(len(pool.bands)):
        band, outcome = pool.bands[index], pool.trials[trial * len(pool.bands) + index]
        outcome.expected, outcome.tail, outcome.claims = band.expected, band.tail, 0
    pool.trial_levels[trial] = pool.in_use
    pool.ticks += 1


@kernel
def _best_headroom(state: State, pool: Pool) -> int:
    """The number of unused nodes with the greatest gain over the coming slot, in idle node-seconds.

    A node that is reached idles for half the slot and saves a boot. One that has to be woken costs a boot.
    """
    census = state.census[pool.group * TIERS :]
    unused, awake = state.groups[pool.group].count - pool.in_use, census[ON_IDLE] + census[COMING_IDLE]
    gain, best_gain, best = 0.0, 0.0, 0
    for band in pool.bands[:]:
        if band.low >= unused:
            break
        high, chance = min(band.high, unused), pool.reached[reach(pool, band.tail)].value
        gain += pool.price_s * band.expected
        gain -= (high - band.low) * (pool.slot_s - chance * (pool.slot_s / 2 + pool.break_even_s))
        gain -= max(high - max(band.low, awake), 0) * pool.break_even_s
        if gain > best_gain:
            best_gain, best = gain, high
    return best
