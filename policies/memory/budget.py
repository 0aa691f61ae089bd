"""Keep what kills cost within a share of what the cluster gets done."""

from dataclasses import dataclass
from math import exp, inf

from batchcast.workloads.units import DAY

_SAVING_TIME = 90 * DAY  # savings fade, so that a year's can't be spent in one bad week


@dataclass
class Budget:
    """An account of core-seconds or of jobs. Work that finishes pays `share` in, and kills draw on it."""

    share: float
    earned: float = 0.0
    balance: float = 0.0
    expected: float = 0.0  # the losses expected of trimmed jobs that have not ended
    updated_at: float = 0.0

    def earn(self, amount: float, now: float) -> None:
        fade = exp((self.updated_at - now) / _SAVING_TIME)
        self.earned = self.earned * fade + self.share * amount
        self.balance = min(self.balance, self.balance * fade) + self.share * amount  # a debt never fades
        self.updated_at = now

    def price(self, at_most: float) -> float:
        """What each unit of a loss of at most so many costs, or infinity if the account can't bear it.

        It is 1 / share for a small loss from an untouched account, and rises as the account runs down.
        """
        free = self.balance - self.expected
        if free <= at_most or not self.share:
            return inf
        return (self.earned / free) ** 2 * self.earned / (free - at_most) / self.share
