"""What it takes to walk either kind of load predictor forward, a slot at a time."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from batchcast.predictors.load.demand.features import cap_chances
from batchcast.predictors.load.demand.history import Demand
from batchcast.workloads.errors import RunError

FIRST_FORECAST_DAYS = 1  # of history


class SlotEnd(NamedTuple):
    """The cores that jobs hold when a slot ends, and the most that they held within it."""

    time: float
    held_cores: int
    peak_cores: int


class Forecaster(ABC):
    """Fits a predictor on schedule, counts those fits and their seconds, and names it if it goes wrong."""

    def __init__(self, predictor: Any) -> None:
        self.predictor = predictor
        self.fits = 0
        self.fit_s = 0.0
        self.expected_cores = math.nan  # the coming peak, which only a predictor of one number states

    def forecast(self, demand: Demand, slot: SlotEnd) -> np.ndarray | None:
        """Two rows: each level's chance, and its jobs. None while the history is too short."""
        try:
            forecast = self._forecast(demand, slot)
        except Exception as error:
            cause = error if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
            name = type(getattr(self.predictor, "regressor", self.predictor)).__name__
            raise RunError(f"load predictor {name} at {slot.time:,.0f} s: {cause}") from error
        if forecast is not None:
            cap_chances(forecast, demand.features[-1])
        return forecast

    @abstractmethod
    def _forecast(self, demand: Demand, slot: SlotEnd) -> np.ndarray | None:
        """Fit the predictor if that is due, and ask it."""

    def _fit(self, fit: Callable[[Any], None], past: Any) -> None:
        started = time.perf_counter()
        fit(past)
        self.fit_s += time.perf_counter() - started
        self.fits += 1
