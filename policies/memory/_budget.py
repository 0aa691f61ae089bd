"""Keep what kills cost within a share of what the cluster gets done."""

from dataclasses import dataclass
from math import exp

from batchcast.workloads.units import DAY

# The highest multiple of the price. The safest trims of the most memory are worth it even in debt.
_DEAREST = 100.0
_SAVING_TIME = 90 * DAY  # savings fade, so that a year's can't be spent in one bad week


@dataclass
class LossBudget:
    """An account of core-seconds or of jobs. Work pays `share` in, and kills draw on it.

    Where a method takes `coming`, that is work which has not finished, and on which the account may count.
    """

    share: float
    reserve: float = 1.0  # the price rises once less than this part of the income is left
    earned: float = 0.0
    balance: float = 0.0
    expected: float = 0.0  # the losses expected of trimmed jobs that have not ended
    updated_at: float = 0.0

    def earn(self, amount: float, now: float) -> None:
        """Pay in for work that has finished."""
        fade = exp((self.updated_at - now) / _SAVING_TIME)
        income = self.share * amount
        self.earned = self.earned * fade + income
        if self.balance > 0:  # a debt never fades
            self.balance *= fade
        self.balance += income
        self.updated_at = now

    def available(self, coming: float) -> float:
        """The largest loss that the account can bear."""
        return self.balance + self.share * coming - self.expected

    def price(self, coming: float) -> float:
        """What each unit of a loss costs: 1 / share, and more as the account runs down."""
        available = self.available(coming)
        reserve = self.reserve * (self.earned + self.share * coming)
        shortage = reserve / available if available > 0 else _DEAREST
        return min(max(shortage, 1.0), _DEAREST) / self.share
