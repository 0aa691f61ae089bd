"""Find the limits that a log's recorded schedule goes beyond, and that so can't have held at the time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from batchcast.sim.queue.limits.resources import RESOURCES
from batchcast.sim.queue.limits.scopes import Applied, Owner, Place, Scopes, is_per_job, resource_of
from batchcast.sim.site import Site
from batchcast.workloads.slurm.hostlist import expand

_OWNERS = ["user", "account", "qos", "partition"]
_ROUNDING = 1 + 1e-9  # a sum of fractions may come out this much too high


@dataclass(frozen=True)
class Breach:
    """A limit that jobs are known to have run beyond."""

    place: Place
    key: str
    reached: float  # the most that they held
    last: float  # the latest start beyond it, or NaN if the log has no starts
    by_one_job: bool  # so a replay would reject that job


def find_breaches(site: Site, jobs: pd.DataFrame, whole_nodes: bool = False) -> list[Breach]:
    """The site's limits that the jobs of a job table broke, each once.

    Unless jobs have `whole_nodes`, several break a limit on nodes only if the log has their `hosts`.
    """
    amounts = _amounts(jobs)
    starts = jobs["start"].to_numpy()
    found: dict[tuple[Place, str], Breach] = {}
    for limit, rows, binds in _counted_jobs(site, jobs):
        alone = amounts[resource_of(limit.key)][rows]
        held = alone
        if not is_per_job(limit.key):
            by_hosts = resource_of(limit.key) == "nodes" and not whole_nodes
            held = np.maximum(alone, _held_at_starts(jobs, rows, binds, alone, by_hosts))
        beyond = binds & (held > limit.most * _ROUNDING)
        if beyond.any():
            by_one_job = bool((alone[beyond] > limit.most * _ROUNDING).any())
            last = np.fmax.reduce(starts[rows[beyond]])
            breach = Breach(limit.place, limit.key, held[beyond].max(), last, by_one_job)
            found[limit.place, limit.key] = _worst(breach, found.get((limit.place, limit.key), breach))
    return list(found.values())


def _worst(one: Breach, other: Breach) -> Breach:
    return replace(
        one,
        reached=max(one.reached, other.reached),
        last=np.fmax(one.last, other.last),
        by_one_job=one.by_one_job or other.by_one_job,
    )


def _amounts(jobs: pd.DataFrame) -> dict[str, np.ndarray]:
    """What each job held, with 0 where the log doesn't say."""
    names = ("cores", "nodes", "gpus", "memory_requested_mib", "time_limit")
    columns = {name: jobs[name].to_numpy(float, na_value=0) for name in names}
    # Its nodes are those of the log, and not the fewest that it could have had.
    amounts = {name: each.amounts(columns) for name, each in RESOURCES.items() if name != "nodes"}
    return amounts | {"nodes": columns["nodes"], "time": columns["time_limit"]}


def _counted_jobs(site: Site, jobs: pd.DataFrame) -> Iterator[tuple[Applied, np.ndarray, np.ndarray]]:
    """Each limit, the rows of the jobs that count towards it, and which of those it binds."""
    scopes = Scopes(site)
    counted = defaultdict(list)
    owners = jobs.groupby(_OWNERS, observed=True, dropna=False).ngroup().to_numpy()
    names = jobs[_OWNERS].astype(object).where(jobs[_OWNERS].notna(), None).to_numpy()
    for rows in pd.Series(owners).groupby(owners).indices.values():
        for limit, binds in _sure_limits(scopes, *names[rows[0]]).items():
            counted[limit].append((rows, np.full(len(rows), binds)))
    for limit, parts in counted.items():
        row_parts, bind_parts = zip(*parts, strict=True)
        yield limit, np.concatenate(row_parts), np.concatenate(bind_parts)


def _sure_limits(
    scopes: Scopes, user: str | None, account: str | None, qos: str | None, partitions: str | None
) -> dict[Applied, bool]:
    """The limits that a job counts towards in whichever of its partitions it ran, and whether each binds."""
    choices = []
    for partition in (partitions or "").split(","):
        limits = scopes.limits_of(Owner(user, account, qos, partition or None, None, 0))
        choices.append({limit._replace(binds=True): limit.binds for limit in limits})
    everywhere = [limit for limit in choices[0] if all(limit in choice for choice in choices)]
    return {limit: all(choice[limit] for choice in choices) for limit in everywhere}


def _held_at_starts(
    jobs: pd.DataFrame, rows: np.ndarray, binds: np.ndarray, amounts: np.ndarray, by_hosts: bool
) -> np.ndarray:
    """What these jobs held together when each of them had started."""
    held = np.zeros(len(rows))
    starts = jobs["start"].to_numpy()[rows]
    ends = starts + jobs["runtime"].to_numpy()[rows] - 1  # times are rounded, so a second proves nothing
    ran = np.flatnonzero(ends > starts)
    if by_hosts:
        lists = pd.Series(jobs["hosts"].to_numpy()[rows[ran]], ran).dropna()
        hosts = lists.map(expand).explode().dropna()
        ran = hosts.index.to_numpy()

    # Within one instant, ends come first, and last of all the starts that the limit doesn't bind.
    times = np.concatenate([starts[ran], ends[ran]])
    turns = np.concatenate([np.where(binds[ran], 1, 2), np.zeros(len(ran))])
    order = np.lexsort((turns, times))
    job = np.tile(ran, 2)[order]
    is_start = order < len(ran)
    signs = np.where(is_start, 1, -1)
    if by_hosts:
        jobs_on_host = pd.Series(signs).groupby(np.tile(pd.factorize(hosts)[0], 2)[order]).cumsum().to_numpy()
        is_first_or_last = np.where(is_start, jobs_on_host == 1, jobs_on_host == 0)
        changes = np.where(is_first_or_last, signs, 0)
    else:
        changes = signs * amounts[job]
    np.maximum.at(held, job[is_start], changes.cumsum()[is_start])
    return held
