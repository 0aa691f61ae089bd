"""A Gymnasium environment in which the agent picks the next job to start, or to reserve for."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import gymnasium
import numpy as np
from pydantic import PositiveInt, StrictBool

from batchcast.experiments.gym._episodes import CLOCK_FEATURES, ReplayEnv, clock_features
from batchcast.experiments.gym._rewards import Reward, new_cost
from batchcast.experiments.gym._slots import Slots, feature_count
from batchcast.experiments.gym._windows import Windows
from batchcast.experiments.runs.result import Result
from batchcast.experiments.runs.runner import Source, Trace
from batchcast.experiments.scenarios.scenario import Settings, load_scenario
from batchcast.policies.parameters import validated
from batchcast.policies.scheduling.schedulers import Easy
from batchcast.sim import Cluster
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import WEEK, Seconds


class Agent:
    """Stands in for the scheduler."""

    on_pass: Callable[[Cluster], None]

    def schedule(self, cluster: Cluster) -> None:
        """Let the environment decide."""
        self.on_pass(cluster)


class SchedulingEnv(ReplayEnv):
    """Choose which waiting job starts next. The agent is asked whenever it can choose one of its `slots`.

    The slots hold the first waiting jobs, leaving out those that a limit or a pause holds.
    Action: a job's slot, or `slots` to wait for the next end or arrival.
    Mask: the jobs that fit now, and waiting unless no job runs. An action that it rules out counts as
    waiting, or on an empty cluster as the first that it allows, so every episode ends.
    Observation, all from 0 to 1: for each slot, whether its job fits, and its cores, estimate, wait so far,
    memory a core and GPUs; the cores that are expected to be free soon; the queue's length; the clock.

    Args:
        scenario: A TOML file, or its tables as a dict.
        trace: A log in place of the scenario's: paths, a workload or a DataFrame.
        settings: Dotted keys of the scenario to change.
        slots: How many waiting jobs the agent sees.
        backfill: Whether it may also choose a job that doesn't fit. That job gets the reservation, and the
            whole queue is backfilled around it. Always choosing slot 0 is then EASY.
        reward: With `wait_mean_s` or `bounded_slowdown_mean`, an episode's rewards add up to minus that
            metric. `queue_hours` is minus the hours that all jobs have spent in the queue in the step.
        window: The length of an episode, which each `reset` draws from the scenario's measured window.
            Without it, an episode is the whole log.
        warm_up: The jobs of so long before the window are replayed too, under EASY until the window
            begins. It is a week unless you say.
        render_mode: Always None, since nothing is drawn.

    Examples:
        >>> env = SchedulingEnv({"workload": {"days": 3}}, window="6h", backfill=True, reward="wait_mean_s")
        >>> observation, info = env.reset(seed=0)
        >>> total, terminated = 0.0, False
        >>> while not terminated:
        ...     observation, reward, terminated, truncated, info = env.step(0)
        ...     total += reward
        >>> abs(total + env.result().metrics["wait_mean_s"]) < 1e-6
        True
        >>> env.close()
    """

    def __init__(
        self,
        scenario: Source = None,
        *,
        trace: Trace = None,
        settings: Settings | None = None,
        slots: int = 32,
        backfill: bool = False,
        reward: Reward = "queue_hours",
        window: float | str | None = None,
        warm_up: float | str | None = None,
        render_mode: None = None,
    ) -> None:
        self.slots = validated("slots", PositiveInt, slots)
        self.backfill = validated("backfill", StrictBool, backfill)
        self.reward = validated("reward", Reward, reward)
        self.window_s = None if window is None else validated("window", Seconds, window)
        self.warm_up_s = WEEK if warm_up is None else validated("warm_up", Seconds, warm_up)
        if self.window_s is not None and self.window_s < 1:
            raise InputError(f"window: must be at least 1 s, not {window!r}")
        if window is None and warm_up is not None:
            raise InputError("warm_up: needs a window; without one, the agent schedules the whole log")
        super().__init__(load_scenario(scenario, settings).with_settings({"scheduler.policy": Agent}), trace)
        self._windows = None
        if self.window_s is not None:
            self._windows = Windows(self._scenario, self._trace, self.window_s, self.warm_up_s)
        self.action_space = gymnasium.spaces.Discrete(self.slots + 1)
        self.observation_space = gymnasium.spaces.Box(0, 1, (feature_count(self.slots) + CLOCK_FEATURES,))
        self._mask = np.zeros(self.slots + 1, np.int8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode, and go on to its first decision. The option `start` fixes its window's start."""
        start = self._start_option(options)
        episode_seed = self._episode_seed(seed)
        if self._windows:
            self._begin(self._windows.prepare(episode_seed, self.np_random, start))
        else:
            self._begin(self._whole_log(episode_seed))
        cluster = self._simulation.cluster
        self._slots = Slots(cluster, self.slots, self.backfill)
        self._mask = self._slots.mask
        self._cost = new_cost(self._replay, self.reward)
        self._rewarded = 0.0  # the cost as of the last step
        self._agent = cast(Agent, self._simulation.policies.scheduler)
        self._agent.on_pass = self._pause_for_choice
        if self._windows:
            self._easy = Easy()
            self._easy.setup(cluster)
            self._agent.on_pass = self._warm_up
        self._go_on()
        return self._observe(), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Start a job, reserve or wait, and go on to the next decision, which may be at the same time."""
        self._check(action)
        choice = int(action)
        if not self._mask[choice]:
            choice = self.slots  # wait
        if not self._mask[choice]:
            choice = int(self._mask.argmax())  # no job runs, so one must be chosen
        started = choice < self.slots and self._slots.start(choice)
        if self.backfill and choice < self.slots and not started:
            self._backfill_around(choice)
        self._cost.note_queue()
        if not (started and self._slots.fill()):
            self._go_on()

        terminated = self._simulation.done
        cost = self._cost.final() if terminated else self._cost.so_far()
        reward = self._rewarded - cost
        self._rewarded = cost
        return self._observe(), reward, terminated, False, self._info()

    def action_masks(self) -> np.ndarray:
        """Which actions have their own effect now, as booleans."""
        return self._mask.astype(bool)

    def result(self) -> Result:
        """Run to the end, starting whatever fits, and return the same result as any run gives."""
        self._need_episode()
        self._agent.on_pass = _start_what_fits
        _start_what_fits(self._simulation.cluster)
        self._go_on()
        return self._replay.result()

    def _start_option(self, options: Any) -> object:
        if not options:
            return None
        if not isinstance(options, Mapping) or set(options) != {"start"}:
            raise InputError(f'options: the only one is "start", not {options!r:.60}')
        if not self._windows:
            raise InputError('start: needs a window; make the environment with one, such as window="7d"')
        return options["start"]

    def _warm_up(self, cluster: Cluster) -> None:
        if cluster.now < self._simulation.window[0]:
            self._easy.schedule(cluster)
        else:
            self._agent.on_pass = self._pause_for_choice
            self._pause_for_choice(cluster)

    def _pause_for_choice(self, cluster: Cluster) -> None:
        self._cost.note_queue()
        if self._slots.fill():
            self._simulation.pause()

    def _backfill_around(self, slot: int) -> None:
        cluster = self._simulation.cluster
        self._slots.reserve(slot)
        for job in cluster.backfill_candidates():
            cluster.try_backfill(job)

    def _go_on(self) -> None:
        self._simulation.run()
        if self._simulation.done:
            self._slots.fill()  # which empties them
            self._mask[self.slots] = 1

    def _info(self) -> dict[str, Any]:
        return {"time": self._simulation.state.now, "action_mask": self._mask.copy()}

    def _observe(self) -> np.ndarray:
        self._slots.observe()
        clock = clock_features(self._simulation.cluster)
        return np.concatenate((self._slots.features, clock), dtype=np.float32)


def _start_what_fits(cluster: Cluster) -> None:
    for job in cluster.queue:
        cluster.try_start(job)
