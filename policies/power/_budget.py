"""Set the rule's prices so that it spends no more than a plain timeout would.

The budget follows the cluster's starts and ends, and adds up what a timeout would have spent on them.
Spending is what nodes draw beyond being off, while they idle, boot or shut down.
"""

import math
from collections.abc import Sequence

import numpy as np

from batchcast.policies.power._headroom import PRICES
from batchcast.sim import NodeGroup
from batchcast.workloads.compiled import compiled
from batchcast.workloads.units import WEEK

AIM = 0.97  # of the timeout's spending, which is itself an estimate
MARGIN = 2e-4  # of the busy nodes' energy, which any change to a schedule moves a little either way
WEAR = 2.0  # a boot is priced at this multiple of its energy, as it also wears the node
LEAST_WEAR = 0.6  # in deep debt. It is below 1 as the forecast's chances are for two slots.
FIRST_PRICE = 1.2  # times the timeout's spending for each boot wait that it causes

# The price's logarithm follows the credit, counted in weeks of budget: at once, and by a drift that adds up.
CREDIT_GAIN = 0.5
DEBT_GAIN = 2.0
DRIFT = 0.1  # a week
SETTLING = 2.0  # a further drift on new credit, which corrects the first price quickly and then fades
LEAST_DRIFT = -3.0
MOST_DRIFT = 2.0

# A group under the timeout. Its nodes are a stack whose lowest places are in use.
_TIMEOUT = np.dtype(
    [(name, "i8") for name in ("first_place", "kept_on", "in_use")]
    + [(name, "f8") for name in ("idle_time", "boot_time", "boot_s", "changed_at", "spent_s", "waits")]
)
_PLACE = np.dtype([("freed_at", "f8"), ("ready_at", "f8")])


class Budget:
    """`idle_times` are the timeout's, and `kept_on` the nodes that it would never switch off, by group."""

    def __init__(self, groups: Sequence[NodeGroup], idle_times: Sequence[float], kept_on: np.ndarray) -> None:
        sizes = [group.count for group in groups]
        self.off_watts = float(np.average([group.watts("off") for group in groups], weights=sizes))
        self._idle_watts = np.array([max(group.watts("idle") - group.watts("off"), 1e-6) for group in groups])
        # The seconds of idling that cost as much as a shutdown and a boot.
        self._boot_s = np.array([_boot_joules(group) for group in groups]) / self._idle_watts

        self._timeouts = np.zeros(len(groups), _TIMEOUT)
        self._timeouts["first_place"] = np.cumsum([0, *sizes[:-1]])
        self._timeouts["kept_on"] = kept_on
        self._timeouts["idle_time"] = idle_times
        self._timeouts["boot_time"] = [group.boot_time for group in groups]
        self._timeouts["boot_s"] = self._boot_s
        self._places = np.zeros(sum(sizes), _PLACE)

        self.in_debt = False
        self._opening: float | None = None
        self._credit = 0.0
        self._drift = 0.0
        self._priced_at = 0.0

    def follow(self, changes: np.ndarray) -> None:
        """Add what the timeout would have spent on these starts and ends."""
        _follow_timeout(changes, self._timeouts, self._places)

    def prices(self, unused_joules: float, busy_joules: float, followed_s: float) -> np.ndarray:
        """Each group's `PRICES`, given what unused and busy nodes have drawn in the seconds so far."""
        allowed = float(self._timeouts["spent_s"] @ self._idle_watts)
        weeks = self._update_credit(allowed, unused_joules + MARGIN * busy_joules, followed_s)
        factor = math.exp(self._drift + weeks * (CREDIT_GAIN if weeks > 0 else DEBT_GAIN))
        wait_joules = FIRST_PRICE * factor * allowed / (1 + self._timeouts["waits"].sum())

        prices = np.empty(len(self._timeouts), PRICES)
        prices["wait_s"] = wait_joules / self._idle_watts
        prices["boot_s"] = self._boot_s * max(WEAR + DEBT_GAIN * min(weeks, 0), LEAST_WEAR)
        return prices

    def _update_credit(self, allowed: float, spent: float, followed_s: float) -> float:
        """Let the price drift with the credit, and return the credit in weeks of budget."""
        credit = AIM * allowed - spent
        if self._opening is None:  # until now it was the timeout
            self._opening = self._credit = credit
            self._priced_at = followed_s
        total = max(allowed, spent) + 1
        weekly = total * WEEK / followed_s
        weeks = min((credit - self._opening) / weekly, 1)
        self.in_debt = weeks < 0

        self._drift += DRIFT * max(weeks, -1) * (followed_s - self._priced_at) / WEEK
        self._drift += SETTLING * (credit - self._credit) / (total + weekly)
        self._drift = min(max(self._drift, LEAST_DRIFT), MOST_DRIFT)
        self._credit = credit
        self._priced_at = followed_s
        return weeks


def _boot_joules(group: NodeGroup) -> float:
    booting = (group.watts("boot") - group.watts("off")) * group.boot_time
    stopping = (group.watts("shutdown") - group.watts("off")) * group.shutdown_time
    return max(booting + stopping, 0)


@compiled(_nrt=False)
def _follow_timeout(changes: np.ndarray, timeouts: np.ndarray, places: np.ndarray) -> None:
    """A place's idling, and its boot if it had timed out, are charged when a job takes it again."""
    for change in changes:
        group = timeouts[change.group]
        stack = places[group.first_place :]
        now = change.time
        group.spent_s += max(group.kept_on - group.in_use, 0) * (now - group.changed_at)
        group.changed_at = now
        for place in range(change.in_use, group.in_use):
            stack[place].freed_at = max(now, stack[place].ready_at)  # a short job might still be waiting
        awake = 0
        ready_at = now
        for place in range(max(group.in_use, group.kept_on), change.in_use):
            idle_s = max(now - stack[place].freed_at, 0.0)
            if idle_s > group.idle_time:
                idle_s = group.idle_time + group.boot_s
                stack[place].ready_at = now + group.boot_time
            group.spent_s += idle_s
            if stack[place].ready_at <= now:
                awake += 1
            ready_at = max(ready_at, stack[place].ready_at)
        group.spent_s += awake * (ready_at - now)  # those idle on while the job's other nodes boot
        group.waits += (ready_at - now) / max(group.boot_time, 1)
        group.in_use = change.in_use
