"""The past as a demand predictor sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batchcast.predictors.load._window import Window, read_only
from batchcast.predictors.load.demand import features as kernels
from batchcast.predictors.load.demand.features import AMOUNTS, FEATURES, GROUP, HORIZON, LEVEL, PLACE
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import DAY, MINUTE

TRAINING_DAYS = 56
DEFAULT_SLOT_S = 5 * MINUTE
FIRST_ARRIVAL_SHARE = 0.1  # the guess at the share of slots with arrivals, before any is seen


@dataclass(frozen=True, slots=True)
class Demand:
    """What was known at the end of each of the latest slots, oldest first, and what followed.

    The arrays are read-only, and are reused: copy what you want to keep.
    """

    levels: np.ndarray  # records: each spans from `low` + 1 to `high` more nodes of its `group`
    features: np.ndarray  # by slot, level and name in `FEATURES`. The last slot's are for the forecast.
    outcomes: np.ndarray  # by slot, then `reached` and `jobs`, then level; two slots shorter than `features`
    count: int  # the slots so far, including those that are no longer kept
    slots_per_day: int

    @property
    def reached(self) -> np.ndarray:
        """By slot and level: 1 if demand reached the level in the two slots after `features[slot]`."""
        return self.outcomes[:, 0]

    @property
    def jobs(self) -> np.ndarray:
        """Likewise, the jobs whose highest node was in the level. Late ones and bursts count for less."""
        return self.outcomes[:, 1]

    @property
    def open(self) -> np.ndarray:
        """By slot and level, as `features`: whether the group had enough unused nodes to reach the level."""
        return self.features[..., -1] > 0

    def examples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Copies of `features`, `reached` and `jobs`, with a row for each open level of each past slot."""
        rows = self.open[:-HORIZON]
        return self.features[:-HORIZON][rows], self.reached[rows], self.jobs[rows]


class DemandRecorder:
    """Turns what a cluster tells of each slot into a `Demand`. It takes each group's nodes and boot time."""

    def __init__(self, sizes: Sequence[int], boot_s: Sequence[float], slot_s: float) -> None:
        self._slot_s = float(slot_s)
        self._slots_per_day = int(DAY // slot_s)
        self._count = 0
        self._levels = np.array(
            [(group, *span) for group, size in enumerate(sizes) for span in _spans(size)], LEVEL
        )
        self.levels = read_only(self._levels)

        self._groups = np.zeros(len(sizes), GROUP)
        self._groups["nodes"] = sizes
        self._groups["first_place"] = np.cumsum([0, *sizes[:-1]]) + np.arange(len(sizes))
        self._groups["boot_s"] = np.maximum(boot_s, 1)
        self._groups["usual"] = self._groups["hours"] = self._groups["shifts"] = FIRST_ARRIVAL_SHARE

        # Each group's stack begins with a place 0, which stands for no node and counts with the first level.
        self._places = np.zeros(sum(sizes) + len(sizes), PLACE)
        widths = self._levels["high"] - self._levels["low"]
        widths[self._levels["low"] == 0] += 1
        self._places["level"] = np.repeat(np.arange(len(self._levels)), widths)

        self._amounts = np.zeros(len(self._levels), AMOUNTS)
        self._amount_table = self._amounts.view(float).reshape(len(self._levels), -1)
        self._scales = np.zeros((3, len(FEATURES)))
        self._scales[0] = [feature.unit for feature in FEATURES.values()]
        self._scales[1] = [np.exp(-slot_s / each.span_s) if each.span_s else 0 for each in FEATURES.values()]

        kept = TRAINING_DAYS * self._slots_per_day + HORIZON
        self._features = Window(kept, (len(self._levels), len(FEATURES)), np.float32)
        self._outcomes = Window(kept - HORIZON, (2, len(self._levels)), np.float32)
        self._pending = np.zeros((HORIZON, 2, len(self._levels)), np.float32)

    def add(self, now: float, changes: np.ndarray, statuses: np.ndarray) -> Demand:
        """Close a slot, given its `CHANGE` records and each group's `GROUP_STATUS` at its end."""
        self._count += 1
        pending = self._pending
        kernels._follow_changes(changes, self._groups, self._places, self._amounts, pending)
        if self._count > HORIZON:
            self._outcomes.new_row()[:] = pending[0]
        pending[0] = pending[1]
        pending[1] = 0
        kernels._describe_levels(
            now, self._slot_s, self._count, statuses, self._groups, self._levels, self._places, self._amounts
        )
        kernels._take_logarithms(self._amount_table, self._scales, self._features.new_row())
        return Demand(
            self.levels, self._features.rows(), self._outcomes.rows(), self._count, self._slots_per_day
        )


def check_slot(slot_s: float) -> None:
    """Refuse a slot length that doesn't tile a day."""
    if not MINUTE <= slot_s <= DAY or slot_s % 1 or DAY % slot_s:
        raise InputError(
            f'slot: {slot_s:g} s must be at least a minute and divide a day, like "5min" or "1h"'
        )


def _spans(nodes: int) -> list[tuple[int, int]]:
    """A group's levels. They end at powers of two, as the sizes of most jobs do."""
    highs = [2**power for power in range(int(nodes - 1).bit_length())] + [nodes]
    return list(zip([0, *highs[:-1]], highs, strict=True))
