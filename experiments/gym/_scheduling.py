"""A Gymnasium environment in which the agent picks the next job to start."""

from typing import Any, cast

import gymnasium
import numpy as np
from pydantic import PositiveInt

from batchcast.experiments.gym._episodes import CLOCK_FEATURES, ReplayEnv, clock_features
from batchcast.experiments.runs.result import Result
from batchcast.experiments.runs.runner import Source, Trace
from batchcast.experiments.scenarios.scenario import Settings, load_scenario
from batchcast.policies.parameters import validated
from batchcast.sim import Cluster, Job
from batchcast.sim.api.queue_tables import waiting_records
from batchcast.workloads.units import DAY, GIB, HOUR, MINUTE

_JOB_FEATURES = 6
_HELD = ("limit", "scheduler")  # why a job waits if a limit or a pause holds it
_HORIZONS_S = np.array([0, 10 * MINUTE, HOUR, 6 * HOUR, DAY])  # for the shares of cores that will be free


class Agent:
    """Stands in for the scheduler, and adds up the waiting."""

    def __init__(self) -> None:
        self.on_pass: Any = None
        self.waited_s = 0.0
        self._waiting = 0
        self._since = 0.0

    def schedule(self, cluster: Cluster) -> None:
        """Let the environment decide."""
        self.count(cluster)
        self.on_pass(cluster)

    def count(self, cluster: Cluster) -> None:
        """Add the waiting so far. It is called whenever the queue has changed."""
        self.waited_s += self._waiting * (cluster.now - self._since)
        self._waiting = len(cluster.queue)
        self._since = cluster.now


class SchedulingEnv(ReplayEnv):
    """Choose which waiting job starts next. The agent is asked whenever a job in one of its `slots` fits.

    The slots hold the first waiting jobs, leaving out those that a limit or a pause holds.
    Action: a job's slot, or `slots` to wait for the next end or arrival.
    Mask: the jobs that fit now, and waiting unless no job runs. An action that it rules out counts as
    waiting, or on an empty cluster as the first job that fits, so every episode ends.
    Observation, all from 0 to 1: for each slot, whether its job fits, and its cores, estimate, wait so far,
    memory a core and GPUs; the cores that are expected to be free soon; the queue's length; the clock.
    Reward: minus the hours that jobs have spent in the queue since the last step.

    Args:
        scenario: A TOML file, or its tables as a dict.
        trace: A log in place of the scenario's: paths, a workload or a DataFrame.
        settings: Dotted keys of the scenario to change.
        slots: How many waiting jobs the agent sees.
        render_mode: Always None, since nothing is drawn.

    Examples:
        >>> env = SchedulingEnv({"workload": {"days": 1}}, slots=8)
        >>> observation, info = env.reset(seed=0)
        >>> first_that_fits = info["action_mask"].argmax()
        >>> observation, reward, terminated, truncated, info = env.step(first_that_fits)
        >>> env.result().metrics["jobs_finished"] > 0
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
        render_mode: None = None,
    ) -> None:
        self.slots = validated("slots", PositiveInt, slots)
        super().__init__(load_scenario(scenario, settings).with_settings({"scheduler.policy": Agent}), trace)
        self.action_space = gymnasium.spaces.Discrete(self.slots + 1)
        features = self.slots * _JOB_FEATURES + len(_HORIZONS_S) + 1 + CLOCK_FEATURES
        self.observation_space = gymnasium.spaces.Box(0, 1, (features,))
        self._mask = np.zeros(self.slots + 1, np.int8)
        self._offered: list[Job] = []  # by slot

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode, and go on to its first decision."""
        self._begin(seed)
        self._agent = cast(Agent, self._simulation.policies.scheduler)
        self._agent.on_pass = self._pause_if_any_fits
        self._rewarded_s = 0.0
        self._go_on()
        return self._observe(), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Start a job or wait, and go on to the next decision, which may be at the same time."""
        self._check(action)
        cluster = self._simulation.cluster
        choice = int(action)
        if not self._mask[choice]:
            choice = self.slots  # wait
        if not self._mask[choice]:
            choice = int(self._mask.argmax())  # no job runs, so the first that fits must start
        started = choice < self.slots and cluster.try_start(self._offered[choice])
        self._agent.count(cluster)
        if not (started and self._update_mask(cluster)):
            self._go_on()
        reward = (self._rewarded_s - self._agent.waited_s) / HOUR
        self._rewarded_s = self._agent.waited_s
        return self._observe(), reward, self._simulation.done, False, self._info()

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

    def _go_on(self) -> None:
        self._simulation.run()
        if self._simulation.done:
            self._offered = []
            self._mask[:] = 0
            self._mask[self.slots] = 1

    def _pause_if_any_fits(self, cluster: Cluster) -> None:
        if self._update_mask(cluster):
            self._simulation.pause()

    def _update_mask(self, cluster: Cluster) -> bool:
        """Work out the mask, and say whether any job fits."""
        self._offered = self._jobs_not_held(cluster)
        fits = [cluster.fits(job) for job in self._offered]
        self._mask[:] = 0
        self._mask[: len(fits)] = fits
        self._mask[self.slots] = self._simulation.state.running.count > 0
        return any(fits)

    def _jobs_not_held(self, cluster: Cluster) -> list[Job]:
        """The jobs for the slots. A limit holds all of a lane or none, so only its first job is asked."""
        if not self._simulation.engine.lanes.counters.labels:  # the site has no limits
            return list(cluster.queue[: self.slots])
        lanes = waiting_records(self._simulation.state)["lane"]
        _, firsts = np.unique(lanes, return_index=True)
        open_lanes = []
        for first in sorted(firsts.tolist()):
            if cluster.why_waiting(cluster.queue[first]) not in _HELD:
                open_lanes.append(lanes[first])
            if len(open_lanes) == self.slots:
                break
        positions = np.flatnonzero(np.isin(lanes, open_lanes))[: self.slots]
        return [cluster.queue[position] for position in positions.tolist()]

    def _info(self) -> dict[str, Any]:
        return {"time": self._simulation.cluster.now, "action_mask": self._mask.copy()}

    def _observe(self) -> np.ndarray:
        cluster = self._simulation.cluster
        jobs = np.zeros((self.slots, _JOB_FEATURES))
        for slot, job in enumerate(self._offered):
            jobs[slot] = (self._mask[slot], *_describe(job, cluster))
        running = cluster.running_jobs()
        left_s = running["start"] + running["estimate"] - cluster.now
        free = cluster.free_cores + (left_s <= _HORIZONS_S[:, None]) @ running["cores"]
        length = _squash(len(cluster.queue), self.slots)
        parts = (jobs.ravel(), free / cluster.total_cores, [length], clock_features(cluster))
        return np.concatenate(parts, dtype=np.float32).clip(0, 1)


def _start_what_fits(cluster: Cluster) -> None:
    for job in cluster.queue:
        cluster.try_start(job)


def _describe(job: Job, cluster: Cluster) -> tuple[float, ...]:
    return (
        job.cores / cluster.total_cores,
        _squash(job.estimate, HOUR),
        _squash(cluster.now - job.eligible, HOUR),
        _squash((job.memory_mib or 0) / job.cores, 4 * GIB),
        _squash(job.gpus or 0, 4),
    )


def _squash(value: float, middle: float) -> float:
    """A number from 0 up as one from 0 to 1, which is a half at `middle`."""
    return value / (value + middle)
