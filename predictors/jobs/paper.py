"""The two-stage memory predictor as Li, Qi, He and McMillan published it (2019), and their baseline."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from batchcast.predictors.jobs.features import SubmissionFeatures
from batchcast.predictors.jobs.forest import MeanForest
from batchcast.predictors.jobs.growing import ForestLearner, Stage, _favouring_large
from batchcast.predictors.jobs.interface import Observation, Prediction
from batchcast.predictors.jobs.learner import Examples
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import GIB, Mebibytes


@dataclass(kw_only=True)
class SingleForest(ForestLearner):
    """One regression forest over all jobs that ended normally, on what the user typed."""

    large: Mebibytes = GIB
    sample: Annotated[int, Field(ge=2)] = 8_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.features = SubmissionFeatures()

    def observe(self, ended: Observation) -> None:
        if not (ended.failed or ended.killed):
            super().observe(ended)

    def fit(self, examples: Examples) -> None:
        bias = _favouring_large(examples.values > self.large)
        (trees,) = self.grow(Stage(examples.rows, examples.values, bias, 1.0))
        self._regressor = MeanForest(trees)

    def infer(self, row: np.ndarray, job: Submission, requested: float | None) -> Prediction:
        value = self._regressor(row)
        return Prediction(value, value > self.large)


@dataclass(kw_only=True)
class TwoStagePaper(SingleForest):
    """The published method: a forest tells large jobs from small, and another sizes the large ones."""

    def fit(self, examples: Examples) -> None:
        large = examples.values > self.large
        bias = _favouring_large(large)
        first, second = self.grow(
            Stage(examples.rows, large, bias, "sqrt"),
            Stage(examples.rows[large], examples.values[large], bias[large], 1.0, bias @ large / bias.sum()),
        )
        self._classifier = MeanForest(first)
        if second:
            self._regressor = MeanForest(second)

    def infer(self, row: np.ndarray, job: Submission, requested: float | None) -> Prediction:
        if self._classifier(row) > 0.5:
            return Prediction(self._regressor(row), large=True)
        return Prediction(self.large, large=False)
