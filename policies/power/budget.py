"""Set the price of a boot wait so that idling and booting cost no more than under a plain timeout."""

import math
from collections.abc import Sequence

import numpy as np

from batchcast.policies.power.pool import Pool
from batchcast.sim import Cluster
from batchcast.sim.state import BOOTING, BUSY, ON, SHUTTING_DOWN
from batchcast.workloads.units import WEEK

AIM = 0.97  # of the timeout's cost, which is itself an estimate
MARGIN = 3e-4  # of the busy nodes' energy, which any change to a schedule moves a little either way
FIRST_PRICE = 1.5  # times the timeout's cost for each boot wait that it causes
# The price's logarithm follows the credit, in weeks of budget, at once and by a drift that adds up weekly.
CREDIT_GAIN, DEBT_GAIN, DRIFT = 0.5, 1.0, 0.1
SETTLING = 2.0  # a further gain on new credit, which fades with the weeks, to correct the first price quickly
LEAST_DRIFT, MOST_DRIFT = -3.0, 2.0


class Budget:
    """Compares with a timeout's the joules that idle, booting and stopping nodes draw beyond being off."""

    def __init__(self, cluster: Cluster) -> None:
        self._state, groups = cluster.state, cluster.groups
        self._off_watts = np.average([g.watts("off") for g in groups], weights=[g.count for g in groups])
        self._idle_watts = [max(group.watts("idle") - group.watts("off"), 1e-6) for group in groups]
        self.break_even_s = [
            max(
                (group.watts("boot") - group.watts("off")) * group.boot_time
                + (group.watts("shutdown") - group.watts("off")) * group.shutdown_time,
                0,
            )
            / watts
            for group, watts in zip(groups, self._idle_watts, strict=True)
        ]
        self._marks, self._read_joules, self._drift = 0, 0.0, 0.0
        self._opening: float | None = None
        self._credit = self._priced_at = 0.0

    def set_prices(self, pools: Sequence[Pool], learned_s: float) -> None:
        """Raise the price while in credit, and lower it in debt. `learned_s` is the time followed so far."""
        allowed = sum(
            pool.timeout_idle_s * watts for pool, watts in zip(pools, self._idle_watts, strict=True)
        )
        spent = self._spent()
        credit, total = AIM * allowed - spent, max(allowed, spent) + 1
        if self._opening is None:
            self._opening, self._credit, self._priced_at = credit, credit, learned_s
        weekly = total * WEEK / learned_s
        weeks = min((credit - self._opening) / weekly, 1)
        self._drift += DRIFT * max(weeks, -1) * (learned_s - self._priced_at) / WEEK
        self._drift += SETTLING * (credit - self._credit) / (total + weekly)
        self._drift = min(max(self._drift, LEAST_DRIFT), MOST_DRIFT)
        self._credit, self._priced_at = credit, learned_s
        change = self._drift + weeks * (CREDIT_GAIN if weeks > 0 else DEBT_GAIN)
        joules = FIRST_PRICE * math.exp(change) * allowed / (1 + sum(pool.timeout_waits for pool in pools))
        for pool, watts in zip(pools, self._idle_watts, strict=True):
            pool.price_s = joules / watts

    def _spent(self) -> float:
        state, meters = self._state, len(self._state.meters)
        self._read_joules += self._joules(state.readings[self._marks * meters : state.mark * meters])
        self._marks = state.mark
        return self._read_joules + self._joules(state.meters[:])

    def _joules(self, readings: np.ndarray) -> float:
        joules = readings["joules"] - self._off_watts * readings["node_s"]
        meters = joules.reshape(-1, len(self._state.meters)).sum(axis=0)
        return meters[ON] + meters[BOOTING] + meters[SHUTTING_DOWN] + MARGIN * meters[BUSY]
