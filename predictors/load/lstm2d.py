"""The default load predictor: `ridge`, and the two-dimensional LSTM cell to correct what that misses.

Both learn on the same log loss. Each level is a series with a state of its own, and all share the cell's
weights. Each fit goes on from the weights of the last.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from batchcast.predictors.load._threads import one_thread
from batchcast.predictors.load.cell import DEMAND, LOG_SCALE, initial_weights
from batchcast.predictors.load.demand.features import CHANGE, GROUP_STATUS, HORIZON, cap_chances
from batchcast.predictors.load.demand.history import Demand, DemandRecorder
from batchcast.predictors.load.linear import Ridge
from batchcast.predictors.load.network import Network, whole_weeks
from batchcast.predictors.load.trainer import Trainer
from batchcast.predictors.load.weekly import WEEK_DAYS
from batchcast.workloads.units import DAY

CELL_DAYS = 3 * WEEK_DAYS  # the most that a fit of the cell goes back; its weights remember earlier weeks
RATE_SHARE = 0.1  # of `learning_rate` that a step takes. Jobs come in bursts, which longer steps would chase.
FIRST_GAIN = 3  # on the first weights. A cell that began nearly linear would only repeat the linear model.
LEAST_SPREAD = 0.5  # added to each feature's, as one that has been constant so far may yet vary


@dataclass
class Lstm2d:
    """A linear model of the scheduler's state, corrected by the paper's two-dimensional LSTM cell."""

    hidden: PositiveInt = 8
    epochs: PositiveInt = 8  # passes when there is one week of history, and fewer as it grows
    learning_rate: PositiveFloat = 0.01
    workers: PositiveInt | None = None
    seed: NonNegativeInt = 0

    def __post_init__(self) -> None:
        self._linear = Ridge()
        self._trainer = Trainer(self.workers)
        self._network: Network | None = None

    def fit_demand(self, demand: Demand) -> None:
        self._linear.fit_demand(demand)
        slots = demand.slots_per_day
        if len(demand.outcomes) < WEEK_DAYS * slots:  # the cell trains on whole weeks
            return
        if self._network is None:
            self._network = self._new_network(demand)
        self._to_inputs[:, :2] = self._linear.weights / LOG_SCALE

        latest = slice(-CELL_DAYS * slots, None)
        with one_thread():
            inputs = whole_weeks(np.tensordot(demand.features[:-HORIZON][latest], self._to_inputs, 1), slots)
        targets = whole_weeks(demand.outcomes[latest], slots).swapaxes(2, 3)
        passes = max(self.epochs * WEEK_DAYS * slots // len(demand.outcomes), 1)
        rates = [self.learning_rate * RATE_SHARE] * passes
        self._network.weights = self._trainer.train(
            self._network.weights, inputs, targets, rates, CELL_DAYS, task=DEMAND, average=True
        )

    def predict_demand(self, demand: Demand) -> np.ndarray:
        if self._network is None:
            return self._linear.predict_demand(demand)
        unseen = demand.features[len(demand.features) - self._network.behind(demand.count) :]
        return self._network.advance(demand.count, unseen @ self._to_inputs)

    def close(self) -> None:
        """Stop the workers, and forget the cluster."""
        self._trainer.close()
        self._network = None

    def _new_network(self, demand: Demand) -> Network:
        """A cell that corrects nothing yet. The demand so far fixes how its inputs are standardised."""
        self._to_inputs = _input_matrix(demand.examples()[0])
        weights = FIRST_GAIN * initial_weights(self._to_inputs.shape[1], self.hidden, self.seed)
        weights[-1] = 0
        return Network(weights, DEMAND, demand.count, demand.slots_per_day, series=len(demand.levels))


def _input_matrix(features: np.ndarray) -> np.ndarray:
    """What turns a row of features into the cell's inputs: two for the linear model, then the standardised.

    The last feature is 1, so a product can also centre the others, and the gates have a bias.
    """
    count = max(len(features), 1)
    centre = features.sum(axis=0) / count
    spread = np.sqrt(((features - centre) ** 2).sum(axis=0) / count) + LEAST_SPREAD
    standardise = np.diag(1 / spread)
    standardise[-1, :-1] = -(centre / spread)[:-1]
    return np.pad(standardise, ((0, 0), (2, 0))).astype(np.float32)


def compile_ahead() -> None:
    """Fill the disk cache with the code that `lstm2d` needs in a replay, by a fit on an idle week."""
    recorder = DemandRecorder([1], [1], DAY)
    for day in range(WEEK_DAYS + HORIZON):
        demand = recorder.add(float(day * DAY), np.zeros(0, CHANGE), np.zeros(1, GROUP_STATUS))
    predictor = Lstm2d(workers=1)
    predictor.fit_demand(demand)
    cap_chances(predictor.predict_demand(demand), demand.features[-1])
