"""Run one scenario."""

import os
import time
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from batchcast.experiments.files.output import check_replaceable
from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs._costs import costs, meter_rates, pushed_notes
from batchcast.experiments.runs._lengths import length_notes
from batchcast.experiments.runs._pushed_work import moved_back
from batchcast.experiments.runs._rates import rate_notes, read_rates, show_rates
from batchcast.experiments.runs._rejections import rejections
from batchcast.experiments.runs.memory_advice import _memory_advice
from batchcast.experiments.runs.record import _record, resolved_scenario
from batchcast.experiments.runs.result import Result
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.events import site_rules
from batchcast.experiments.scenarios.named import users_plugins
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.sim import Report
from batchcast.sim.api.policy import Policies
from batchcast.sim.results.cause_tables import cause_columns, cause_table
from batchcast.sim.results.metrics import measure, plain
from batchcast.sim.results.tables import Tables
from batchcast.sim.running.state import FINISHED
from batchcast.sim.simulation import Simulation
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.readers import Paths
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.own_columns import with_own_columns
from batchcast.workloads.table.workload import Workload

Source: TypeAlias = str | os.PathLike[str] | Settings | Scenario | None
Trace: TypeAlias = Paths | Workload | pd.DataFrame | None
Progress = Callable[[int, int], None]  # jobs done, and in all


