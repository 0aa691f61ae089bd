"""Predictors that are shown the truth. They bound what any other can gain.

They know only the log, so a job that a policy submits during the run keeps its request.
"""

from dataclasses import dataclass
from math import isnan, nan

from batchcast.predictors.jobs.interface import Distribution, Observation, Prediction
from batchcast.workloads.table.needs import replayed_peaks
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.table.workload import Workload


@dataclass
class RuntimeOracle:
    """Each job's true run time."""

    def reveal(self, workload: Workload) -> None:
        self._runtimes = workload.jobs["runtime"].to_numpy()

    def predict(self, job: Submission, requested: float | None) -> float | None:
        return self._runtimes.item(job.index) if job.index < len(self._runtimes) else None

    def observe(self, ended: Observation) -> None:
        pass


@dataclass
class PowerOracle:
    """Each job's measured draw."""

    def reveal(self, workload: Workload) -> None:
        self._watts = workload.jobs["power_w"].to_numpy()

    def predict(self, job: Submission, requested: float | None) -> float | None:
        watts = self._watts.item(job.index) if job.index < len(self._watts) else nan
        return None if isnan(watts) else watts

    def observe(self, ended: Observation) -> None:
        pass


@dataclass
class MemoryOracle:
    """Each job's true peak."""

    def reveal(self, workload: Workload) -> None:
        self._peaks = replayed_peaks(workload.jobs)

    def predict(self, job: Submission, requested: float | None) -> Prediction | None:
        peak = self._peaks.item(job.index) if job.index < len(self._peaks) else nan
        if isnan(peak):
            return None
        return Prediction(peak, distribution=Distribution.certain(peak))

    def observe(self, ended: Observation) -> None:
        pass
