"""The default load predictor."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from batchcast.predictors.load.cell import initial_weights
from batchcast.predictors.load.history import History
from batchcast.predictors.load.linear import Ridge
from batchcast.predictors.load.network import Network, whole_weeks
from batchcast.predictors.load.trainer import Trainer

LIMIT = 4.0  # standard deviations, on inputs and targets


@dataclass
class Lstm2d:
    """The two-dimensional LSTM on scheduler state, predicting the change beside a linear term."""

    hidden: PositiveInt = 16
    epochs: PositiveInt = 8
    learning_rate: PositiveFloat = 0.01
    workers: PositiveInt | None = None
    seed: NonNegativeInt = 0

    def __post_init__(self) -> None:
        self._linear, self._trainer = Ridge(), Trainer(self.workers)

    def fit(self, history: History) -> None:
        self._linear.fit(history)
        features, changes = history.examples()
        residuals = changes - self._linear.change(features)
        self._scale = residuals.std() + 1e-6
        inputs = whole_weeks(self._inputs(history, len(history.load))[:-1], history.slots_per_day)
        targets = whole_weeks((residuals / self._scale).clip(-LIMIT, LIMIT), history.slots_per_day)
        weights = initial_weights(inputs.shape[2], self.hidden, self.seed)
        rates = np.linspace(self.learning_rate, 0, self.epochs, endpoint=False).tolist()
        weights = self._trainer.train(
            weights, inputs, targets, rates, history.days, bounded=False, average=True
        )
        self.network = Network(weights, history, lag_days=7, bounded=False)

    def predict(self, history: History) -> float:
        residual = self._scale * self.network.output(history, self._inputs)
        return history.after(float(self._linear.change(history.features[-1])) + residual)

    def close(self) -> None:
        self._trainer.close()

    def _inputs(self, history: History, rows: int) -> np.ndarray:
        """The standardised features, and a constant that gives the gates a bias."""
        standard = (history.features[-rows:] - self._linear.centre) / self._linear.scale
        inputs = np.ones((rows, standard.shape[1] + 1), np.float32)
        np.minimum(np.maximum(standard, -LIMIT), LIMIT, out=inputs[:, 1:])
        return inputs
