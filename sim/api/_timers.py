"""The part of the Cluster that lets a policy act at times of its own: timers and SimPy processes."""

import math
import sys
import weakref
from collections.abc import Callable, Generator
from functools import cached_property
from traceback import walk_stack
from typing import Any

import simpy

from batchcast.sim.api._looking import Looking
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.policy_errors import _Owned, _Timer, acting
from batchcast.workloads.limits import MAX_SPAN_S

Callback = Callable[[Any], None]  # it is handed the cluster


class Timers(Looking):
    """How a policy gets to act between the simulator's own calls."""

    @property
    def env(self) -> simpy.Environment:
        """The SimPy environment that keeps the simulation's clock."""
        return self._session.env

    def process(self, generator: Generator[simpy.Event, Any, Any]) -> simpy.Process:
        """Start a SimPy process on that clock. It may use every operation, and ends with the run."""
        self._refuse_while_placing()
        if not isinstance(generator, Generator):
            raise PolicyError(f"passed {generator!r:.40} in place of a generator; call the function first")
        return self._session.env.start(_Owned(generator, self._acting(None)).run(self.env))

    def call_at(self, time: float, callback: Callback) -> None:
        """Call back at a later time, after that instant's events and scheduling."""
        if not self.now < time <= 2 * MAX_SPAN_S:
            fault = "beyond any run" if time > self.now else "not in the future"
            raise PolicyError(f"asked to be called at {time}, which is {fault}")
        self._set_timer(float(time), self._timer(callback))

    def every(self, seconds: float, callback: Callback) -> None:
        """Call back at this interval until the run is over."""
        if not 1 <= seconds < math.inf:
            raise PolicyError(f"asked to be called every {seconds} s; the shortest interval is 1 s")
        self._set_timer(self.now + float(seconds), self._timer(callback), self.now, float(seconds), 1)

    def _timer(self, callback: Callback) -> _Timer:
        self._refuse_while_placing()
        if not callable(callback):
            raise PolicyError(f"passed {callback!r:.40} in place of a function to call back")
        return _Timer(callback, self._acting(getattr(callback, "__self__", None)))

    def _acting(self, likely: Any) -> Any:
        """The policy that is calling. Looking through the stack is slow, so a likely one is tried first."""
        policies = self._session.policies
        if likely is not None and any(likely is policy for policy in vars(policies).values()):
            return likely
        return acting(policies, walk_stack(sys._getframe()))

    def _set_timer(self, time: float, timer: Callback, *repeat: Any) -> None:
        """`repeat` is the time of the first setting, the interval, and the number of this call."""
        self._loops.count_timer()
        event = self._session.env.at(time, (timer, repeat))
        event.callbacks.append(self._on_timer)

    @cached_property
    def _on_timer(self) -> Callable[[Any], None]:
        own = weakref.ref(self)  # pending timers must not keep a finished run's arrays alive

        def on_timer(event: Any) -> None:
            cluster: Any = own()
            timer, repeat = event.value
            timer(cluster)
            if repeat:
                first, seconds, count = repeat
                cluster._set_timer(first + (count + 1) * seconds, timer, first, seconds, count + 1)

        return on_timer
