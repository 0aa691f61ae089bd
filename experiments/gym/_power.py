"""A Gymnasium environment in which the agent decides how many nodes stay on."""

import math
from typing import Any

import gymnasium
import numpy as np
from pydantic import FiniteFloat

from batchcast.experiments.gym._episodes import CLOCK_FEATURES, ReplayEnv, clock_features
from batchcast.experiments.runs.result import Result
from batchcast.experiments.runs.runner import Source, Trace
from batchcast.experiments.scenarios.scenario import Settings, load_scenario
from batchcast.policies.parameters import validated
from batchcast.sim import Cluster
from batchcast.sim.machine.records import BUSY, METERS, POWER_STATES
from batchcast.sim.results.tables import JOULES_PER_KWH
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import HOUR, Seconds


class Agent:
    """Stands in for the power policy. Every node stays on until the first action."""

    def setup(self, cluster: Cluster) -> None:
        """Let the actions switch off any node."""
        cluster.start_power_saving()


class PowerEnv(ReplayEnv):
    """Choose how many nodes of each group stay on. An episode is the scenario's measured window.

    Action: for each group, the nodes to keep on, busy ones included. Any other idle node shuts down at once.
    Observation, all from 0 to 1: for each group, the shares of its nodes in each power state and of its cores
    in use; the queued cores over themselves plus the cluster's; the sine and cosine of the day and the week.
    Reward: minus the kWh of nodes that run no job, and `wait_kwh` for each hour that a job waits for a boot.

    Args:
        scenario: A TOML file, or its tables as a dict.
        trace: A log in place of the scenario's: paths, a workload or a DataFrame.
        settings: Dotted keys of the scenario to change.
        step: The simulated time between actions.
        wait_kwh: The energy that is worth an hour of one job's wait for a boot.
        render_mode: Always None, since nothing is drawn.

    Examples:
        >>> env = PowerEnv({"workload": {"days": 1}}, step="1h")
        >>> observation, info = env.reset(seed=0)
        >>> all_nodes = env.action_space.nvec - 1
        >>> observation, reward, terminated, truncated, info = env.step(all_nodes)
        >>> info["boot_wait_s"]
        0.0
        >>> env.close()
    """

    def __init__(
        self,
        scenario: Source = None,
        *,
        trace: Trace = None,
        settings: Settings | None = None,
        step: float | str = "5min",
        wait_kwh: float = 10.0,
        render_mode: None = None,
    ) -> None:
        self.step_s = validated("step", Seconds, step)
        self.wait_kwh = validated("wait_kwh", FiniteFloat, wait_kwh)
        if not 1 <= self.step_s < math.inf:
            raise InputError(f"step: must be at least 1 s, not {step!r}")
        super().__init__(load_scenario(scenario, settings).with_settings({"power": {"policy": Agent}}), trace)
        self._counts = np.array([group.count for group in self._simulation.groups])
        self.action_space = gymnasium.spaces.MultiDiscrete(self._counts + 1)
        features = len(self._counts) * (len(POWER_STATES) + 1) + 1 + CLOCK_FEATURES
        self.observation_space = gymnasium.spaces.Box(0, 1, (features,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode, and go on to the beginning of the measured window."""
        self._begin(self._whole_log(self._episode_seed(seed)))
        self._mark = 0
        self._attempt = 0
        self._read_joules = np.zeros(len(METERS))  # in the rows of the timeline that are over
        self._joules = np.zeros(len(METERS))
        self._run_until(self._simulation.window[0])
        return self._observe(), {"time": self._simulation.cluster.now}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Keep so many nodes of each group on for one step."""
        self._check(action)
        cluster = self._simulation.cluster
        end = self._simulation.window[1]
        cluster.save_power(0, min_nodes=action)
        self._simulation.run(cluster.now)  # lets the new knobs act now
        info = self._run_until(min(cluster.now + self.step_s, end))
        reward = -(info["unused_kwh"] + self.wait_kwh * info["boot_wait_s"] / HOUR)
        return self._observe(), reward, False, cluster.now >= end, info

    def result(self) -> Result:
        """Run to the end with the last action, and return the same result as any run gives."""
        self._need_episode()
        self._simulation.run()
        return self._replay.result()

    def _run_until(self, time: float) -> dict[str, float]:
        """Go on, and return what that has cost."""
        self._simulation.run(time)
        machine = self._simulation.state.machine
        history = self._simulation.state.history
        width = len(METERS)
        readings = machine.readings["joules"][self._mark * width : machine.mark * width]
        self._read_joules += readings.reshape(-1, width).sum(axis=0)
        joules = self._read_joules + machine.meters["joules"]
        started = slice(self._attempt, history.count)
        kwh = (joules - self._joules) / JOULES_PER_KWH
        self._mark = machine.mark
        self._attempt = history.count
        self._joules = joules
        return {
            "time": machine.now,
            "energy_kwh": float(kwh.sum()),
            "unused_kwh": float(kwh.sum() - kwh[BUSY]),
            "boot_wait_s": float((history.starts[started] - history.allocated[started]).sum()),
        }

    def _observe(self) -> np.ndarray:
        cluster = self._simulation.cluster
        nodes = cluster.node_table()
        census = np.array([np.bincount(nodes["group"], nodes["power"] == name) for name in POWER_STATES])
        shares = census.T / self._counts[:, None]
        cores = self._counts * [group.cores for group in cluster.groups]
        down = shares[:, -1]
        in_use = 1 - down - np.bincount(nodes["group"], nodes["free_cores"]) / cores
        queued = cluster.waiting_jobs()["cores"].sum()
        backlog = queued / (queued + cluster.total_cores)
        parts = (np.column_stack([shares, in_use]).ravel(), [backlog], clock_features(cluster))
        return np.concatenate(parts, dtype=np.float32).clip(0, 1)
