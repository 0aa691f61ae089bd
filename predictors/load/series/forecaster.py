"""Turn forecasts of one number into forecasts of demand, by counting what followed the earlier ones."""

import math
from numbers import Real
from typing import Protocol

import numpy as np

from batchcast.predictors.load.demand.features import HORIZON
from batchcast.predictors.load.demand.history import TRAINING_DAYS, Demand
from batchcast.predictors.load.forecaster import FIRST_FORECAST_DAYS, Forecaster, SlotEnd
from batchcast.predictors.load.series.history import History, SeriesRecorder
from batchcast.workloads.errors import RunError
from batchcast.workloads.units import DAY

MIN_DAYS = 7  # of history before the first fit
PRIOR_SLOTS = 20  # the weight of a level's overall means beside those for one kind of forecast
LEAST_RISE = 0.3  # of a node; a smaller forecast rise counts as none
# The kinds of forecast, for one level: it foresees no rise, or one that ends below, within or beyond it.
KINDS = NO_RISE, BELOW, WITHIN, BEYOND = range(4)


class LoadPredictor(Protocol):
    """Forecasts the next value of `history.load`. It may have `close()`; an oracle has `reveal(workload)`."""

    def fit(self, history: History) -> None:
        """Learn from a week or more of history. Called again at each retraining."""

    def predict(self, history: History) -> float:
        """The share of the machine that the coming slot will use at its peak. Called after every slot."""


class SeriesForecaster(Forecaster):
    """Gives each level the chance with which it was reached after forecasts of the same kind.

    So a predictor that never foresees a rise gets each level's plain frequency, and nothing else. So does
    any predictor until it has its week of history. `node_cores` are those of a node of each level's group.
    """

    def __init__(
        self, predictor: LoadPredictor, retrain_s: float, slot_s: float, cores: int, node_cores: np.ndarray
    ) -> None:
        super().__init__(predictor)
        self._retrain_s = retrain_s
        self._min_days = getattr(predictor, "min_days", MIN_DAYS)
        self._fitted_at = 0
        self._recorder = SeriesRecorder(cores, slot_s, TRAINING_DAYS)
        self._cores = cores
        self._node_cores = node_cores
        self._fading = 1 - slot_s / (TRAINING_DAYS * DAY)
        self._levels = np.arange(len(node_cores))
        self._pending: list[np.ndarray] = []  # the kinds of the forecasts whose outcome is not known yet
        # By kind of forecast and level: the slots in which it was reached, its jobs, and all its open slots.
        self._sums = np.zeros((3, len(KINDS), len(node_cores)))

    def _forecast(self, demand: Demand, slot: SlotEnd) -> np.ndarray | None:
        if len(self._pending) == HORIZON:
            self._count_outcome(self._pending.pop(0), demand)
        history = self._recorder.add(slot.time, slot.peak_cores / self._cores, slot.held_cores / self._cores)
        kinds = np.full(len(self._levels), NO_RISE)
        if history.count > self._min_days * history.slots_per_day:
            self.expected_cores = self._predict(history) * self._cores
            rise = (self.expected_cores - slot.held_cores) / self._node_cores - LEAST_RISE
            kinds[rise > 0] = BELOW
            kinds[rise > demand.levels["low"]] = WITHIN
            kinds[rise > demand.levels["high"]] = BEYOND
        self._pending.append(kinds)
        if demand.count - HORIZON < FIRST_FORECAST_DAYS * demand.slots_per_day:
            return None
        overall = self._sums.sum(axis=1)
        alike = self._sums[:, kinds, self._levels] + PRIOR_SLOTS * overall / (overall[2] + 1)
        open_slots = alike[2] + 1e-9  # a level may never have been open
        return np.ascontiguousarray(alike[:2] / open_slots)

    def _count_outcome(self, kinds: np.ndarray, demand: Demand) -> None:
        """Add what followed the forecast of these kinds, whose two slots have just ended."""
        self._sums *= self._fading
        self._sums[:2, kinds, self._levels] += demand.outcomes[-1]
        self._sums[2, kinds, self._levels] += demand.features[-1 - HORIZON, :, -1]  # 1 if it was open

    def _predict(self, history: History) -> float:
        if not self.fits or (history.count - self._fitted_at) * history.slot_s >= self._retrain_s:
            self._fit(self.predictor.fit, history)
            self._fitted_at = history.count
        share = self.predictor.predict(history)
        if not (isinstance(share, Real) and 0 <= float(share) < math.inf):
            raise RunError(f"it forecast {share!r:.40}; give a share of the machine, from 0 to 1")
        return min(float(share), 1.0)
