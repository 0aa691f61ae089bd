"""A variant's mean wait over its baseline's, and the range in which the real site's would lie.

No replay gives all of a log's waiting to the right jobs, and nobody knows what a change does to the rest. So
the range takes in three doubts: the ratio under each explanation that fits the log, the waiting that even
the best of them leaves unexplained, and luck. docs/results/calibration.md measures how often it holds.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.noise import WAIT, Sample
from batchcast.experiments.comparing.work_done import HELD_ENERGY, WORK

# Even an exact replay lacks what users do about shorter or longer waits, so this much is never explained.
_LEAST_UNEXPLAINED = 0.15
# The interval of a change takes luck at its worst, so that none passes for a finding. Once a change is clear,
# this share of it is nearer to what two replays with other luck differ by.
_USUAL_LUCK = 2 / 3
WAIT_SLOPE = 5  # 1% more work on the same nodes usually brings about this many percent more waiting


class WaitRatio(NamedTuple):
    """0.6 means that the change takes 40% off the mean wait."""

    value: float  # in the replay
    low: float
    high: float

    @property
    def is_gain(self) -> bool:
        """Whether waits are shorter over the whole range."""
        return self.high < 1

    @property
    def is_loss(self) -> bool:
        """Whether they are longer over the whole range."""
        return self.low > 1


def wait_ratio(ours: Sequence[Sample], theirs: Sequence[Sample]) -> WaitRatio | None:
    """That of our runs over theirs, which are paired by repeat. None if no job waits in theirs."""
    interval = noise.interval(WAIT, ours, theirs)
    if interval is None:
        return None
    before = fmean(run.metrics[WAIT] for run in theirs)
    after = fmean(run.metrics[WAIT] for run in ours)
    if not before:
        return None
    value = after / before
    has_failures = any(run.luck_of_failures(WAIT) for run in (*ours, *theirs))
    # The luck of failures is measured, and not taken at its worst.
    ratios = [value, *_with_luck(before, after, interval, 1 if has_failures else _USUAL_LUCK)]
    return _with_doubts(value, ratios, ours, theirs)


def projected_wait(draws: Sequence[Sample], today: Sample) -> noise.Interval:
    """The range of the real site's mean wait under another load.

    It reaches from the best of the draws to the worst, which differ only in the jobs that are added. And
    what today's replay has too much or too little of may stay so.
    """
    waits = [run.metrics[WAIT] or 0 for run in draws]
    before = today.metrics[WAIT] or 0
    low, high = min(waits), max(waits)
    if before:
        ratios = [wait / before for wait in waits]
        ratio = _with_doubts(fmean(ratios), ratios, draws, [today])
        low, high = ratio.low * before, ratio.high * before
    recorded = today.metrics.get("recorded_wait_mean_s")
    if recorded is None:
        return low, high
    if recorded < before:
        return low * recorded / before, high
    return low, high + recorded - before


def _with_doubts(
    value: float, ratios: list[float], ours: Sequence[Sample], theirs: Sequence[Sample]
) -> WaitRatio:
    """The range that takes in the `ratios` that luck may give, and what the replay doesn't explain."""
    if theirs[0].unexplained_share is None:  # there is no log of waits, so no other site than the replay's
        return WaitRatio(value, min(ratios), max(ratios))

    # A variant that failed under an explanation has no waits under any.
    pairs = zip(ours[0].waits_if_explained, theirs[0].waits_if_explained, strict=False)
    others = [our / their for our, their in pairs if their]
    share = max(theirs[0].unexplained_share, _LEAST_UNEXPLAINED)
    by_load = _ratio_by_load(ours[0], theirs[0])
    # What stays unexplained may not change at all, or twice as much as the rest, or be a wait for nodes.
    doubts = [
        (1 - share) * ratio + share * rest
        for ratio in (value, *others)
        for rest in (1, max(2 * ratio - 1, 0), by_load)
    ]
    # These doubts and luck have nothing to do with each other, so they add up as independent errors do.
    below = math.hypot(value - min(ratios), value - min(value, *doubts))
    above = math.hypot(max(ratios) - value, max(value, *doubts) - value)
    return WaitRatio(value, max(value - below, _floor(value, min(ratios), min(doubts))), value + above)


def _floor(value: float, by_luck: float, by_doubts: float) -> float:
    """The least ratio, if luck and the doubts each leave only a share of a rise. Both can't make it a cut."""
    if value <= 1:
        return 0.0
    if min(by_luck, by_doubts) < 1:
        return min(by_luck, 1) * min(by_doubts, 1)
    return 1 + (by_luck - 1) * (min(by_doubts, value) - 1) / (value - 1)


def _ratio_by_load(ours: Sample, theirs: Sample) -> float:
    """How waits for nodes would change, from how much busier the cluster is. A replay may have none."""
    after, before = (run.metrics.get("core_utilisation") for run in (ours, theirs))
    if not (after and before):
        return 1.0
    if any(HELD_ENERGY in run.metrics for run in (ours, theirs)):  # work that is put off is no less load
        after *= _with_later_work(ours)
        before *= _with_later_work(theirs)
    return (after / before) ** WAIT_SLOPE


def _with_later_work(run: Sample) -> float:
    """The work from the window's start on, over that within the window."""
    return 1 + run.metrics["work_after_window_core_h"] / run.metrics[WORK]


def _with_luck(before: float, after: float, interval: noise.Interval, usual_luck: float) -> list[float]:
    """The ends of the interval of a rise, as ratios.

    Luck moves waits by a share of what they are. So a ratio near 0 has less of it than one near 1.
    """
    level = (before + after) / 2
    if min(before, after) < level / 10:  # one of the two may be all luck
        return [1 + end / before for end in interval]
    is_clear = noise.is_clear(interval)
    scale = (usual_luck if is_clear else 1) / level
    ratios = [after / before * math.exp(scale * (end - (after - before))) for end in interval]
    return ratios if is_clear else [*ratios, 1.0]
