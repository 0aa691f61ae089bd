"""One run of a sweep, as a worker does it."""

import json
import math
import tempfile
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.comparing import cohorts
from batchcast.experiments.comparing.capacity import over_capacity
from batchcast.experiments.comparing.groups import GroupWaits, group_waits
from batchcast.experiments.comparing.noise import Profile, Sample
from batchcast.experiments.comparing.unexplained import unexplained_share
from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs.record import resolved_scenario
from batchcast.experiments.runs.runner import Replay, Trace, given_workload, prepare
from batchcast.experiments.scenarios.assembly import Selector
from batchcast.experiments.scenarios.named import named_files, users_plugins
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.sweeps._routes import moved_jobs, regrouped_jobs
from batchcast.experiments.sweeps._versions import watching_plugins
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.sim.results.metrics import plain
from batchcast.sim.running.state import TIMED_OUT
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.transforms.filters import matching

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Task:
    """A run to make."""

    key: str  # the hash of its inputs and code
    scenario: Scenario
    whole: bool  # whether to send back the result folder too


@dataclass
class Outcome:
    """What a worker sends back: a run's figures, or why it failed."""

    key: str
    error: str | None = None
    metrics: Metrics = field(default_factory=dict)
    halves: dict[str, Metrics] = field(default_factory=dict)  # the "earlier" and the "later"
    resolved: dict[str, Any] = field(default_factory=dict)  # the scenario, with every default
    profile: Profile | None = None
    plugin_files: dict[str, str] = field(default_factory=dict)  # what they imported or read, with hashes
    seconds: float = 0.0
    files: dict[str, bytes] = field(default_factory=dict)  # the result folder, if the task is `whole`
    groups: GroupWaits = field(default_factory=dict)
    unexplained_share: float | None = None
    selections: dict[str, cohorts.Selection] = field(default_factory=dict)  # the jobs that it singles out
    over_capacity: list[str] = field(default_factory=list)  # the jobs whose queue grows without bound

    @property
    def sample(self) -> Sample:
        """A finished run, as far as comparing its waits needs it."""
        assert self.profile
        return Sample(
            self.metrics,
            self.profile,
            self.resolved,
            self.groups,
            self.halves,
            self.unexplained_share,
            over_capacity=self.over_capacity,
        )


def perform(inputs: Inputs, task: Task) -> Outcome:
    """Run a task. Whatever goes wrong becomes its error, so that the other runs go on."""
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            watch: AbstractContextManager[dict[str, str]] = nullcontext({})
            if any(users_plugins(task.scenario)):
                watch = watching_plugins()
            with watch as files:
                outcome = _replay(task, inputs, scratch)
            # Copies in the scratch folder are gone after the run, and the task's key covers them.
            outcome.plugin_files = {file: files[file] for file in files if not file.startswith(scratch)}
        except (InputError, RunError) as error:
            outcome = Outcome(task.key, error=str(error).replace(scratch, ""))
        except (Exception, SystemExit) as error:
            outcome = Outcome(task.key, error=f"{type(error).__name__}: {error}".replace(scratch, ""))
    outcome.seconds = time.perf_counter() - started
    return outcome


def _replay(task: Task, inputs: Inputs, scratch: str) -> Outcome:
    """Most runs of a large sweep need only their metrics, so they make no tables."""
    scenario = _with_copied_files(task.scenario, inputs, scratch)
    log = inputs.log(scenario)
    replay = prepare(scenario, trace=log, causes=task.whole, workers=1, selector=inputs.selector)
    replay.simulate()
    window = replay.simulation.window
    jobs = replay.tables.jobs()
    metrics = replay.metrics()
    against_log = fidelity.compare(jobs, replay.simulation.cluster.total_cores, window, by_group=False)
    if against_log is not None:
        metrics |= {name: plain(value) for name, value in fidelity.metrics(against_log, jobs, window).items()}
    resolved = _without_scratch(resolved_scenario(replay.choices, replay.simulation), scratch)
    outcome = Outcome(task.key, None, metrics, _halves(replay), resolved, Profile.of_jobs(jobs, window))
    outcome.groups = group_waits(jobs, window)
    outcome.unexplained_share = unexplained_share(jobs, window)
    outcome.over_capacity = over_capacity(jobs, window, replay.simulation.groups)
    if chosen := _singled_out(replay, log, inputs.selector, jobs, metrics):
        outcome.selections = cohorts.select(replay.simulation.as_submitted(jobs), window, chosen)
    if task.whole:
        result = replay.result()
        result.summary = _without_scratch(result.summary, scratch)
        folder = Path(scratch, ".result")
        result.write(folder)
        outcome.files = {file.name: file.read_bytes() for file in folder.iterdir()}
    return outcome


def _singled_out(
    replay: Replay, log: Trace, selector: Selector, jobs: pd.DataFrame, metrics: Metrics
) -> dict[str, np.ndarray]:
    """The sets of jobs that this run treats apart, by name. The judge sets each against the baseline."""
    chosen = {}
    if metrics["jobs_split"]:
        tables = replay.tables
        chosen[cohorts.SPLIT] = cohorts.split_jobs(jobs, tables.attempts(tables.outcomes == TIMED_OUT))
    if deferral := replay.scenario.deferral:
        deferrable = matching(replay.simulation.workload, deferral.match, "deferral.match")
        chosen |= {cohorts.DEFERRABLE: deferrable, cohorts.UNDEFERRED: ~deferrable}
    if routes := replay.scenario.workload.route:
        unrouted = selector.select(replay.scenario, given_workload(replay.scenario, log))
        chosen |= moved_jobs(replay, unrouted, jobs) | regrouped_jobs(routes, jobs)
    return chosen


def _without_scratch(keys: dict[str, Any], scratch: str) -> dict[str, Any]:
    """With the paths of copied files as the user gave them."""
    return json.loads(json.dumps(keys).replace(scratch, ""))


def _with_copied_files(scenario: Scenario, inputs: Inputs, scratch: str) -> Scenario:
    """Where this machine lacks a file, or has another version of it, use a copy of the sweep's."""
    settings = {}
    for key, path in named_files(scenario).items():
        try:
            if Path(path).read_bytes() == inputs.files[path]:
                continue
        except OSError:
            pass
        copy = Path(scratch, *Path(path).parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(inputs.files[path])
        section, name = key.split(".")
        settings[key] = getattr(getattr(scenario, section), name).replace(path, str(copy))
    return scenario.with_settings(settings)


def _halves(replay: Replay) -> dict[str, Metrics]:
    """The metrics of each half of the measured window, cut between two rows of the timeline."""
    times = replay.tables.meter_columns["time"]
    if len(times) < 2:
        return {}
    begin, end = replay.simulation.window
    cut = float(times[len(times) // 2])
    return {
        "earlier": replay.metrics((begin, math.nextafter(cut, 0))),
        "later": replay.metrics((cut, end)),
    }
