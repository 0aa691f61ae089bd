"""Predictors of a job's draw, in watts over all its nodes. A job requests none, so `requested` is None."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from batchcast.predictors.jobs.interface import Observation
from batchcast.workloads.table.applications import application
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import HOUR

# How much of their weight earlier jobs keep when another ends.
_KEPT_OF_OWN = 0.95  # among the jobs of one user or application
_KEPT_OF_ALL = 0.999  # among anyone's, where the last few would be just another user's burst


@dataclass
class NodeWatts:
    """No prediction: a job is expected to draw what its nodes' watts say."""

    def predict(self, job: Submission, requested: float | None) -> None:
        return None

    def observe(self, ended: Observation) -> None:
        pass


@dataclass
class RecentPower:
    """The watts a core of the latest jobs that are most like this one, times a margin."""

    margin: Annotated[float, Field(ge=0.1, le=10)] = 1.0

    def __post_init__(self) -> None:
        self._sums: dict[tuple, tuple[float, float]] = {}  # of watts a core times weight, and of weights

    def predict(self, job: Submission, requested: float | None) -> float | None:
        for key, _ in _likenesses(job):
            if key in self._sums:
                total, weight = self._sums[key]
                return self.margin * job.cores * total / weight
        return None

    def observe(self, ended: Observation) -> None:
        # A run of seconds is mostly start-up, and says little of the jobs that fill the machine.
        weight = min(ended.runtime, HOUR)
        per_core = ended.value / ended.job.cores
        for key, kept in _likenesses(ended.job):
            total, earlier = self._sums.get(key, (0.0, 0.0))
            self._sums[key] = (kept * total + weight * per_core, kept * earlier + weight)


def _likenesses(job: Submission) -> list[tuple[tuple, float]]:
    """What a job shares with others, from the most to the least, each with the weight that they keep."""
    nodes = (job.partition, bool(job.gpus))
    own = [(*nodes, application(job), job.cores), (*nodes, application(job))] if job.user or job.name else []
    if job.user:
        own.append((*nodes, job.user))
    return [*((key, _KEPT_OF_OWN) for key in own), (nodes, _KEPT_OF_ALL)]
