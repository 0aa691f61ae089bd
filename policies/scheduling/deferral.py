"""`[deferral]`: hold some jobs for the hours in which a kWh emits or costs the least.

It is a queue policy, and uses only what `Cluster` offers to any other.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from batchcast.policies.scheduling._best_start import Plan
from batchcast.sim import Cluster, Job, Report
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import HOUR, format_duration

_MEMORY_H = 7 * 24  # how far back the other jobs' use of cores is averaged


@dataclass
class Deferral:
    """Hold each matching job until its best start, among those that the earlier ones have left room for."""

    match: Mapping[str, Any]
    max_delay: float
    follow: str

    def __post_init__(self) -> None:
        self._matches: Callable[[Job], bool] | None = None
        self._plan = Plan()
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
        now = cluster.now
        rates = cluster.rates(self.follow)
        # Or else each job of a chain would add its delay to those of its predecessors.
        since = job.submit if job.depends_on else job.eligible
        # A start is judged mostly by known rates, and not by the guess at those that follow.
        must_know_s = min(job.estimate, (rates.until - now) / 2)
        latest = min(since + self.max_delay, rates.until - must_know_s)
        return self._plan.add(job, rates, max(latest, now), cluster.total_cores - self._other_cores)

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
