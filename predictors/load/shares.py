"""For how much of the next slot will each job run? A small model, learned online from the jobs themselves.

It is a logistic regression on hashed traits of a job and its user. For running jobs it learns when they end,
and for waiting ones when this site's scheduler starts them, whatever its rules are. Of many small jobs it
looks at an even sample, so that its cost is bounded.
"""

import math
from typing import NamedTuple

import numpy as np

from batchcast.predictors.load.compiling import inner
from batchcast.predictors.load.snapshot import Snapshot
from batchcast.predictors.load.users import USER, USERS, allowed_s, like_jobs, note_jobs

WEIGHTS, JOBS = 2**17, 2**18  # table sizes; larger numbers wrap around
TRAITS = 9
RATE, FORGETTING = 0.08, 0.999

GUESS = np.dtype(
    [
        ("index", "i8"),
        ("weight", "f8"),
        ("ceiling", "f8"),
        ("odds", "f8"),
        ("share", "f8"),
        ("traits", "i8", TRAITS),
    ]
)
WEIGHT = np.dtype([("value", "f8"), ("squares", "f8")])  # the latter sums its recent squared gradients


class Shares(NamedTuple):
    """The model's state."""

    slot_s: float
    cores: float
    users: np.ndarray
    weights: np.ndarray
    ran_s: np.ndarray  # in the last slot, by job
    guesses: np.ndarray  # made at the last snapshot, and waiting for the truth


def new_shares(slot_s: float, cores: float) -> Shares:
    """An untrained model. Longer slots leave time for a larger sample."""
    sample = int(min(max(slot_s / 5, 64), 1024))
    tables = (
        np.zeros(USERS, USER),
        np.zeros(WEIGHTS, WEIGHT),
        np.zeros(JOBS),
        np.zeros((2, sample + 1), GUESS),
    )
    return Shares(float(slot_s), float(cores), *tables)


@inner
def learn(model: Shares, snapshot: Snapshot) -> None:
    """Set the last guesses against what the jobs did."""
    note_jobs(model.users, snapshot)
    since = snapshot.time - model.slot_s
    for jobs in (snapshot.ended, snapshot.running):
        for job in jobs:
            model.ran_s[job.index % JOBS] = max(min(job.end, snapshot.time) - max(job.start, since), 0)
    for guess in model.guesses.flat:
        if guess.weight > 0:
            slope = guess.weight * (
                _share(model.weights, guess) - model.ran_s[guess.index % JOBS] / model.slot_s
            )
            for k in range(TRAITS):
                weight = model.weights[guess.traits[k]]
                weight.squares = FORGETTING * weight.squares + slope * slope
                weight.value -= RATE * slope / math.sqrt(weight.squares + 1e-3)
            guess.weight = 0


@inner
def expect_ends(model: Shares, snapshot: Snapshot, busy: float) -> tuple[float, float]:
    """The cores that running jobs will free, as a mean over the slot: learned, and by limits alone."""
    guesses, now, slot_s = model.guesses[0], snapshot.time, model.slot_s
    ending, expiring, passed, used = 0.0, 0.0, 0.0, 0
    for job in snapshot.running:
        passed += job.cores
        if passed * (len(guesses) - 1) < busy:
            continue
        user, guess, age_s = model.users[job.user % USERS], guesses[used], now - job.start
        span_s = allowed_s(job, age_s, slot_s)
        like, evidence = like_jobs(user, job, age_s, span_s)
        like = min(max(like, 0.02), 0.98)
        guess.index, guess.weight, guess.ceiling = job.index, passed / model.cores, span_s / slot_s
        guess.odds = math.log(like / (1 - like))
        age, kind = _octave(age_s / 60 + 0.5), _kind(job)
        traits = (
            (age, 0),
            (int(like * 10), _octave(evidence + 0.1)),
            (job.user, age // 2),
            (kind, int(6 * math.log(1 + age_s / slot_s))),
            (kind, int(job.cores)),
            (_octave((now - user.last_end) / 60 + 0.5), age // 2),
            (_octave(job.cores), age // 3),
            (_octave((job.time_limit - age_s) / slot_s), 0),
            (_octave(job.time_limit / slot_s), age // 2),
        )
        _hash(traits, guess, 0)
        guess.share = _share(model.weights, guess)
        freed = passed * (1 - guess.share)
        user.ending += freed
        ending, expiring, passed, used = (
            ending + freed,
            expiring + passed * (1 - guess.ceiling),
            0.0,
            used + 1,
        )
    return ending, expiring


@inner
def expect_starts(model: Shares, snapshot: Snapshot, queued: float, free: float, ending: float) -> float:
    """The cores that waiting jobs will take, as a mean over the slot."""
    guesses, now, room = model.guesses[1], snapshot.time, free + ending
    starting, passed, used = 0.0, 0.0, 0
    for job in snapshot.waiting:
        passed += job.cores
        if passed * (len(guesses) - 1) < queued:
            continue
        user, guess, wait_s = model.users[job.user % USERS], guesses[used], now - job.eligible
        span_s = allowed_s(job, 0.0, model.slot_s)
        guess.index, guess.weight, guess.ceiling = job.index, passed / model.cores, span_s / model.slot_s
        guess.odds = math.log(max(like_jobs(user, job, 0.0, span_s)[0], 0.02) / 4)
        model.ran_s[job.index % JOBS] = 0
        fits = int(job.cores <= free) + int(job.cores <= free + ending / 2) + int(job.cores <= room)
        wanted, length = user.ahead + job.cores, _octave(job.time_limit / 3600)
        traits = (
            (_octave(wait_s / 60 + 0.5), fits),
            (_octave(wait_s / (user.last_wait + 60)), int(job.cores <= free)),
            (_octave((now - user.last_start) / 60 + 0.5), _octave(wanted / job.cores) // 2),
            (_kind(job), 0),
            (_octave(room / (starting + job.cores)), 0),
            (_octave(room / wanted), fits),
            (_octave(user.ending / wanted), int(user.busy > 0)),
            (int(now / 3600) % 24, length // 2),
            (_octave(job.cores), length),
        )
        _hash(traits, guess, 1)
        user.ahead += passed
        starting, passed, used = starting + passed * _share(model.weights, guess), 0.0, used + 1
    return starting


@inner
def _share(weights: np.ndarray, guess: np.record) -> float:
    odds = guess.odds
    for k in range(TRAITS):
        odds += weights[guess.traits[k]].value
    return guess.ceiling / (1 + math.exp(-odds))


@inner
def _kind(job: np.record) -> int:
    return job.user * 1_000_000_007 + int(min(job.time_limit, 1e9))


@inner
def _octave(ratio: float) -> int:
    return np.int64(math.frexp(min(max(ratio, 1e-3), 1e9))[1]).item()


@inner
def _hash(traits: tuple[tuple[int, int], ...], guess: np.record, salt: int) -> None:
    """Choose the weight that each trait stands for."""
    for k in range(TRAITS):
        key = ((salt * TRAITS + k) * 1_000_003 + traits[k][0]) * 1_000_033 + traits[k][1]
        guess.traits[k] = key * 2_654_435_761 >> 11 & (WEIGHTS - 1)
