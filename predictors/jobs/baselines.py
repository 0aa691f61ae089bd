"""Predictors that need no training."""

from collections import deque
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from batchcast.predictors.jobs.interface import Distribution, Observation, Prediction
from batchcast.workloads.table.applications import application
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import Share


@dataclass
class TimeLimit:
    """The user's time limit."""

    def predict(self, job: Submission, requested: float | None) -> float | None:
        return requested

    def observe(self, ended: Observation) -> None:
        pass


@dataclass
class LastTwo:
    """The mean of the user's last two jobs, capped by the limit (Tsafrir, Etsion and Feitelson)."""

    def __post_init__(self) -> None:
        self._last: dict[str | None, float] = {}
        self._mean: dict[str | None, float] = {}

    def predict(self, job: Submission, requested: float | None) -> float | None:
        mean = self._mean.get(job.user)
        if mean is None or requested is None:
            return mean
        return min(mean, requested)

    def observe(self, ended: Observation) -> None:
        user = ended.job.user
        if user is None or ended.killed:
            return
        if user in self._last:
            self._mean[user] = (self._last[user] + ended.value) / 2
        self._last[user] = ended.value


@dataclass
class RecentMax:
    """The largest of the last few jobs with the same user, name pattern and cores."""

    jobs: Annotated[int, Field(ge=1)] = 5

    def __post_init__(self) -> None:
        self._recent: dict[object, deque[float]] = {}

    def predict(self, job: Submission, requested: float | None) -> float | None:
        return max(self._recent.get((application(job), job.cores), ()), default=None)

    predict_again = predict

    def observe(self, ended: Observation) -> None:
        key = application(ended.job), ended.job.cores
        self._recent.setdefault(key, deque(maxlen=self.jobs)).append(ended.value)


@dataclass
class PastPeak:
    """No model: a fixed margin above the highest peak of the user's last jobs with the same request."""

    margin: Annotated[float, Field(ge=1, le=1_000)] = 1.2
    jobs: Annotated[int, Field(ge=1)] = 20
    min_jobs: Annotated[int, Field(ge=1)] = 3
    least: Share = 0.1  # of the request

    def __post_init__(self) -> None:
        if self.jobs < self.min_jobs:
            raise ValueError(f"jobs: must be at least min_jobs, which is {self.min_jobs}")
        self._peaks: dict[object, deque[float]] = {}

    def predict(self, job: Submission, requested: float | None) -> Prediction | None:
        peaks = self._peaks.get((job.user, requested), ())
        if not requested or len(peaks) < self.min_jobs:
            return None
        highest = max(peaks)
        # An answer without doubt is reserved as it is, whatever the budgets and the price of memory.
        mib = max(self.margin * highest, self.least * requested)
        return Prediction(highest, distribution=Distribution.certain(mib))

    predict_again = predict

    def observe(self, ended: Observation) -> None:
        # All that a kill shows is that the job may need its whole request.
        peak = (ended.requested or ended.value) if ended.killed else ended.value
        self._peaks.setdefault((ended.job.user, ended.requested), deque(maxlen=self.jobs)).append(peak)
