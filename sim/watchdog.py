"""Stop a policy that loops through the cluster's operations without letting time pass."""

from batchcast.sim.policy import PolicyError
from batchcast.sim.state import State

# A policy is in a loop if it makes this many calls that change nothing, beyond 100 for each job and node,
SPIN_CALLS = 200_000
# or if it sets this many timers, beyond two for each job and node and so many for each second.
SPIN_TIMERS, TIMERS_PER_S = 50_000, 10


class Watchdog:
    def __init__(self, state: State) -> None:
        self._state = state
        self.calls_left, self._last_seen = SPIN_CALLS, (-1.0, 0)
        self._timers, self._timers_at = 0.0, 0.0

    def count_call(self, noun: str, name: object) -> None:
        """Catch a wait for a job to fit or a node to boot, which can't happen within an instant."""
        if self.calls_left:
            self.calls_left -= 1
            return
        state, last_seen = self._state, self._last_seen
        self._last_seen = state.now, state.queue_changes
        self.calls_left = SPIN_CALLS + 100 * (state.waiting + len(state.nodes))
        if self._last_seen == last_seen:
            raise PolicyError(f"keeps trying {noun} {name} in a loop; time passes only once it returns")

    def count_timer(self) -> None:
        state = self._state
        self._timers = max(self._timers - TIMERS_PER_S * (state.now - self._timers_at), 0) + 1
        self._timers_at = state.now
        if self._timers > SPIN_TIMERS + 2 * (len(state.jobs) + len(state.nodes)):
            raise PolicyError(f"keeps setting over {TIMERS_PER_S} timers a second, so time hardly passes")
