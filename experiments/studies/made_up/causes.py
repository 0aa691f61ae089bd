"""The causes of waiting that a site may have. Each one changes its rules or its jobs."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from numpy.random import Generator

from batchcast.experiments.studies.made_up.jobs import DAY, HOUR, MINUTE, WEEK, Batch, Job, jobs_of
from batchcast.experiments.studies.made_up.rules import Outage, Rules, UserLimit


@dataclass
class Draft:
    """A site in the making."""

    nodes: int
    span: int
    batches: list[Batch]
    rules: Rules

    @property
    def jobs(self) -> list[Job]:
        return jobs_of(self.batches)

    def some_users(self, rng: Generator, low: float, high: float) -> set[int]:
        users = sorted({batch.user for batch in self.batches})
        return set(rng.permutation(users)[: round(rng.uniform(low, high) * len(users))].tolist())


def _partition_pools(site: Draft, rng: Generator) -> None:
    """The log shows each job's partition, but not which nodes serve it."""
    _split(site, rng, lambda job: job.partition == "short")


def _group_pools(site: Draft, rng: Generator) -> None:
    """Some users own nodes, and no column shows who."""
    owners = site.some_users(rng, 0.3, 0.6)
    _split(site, rng, lambda job: job.user in owners)


def _split(site: Draft, rng: Generator, is_favoured: Callable[[Job], bool]) -> None:
    """Set nodes aside for some jobs, roughly by their work. At some sites they may use the others too."""
    work: Counter[int] = Counter()
    for job in site.jobs:
        job.pool = int(is_favoured(job))
        work[job.pool] += job.slots * job.runtime
    border = min(max(work[0] / work.total() + rng.uniform(-0.12, 0.05), 0.25), 0.8)
    site.rules.pools = ((0, border), (0 if rng.random() < 0.3 else border, 1))


def _contiguous(site: Draft, rng: Generator) -> None:
    site.rules.contiguous = True


def _shallow_backfill(site: Draft, rng: Generator) -> None:
    if rng.random() < 0.65:
        site.rules.backfill_depth = int(rng.choice([1, 2, 5, 10]))
    else:
        site.rules.backfill_interval = int(rng.choice([10, 30, 60])) * MINUTE


def _draining(site: Draft, rng: Generator) -> None:
    site.rules.drain_after = int(rng.choice([2, 4, 8, 12])) * HOUR


def _unusable_nodes(site: Draft, rng: Generator) -> None:
    site.rules.unusable_nodes = round(site.nodes * rng.uniform(0.08, 0.25))


def _reacting_users(site: Draft, rng: Generator) -> None:
    """Some users give a batch up after a long wait. Others see their results before they go on."""
    reacting = site.some_users(rng, 0.6, 1)
    impatient = site.some_users(rng, 0.3, 0.7)
    for batch in site.batches:
        if batch.user in reacting and batch.user in impatient:
            batch.patience = rng.lognormal(math.log(HOUR), 1)
        elif batch.user in reacting:
            batch.think_time = round(rng.lognormal(math.log(20 * MINUTE), 1.2))


def _chains(site: Draft, rng: Generator) -> None:
    """In some users' batches each job follows the last, or the last gathers all the others."""
    users = site.some_users(rng, 0.25, 0.6)
    for batch in site.batches:
        if batch.user not in users:
            continue
        if rng.random() < 0.25:
            batch.jobs[-1].after = batch.jobs[:-1]
        else:
            for earlier, later in itertools.pairwise(batch.jobs):
                if earlier.runtime + later.runtime < DAY:  # or a long burst would outlast the log
                    later.after = [earlier]


def _holds(site: Draft, rng: Generator) -> None:
    users = site.some_users(rng, 0.2, 0.5)
    for batch in site.batches:
        if batch.user in users and rng.random() < 0.4:
            hold = min(math.ceil(rng.lognormal(math.log(4 * HOUR), 1)), 3 * DAY)
            for job in batch.jobs:
                job.hold = hold


def _cleanup(site: Draft, rng: Generator) -> None:
    site.rules.cleanup = int(rng.integers(3 * MINUTE, 20 * MINUTE))


