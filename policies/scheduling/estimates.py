"""Give the scheduler predicted run times in place of time limits."""

from dataclasses import dataclass

from batchcast.policies import plugins
from batchcast.predictors.jobs.interface import JobPredictor, Observation, checked_prediction
from batchcast.predictors.jobs.twins import WithoutTwins
from batchcast.sim import Attempt, Cluster, Report
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.table.workload import RUNNING


@dataclass
class PredictedRuntime:
    """Estimate each job's run time with a predictor that learns from the jobs that have ended."""

    predictor: JobPredictor | str = "last-two"

    def __post_init__(self) -> None:
        self.model = WithoutTwins(plugins.adapt("runtime_predictor", self.predictor))
        self._predictions = 0
        self._saved_s: dict[int, float] = {}  # by row: what a job's earlier attempts kept
        if hasattr(self.model, "reveal"):
            self.reveal = self.model.reveal

    def estimate(self, job: Submission, cluster: Cluster) -> float | None:
        prediction = checked_prediction(self.model, job, job.time_limit)
        if prediction is None:
            return None
        self._predictions += 1
        return prediction.value if prediction.value > 1 else 1.0

    def attempt_ended(self, attempt: Attempt, cluster: Cluster) -> None:
        if attempt.state == RUNNING:  # the log ends before it does
            return
        job = attempt.job
        # An attempt that is run again says little, and its retry will say more.
        if attempt.saved_s:
            self._saved_s[job.index] = self._saved_s.get(job.index, 0.0) + attempt.saved_s
        elif attempt.outcome in ("finished", "timed_out") and attempt.end is not None:
            runtime = attempt.end - attempt.start + self._saved_s.pop(job.index, 0.0)
            runtime = runtime if runtime > 1 else 1.0
            failed = attempt.outcome != "finished" or attempt.state not in (None, "completed")
            self.model.observe(Observation(job, job.time_limit, runtime, runtime, failed))

    def report(self) -> Report:
        fits = getattr(self.model, "fits", 0)
        return Report({"runtime_fits": fits, "runtime_predictions": self._predictions})
