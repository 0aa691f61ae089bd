"""How large a change must be to count. Sweeps, advice and reports all go by these."""

from typing import NamedTuple

from batchcast.workloads.units import HOUR, MINUTE


class Threshold(NamedTuple):
    """A change counts if it is both this share of the old value, and this amount in the value's own unit."""

    share: float
    amount: float = 0.0

    def of(self, before: float) -> float:
        """The least change that counts."""
        return max(self.share * abs(before), self.amount)


NOTABLE_WAIT = Threshold(0.1, 2 * MINUTE)  # users would not notice less
NOTABLE_CHANGE = 0.02  # of any other metric; a smaller gain is not worth the trouble
NOTABLE_ENERGY = 0.005  # a smaller change is the luck of packing, and is not spoken of
WORTH_BUYING = Threshold(0.2, 15 * MINUTE)  # the cut in the mean wait that new hardware must bring
RISKY_RISE = 0.25  # a larger rise in the mean wait counts against a limit, even if it may be luck

# For a group of jobs: the rise in its mean wait that starves it, beyond the rise for all jobs,
STARVING = Threshold(0.5, 30 * MINUTE)
# and how much further a change must go to count although a single jam caused it.
BEYOND_LUCK = Threshold(3.0, 6 * HOUR)

MOST_BOOTS = 1.5  # for each node and day: it may sleep each night, and on some days once more
BOOTS_OVER_TODAY = 1.1  # a site that boots more than that may still boot this many times as much

# The idle timeouts that are tried, the mildest first. Shorter ones save little more, and make more jobs
# wait for a boot.
IDLE_TIMEOUTS = ("8h", "4h", "2h", "1h", "30min", "15min")
