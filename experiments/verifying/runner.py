"""Verify a change, from the later log to the folder with the answer."""

import json
import os
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from batchcast.experiments.calibration.site import given_scenario
from batchcast.experiments.files.output import check_replaceable, output_folder, place
from batchcast.experiments.runs.runner import Progress, Source, Trace
from batchcast.experiments.scenarios.resolved import as_json
from batchcast.experiments.scenarios.scenario import Settings
from batchcast.experiments.verifying import _figures, _logs, _replays, words
from batchcast.experiments.verifying._page import page
from batchcast.experiments.verifying.evidence import find_evidence
from batchcast.experiments.verifying.resemblance import SIDES, WITH, WITHOUT, resemblance
from batchcast.experiments.verifying.verification import FIGURES, REPORT, Verification
from batchcast.workloads.records.facts import UNFINISHED
from batchcast.workloads.units import counted

_KIND = "verify"


def verify(
    scenario: Source,
    *,
    trace: Trace,
    change: Settings,
    since: str | float | date | None = None,
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Replay a later log with and without a change, and say which of the two the site now resembles.

    Args:
        scenario: The site before the change: a TOML file, its tables as a dict, or a snapshot. What belongs
            to its own log, such as dated events, is left behind.
        trace: The later log, with recorded starts: paths, a snapshot, a workload or a DataFrame.
        change: The dotted keys that make the change, such as `{"power.policy": "timeout"}`.
        since: When it was made: a date, or a duration into the later log. Earlier jobs are not measured.
        settings: Dotted keys for both replays, such as how to read the later log.
        out: The folder for report.html and verify.json, by default a new one under results/.
        workers: The number of local processes.
        progress: Called with the replays that are done, and their number.

    Returns:
        The side that the site `resembles`, the `evidence`, the `wait_ratio`, and the `metrics`, each with
        its values `without`, `with` and `recorded`.

    Examples:
        >>> from batchcast.experiments import run
        >>> site = {"cluster": {"preset": "9000-core"}, "scheduler": {"max_jobs_per_user": 4}}
        >>> raised = {"scheduler.max_jobs_per_user": 16}
        >>> later = run(site, settings=raised | {"workload.days": 3})
        >>> log = later.jobs[["submit", "start", "runtime", "time_limit", "cores", "user"]]
        >>> verify(site, trace=log, change=raised, out="verified").resembles
        'with'
    """
    folder = None if out is None else Path(out)
    if folder:
        check_replaceable(folder, _KIND)
    given, _ = given_scenario(scenario, None, None)
    settings = settings or {}
    notes: list[str] = []
    warnings: list[str] = []
    logs = _logs.read_logs(given, trace, settings)
    begin = _logs.measured_from(logs, since, notes)
    pair = _replays.scenarios(logs, change, settings, notes, warnings)
    sides = _replays.replay_both(pair, logs.later, begin, notes, workers, progress or (lambda *_: None))
    if waiting := logs.later.dropped.get(UNFINISHED):
        notes.append(
            f"The log ends with {counted(waiting, 'job')} still waiting. They have no run time, so neither "
            "the replays nor the recorded waits have them."
        )

    jobs = _figures.compared_jobs(sides, warnings)
    waits = _figures.wait_table(jobs)
    follows_log = any(str(each.scheduler.policy).lower() == "recorded" for each in pair.values())
    found = Verification(
        change=as_json(dict(change)),
        metrics=_figures.metrics(sides, jobs),
        wait_ratio=None,
        waits=waits,
        resemblance=None if follows_log else resemblance(waits, given.inferred.held_out_error or 0),
        evidence=find_evidence(sides, logs, begin),
        warnings=warnings,
        notes=notes,
    )
    site_is = found.resembles if found.resembles in SIDES else found.shown
    found = replace(found, wait_ratio=_figures.ratio(sides, jobs, site_is))

    text = page(found, sides[WITH if site_is == WITH else WITHOUT].result)
    with place(folder, f"{logs.later.name}-verify") as folder, output_folder(folder, _KIND) as new:
        (new / REPORT).write_text(text, "utf-8")
        (new / FIGURES).write_text(json.dumps(_as_json(found), indent=2) + "\n", "utf-8")
    return replace(found, folder=folder)


def _as_json(found: Verification) -> dict[str, Any]:
    """The contents of verify.json."""
    verdict = {
        "resembles": found.resembles,
        "was_made": found.was_made,
        "headline": words.headline(found),
        "reasons": words.sentences(found),
        "distance": found.resemblance and found.resemblance.distances,
        "jobs_compared": len(found.waits),
        "change": found.change,
        "warnings": found.warnings,
        "notes": found.notes,
    }
    return {
        "verdict": verdict,
        "wait_ratio": found.wait_ratio and found.wait_ratio._asdict(),
        **found.metrics,
    }
