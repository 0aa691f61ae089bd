"""Run a load predictor in a replay, and set its forecasts against the demand that followed.

The `forecast` policy and `batchcast score load` both do so through this class, so they see the same models.
"""

from array import array
from typing import Any

import numpy as np
import pandas as pd

from batchcast.predictors.load.demand.features import HORIZON
from batchcast.predictors.load.demand.forecaster import DemandForecaster, DemandPredictor
from batchcast.predictors.load.demand.history import Demand
from batchcast.predictors.load.forecaster import Forecaster, SlotEnd
from batchcast.predictors.load.oracle import Oracle
from batchcast.predictors.load.series.forecaster import SeriesForecaster
from batchcast.sim import Cluster, Report
from batchcast.workloads.units import WEEK

LEAST_CHANCE = 1e-4  # in the log loss, which one impossible surprise would otherwise make infinite
ROUNDING_CORES = 1e-6  # by which a peak may pass its upper bound and still be covered


class ScoredForecaster:
    """Forecasts the demand at each of the `levels` with either kind of predictor, and keeps the record."""

    def __init__(
        self, predictor: Any, cluster: Cluster, levels: np.ndarray, slot_s: float, retrain_s: float
    ) -> None:
        self._total_cores = cluster.total_cores
        self._slots_per_week = int(WEEK // slot_s)
        node_cores = np.array([group.cores for group in cluster.groups])[levels["group"]]
        self._forecaster: Forecaster
        if isinstance(predictor, DemandPredictor):
            self._forecaster = DemandForecaster(predictor, retrain_s)
        else:
            self._forecaster = SeriesForecaster(predictor, retrain_s, slot_s, self._total_cores, node_cores)
        if isinstance(predictor, Oracle):
            predictor.follow(cluster)

        # A peak is taken to lie in the middle of its level. Each level adds the step from the one below.
        middles = (levels["low"] + 1 + levels["high"]) / 2
        below = np.where(levels["low"] > 0, np.roll(middles, 1), 0)
        self._step_cores = (middles - below) * node_cores
        self._forecasts = array("d")  # the time, the cores that were forecast, and those held then
        self._chances = array("d")
        self._peaks = array("d")
        self._reached = array("f")

    @property
    def fits(self) -> int:
        """How often the predictor has been fitted."""
        return self._forecaster.fits

    @property
    def fit_s(self) -> float:
        """The seconds that those fits took."""
        return self._forecaster.fit_s

    def forecast(self, demand: Demand, slot: SlotEnd) -> np.ndarray | None:
        """The chance and the jobs of each level from now on, or None while the history is too short."""
        if self._forecasts:
            self._peaks.append(slot.peak_cores)
            self._reached.frombytes(demand.outcomes[-1, 0].tobytes())
        forecast = self._forecaster.forecast(demand, slot)
        if forecast is not None and self._forecaster.fits:
            self._forecasts.extend((slot.time, self._forecaster.expected_cores, slot.held_cores))
            self._chances.frombytes(forecast[0].tobytes())
        return forecast

    def table(self, quantile: float) -> pd.DataFrame:
        """A row for each forecast whose first slot is over, by its `time`.

        In cores: those held then (`current`), the slot's `actual` peak, the `expected` one, and the `upper`
        bound, with whether that `covered` it. The `log_loss` is NaN until both slots are over.
        """
        count = len(self._peaks)
        time, stated, current = np.reshape(self._forecasts, (-1, 3))[:count].T
        chances = np.reshape(self._chances, (-1, len(self._step_cores)))[:count]
        reached = np.reshape(self._reached, chances.shape)[HORIZON - 1 :]  # the first are for no forecast
        table = pd.DataFrame({"time": time, "current": current, "actual": np.array(self._peaks)})

        # Only a predictor of one number states the peak. For the others it follows from the chances.
        first_slot_chances = 1 - (1 - chances) ** (1 / HORIZON)
        implied = np.minimum(current + first_slot_chances @ self._step_cores, self._total_cores)
        table["expected"] = np.where(np.isnan(stated), implied, stated)

        # The bound adds the margin that would have covered this share of the slots in the week before.
        errors = (table["actual"] - table["expected"]).shift()
        margins = errors.rolling(self._slots_per_week, min_periods=1).quantile(quantile, "higher")
        table["upper"] = (table["expected"] + margins.fillna(0).clip(lower=0)).clip(upper=self._total_cores)
        table["covered"] = table["actual"] <= table["upper"] + ROUNDING_CORES

        judged = chances[: len(reached)]
        given_to_outcome = np.where(reached > 0, judged, 1 - judged).clip(min=LEAST_CHANCE)
        table["log_loss"] = pd.Series(-np.log(given_to_outcome).sum(axis=1))
        return table

    def report(self, quantile: float) -> Report:
        """What a replay's result says of the forecasts: their errors, and their series."""
        counts = {"load_forecasts": len(self._chances) // len(self._step_cores), "load_fits": self.fits}
        if not self._peaks:
            return Report(dict(counts))
        table = self.table(quantile)
        errors = {
            "load_forecast_log_loss": table["log_loss"].sum() / len(table),
            "load_forecast_rmse_cores": np.sqrt(np.mean((table["expected"] - table["actual"]) ** 2)),
            "load_current_rmse_cores": np.sqrt(np.mean((table["current"] - table["actual"]) ** 2)),
            "load_forecast_coverage": table["covered"].mean(),
        }
        columns = {"forecast_cores": "expected", "forecast_upper_cores": "upper", "demand_cores": "actual"}
        time = table["time"].to_numpy()
        series = {name: (time, table[column].to_numpy()) for name, column in columns.items()}
        return Report(counts | errors, series=series)
