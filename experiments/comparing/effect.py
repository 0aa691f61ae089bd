"""What a change does to one metric, and how sure that is."""

import math
from dataclasses import dataclass

from batchcast.experiments.comparing import noise


@dataclass(frozen=True)
class Effect:
    """A metric without and with a change. An unknown value is NaN."""

    metric: str
    before: float
    after: float
    interval: noise.Interval | None = None  # of the rise, at 95%; only waits have one without repeats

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
    def is_clear(self) -> bool:
        """Whether the change is shown to be more than luck."""
        return noise.is_clear(self.interval)

    @property
    def is_noise(self) -> bool:
        """Whether it is a change in waits that luck could explain.

        Only waits are chaotic. A wide interval of another metric mostly says that there were few repeats.
        """
        return self.metric in noise.WAIT_METRICS and self.interval is not None and not self.is_clear
