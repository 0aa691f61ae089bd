"""Any scikit-learn regressor as a predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from batchcast.predictors.jobs.features import RECENT
from batchcast.predictors.jobs.interface import Prediction
from batchcast.predictors.jobs.learner import Examples, Learner
from batchcast.workloads.table.submission import Submission


@dataclass
class RegressorPredictor(Learner):
    """Learns the logarithm of a job's value over that of its similar jobs, on the features of `two-stage`."""

    regressor: Any

    def fit(self, examples: Examples) -> None:
        targets = np.log2(examples.values) - examples.rows[:, RECENT]
        self._centre, self._scale = examples.rows.mean(axis=0), examples.rows.std(axis=0).clip(min=1)
        self._range = targets.min(), targets.max()
        self._fitted = clone(self.regressor).fit(self._scaled(examples.rows), targets)

    def infer(self, row: np.ndarray, job: Submission, requested: float | None) -> Prediction:
        with config_context(assume_finite=True):
            ratio = self._fitted.predict(self._scaled(row[None])).item()
        return Prediction(2 ** float(row[RECENT] + np.clip(ratio, *self._range)))

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows.astype(float) - self._centre) / self._scale
