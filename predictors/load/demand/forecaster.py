"""Walk a demand predictor forward: retrain it on schedule, and check its forecasts."""

import math
from typing import Any, Protocol, runtime_checkable

import numpy as np

from batchcast.predictors.load.demand.features import HORIZON
from batchcast.predictors.load.demand.history import Demand
from batchcast.predictors.load.forecaster import FIRST_FORECAST_DAYS, Forecaster, SlotEnd
from batchcast.workloads.errors import RunError
from batchcast.workloads.units import DAY


@runtime_checkable
class DemandPredictor(Protocol):
    """Forecasts the peak demand for nodes in the next two slots. It may have `close()`."""

    def fit_demand(self, demand: Demand) -> None:
        """Learn from a day or more of history. Called again at each retraining."""

    def predict_demand(self, demand: Demand) -> Any:
        """The chance that demand reaches each of `demand.levels`, or a pair: those, and each one's jobs."""


class DemandForecaster(Forecaster):
    """Fits a demand predictor whenever its history has doubled, and at least every `retrain_s`."""

    def __init__(self, predictor: DemandPredictor, retrain_s: float) -> None:
        super().__init__(predictor)
        self._retrain_days = retrain_s / DAY
        self._next_fit_days: float = FIRST_FORECAST_DAYS

    def _forecast(self, demand: Demand, slot: SlotEnd) -> np.ndarray | None:
        days = (demand.count - HORIZON) / demand.slots_per_day
        if days < FIRST_FORECAST_DAYS:
            return None
        if days >= self._next_fit_days:
            self._fit(self.predictor.fit_demand, demand)
            self._next_fit_days = days + min(days, self._retrain_days)
        return _checked(self.predictor.predict_demand(demand), demand.levels)


def _checked(answer: Any, levels: np.ndarray) -> np.ndarray:
    """An answer as two rows. Without a forecast of jobs, one job makes the peak."""
    forecast = np.array(answer, float, order="C")
    has_shape = forecast.shape in ((2, len(levels)), (len(levels),))
    if not (has_shape and forecast.min() >= 0 and forecast.max() < math.inf):
        raise RunError(
            f"it forecast {answer!r:.40}; give a chance from 0 to 1 for each of {len(levels)} levels"
        )
    if forecast.ndim == 2:
        return forecast
    # The chance of the next level up, which is 0 where another group's levels begin.
    higher = np.append(np.where(levels["low"][1:] > 0, forecast[1:], 0), 0)
    return np.array([forecast, np.maximum(forecast - higher, 0)])
