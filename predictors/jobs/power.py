"""Predictors of a job's draw, in watts over all its nodes. A job requests none, so `requested` is None."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from batchcast.predictors.jobs.interface import Observation
from batchcast.workloads.table.applications import application
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import HOUR

_KEPT = 0.95  # of the earlier jobs' weight, when another ends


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
        for key in _likenesses(job):
            if key in self._sums:
                total, weight = self._sums[key]
                return self.margin * job.cores * total / weight
        return None

    def observe(self, ended: Observation) -> None:
        # A run of seconds is mostly start-up, and says little of the jobs that fill the machine.
        weight = min(ended.runtime, HOUR)
        per_core = ended.value / ended.job.cores
        for key in _likenesses(ended.job):
            total, earlier = self._sums.get(key, (0.0, 0.0))
            self._sums[key] = (_KEPT * total + weight * per_core, _KEPT * earlier + weight)


def _likenesses(job: Submission) -> list[tuple]:
    """What a job shares with others, from the most to the least. Each has the kind of node in it."""
    nodes = (job.partition, bool(job.gpus))
    return [(*nodes, application(job), job.cores), (*nodes, application(job)), (*nodes, job.user), nodes]
