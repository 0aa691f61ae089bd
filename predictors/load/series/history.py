"""The past as a predictor of one number sees it."""

import math
from dataclasses import dataclass

import numpy as np

from batchcast.predictors.load._window import Window
from batchcast.workloads.units import DAY

# The three earlier loads have `current` subtracted.
FEATURES = {
    "current": "the load at this instant",
    "last": "that of the slot that has just ended",
    "before_last": "that of the slot before",
    "yesterday": "that of the coming slot, a day ago",
    "sine": "of the time of day",
    "cosine": "of the time of day",
}


@dataclass(frozen=True, slots=True)
class History:
    """A row for each slot of the latest `days`, oldest first. Loads are shares of the machine.

    The arrays are read-only, and are reused: copy what you want to keep.
    """

    load: np.ndarray  # the series to forecast. Its last value is for the slot that has just ended.
    features: np.ndarray  # what was known at the end of each slot, with a column for each name in `FEATURES`
    current: float  # the load at this instant
    time: float
    count: int  # the slots so far, including those that are no longer kept
    cores: int
    slot_s: int
    days: int

    @property
    def slots_per_day(self) -> int:
        """How many rows make a day."""
        return DAY // self.slot_s

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the features, and by how much the next slot's load then differed from the current one."""
        currents = self.features[:-1, 0]
        return self.features[:-1].copy(), self.load[1:] - currents

    def after(self, change: float) -> float:
        """The forecast that a predicted change amounts to. A peak is never below the current load."""
        return min(self.current + max(change, 0.0), 1.0)


class SeriesRecorder:
    """Turns the load of each slot into a `History` of the latest `days`."""

    def __init__(self, cores: int, slot_s: float, days: int) -> None:
        self._cores = cores
        self._slot_s = int(slot_s)
        self._days = days
        self._count = 0
        kept = days * DAY // self._slot_s + 1
        self._load = Window(kept)
        self._features = Window(kept, (len(FEATURES),))

    def add(self, time: float, load: float, current: float) -> History:
        """Append the slot that ends at this time, with its `load`, and the `current` load at its end."""
        self._count += 1
        self._load.new_row().fill(load)
        loads = self._load.rows()
        slots_back = np.array([1, 2, DAY // self._slot_s])
        # The first slot stands in for any before it.
        earlier = loads.take(len(loads) - slots_back, mode="clip")
        angle = 2 * math.pi * time / DAY
        self._features.new_row()[:] = current, *(earlier - current), math.sin(angle), math.cos(angle)
        features = self._features.rows()
        return History(loads, features, current, time, self._count, self._cores, self._slot_s, self._days)
