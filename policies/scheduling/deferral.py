"""`[deferral]`: hold some jobs for the hours in which a kWh emits or costs the least.

It is a queue policy, and uses only what `Cluster` offers to any other.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchcast.sim import Cluster, Job, Rates, Report
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import HOUR, MINUTE, format_duration

_SLOT_S = 15 * MINUTE  # the steps in which it plans
_MEMORY_H = 7 * 24  # how far back the other jobs' use of cores is averaged
_ROUNDING = 1e-9  # as a share of the highest rate


@dataclass
class Deferral:
    """Hold each matching job until its best start, among those that the earlier ones have left room for."""

    match: Mapping[str, Any]
    max_delay: float
    follow: str

    def __post_init__(self) -> None:
        self._matches: Callable[[Job], bool] | None = None
        self._plan = _Plan()
        self._matched: set[int] = set()  # the jobs' indices
        self._other_cores = 0.0
        self._hours = 0

    def setup(self, cluster: Cluster) -> None:
        """Begin to watch how many cores the other jobs use."""
        self._matcher(cluster)
        self._known_ahead = cluster.rates(self.follow).until - cluster.now
        cluster.every(HOUR, self._watch_others)

    def hold_until(self, job: Job, cluster: Cluster) -> float | None:
        """The best start for a matching job, which may be now."""
        if job.submit < cluster.log_begins:  # it only stands for what the cluster was doing by then
            return None
        if not self._matcher(cluster)(job):
            return None
        self._matched.add(job.index)
        rates = cluster.rates(self.follow)
        # Or else each job of a chain would add its delay to those of its predecessors.
        since = job.submit if job.depends_on else job.eligible
        # A start is judged mostly by known rates, and not by the guess at those that follow.
        must_know_s = min(job.estimate, (rates.until - cluster.now) / 2)
        latest = min(since + self.max_delay, rates.until - must_know_s)
        start = cluster.now
        if latest > start and len(rates.values) > 1:
            starts = _starts_to_try(rates, job.estimate, latest)
            has_room = self._plan.has_room(starts, job, cluster.total_cores - self._other_cores)
            has_room[0] = True  # it may always join the queue at once
            start = _best(starts[has_room], job.estimate, rates)
        self._plan.add(start, job)
        return start

    def report(self) -> Report:
        """Point out the keys that had less effect than they seem to."""
        notes = []
        if not self._matched:
            notes.append(f"deferral.match: no job matches on {', '.join(self.match)}, so none was held.")
        if self.max_delay > self._known_ahead:
            notes.append(
                f"No job was held for over {format_duration(self._known_ahead)}, since the rates are known "
                "only that far ahead. energy.known_ahead sets that."
            )
        return Report(notes=notes)

    def _matcher(self, cluster: Cluster) -> Callable[[Job], bool]:
        """It is made on first use, since another policy may submit a job before this one is set up."""
        if self._matches is None:
            try:
                self._matches = cluster.matching(self.match)
            except InputError as error:
                raise InputError(f"deferral.{error}") from None
        return self._matches

    def _watch_others(self, cluster: Cluster) -> None:
        running = cluster.running_jobs()[["index", "cores"]].tolist()
        cores = sum(cores for index, cores in running if index not in self._matched)
        self._hours += 1
        self._other_cores += (cores - self._other_cores) / min(self._hours, _MEMORY_H)


def _starts_to_try(rates: Rates, duration: float, latest: float) -> np.ndarray:
    """In order: now, the latest, those that begin or end with a change of rate, and the plan's steps."""
    now = rates.times[0]
    steps = np.arange(math.ceil(now / _SLOT_S) * _SLOT_S, latest, _SLOT_S)
    changes = np.append(rates.times, rates.until)
    return np.unique(np.concatenate([changes, changes - duration, steps, [latest]]).clip(now, latest))


def _best(starts: np.ndarray, duration: float, rates: Rates) -> float:
    """The start with the lowest mean rate over the job. Beyond the known rates, their mean is assumed."""
    edges = np.append(rates.times, rates.until)
    seconds = np.diff(edges)
    # Counted from that mean, so that the sum stays as it is after the last edge.
    above_mean = rates.values - rates.values @ seconds / seconds.sum()
    sums = np.append(0, (above_mean * seconds).cumsum())
    means = (np.interp(starts + duration, edges, sums) - np.interp(starts, edges, sums)) / duration
    ties = starts[means <= means.min() + _ROUNDING * np.abs(rates.values).max()]
    if ties[0] == starts[0]:
        return float(starts[0])
    # Most jobs end long before their estimates, so the one that begins best is the best.
    return float(ties[rates.values[rates.times.searchsorted(ties, "right") - 1].argmin()])


class _Plan:
    """The cores that the matching jobs are expected to use in each slot, so that they don't all pick one."""

    def __init__(self) -> None:
        self._cores = np.zeros(0)  # the mean over each slot since time 0

    def has_room(self, starts: np.ndarray, job: Job, most_cores: float) -> np.ndarray:
        """For each start, whether the job stays within so many cores. One job alone always does."""
        firsts = (starts // _SLOT_S).astype(int)
        ends = np.ceil((starts + job.estimate) / _SLOT_S).astype(int)
        planned = self._slots(firsts[0], ends[-1])
        needed = job.cores * min(job.estimate / _SLOT_S, 1)
        full = np.append(0, ((planned > 0) & (planned + needed > most_cores * (1 + _ROUNDING))).cumsum())
        return full[ends - firsts[0]] == full[firsts - firsts[0]]

    def add(self, start: float, job: Job) -> None:
        """Count on a job from this time on."""
        end = start + job.estimate
        first = int(start // _SLOT_S)
        planned = self._slots(first, math.ceil(end / _SLOT_S))
        edges = (first + np.arange(len(planned) + 1)) * _SLOT_S
        planned += job.cores * np.diff(edges.clip(start, end)) / _SLOT_S

    def _slots(self, first: int, end: int) -> np.ndarray:
        if end > len(self._cores):
            self._cores = np.append(self._cores, np.zeros(2 * end - len(self._cores)))
        return self._cores[first:end]
