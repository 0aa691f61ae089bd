"""Forecasts that need no training."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from batchcast.predictors.load.series.history import History


class Untrained:
    """A predictor with nothing to learn."""

    def fit(self, history: History) -> None:
        pass


@dataclass
class Persistence(Untrained):
    """The same as the last slot."""

    def predict(self, history: History) -> float:
        return history.load[-1]


@dataclass
class Current(Untrained):
    """The cores that are busy at this instant."""

    def predict(self, history: History) -> float:
        return history.current


@dataclass
class Seasonal(Untrained):
    """The same slot some days ago."""

    days: Annotated[int, Field(ge=1, le=7)] = 7

    def predict(self, history: History) -> float:
        return history.load[-self.days * history.slots_per_day]
