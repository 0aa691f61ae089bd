"""The models of Tang (IEEE Access 7, 2019) as published: past loads in, the next load out of a sigmoid."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from batchcast.predictors.load.cell import SHARE, _blank_step, _train_day, initial_weights, single
from batchcast.predictors.load.network import Network, whole_weeks
from batchcast.predictors.load.series.history import History
from batchcast.predictors.load.trainer import Trainer
from batchcast.workloads.units import HOUR

OUTAGE_LOAD = 0.05  # an outage is under this share of the median load,
OUTAGE_S = 2 * HOUR  # for at least this long


@dataclass
class Lstm:
    """A plain LSTM on the latest loads, the paper's baseline."""

    hidden: PositiveInt = 16
    slots_back: NonNegativeInt = 6
    epochs: PositiveInt = 30
    learning_rate: PositiveFloat = 0.3
    seed: NonNegativeInt = 0

    def fit(self, history: History) -> None:
        load = smooth_outages(history.load, history.slot_s)
        slots = history.slots_per_day
        inputs = whole_weeks(lagged(load, len(load), self._lags(slots))[:-1], slots)
        targets = whole_weeks(load[1:, None, None].astype(np.float32), slots)
        self._train(initial_weights(inputs.shape[-1], self.hidden, self.seed), inputs, targets, history)

    def predict(self, history: History) -> float:
        lags = self._lags(history.slots_per_day)
        rows = min(self.network.behind(history.count), len(history.load))
        return self.network.advance(history.count, lagged(history.load, rows, lags)).item()

    def _lags(self, slots: int) -> list[int]:
        return list(range(self.slots_back + 1))

    def _train(self, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, history: History) -> None:
        self._train_serially(weights, inputs, targets, history, lag_days=0)

    def _train_serially(
        self, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, history: History, lag_days: int
    ) -> None:
        steps = _blank_step(weights), _blank_step(weights)
        rate = single(self.learning_rate)
        for _ in range(self.epochs):
            hidden = np.zeros((history.slots_per_day, 1, self.hidden), np.float32)
            for day_inputs, day_targets in zip(inputs, targets, strict=True):
                if not lag_days:
                    hidden[:] = 0  # a plain LSTM sees no earlier day
                _train_day(weights, day_inputs, day_targets, hidden, steps, rate, SHARE)
        self.network = Network(weights, SHARE, history.count, history.slots_per_day, lag_days)


@dataclass
class Lstm2dPaper(Lstm):
    """The two-dimensional LSTM as published: weekly-parallel with the least-error merge, or serial."""

    days_back: NonNegativeInt = 6
    parallel: bool = True
    workers: PositiveInt | None = None

    def __post_init__(self) -> None:
        self._trainer = Trainer(self.workers)

    def close(self) -> None:
        self._trainer.close()

    def _lags(self, slots: int) -> list[int]:
        """Equation 2: this time on earlier days, and the latest slots."""
        return [day * slots for day in range(self.days_back + 1)] + super()._lags(slots)

    def _train(self, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, history: History) -> None:
        if self.parallel:
            rates = [self.learning_rate] * self.epochs
            weights = self._trainer.train(
                weights, inputs, targets, rates, history.days, task=SHARE, average=False
            )
            self.network = Network(weights, SHARE, history.count, history.slots_per_day)
        else:
            self._train_serially(weights, inputs, targets, history, lag_days=1)


def smooth_outages(load: np.ndarray, slot_s: float) -> np.ndarray:
    """The load with a straight line across each long stretch in which next to nothing ran."""
    down = load < OUTAGE_LOAD * np.median(load)
    stretch = np.cumsum(~down)
    outage = down & (np.bincount(stretch, down)[stretch] * slot_s >= OUTAGE_S)
    slots = np.arange(len(load))
    return np.interp(slots, slots[~outage], load[~outage])


def lagged(load: np.ndarray, rows: int, lags: list[int]) -> np.ndarray:
    """For each of the last rows, the loads so many slots earlier, or else the first that is known."""
    positions = np.arange(len(load) - rows, len(load))[:, None, None] - lags
    return load.take(positions, mode="clip").astype(np.float32)
