"""The SimPy environment of a replay."""

from heapq import heappush
from typing import Any

import simpy

AFTER_OTHERS = 2  # a SimPy priority, below URGENT and NORMAL


class Clock(simpy.Environment):
    """An environment that also takes exact times. SimPy adds delays, which can be a rounding error off."""

    def at(self, time: float, value: Any = None, priority: int = simpy.events.NORMAL) -> simpy.Event:
        """An event that happens at this time."""
        event = self.event()
        event._ok = True
        event._value = value
        heappush(self._queue, (time, simpy.events.EventPriority(priority), next(self._eid), event))
        return event

    def skip_to(self, time: float) -> None:
        """Move on to a time before which nothing is scheduled, as a timeout would at ten times the cost."""
        self._now = time
