"""What a change does to one metric, and how sure that is."""

import math
from dataclasses import dataclass

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.comparing.thresholds import Threshold

RECORDED_WAIT = "recorded_wait_mean_s"


@dataclass(frozen=True)
class Effect:
    """A metric without and with a change. An unknown value is NaN."""

    metric: str
    before: float
    after: float
    interval: noise.Interval | None = None  # of the rise, at 95%; only waits have one without repeats
    ratio: WaitRatio | None = None  # only the mean wait has one; its range covers more than luck
    recorded: float = math.nan  # the baseline's mean wait in the log, beside a ratio

    @property
    def rise(self) -> float:
        """In the metric's own unit."""
        return self.after - self.before

    @property
    def cut(self) -> float:
        """The share of the metric that the change takes off."""
        if not self.before or math.isnan(self.rise):
            return 0.0
        return -self.rise / self.before

    @property
    def at_site(self) -> float:
        """The metric at the real site today, as far as that is known."""
        return self.before if math.isnan(self.recorded) else self.recorded

    @property
    def rise_at_site(self) -> noise.Interval | None:
        """The least and the most that it would rise at the real site, in the metric's own unit."""
        if self.ratio is None:
            return self.interval
        return (self.ratio.low - 1) * self.at_site, (self.ratio.high - 1) * self.at_site

    @property
    def after_range(self) -> noise.Interval | None:
        """The ends of its range, on the scale of the replay, for a plot."""
        if self.ratio:
            return self.ratio.low * self.before, self.ratio.high * self.before
        return self.interval and (self.before + self.interval[0], self.before + self.interval[1])

    def may_rise_beyond(self, threshold: Threshold) -> bool:
        """Whether it rises by more than a threshold, in the replay or anywhere in its range."""
        _, most = self.rise_at_site or (0, 0)
        return self.rise > threshold.of(self.before) or most > threshold.of(self.at_site)

    @property
    def is_clear(self) -> bool:
        """Whether the change is more than luck, and has one direction over its whole range."""
        if self.ratio and not (self.ratio.is_gain or self.ratio.is_loss):
            return False
        return noise.is_clear(self.interval)

    @property
    def exceeds_luck(self) -> bool:
        """Whether it is more than luck in the replay. Without an interval, every change is."""
        return self.interval is None or noise.is_clear(self.interval)

    @property
    def is_noise(self) -> bool:
        """Whether it is a change in waits that luck could explain.

        Only waits are chaotic. A wide interval of another metric mostly says that there were few repeats.
        """
        return (
            self.metric in noise.WAIT_METRICS
            and self.interval is not None
            and not noise.is_clear(self.interval)
        )

    @property
    def is_unsure(self) -> bool:
        """Whether it is a change in waits that may be luck, or may go the other way at the real site."""
        return self.is_noise or (self.ratio is not None and not self.is_clear)
