"""The SimPy environment as policies get it, with the checks that keep their processes from harming a run."""

import math
from collections.abc import Generator
from typing import Any

import simpy

from batchcast.sim._clock import Clock
from batchcast.sim.api._loops import LoopDetector
from batchcast.sim.api.policy import PolicyError


class SharedClock(Clock):
    """A clock that the simulation runs, and on which policies may only schedule events."""

    def __init__(self, loops: LoopDetector) -> None:
        super().__init__()
        self._loops = loops
        self._processes: list[simpy.Process] = []
        self._pruned_length = 0
        self._cut_short = 0

    @property
    def unfinished_processes(self) -> int:
        """How many of the policies' processes have yet to return."""
        return self._cut_short + sum(process.is_alive for process in self._processes)

    def start(self, generator: Generator[simpy.Event, Any, Any]) -> simpy.Process:
        """Start a policy's process."""
        if len(self._processes) > 2 * self._pruned_length:
            self._processes = [process for process in self._processes if process.is_alive]
            self._pruned_length = len(self._processes)
        self._processes.append(self.process(generator))
        return self._processes[-1]

    def drive(self, generator: Generator[simpy.Event, Any, Any]) -> None:
        """Run the clock until the simulation's own process returns."""
        self._loops.allow_timers(2)  # its beginning and its end
        super().run(self.process(generator))

    def close(self) -> None:
        """Drop the pending timers and processes."""
        self._cut_short = self.unfinished_processes
        self._processes = []
        self._queue.clear()

    def peek(self) -> float:
        """The time of the next event. SimPy's own is slow where there is none, since it catches an error."""
        return self._queue[0][0] if self._queue else math.inf

    def run(self, until: Any = None) -> None:
        """Refuse, since only the simulation may move its clock."""
        raise PolicyError("called env.run(); the simulation runs the clock, so yield env.timeout() instead")

    def schedule(self, event: simpy.Event, priority: Any = simpy.events.NORMAL, delay: Any = 0) -> None:
        """Schedule an event, as every timeout and process does."""
        self._loops.refuse_while_placing()
        if math.isnan(delay):
            raise PolicyError("asked for a timeout of nan s")
        self._loops.count_timer()
        super().schedule(event, priority, float(delay))
