"""What the environments share: an episode is a replay of a scenario, with that episode's seed."""

import math
from contextlib import ExitStack
from typing import Any

import gymnasium

from batchcast.experiments.runs.runner import Replay, Trace, given_workload, prepare
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.sim import Cluster
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import DAY, WEEK

CLOCK_FEATURES = 4
_SEEDS = 2**32  # a scenario takes only those below this


class ActionError(InputError, gymnasium.error.InvalidAction):
    """An action is outside the environment's space."""


class ReplayEnv(gymnasium.Env):
    """Reads the log once, and starts a new replay of it for each episode."""

    def __init__(self, scenario: Scenario, trace: Trace) -> None:
        self._open = ExitStack()
        self._under_way = False
        self._replay = prepare(scenario, trace=trace)
        self._simulation = self._replay.simulation
        self._scenario = self._replay.scenario
        self._trace = trace
        if self._scenario.workload.trace:
            self._trace = given_workload(self._scenario, trace)

    def close(self) -> None:
        """End the episode, and close its policies."""
        self._under_way = False
        self._open.close()

    def _episode_seed(self, seed: int | None) -> int:
        """End any episode, and return the next one's seed, for synthetic or resampled jobs and failures."""
        super().reset(seed=seed)
        self.close()
        if seed is None:
            return int(self.np_random.integers(_SEEDS))
        return seed % _SEEDS

    def _whole_log(self, seed: int) -> Replay:
        return prepare(self._scenario, trace=self._trace, settings={"seed": seed})

    def _begin(self, replay: Replay) -> None:
        self._replay = replay
        self._simulation = self._open.enter_context(replay.simulation)
        self._under_way = True

    def _need_episode(self) -> None:
        if not self._under_way:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset() first")

    def _check(self, action: Any) -> None:
        self._need_episode()
        try:
            known = self.action_space.contains(action)
        except (TypeError, ValueError, OverflowError):
            known = False
        if not known:
            raise ActionError(f"action {action!r:.60} is outside the action space, {self.action_space}")


def clock_features(cluster: Cluster) -> list[float]:
    """The sines and cosines of the day and the week, scaled to lie from 0 to 1."""
    turns = math.tau * ((cluster.origin or 0) + cluster.now)
    day = turns / DAY
    week = turns / WEEK
    return [(1 + wave) / 2 for wave in (math.sin(day), math.sin(week), math.cos(day), math.cos(week))]
