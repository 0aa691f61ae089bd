"""Predictors built on scikit-learn. They have the same inputs as `lstm2d`, and also predict the change."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from batchcast.predictors.jobs.forest import MeanForest
from batchcast.predictors.load.history import History
from batchcast.predictors.load.linear import Ridge

ROWS_PER_TREE = 8_000


@dataclass
class Regressor:
    """Any scikit-learn regressor."""

    regressor: Any

    def fit(self, history: History) -> None:
        self.regressor.fit(*history.examples())

    def predict(self, history: History) -> float:
        return history.after(self.regressor.predict(history.features[-1:]).item())


@dataclass
class Forest:
    """Extremely randomised trees that correct the linear model."""

    trees: PositiveInt = 100
    seed: NonNegativeInt = 0

    def fit(self, history: History) -> None:
        self._linear = Ridge()
        self._linear.fit(history)
        features, changes = history.examples()
        linear = self._linear.change(features)
        self._grow(np.column_stack([features, linear]), changes - linear)

    def predict(self, history: History) -> float:
        linear = float(self._linear.change(history.features[-1]))
        row = np.append(history.features[-1], linear).astype(np.float32)
        return history.after(linear + self._gain * self._mean(row))

    def _grow(self, inputs: np.ndarray, residuals: np.ndarray) -> None:
        from sklearn.ensemble import ExtraTreesRegressor

        forest = ExtraTreesRegressor(
            self.trees, min_samples_leaf=5, max_features=0.33, random_state=self.seed
        )
        forest.fit(inputs[-ROWS_PER_TREE:], residuals[-ROWS_PER_TREE:])
        self._mean, self._gain = MeanForest(forest.estimators_), 1.0


@dataclass
class Boosted(Forest):
    """Gradient-boosted trees that start from the linear model."""

    learning_rate: PositiveFloat = 0.03

    def _grow(self, inputs: np.ndarray, residuals: np.ndarray) -> None:
        from sklearn.ensemble import GradientBoostingRegressor

        model = GradientBoostingRegressor(
            n_estimators=self.trees,
            learning_rate=self.learning_rate,
            init="zero",
            max_depth=5,
            min_samples_leaf=15,
            max_features=0.2,
            subsample=0.5 * min(ROWS_PER_TREE / len(inputs), 1),
            random_state=self.seed,
        ).fit(inputs, residuals)
        self._mean = MeanForest(model.estimators_[:, 0])
        self._gain = self.trees * self.learning_rate
