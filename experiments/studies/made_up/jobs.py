"""What a site's users mean to submit. Times are whole seconds from a Monday's midnight."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800
_TIME_LIMITS = HOUR * np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48])
_LONGEST_RUN = 48 * HOUR


@dataclass(eq=False)
class Job:
    """A job asks for slots: nodes where a site gives out whole nodes, and cores where it shares them."""

    user: int
    slots: int
    runtime: int
    time_limit: int
    pool: int = 0
    hold: int = 0  # how long after submission its user releases it
    after: list["Job"] = field(default_factory=list)  # jobs of its batch that must end first

    @property
    def partition(self) -> str:
        return "short" if self.time_limit <= 8 * HOUR else "long"


@dataclass(eq=False)
class Batch:
    """One user's jobs, submitted together."""

    planned: int
    jobs: list[Job]
    patience: float = math.inf  # it is given up if the user's latest wait is longer
    think_time: int | None = None  # if set, it is put off until this long after the user's jobs have ended

    @property
    def user(self) -> int:
        return self.jobs[0].user


def draw_batches(rng: Generator, days: int, slots: int, load: float) -> list[Batch]:
    """Batches that would keep a share `load` of the slots busy. The load changes only how long jobs run."""
    users = int(rng.integers(20, 61))
    activity = rng.lognormal(0, 1, users)
    job_counts = 1 + rng.multinomial(round(days * rng.uniform(75, 115)), activity / activity.sum())
    widest = int(slots * rng.uniform(0.15, 0.5))
    batches = [
        batch
        for user, count in enumerate(job_counts)
        for batch in _batches_of_user(rng, user, int(count), days, widest)
    ]
    _stretch(batches, work=load * slots * days * DAY)
    _ask_for_time(rng, batches, users)
    return sorted(batches, key=lambda batch: batch.planned)


def jobs_of(batches: list[Batch]) -> list[Job]:
    return [job for batch in batches for job in batch.jobs]


def _batches_of_user(rng: Generator, user: int, count: int, days: int, widest: int) -> list[Batch]:
    """A user runs a few applications, each with its own width and length, singly or in bursts."""
    applications = int(rng.integers(1, 5))
    usual_width = max(widest / 100, 1) * 25 ** rng.random()
    widths: np.ndarray = usual_width * rng.lognormal(0, 0.9, applications)
    if rng.random() < 0.7:
        widths = 2 ** np.round(np.log2(widths))
    widths = np.clip(widths, 1, widest).astype(int)
    lengths = rng.lognormal(math.log(HOUR), 0.8) * rng.lognormal(0, 0.8, applications)
    spread = rng.uniform(0.2, 1.2)
    mean_burst = rng.choice([1.1, 1.5, 3, 8])

    batches = []
    for planned in _moments(rng, count, days):
        application = rng.integers(applications)
        width = int(widths[application])
        size = min(int(rng.geometric(1 / mean_burst)), count, 3 * widest // width)
        runtimes = lengths[application] * rng.lognormal(0, spread, size)
        crashed = rng.random(size) < 0.1
        runtimes[crashed] = rng.uniform(5, 120, crashed.sum())
        batches.append(Batch(planned, [Job(user, width, math.ceil(time), 0) for time in runtimes]))
        count -= size
        if count == 0:
            break
    return batches


def _moments(rng: Generator, count: int, days: int) -> list[int]:
    """When a user submits: mostly in their own working hours, and more in some weeks than in others."""
    hours = np.arange(days * 24)
    busiest_hour = rng.normal(14, 2.5)
    daily = np.exp(rng.uniform(0.5, 2) * np.cos(2 * np.pi * (hours - busiest_hour) / 24))
    weekly = np.where(hours // 24 % 7 < 5, 1, rng.uniform(0.1, 0.7))
    campaigns = rng.gamma(2, size=days // 7 + 1)[hours // (7 * 24)]
    rate = daily * weekly * campaigns
    moments = HOUR * rng.choice(hours, count, p=rate / rate.sum()) + rng.integers(HOUR, size=count)
    return moments.tolist()


def _stretch(batches: list[Batch], work: float) -> None:
    """Scale the run times until the jobs come to this many slot-seconds."""
    jobs = jobs_of(batches)
    slots = np.array([job.slots for job in jobs])
    runtimes = np.array([job.runtime for job in jobs], float)
    for _ in range(10):  # each round makes up for what the longest limit cut off
        runtimes = np.minimum(runtimes * work / (slots @ runtimes), _LONGEST_RUN)
    for job, runtime in zip(jobs, runtimes, strict=True):
        job.runtime = math.ceil(runtime)


def _ask_for_time(rng: Generator, batches: list[Batch], users: int) -> None:
    """A batch asks for a round time, well above that of its longest job."""
    caution = rng.lognormal(0.3, 1, users)
    for batch in batches:
        longest = max(job.runtime for job in batch.jobs)
        wanted = min(longest * (1 + caution[batch.user] * rng.lognormal(0, 0.5)), _LONGEST_RUN)
        time_limit = int(_TIME_LIMITS[np.searchsorted(_TIME_LIMITS, wanted)])
        for job in batch.jobs:
            job.time_limit = time_limit