def _user_limit(site: Draft, rng: Generator) -> None:
    site.rules.user_limits = (_draw_limit(site, rng),)


def _changed_limit(site: Draft, rng: Generator) -> None:
    """On a date the limit becomes two or three times as tight, or as loose."""
    tight = _draw_limit(site, rng)
    factor = int(rng.integers(2, 4))
    loose = UserLimit(jobs=factor * tight.jobs, slots=factor * tight.slots)
    before, after = (tight, loose) if rng.random() < 0.5 else (loose, tight)
    date = int(rng.uniform(0.3, 0.7) * site.span) // DAY * DAY
    site.rules.user_limits = (before, after._replace(since=date))


def _draw_limit(site: Draft, rng: Generator) -> UserLimit:
    """A limit that bites in bursts, but under which the heaviest user still keeps up."""
    mean_jobs: dict[int, float] = defaultdict(float)
    mean_slots: dict[int, float] = defaultdict(float)
    for job in site.jobs:
        mean_jobs[job.user] += job.runtime / site.span
        mean_slots[job.user] += job.slots * job.runtime / site.span
    room = rng.uniform(1.8, 3)
    if rng.random() < 0.5:
        return UserLimit(jobs=math.ceil(room * max(mean_jobs.values())))
    widest = max(job.slots for job in site.jobs)
    half = site.nodes * site.rules.node_slots // 2
    return UserLimit(slots=max(min(math.ceil(room * max(mean_slots.values())), half), widest))


def _fair_share(site: Draft, rng: Generator) -> None:
    site.rules.fair_share_seconds = rng.uniform(2, 20) * DAY


def _size_priority(site: Draft, rng: Generator) -> None:
    """Mostly for large jobs, and at some sites for small ones."""
    whole_machine = rng.uniform(1, 6) * DAY * rng.choice([1, 1, -1])
    site.rules.seconds_per_slot = float(whole_machine) / (site.nodes * site.rules.node_slots)


def _outage(site: Draft, rng: Generator) -> None:
    start = int(rng.uniform(0.1, 0.7) * site.span)
    end = start + int(rng.uniform(2, 7) * DAY)
    site.rules.outages = (Outage(start, end, round(site.nodes * rng.uniform(0.2, 0.5))),)


def _maintenance(site: Draft, rng: Generator) -> None:
    every = int(rng.integers(2, 5)) * WEEK
    first = int(rng.integers(2)) * WEEK + int(rng.integers(2, 5)) * DAY + 8 * HOUR
    length = int(rng.integers(4, 13)) * HOUR
    site.rules.maintenance = tuple((start, start + length) for start in range(first, site.span + WEEK, every))


Cause = Callable[[Draft, Generator], None]
# Those that calibration was not written to find come first.
UNSOUGHT: dict[str, Cause] = {
    "partition_pools": _partition_pools,
    "contiguous": _contiguous,
    "shallow_backfill": _shallow_backfill,
    "chains": _chains,
    "draining": _draining,
    "group_pools": _group_pools,
    "unusable_nodes": _unusable_nodes,
    "holds": _holds,
    "reacting_users": _reacting_users,
    "cleanup": _cleanup,
}
CAUSES: dict[str, Cause] = UNSOUGHT | {
    "user_limit": _user_limit,
    "changed_limit": _changed_limit,
    "fair_share": _fair_share,
    "size_priority": _size_priority,
    "outage": _outage,
    "maintenance": _maintenance,
}
_RIVALS = ({"partition_pools", "group_pools"}, {"user_limit", "changed_limit"})


def are_compatible(names: tuple[str, ...]) -> bool:
    """Whether no cause would overwrite another."""
    return len(set(names)) == len(names) and not any(rivals <= set(names) for rivals in _RIVALS)


def draw_causes(seed: int, rng: Generator) -> tuple[str, ...]:
    """One to three causes. The first goes by turns, so any ten seeds in a row have every unsought one."""
    first = list(UNSOUGHT)[seed % len(UNSOUGHT)]
    others = int(rng.integers(3))
    while True:
        names = (first, *rng.choice(list(CAUSES), others).tolist())
        if are_compatible(names):
            return names