def run(
    scenario: Source = None,
    *,
    trace: Trace = None,
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    detail: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Replay a log, or the synthetic workload, on a simulated cluster.

    Args:
        scenario: A TOML file, or its tables as a dict. Every key has a default.
        trace: A log in place of the scenario's: paths, a workload or a DataFrame. The scenario's
            transforms still apply to it.
        settings: Dotted keys to change, such as `{"power.policy": "timeout"}`.
        out: A folder to save the result in.
        detail: Whether to keep each job's nodes and each node's power states too.
        workers: The most processes that predictors train on.
        progress: Called with the jobs done, and the jobs in all.

    Returns:
        The metrics and tables of the replay.

    Examples:
        >>> days = {"workload": {"days": 2}}
        >>> always_on = run(days)
        >>> timeout = run(days, settings={"power.policy": "timeout"})
        >>> timeout.metrics["energy_kwh"] < always_on.metrics["energy_kwh"]
        True
    """
    if out is not None:
        check_replaceable(Path(out), "run")
    replay = prepare(
        scenario, trace=trace, settings=settings, detail=detail, workers=workers, progress=progress
    )
    result = replay.run()
    if out is not None:
        result.save(out)
    return result


def prepare(
    source: Source = None,
    *,
    trace: Trace = None,
    settings: Settings | None = None,
    detail: bool = False,
    causes: bool = True,
    workers: int | None = None,
    progress: Progress | None = None,
    selector: assembly.Selector | None = None,
) -> "Replay":
    """Everything up to the first instant, for a caller that wants less than a whole result.

    Without `causes`, the waiting is not split by cause, which saves time in a search. So does one
    `selector` for all the replays of a log.
    """
    started = time.perf_counter()
    scenario = with_trace(load_scenario(source, settings), trace)
    choices = Choices(scenario, workers)
    policies = choices.build()
    workload = assembly.transform(scenario, given_workload(scenario, trace), selector)
    read = time.perf_counter()
    replay = _replay_of(choices, policies, workload, detail=detail, causes=causes, progress=progress)
    replay.timing = {"read_s": read - started, "prepare_s": time.perf_counter() - read}
    return replay


def _replay_of(
    choices: Choices,
    policies: Policies,
    workload: Workload,
    *,
    detail: bool = False,
    causes: bool = False,
    progress: Progress | None = None,
) -> "Replay":
    """The replay of a workload that is transformed already."""
    scenario = choices.scenario
    try:
        window = assembly.measured_window(scenario, workload)
        groups = assembly.node_groups(scenario, workload)
        rules = site_rules(scenario, workload, groups)
        simulation = Simulation(
            workload,
            groups,
            policies,
            rules,
            window=window,
            seed=scenario.seed,
            detail=detail,
            causes=causes,
            progress=progress,
        )
    except InputError as error:
        raise scenario.error(error) from None
    rates = read_rates(scenario.energy, workload, window)
    meter_rates(rates, simulation.state.machine)
    show_rates(rates, scenario.energy, simulation.cluster)
    return Replay(scenario, choices, workload, simulation, rates, {})


def with_trace(scenario: Scenario, trace: Trace) -> Scenario:
    """The scenario with these paths as its log. Jobs that are already read leave it as it is."""
    if trace is None or isinstance(trace, Workload | pd.DataFrame):
        return scenario
    paths = trace if isinstance(trace, str | os.PathLike) else list(trace)
    synthetic_keys = dict.fromkeys(("workload.days", "workload.jobs", "workload.profile"))
    return scenario.with_settings({"workload.trace": paths} | synthetic_keys)


def given_workload(scenario: Scenario, trace: Trace) -> Workload:
    """The jobs before any transform: those that are already read, or else the scenario's."""
    if isinstance(trace, Workload):
        return with_own_columns(trace, scenario.workload.other_columns)
    if isinstance(trace, pd.DataFrame):
        return from_frame(trace, other_columns=scenario.workload.other_columns)
    return assembly.read_workload(scenario)


@dataclass
class Replay:
    """A scenario's simulation, with what it takes to describe its result."""

    scenario: Scenario
    choices: Choices
    workload: Workload
    simulation: Simulation
    rates: dict[str, Any]
    timing: dict[str, float]
    _closed: bool = False  # no policy can look at the cluster any more

    def run(self) -> Result:
        """Simulate from start to end, and make the result."""
        self.simulate()
        return self.result()

    def simulate(self) -> None:
        """Simulate from start to end, and close the policies."""
        with self.simulation:
            started = time.perf_counter()
            self.simulation.run()
            self.timing["simulate_s"] = time.perf_counter() - started
            self.reports  # noqa: B018 (policies report before they are closed)
        self._closed = True

    @cached_property
    def reports(self) -> list[Report]:
        """What the policies add to the result."""
        return self.simulation.reports()

    @cached_property
    def tables(self) -> Tables:
        """The finished simulation's columns, from which its tables are made."""
        tables = Tables(self.simulation.engine, self.simulation.workload.jobs)
        if self._closed:
            self.simulation.engine.let_go()
        return tables

    @cached_property
    def _unheld(self) -> Tables | None:
        """If any job was held, the tables as they would be if none were."""
        if self.simulation.engine.holds is None:
            return None
        scenario = self.scenario.with_settings({"queue": {}}).model_copy(update={"deferral": None})
        if any(users_plugins(scenario)):  # they may hold jobs too, and none expects to be run twice
            return moved_back(self.tables)
        choices = Choices(scenario, self.choices.workers)
        replay = _replay_of(choices, choices.build(), self.workload)
        replay.simulate()
        return replay.tables

    def starts(self) -> np.ndarray:
        """When each job's last attempt started, by row of the job table. NaN for a rejected job."""
        return self.tables.of_last_attempts(self.tables.starts)

    def metrics(self, window: tuple[float, float] | None = None) -> dict[str, Any]:
        """The metrics without the comparison to the log, and without making any table.

        A `window` within the measured one must begin and end with rows of the timeline. The policies' own
        metrics are for the whole run, so they are then left out.
        """
        start, end = window or self.simulation.window
        metrics = measure(self.tables, (start, end))
        metrics |= costs(self.rates, self.scenario.energy.pue, self.tables, self._unheld, (start, end))
        if window is not None:
            return metrics
        for report in self.reports:
            _refuse_clash(report.metrics, metrics)
            metrics |= {name: plain(value) for name, value in report.metrics.items()}
        return metrics

    def result(self) -> Result:
        """The result of the finished simulation."""
        simulation = self.simulation
        window = simulation.window
        tables = self.tables
        metrics = self.metrics()
        # The other attempts are added last, so that they and the scratch arrays aren't in memory together.
        killed = tables.attempts(tables.outcomes != FINISHED)
        result = Result({}, tables.jobs(), killed, self._timeline(), tables.node_samples())
        if simulation.state.machine.detail:
            result.placements = tables.placements()
            result.node_states = tables.node_states()
        if simulation.causes:
            result.wait_causes = cause_table(simulation.causes, tables)
        node_cores = max(group.cores for group in simulation.groups)
        result.memory_advice = _memory_advice(result.jobs, result.attempts, window, node_cores)

        notes = self.choices.notes + rejections(result.jobs, simulation)
        notes += length_notes(self.scenario, tables, metrics)
        notes += [note for report in self.reports for note in report.notes] + pushed_notes(metrics)
        result.replay = fidelity.compare(result.jobs, simulation.cluster.total_cores, window)
        if result.replay is not None:
            metrics |= fidelity.metrics(result.replay, result.jobs, window)
            resolved = resolved_scenario(self.choices, simulation)
            held_out = fidelity.HeldOut.of(resolved)
            change = fidelity.what_if(resolved, metrics)
            notes.append(fidelity.verdict(result.replay, metrics, held_out=held_out, change=change))
        result.jobs = simulation.as_submitted(result.jobs)
        result.summary = _record(self.choices, simulation, metrics, notes, self.timing)
        result.summary["assumptions"] += rate_notes(self.rates)
        result.attempts = tables.attempts()
        return result

    def _timeline(self) -> pd.DataFrame:
        timeline = self.tables.timeline()
        if self.simulation.causes:
            causes = pd.DataFrame(cause_columns(self.simulation.causes, self.tables))
            timeline = pd.concat([timeline, causes], axis=1)
        for report in self.reports:
            _refuse_clash(report.series, timeline)
            for name, (times, values) in report.series.items():
                timeline[name] = _by_row(timeline, np.asarray(times, float), np.asarray(values, float))
        return timeline


def _refuse_clash(reported: Iterable[str], known: Container[str]) -> None:
    for name in reported:
        if name in known:
            raise RunError(f"a policy reports {name!r}, which the result already has")


def _by_row(timeline: pd.DataFrame, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of a series in each row of the timeline. A row between two of its points takes the earlier."""
    starts = timeline["time"].to_numpy()
    end = starts[-1] + timeline["duration"].iloc[-1]
    inside = (times >= starts[0]) & (times < end)
    rows = pd.Series(values[inside]).groupby(np.searchsorted(starts, times[inside], "right") - 1).mean()
    return rows.reindex(range(len(starts)), method="ffill").to_numpy()
