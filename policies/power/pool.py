"""What the `forecast` policy knows of one group of like nodes.

A group's nodes are pictured as a stack whose lowest levels are in use. A job that takes an unused node
*claims* the highest level that it reaches, and waits for a boot unless that level is awake. The levels above
those in use are divided into *bands* that widen upwards: one more node, two, three, up to five, and so on.
"""

import numpy as np

from batchcast.sim.struct import Array, Struct, struct

BAND_GROWTH = 1.5
SIGNS, CONTEXTS = 16, 512  # kinds of evidence for a claim, and the most situations that each tells apart
TRIALS = 2  # estimates that await their outcome, each made a tick after the one before
REGULARS, MOODS = 64, 36  # users who are followed, and the states that each can be in
FIRST_WEIGHT = 0.05


class Level:
    """One place in the stack. Its traces of claims fade only at ticks; in between, new claims count more."""

    freed_at: float
    ready_at: float  # when a plain timeout would have it booted
    claims_brief: float
    claims_long: float


class Seat:
    """One node."""

    taken_at: float
    level: int
    new_shares: int


class Band:
    """The claims on some levels. All but `low` and `high` are in jobs per slot."""

    low: int  # it spans from low + 1 to `high` more nodes than are in use
    high: int
    expected: float
    tail: float  # expected here or higher
    usual: float  # moving means over two weeks, six hours and half an hour
    today: float
    lately: float
    head: float  # from the queue: starts at its head, and backfills, if running jobs end as their users' do
    backfill: float
    due: float  # and starts by the scheduler's own estimates
    active: (
        float  # from users who were active in the last half hour, from the others, and by their last bursts
    )
    resting: float
    repeat: float


class Term:
    amount: float
    weight: int


class Ratio:
    """A weight or a chance, learned as outcomes over exposure."""

    outcomes: float
    exposure: float
    value: float


class Trial:
    """A band's estimate, and the claims that have come since."""

    expected: float
    tail: float
    claims: float


class Regular:
    """A user who has claimed nodes lately."""

    user: int
    jobs: int
    started_at: float
    active_at: float  # their last start or end
    bursts: int


class Habit:
    """A regular's mean claims on a band, in the slots in which they claim any."""

    usual: float
    last: float


class Visit:
    """A regular's part in a trial."""

    mood: int  # or -1 if they had none
    claimed: bool


@struct
class Pool(Struct):
    group: int
    excluded: int  # nodes that stay on
    slot_s: float
    timeout_s: float
    break_even_s: float  # of idling, which cost as much as a shutdown and a boot
    price_s: float  # the idle node-seconds that it is worth to spare a job a boot; negative while it learns
    forecast_cores: float
    upper_cores: float

    in_use: int
    seen: int  # attempts
    highest: int  # level that was ever claimed
    claimed_at: float
    ticks: int
    ticked_at: float
    levels: Array[Level]
    seats: Array[Seat]
    timeout_idle_s: float  # what a plain timeout would have cost so far, in idle node-seconds
    timeout_waits: float  # and the boots that its jobs would have waited for

    bands: Array[Band]
    band_of: Array[int]  # by the number of nodes
    terms: Array[Term]  # by trial, band and sign, then a spare page for estimates between ticks
    weights: Array[Ratio]  # by sign and context
    reached: Array[Ratio]  # the chance that a band is reached, by the octave of its tail
    trials: Array[Trial]  # by trial and band
    trial_levels: Array[int]  # the nodes that were in use when each began

    regular_count: int
    regulars: Array[Regular]
    habits: Array[Habit]  # by regular and band
    returns: Array[Ratio]  # the chance of a claim, by regular and mood, then everyone's by mood
    visits: Array[Visit]  # by trial and regular
    visit_claims: Array[float]  # by trial, regular and band


def new_pool(nodes: int, **settings: float) -> Pool:
    """A pool that has seen nothing yet."""
    highs = np.unique(np.minimum(np.round(BAND_GROWTH ** np.arange(64)), nodes)).astype(int)
    pool, bands = (
        Pool(price_s=-1.0, band_of=np.searchsorted(highs, np.arange(nodes + 1)), **settings),
        len(highs),
    )
    pool.resize(levels=nodes + 1, seats=nodes, bands=bands, terms=(TRIALS + 1) * bands * SIGNS)
    pool.resize(weights=SIGNS * CONTEXTS, reached=64, trials=TRIALS * bands, trial_levels=TRIALS)
    pool.resize(regulars=REGULARS, habits=REGULARS * bands, returns=(REGULARS + 1) * MOODS)
    pool.resize(visits=TRIALS * REGULARS, visit_claims=TRIALS * REGULARS * bands)
    pool.bands["low"], pool.bands["high"] = np.append(0, highs[:-1]), highs
    pool.weights["value"] = FIRST_WEIGHT
    return pool
