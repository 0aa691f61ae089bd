"""Run one scenario."""

import os
import time
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.files.output import check_replaceable
from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs.costs import costs, meter_rates
from batchcast.experiments.runs.memory_advice import memory_advice
from batchcast.experiments.runs.rates import rate_notes, read_rates
from batchcast.experiments.runs.record import record
from batchcast.experiments.runs.rejections import rejections
from batchcast.experiments.runs.result import Result
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.events import site_rules
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.sim import Report
from batchcast.sim.results.cause_tables import cause_columns, cause_table
from batchcast.sim.results.metrics import measure, plain
from batchcast.sim.results.tables import Tables
from batchcast.sim.running.state import FINISHED
from batchcast.sim.simulation import Simulation
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.readers import Paths
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.workload import Workload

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
    result = replay.run()
    if out is not None:
        result.save(out)
    return result


def prepare(
    source: str | os.PathLike[str] | Settings | Scenario | None = None,
    *,
    trace: Paths | Workload | pd.DataFrame | None = None,
    settings: Settings | None = None,
    detail: bool = False,
    causes: bool = True,
    workers: int | None = None,
    progress: Progress | None = None,
) -> "Replay":
    """Everything up to the first instant, for a caller that wants less than a whole result.

    Without `causes`, the waiting is not split by cause, which saves time in a search.
    """
    started = time.perf_counter()
    scenario = load_scenario(source, settings)
    if trace is not None and not isinstance(trace, Workload | pd.DataFrame):
        paths = trace if isinstance(trace, str | os.PathLike) else list(trace)
        scenario = scenario.with_settings(
            {"workload.trace": paths, "workload.days": None, "workload.jobs": None, "workload.profile": None}
        )
    choices = Choices(scenario, workers)
    policies = choices.build()
    given = from_frame(trace) if isinstance(trace, pd.DataFrame) else trace
    workload = given if isinstance(given, Workload) else assembly.read_workload(scenario)
    workload = assembly.transform(scenario, workload)
    read = time.perf_counter()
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
        metrics |= costs(self.rates, self.scenario.energy.pue, self.simulation.state.machine, (start, end))
        for report in self.reports if window is None else ():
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
        result.memory_advice = memory_advice(result.jobs, result.attempts, window, node_cores)

        notes = self.choices.notes + rejections(result.jobs, simulation)
        notes += [note for report in self.reports for note in report.notes]
        result.replay = fidelity.compare(result.jobs, simulation.cluster.total_cores, window)
        if result.replay is not None:
            metrics |= fidelity.metrics(result.replay, result.jobs, window)
            notes.append(fidelity.verdict(result.replay, metrics))
        result.jobs = simulation.as_submitted(result.jobs)
        result.summary = record(self.choices, simulation, metrics, notes, self.timing)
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
    starts, end = timeline["time"].to_numpy(), timeline["time"].iloc[-1] + timeline["duration"].iloc[-1]
    inside = (times >= starts[0]) & (times < end)
    rows = pd.Series(values[inside]).groupby(np.searchsorted(starts, times[inside], "right") - 1).mean()
    return rows.reindex(range(len(starts)), method="ffill").to_numpy()
