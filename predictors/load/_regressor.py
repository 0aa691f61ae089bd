"""Any scikit-learn regressor as a predictor of demand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from batchcast.predictors.load.demand.history import Demand


@dataclass
class Regressor:
    """Learns from the inputs of `ridge` whether a level is reached."""

    regressor: Any

    def fit_demand(self, demand: Demand) -> None:
        features, reached, _ = demand.examples()
        self._has_examples = len(reached) > 0  # a machine that is always full has none
        if self._has_examples:
            self.regressor.fit(features, reached)

    def predict_demand(self, demand: Demand) -> np.ndarray:
        if not self._has_examples:
            return np.zeros(len(demand.levels))
        return self.regressor.predict(demand.features[-1]).ravel().clip(0, 1)
