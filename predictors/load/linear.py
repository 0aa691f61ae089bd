"""Ridge regression for demand: logistic for the chance of reaching a level, and Poisson for its jobs."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

from batchcast.predictors.load._threads import one_thread
from batchcast.predictors.load.cell import CHANCE, MOST_LOG
from batchcast.predictors.load.demand.features import FEATURES, HORIZON
from batchcast.predictors.load.demand.history import Demand

THINNING = 11  # most rows reach nothing, so one slot in so many stands for those
MOST_STEPS = 20
CLOSE_ENOUGH = 0.1  # the length of a last Newton step; the next would be about its square
FIRST_INTERCEPT = -4  # log odds, as claims are rare
INTERCEPT_PENALTY = 0.1  # just enough to keep it finite if no level is ever reached
LEAST_LOG = -20  # keeps the variances above zero


@dataclass
class Ridge:
    """A linear model of recent starts and ends, the queue and the time.

    The log odds and the log of the jobs are weighted sums of the features. All levels share the weights.
    It is fitted by Newton's method from the last fit's weights, which takes a few milliseconds. Importing
    scikit-learn would take longer than a year of such fits.
    """

    alpha: PositiveFloat = 100.0  # the penalty on large weights

    def __post_init__(self) -> None:
        self.weights = np.zeros((len(FEATURES), 2), np.float32)
        self.weights[-1] = FIRST_INTERCEPT  # the last feature is constant
        self._penalty = np.diag([self.alpha] * (len(FEATURES) - 1) + [INTERCEPT_PENALTY])

    def fit_demand(self, demand: Demand) -> None:
        sampled = np.arange(len(demand.reached))[:, None] % THINNING == 0
        rows = (demand.reached > 0) | (sampled & demand.open[:-HORIZON])
        features = demand.features[:-HORIZON][rows]
        reached = demand.reached[rows]
        stands_for = np.where(reached > 0, 1, THINNING).astype(np.float32)
        with one_thread():
            for output, targets in enumerate((reached, demand.jobs[rows])):
                for _ in range(MOST_STEPS):
                    if self._improve(output, features, targets, stands_for) < CLOSE_ENOUGH:
                        break

    def predict_demand(self, demand: Demand) -> np.ndarray:
        """The chance and the jobs of each level."""
        forecast = np.exp(np.minimum(demand.features[-1] @ self.weights, MOST_LOG)).T
        forecast[CHANCE] /= 1 + forecast[CHANCE]
        return forecast

    def _improve(self, output: int, features: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> float:
        """Take a step of Newton's method, no longer than 1, and return its length."""
        weights = self.weights[:, output]
        odds = np.exp(np.clip(features @ weights, LEAST_LOG, MOST_LOG))
        if output == CHANCE:
            expected = odds / (1 + odds)
            variance = expected * (1 - expected)
        else:
            expected = variance = odds
        slope = (counts * (targets - expected)) @ features - self._penalty @ weights
        scaled = features * np.sqrt(counts * variance)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + self._penalty, slope)
        length = float(np.linalg.norm(step))
        weights += step / max(length, 1)
        return length
