"""Predictors of one number that learn the change in load with scikit-learn's trees."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from batchcast.predictors.jobs.forest import MeanForest
from batchcast.predictors.load.series.history import History

LATEST = slice(-8_000, None)  # the slots that a fit uses, which bounds its time


@dataclass
class Forest:
    """Extremely randomised trees on the latest loads and the time of day."""

    trees: Annotated[int, Field(ge=3)] = 150
    seed: NonNegativeInt = 0

    def fit(self, history: History) -> None:
        from sklearn.ensemble import ExtraTreesRegressor

        features, changes = history.examples()
        model = ExtraTreesRegressor(self.trees, min_samples_leaf=5, max_features=0.33, random_state=self.seed)
        self._mean = MeanForest(model.fit(features[LATEST], changes[LATEST]).estimators_)

    def predict(self, history: History) -> float:
        return history.after(self._mean(history.features[-1].astype(np.float32)))


@dataclass
class Boosted:
    """Gradient-boosted trees on the latest loads and the time of day."""

    trees: PositiveInt = 100
    learning_rate: PositiveFloat = 0.03
    seed: NonNegativeInt = 0

    def fit(self, history: History) -> None:
        from sklearn.ensemble import GradientBoostingRegressor

        features, changes = history.examples()
        model = GradientBoostingRegressor(
            n_estimators=self.trees,
            learning_rate=self.learning_rate,
            init="zero",
            max_depth=5,
            min_samples_leaf=15,
            max_features=0.2,
            subsample=0.5,
            random_state=self.seed,
        )
        self._mean = MeanForest(model.fit(features[LATEST], changes[LATEST]).estimators_[:, 0])

    def predict(self, history: History) -> float:
        total = self.trees * self._mean(history.features[-1].astype(np.float32))
        return history.after(self.learning_rate * total)


@dataclass
class Ensemble:
    """The mean of `boosted` and `forest`, whose errors partly cancel."""

    seed: NonNegativeInt = 0

    def fit(self, history: History) -> None:
        self._members = Boosted(seed=self.seed), Forest(seed=self.seed)
        for member in self._members:
            member.fit(history)

    def predict(self, history: History) -> float:
        return sum(member.predict(history) for member in self._members) / len(self._members)
