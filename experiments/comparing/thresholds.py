"""How large a change must be to count. Sweeps, advice and reports all go by these."""

from typing import NamedTuple

from batchcast.workloads.units import HOUR, MINUTE, WEEK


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
SHORTEST_LOG = 2 * WEEK  # to buy or retire by
ABOUT_AS_MUCH = 0.75  # the share of a purchase's gain that makes a free change its rival
MOST_OF_A_GAIN = 0.5  # a purchase that keeps less without the inferred outages rests on them
NEARLY_ALL_GAIN = 0.99  # a cheaper purchase is chosen if it has this much of the best one's
WORTH_DETAIL = 0.05  # how much more a detailed change must gain than a simple one
WORTH_ASKING_USERS = 0.1  # the share of all requested memory that smaller requests must free

# Rises in the mean wait. These count even if they may be luck, since an unclear rise may still be real.
HARMLESS_RISE = Threshold(0.0, 5 * MINUTE)  # the most that retiring nodes may cost
RISKY_RISE = Threshold(0.25)  # a larger one counts against a limit
FAR_RISE = Threshold(0.25, 15 * MINUTE)  # a range that reaches beyond this is not called harmless
TOLERABLE_RISE = Threshold(1.0, 15 * MINUTE)  # up to here, the cluster copes with more load
HOPELESS_RISE = Threshold(2.0, 2 * HOUR)  # beyond this, no harsher change is tried

# For a group of jobs: the rise in its mean wait that starves it, beyond the rise for all jobs.
STARVING = Threshold(0.5, 30 * MINUTE)

MOST_BOOTS = 1.5  # for each node and day: it may sleep each night, and on some days once more
BOOTS_OVER_TODAY = 1.1  # a site that boots more than that may still boot this many times as much

# The idle timeouts that are tried, the mildest first. Shorter ones save little more, and make more jobs
# wait for a boot.
IDLE_TIMEOUTS = ("8h", "4h", "2h", "1h", "30min", "15min")
