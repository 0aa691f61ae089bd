"""What advice and a purchase plan both begin with: read the log, calibrate to it, and start the workers."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments.advising import folder
from batchcast.experiments.advising._findings import SCENARIO
from batchcast.experiments.advising._site import calibrated_site
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Trials
from batchcast.experiments.comparing.bounds import read_table
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.files.output import folder_name
from batchcast.experiments.runs.runner import Progress, Trace, given_workload
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.named import users_plugins
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import Journal
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.table.workload import Workload

_JOBS_FOR_WORKERS = 1_000_000  # in all the runs; with fewer, starting a worker takes longer than its share


@dataclass
class Counter:
    """Counts the calibration's replays and the later runs as one task. Their number is only a guess."""

    progress: Progress | None
    expected_runs: int
    calibrating: int = 0
    runs: int = 0
    reused: int = 0

    def on_calibration(self, done: int, total: int) -> None:
        self.calibrating = done
        self._show(done, total + self.expected_runs)

    def on_run(self, was_finished: bool) -> None:
        self.runs += 1
        self.reused += was_finished
        self._show(self.calibrating + self.runs, self.calibrating + max(self.expected_runs, self.runs + 3))

    def finish(self) -> None:
        self._show(self.calibrating + self.runs, self.calibrating + self.runs)

    def _show(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)


def read_inputs(given: Scenario, trace: Trace, announce: Callable[[str], None]) -> Inputs:
    """Check the scenario's keys, so that a typo stops it before any long work, and read its log and files."""
    read_table(given, "advice", AdviceTable)
    Choices(given, workers=1).build()
    announce("Reading the log")
    inputs = Inputs()
    inputs.add(given, _in_memory(given, trace))
    return inputs


def output_path(given: Scenario, inputs: Inputs, out: str | os.PathLike[str] | None, ending: str) -> Path:
    """`out`, or else a folder that is the same for each run on one scenario, so that a second run resumes."""
    if out is not None:
        return Path(out).resolve()
    log = inputs.log(given)
    name = given.file.stem if given.file else log.name if log else "synthetic"
    return Path("results", f"{folder_name(name) or 'log'}-{ending}").resolve()


@contextmanager
def open_study(
    given: Scenario, inputs: Inputs, journal: Journal, workers: int | None, dask: Any, counter: Counter
) -> Iterator[Study]:
    """The calibrated site and its baseline, with workers for as long as the block lasts."""
    journal.open()
    site = calibrated_site(given, inputs, journal.folder, workers, dask, counter.on_calibration)
    log = inputs.log(given)
    if workers is None and not dask and log and len(log.jobs) * counter.expected_runs < _JOBS_FOR_WORKERS:
        workers = 1
    # A run with a user's plug-in adds an audit hook to its process, so that must not be the caller's.
    with open_workers(inputs, workers, dask, in_process=not any(users_plugins(given))) as pool:
        runs = Runs(inputs, journal, pool)
        rules = read_table(given, "advice", AdviceTable)
        trials = Trials(site.scenario, SCENARIO, runs, rules, counter.on_run)
        recorded = Trials(site.as_recorded(), folder.RECORDED, runs, rules, counter.on_run)
        logged_cores = sum(shape.count * shape.cores for shape in log.machine) if log else 0
        study = Study(site, trials, recorded, trials.result, logged_cores)
        if not study.obstacle:
            rules.check_metrics(given, trials.baseline.halves)
        yield study
    counter.finish()


def _in_memory(scenario: Scenario, trace: Trace) -> Workload | None:
    """Jobs that were passed in, with a hash by which their runs are known again. None for a path."""
    if not isinstance(trace, Workload | pd.DataFrame):
        return None
    workload = given_workload(scenario, trace)
    digest = hashlib.sha256(pd.util.hash_pandas_object(workload.jobs).to_numpy().tobytes())
    digest.update(repr((workload.period, workload.machine)).encode())
    return replace(workload, inputs=workload.inputs | {"(jobs from Python)": digest.hexdigest()})
