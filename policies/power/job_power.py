"""Give the power cap a prediction of what each job will draw."""

from dataclasses import dataclass

from batchcast.policies import plugins
from batchcast.predictors.jobs.interface import JobPredictor, Observation, checked_prediction
from batchcast.predictors.jobs.twins import WithoutTwins
from batchcast.sim import Attempt, Cluster, Report
from batchcast.workloads.table.submission import Submission


@dataclass
class PredictedPower:
    """Predict each job's watts, from what was measured of the jobs that have ended."""

    predictor: JobPredictor | str = "recent-power"

    def __post_init__(self) -> None:
        self.model = WithoutTwins(plugins.adapt("power_predictor", self.predictor))
        self._predictions = 0
        if hasattr(self.model, "reveal"):
            self.reveal = self.model.reveal

    def watts(self, job: Submission, cluster: Cluster) -> float | None:
        prediction = checked_prediction(self.model, job, None)
        if prediction is None or not prediction.value:
            return None
        self._predictions += 1
        return prediction.value

    def attempt_ended(self, attempt: Attempt, cluster: Cluster) -> None:
        if attempt.power_w and attempt.number == 1:  # a job's later attempts draw the same
            runtime = max(cluster.now - attempt.start, 1.0)
            self.model.observe(Observation(attempt.job, None, attempt.power_w, runtime))

    def report(self) -> Report:
        notes = []
        if not self._predictions:
            notes.append("No job's draw was predicted, so the power cap planned with the nodes' watts.")
        return Report({"power_predictions": self._predictions}, notes)
