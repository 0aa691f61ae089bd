"""A variant's mean wait over its baseline's, and the range in which the real site's would lie."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.noise import WAIT, Sample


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
    luck = noise.interval(WAIT, ours, theirs)
    if luck is None:
        return None
    before = fmean(run.metrics[WAIT] for run in theirs)
    after = fmean(run.metrics[WAIT] for run in ours)
    if not before:
        return None
    ratios = [after / before, *(1 + end / before for end in luck)]
    recorded = theirs[0].metrics.get("recorded_wait_mean_s") or 0
    if recorded > before:
        ratios += [1 + end / recorded for end in luck]
    return WaitRatio(after / before, min(ratios), max(ratios))
