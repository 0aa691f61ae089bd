"""Calibrate, ask the standard questions, and write the advice."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batchcast.experiments.advising import _page, folder
from batchcast.experiments.advising._findings import Answer, Finding, ranked
from batchcast.experiments.advising._opening import Counter, open_study, output_path, read_inputs
from batchcast.experiments.advising.questions import deferral, hardware, power_cap, requests, sleep, waiting
from batchcast.experiments.calibration.site import given_scenario
from batchcast.experiments.files.output import check_replaceable
from batchcast.experiments.runs.runner import Progress, Source, Trace
from batchcast.experiments.scenarios.scenario import Settings
from batchcast.experiments.sweeps.journal import Journal

_QUESTIONS = (waiting, sleep, requests, hardware, power_cap)
_EXPECTED_RUNS = 35


@dataclass(frozen=True)
class AdviceResult:
    """What `advise` found, and where it wrote it."""

    headline: str
    trust: str  # how far the figures can be relied on
    remedy: str  # the keys or the command that would make them surer, or ""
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
    given = given.without("sweep", "expect")
    inputs = read_inputs(given, trace, announce)
    journal = Journal(output_path(given, inputs, out, "advice"), folder.KIND)
    counter = Counter(progress, _EXPECTED_RUNS)

    announce("Calibrating")
    with open_study(given, inputs, journal, workers, dask, counter) as study:
        if not study.obstacle:
            announce("Replaying power caps")
            power_cap.start(study)
        answers = {}
        questions = (*_QUESTIONS, deferral) if deferral.is_asked(study) else _QUESTIONS
        for question in questions:
            announce(question.QUESTION)
            if study.obstacle and question is not requests:  # that one can do without replays
                answers[question.QUESTION] = Answer(missing=[study.obstacle.missing])
            else:
                answers[question.QUESTION] = question.answer(study)

    findings = ranked([finding for answer in answers.values() for finding in answer.findings])
    notes = study.trials.failures + study.recorded_trials.failures
    text = _page.page(study, answers, findings, notes)
    folder.publish(study, folder.advice_files(study, answers, findings) | {folder.REPORT: text})
    headline = _page.headline(study, findings)
    return AdviceResult(
        headline,
        _page.reliability(study),
        _page.remedy(study),
        findings,
        answers,
        notes,
        counter.runs,
        counter.reused,
        journal.folder,
    )
