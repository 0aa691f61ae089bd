"""Stop a policy that loops through the cluster's operations without letting time pass."""

from batchcast.sim.api.policy import PolicyError
from batchcast.sim.compiled.struct import Struct, struct
from batchcast.sim.machine.allocations import Allocation, Request, new_allocation, new_request
from batchcast.sim.running.state import State

# A policy is in a loop if it makes this many calls in one instant, beyond 100 for each job and node,
_SPIN_CALLS = 200_000
# or if it sets this many timers, beyond two for each job and node and so many for each second.
_SPIN_TIMERS = 50_000
_TIMERS_PER_S = 10


@struct
class Calls(Struct):
    """What the compiled operations work with. They check the first two themselves, since that is quicker."""

    left: int  # before the next look for a loop
    placing: bool  # the placement plug-in is being asked, from inside compiled code
    named: Request  # for the nodes that a scheduler names
    allocation: Allocation


class LoopDetector:
    """Counts a policy's calls and timers."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.calls = Calls(
            left=_SPIN_CALLS, named=new_request(state.machine), allocation=new_allocation(state.machine)
        )
        self._last_seen = (-1.0, 0)
        self._changes = 0
        self._changes_at = 0.0
        self._timers = 0.0
        self._timers_at = 0.0

    def refuse_while_placing(self) -> None:
        """Catch an operation that would enter the engine while it is in the middle of another."""
        if self.calls.placing:
            raise PolicyError("acted on the cluster inside place(), which may only look and choose nodes")

    def count_call(self, noun: str, name: object) -> None:
        """Catch a wait for a job to fit or a node to boot, which can't happen within an instant."""
        if self.calls.left:
            self.calls.left -= 1
            return
        state = self._state
        last_seen = self._last_seen
        self._last_seen = (state.now, state.queue.changes)
        self.calls.left = _SPIN_CALLS + 100 * (state.queue.waiting + len(state.machine.blocks))
        if self._last_seen == last_seen:
            raise PolicyError(f"keeps trying {noun} {name} in a loop; time passes only once it returns")

    def count_change(self, verb: str) -> None:
        """Catch a policy that undoes its own work, each time causing another pass in the same instant."""
        state = self._state
        self._changes = self._changes + 1 if self._changes_at == state.now else 0
        self._changes_at = state.now
        jobs = state.queue.waiting + state.queue.on_hold + len(state.running.holders)
        if self._changes > _SPIN_TIMERS + 2 * jobs:
            raise PolicyError(f"keeps {verb} in a loop, so time doesn't pass")

    def allow_timers(self, count: int) -> None:
        """Don't hold the simulation's own next timers against a policy."""
        self._timers -= count

    def count_timer(self) -> None:
        """Catch timers that multiply, or follow each other too closely."""
        state = self._state
        self._timers = max(self._timers - _TIMERS_PER_S * (state.now - self._timers_at), -2) + 1
        self._timers_at = state.now
        if self._timers > _SPIN_TIMERS + 2 * (len(state.queue.jobs) + len(state.machine.blocks)):
            self._timers = 0.0  # SimPy needs one more event to pass the error on
            raise PolicyError(f"keeps setting over {_TIMERS_PER_S} timers a second, so time hardly passes")
