"""Calibrate, ask the standard questions, and write the advice."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments.advising import _page, folder
from batchcast.experiments.advising._findings import SCENARIO, Answer, Finding, ranked
from batchcast.experiments.advising._site import calibrated_site
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Trials
from batchcast.experiments.advising.questions import deferral, hardware, power_cap, requests, sleep, waiting
from batchcast.experiments.calibration.site import given_scenario
from batchcast.experiments.comparing.bounds import read_table
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.files.output import check_replaceable
from batchcast.experiments.runs.runner import Progress, Source, Trace, given_workload
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.named import users_plugins
from batchcast.experiments.scenarios.scenario import Scenario, Settings
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import Journal
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.table.workload import Workload

_QUESTIONS = (waiting, sleep, requests, hardware, power_cap)
_EXPECTED_RUNS = 35
_JOBS_FOR_WORKERS = 30_000  # with fewer, starting a worker takes longer than its share of the runs


@dataclass(frozen=True)
class AdviceResult:
    """What `advise` found, and where it wrote it."""

    headline: str
    trust: str  # how far the figures can be relied on
    findings: list[Finding]  # the best first
    answers: dict[str, Answer]  # by question
    notes: list[str]  # changes that could not be tried
    runs: int
    reused_runs: int  # those that were finished already
    folder: Path

    @property
    def report(self) -> Path:
        """The page."""
        return self.folder / folder.REPORT


def advise(
    scenario: Source = None,
    *,
    trace: Trace = None,
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    dask: Any = None,
    progress: Progress | None = None,
    announce: Callable[[str], None] = lambda step: None,
) -> AdviceResult:
    """Say what a site should change, from its log, and write that as report.html and advice.json.

    Args:
        scenario: A TOML file, its tables as a dictionary, or a snapshot from `collect`.
        trace: A log, in place of the scenario's: a path, a DataFrame or a Workload.
        settings: Dotted keys that change the scenario, such as `energy.price_per_kwh`.
        out: The folder, by default results/NAME-advice. A second call reuses the runs that it holds.
        workers: The number of local processes.
        dask: A Dask scheduler's address or a cluster, to use in their place.
        progress: Called with the replays that are done, and the number expected.
        announce: Called with the name of each step.

    Returns:
        The findings, the best first, and the answer to each question.

    Examples:
        >>> advice = advise({"workload": {"days": 2}}, out="advice", workers=1)  # for a log, pass trace=
        >>> any("power.idle_time" in finding.settings for finding in advice.findings)
        True
    """
    if out is not None:
        check_replaceable(Path(out), folder.KIND)
    given, _ = given_scenario(scenario, trace, settings)
    given = given.with_settings({"sweep": {}, "expect": {}})
    rules = read_table(given, "advice", AdviceTable)
    Choices(given, workers=1).build()  # so that a typo stops it before any long work
    announce("Reading the log")
    inputs = Inputs()
    inputs.add(given, _in_memory(given, trace))
    log = inputs.log(given)
    name = given.file.stem if given.file else log.name if log else "synthetic"
    journal = Journal(Path(out or folder._default_folder(name)).resolve(), folder.KIND)
    journal.open()
    counter = _Counter(progress or (lambda done, total: None))

    announce("Calibrating")
    site = calibrated_site(given, inputs, journal.folder, workers, dask, counter.on_calibration)
    if workers is None and not dask and log and len(log.jobs) < _JOBS_FOR_WORKERS:
        workers = 1
    # A run with a user's plug-in adds an audit hook to its process, so that must not be the caller's.
    with open_workers(inputs, workers, dask, in_process=not any(users_plugins(given))) as pool:
        runs = Runs(inputs, journal, pool)
        trials = Trials(site.scenario, SCENARIO, runs, rules, counter.on_run)
        recorded = Trials(site.as_recorded(), folder.RECORDED, runs, rules, counter.on_run)
        logged_cores = sum(shape.count * shape.cores for shape in log.machine) if log else 0
        study = Study(site, trials, recorded, trials.result, logged_cores)
        if not study.obstacle:
            rules.check_metrics(given, trials.baseline.halves)
        answers = {}
        questions = (*_QUESTIONS, deferral) if deferral.is_asked(study) else _QUESTIONS
        for question in questions:
            announce(question.QUESTION)
            if study.obstacle and question is not requests:  # that one can do without replays
                answers[question.QUESTION] = Answer(missing=[study.obstacle.missing])
            else:
                answers[question.QUESTION] = question.answer(study)
    counter.finish()

    findings = ranked([finding for answer in answers.values() for finding in answer.findings])
    notes = trials.failures + recorded.failures
    text = _page.page(study, answers, findings, notes)
    folder._publish(journal, study, answers, findings, text, log.inputs if log else {})
    headline = _page.headline(study, findings)
    return AdviceResult(
        headline,
        _page.reliability(study),
        findings,
        answers,
        notes,
        counter.runs,
        counter.reused,
        journal.folder,
    )


def _in_memory(scenario: Scenario, trace: Trace) -> Workload | None:
    """Jobs that were passed in, with a hash by which their runs are known again. None for a path."""
    if not isinstance(trace, Workload | pd.DataFrame):
        return None
    workload = given_workload(scenario, trace)
    digest = hashlib.sha256(pd.util.hash_pandas_object(workload.jobs).to_numpy().tobytes())
    digest.update(repr((workload.period, workload.machine)).encode())
    return replace(workload, inputs=workload.inputs | {"(jobs from Python)": digest.hexdigest()})


@dataclass
class _Counter:
    """Counts the calibration's replays and the questions' runs as one task. Their number is only a guess."""

    progress: Progress
    calibrating: int = 0
    runs: int = 0
    reused: int = 0

    def on_calibration(self, done: int, total: int) -> None:
        self.calibrating = done
        self.progress(done, total + _EXPECTED_RUNS)

    def on_run(self, was_finished: bool) -> None:
        self.runs += 1
        self.reused += was_finished
        self.progress(self.calibrating + self.runs, self.calibrating + max(_EXPECTED_RUNS, self.runs + 3))

    def finish(self) -> None:
        self.progress(self.calibrating + self.runs, self.calibrating + self.runs)
