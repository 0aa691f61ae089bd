"""Run one scenario."""

import hashlib
import math
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.output import check_replaceable
from batchcast.experiments.runs import trust
from batchcast.experiments.runs.assumptions import assumptions, rejections, watts_are_assumed
from batchcast.experiments.runs.costs import costs, read_rates
from batchcast.experiments.runs.memory_advice import memory_advice
from batchcast.experiments.runs.result import FORMAT, Result
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.sim import tables
from batchcast.sim.metrics import measure, plain
from batchcast.sim.simulation import Simulation
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.readers import Paths
from batchcast.workloads.records import from_frame
from batchcast.workloads.table import Workload

Progress = Callable[[int, int], None]  # jobs done, and in all


def run(
    scenario: str | os.PathLike[str] | Settings | Scenario | None = None,
    *,
    trace: Paths | Workload | pd.DataFrame | None = None,
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    detail: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Replay a workload, and save the result if `out` is given.

    `scenario` is a TOML file or its tables as a dict, and `settings` changes its dotted keys. `trace` takes
    the place of its log: paths, or jobs that are already read, to which its transforms still apply.
    `workers` limits the processes that predictors train on.
    """
    if out is not None:
        check_replaceable(Path(out), "run")
    replay = prepare(
        scenario, trace=trace, settings=settings, detail=detail, workers=workers, progress=progress
    )
    with replay.simulation as simulation:
        started = time.perf_counter()
        simulation.run()
        replay.timing["simulate_s"] = time.perf_counter() - started
        result = replay.result()
    if out is not None:
        result.save(out)
    return result


def prepare(
    source: str | os.PathLike[str] | Settings | Scenario | None = None,
    *,
    trace: Paths | Workload | pd.DataFrame | None = None,
    settings: Settings | None = None,
    detail: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> "Replay":
    """Everything up to the first instant, for a caller that steps the simulation itself."""
    started = time.perf_counter()
    scenario = load_scenario(source, settings)
    if trace is not None and not isinstance(trace, Workload | pd.DataFrame):
        paths = trace if isinstance(trace, str | os.PathLike) else list(trace)
        scenario = scenario.with_settings(
            {"workload.trace": paths, "workload.days": None, "workload.jobs": None}
        )
    choices = Choices(scenario, workers)
    policies = choices.build()
    given = from_frame(trace) if isinstance(trace, pd.DataFrame) else trace
    workload = given if isinstance(given, Workload) else assembly.read_workload(scenario)
    workload = assembly.transform(scenario, workload)
    read = time.perf_counter()
    try:
        window = assembly.measured_window(scenario, workload)
        groups, rules = assembly.node_groups(scenario, workload), assembly.site_rules(scenario, workload)
        simulation = Simulation(
            workload,
            groups,
            policies,
            rules,
            window=window,
            seed=scenario.seed,
            detail=detail,
            progress=progress,
        )
    except InputError as error:
        raise scenario.error(error) from None
    rates = read_rates(scenario.energy, workload, window)
    return Replay(
        scenario,
        choices,
        simulation,
        rates,
        {"read_s": read - started, "prepare_s": time.perf_counter() - read},
    )


@dataclass
class Replay:
    """A scenario's simulation, with what it takes to describe its result."""

    scenario: Scenario
    choices: Choices
    simulation: Simulation
    rates: dict[str, Any]
    timing: dict[str, float]

    def result(self) -> Result:
        """The result of the finished simulation."""
        simulation, window = self.simulation, self.simulation.window
        jobs, attempts = tables.jobs_table(simulation), tables.attempts_table(simulation)
        timeline = tables.timeline_table(simulation)
        result = Result({}, jobs, attempts, timeline, tables.node_samples_table(simulation))
        if simulation.state.detail:
            result.placements = tables.placements_table(simulation)
            result.node_states = tables.node_states_table(simulation)

        metrics = measure(jobs, attempts, timeline, simulation.groups, window)
        metrics |= costs(self.rates, self.scenario.energy.pue, timeline)
        notes = self.choices.notes + rejections(jobs, simulation.groups)
        for report in simulation.reports():
            for name in sorted(report.metrics.keys() & metrics.keys() | report.series.keys() & set(timeline)):
                raise RunError(f"a policy reports {name!r}, which the result already has")
            metrics |= report.metrics
            notes += report.notes
            for name, (times, values) in report.series.items():
                timeline[name] = _by_row(timeline, np.asarray(times, float), np.asarray(values, float))
        result.memory_advice = memory_advice(jobs, attempts, window)
        result.replay = trust.compare(jobs, simulation.state.total_cores, window)
        if result.replay is not None:
            metrics |= trust.metrics(result.replay, jobs, window)
            notes.append(trust.verdict(result.replay, metrics))
        result.summary = self._summary({name: plain(value) for name, value in metrics.items()}, notes)
        return result

    def _summary(self, metrics: dict[str, Any], notes: list[str]) -> dict[str, Any]:
        scenario, simulation, workload = self.scenario, self.simulation, self.simulation.workload
        resolved = self._resolved()
        return {
            "format": FORMAT,
            "name": scenario.name or (scenario.file.stem if scenario.file else workload.name),
            "scenario": resolved,
            "inputs": workload.inputs | _other_inputs(resolved),
            "versions": {"python": platform.python_version()}
            | {
                name: version(name)
                for name in ("batchcast", "simpy", "numba", "numpy", "pandas", "scikit-learn")
            },
            "workload": {
                "name": workload.label,
                "synthetic": workload.synthetic,
                "origin": workload.origin,
                "timezone": workload.timezone,
                "jobs": len(workload.jobs),
                "dropped": workload.dropped,
            },
            "assumptions": assumptions(simulation, metrics),
            "watts_assumed": watts_are_assumed(simulation.groups),
            "notes": notes,
            "window": list(simulation.window),
            "metrics": metrics,
            "timing": self.timing,
        }

    def _resolved(self) -> dict[str, Any]:
        """The scenario with its nodes and every default spelled out. It loads as a scenario again."""
        keys = self.scenario.model_dump(exclude={"sweep", "advice", "expect", *self.choices.resolved})
        for name, chosen in self.choices.resolved.items():
            section = getattr(self.scenario, name)
            keys[name] = {key: getattr(section, key) for key in type(section).model_fields} | chosen
        keys["cluster"] = {"nodes": [group.model_dump() for group in self.simulation.groups]}
        return _as_json(keys)


def _as_json(value: Any) -> Any:
    """A value as JSON and TOML can hold it, without the keys that are None."""
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    exact = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if exact else str(value)


def _other_inputs(resolved: dict[str, Any]) -> dict[str, str]:
    """The SHA-256 of each plug-in file and time series that a scenario names."""
    files = [
        rate for key, rate in resolved["energy"].items() if key.endswith("_per_kwh") and isinstance(rate, str)
    ]
    for section in ("scheduler", "runtime", "power", "memory"):
        names = (resolved[section].get(key, "") for key in ("policy", "predictor"))
        files += [name.rpartition(":")[0] for name in names if ".py:" in name]
    return {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}


def _by_row(timeline: pd.DataFrame, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of a series in each row of the timeline. A row between two of its points takes the earlier."""
    starts, end = timeline["time"].to_numpy(), timeline["time"].iloc[-1] + timeline["duration"].iloc[-1]
    inside = (times >= starts[0]) & (times < end)
    rows = pd.Series(values[inside]).groupby(np.searchsorted(starts, times[inside], "right") - 1).mean()
    return rows.reindex(range(len(starts)), method="ffill").to_numpy()
