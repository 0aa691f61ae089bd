"""The two scenarios, without and with the change, and their replays of the later log."""

import tempfile
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.noise import Sample
from batchcast.experiments.files.toml_text import toml_value
from batchcast.experiments.runs.result import Result
from batchcast.experiments.runs.runner import Progress
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.named import users_plugins
from batchcast.experiments.scenarios.resolved import resolved_tables
from batchcast.experiments.scenarios.scenario import COMMAND_TABLES, Scenario, Settings
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import Journal
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.work import Task
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.experiments.verifying._carrying import carried
from batchcast.experiments.verifying._logs import Logs, held_until
from batchcast.experiments.verifying.resemblance import SIDES, WITH, WITHOUT
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.workload import Workload

_NOT_THE_SITE = ("name", "seed", "workload", "measure", "inferred", "slurm", *COMMAND_TABLES)
_JOBS_FOR_WORKERS = 30_000  # with fewer, starting a worker takes longer than its replay
_MOST_LEFT_OVER = 0.01  # of the measured work: what a replay may still owe of jobs that had ended


@dataclass(frozen=True)
class Side:
    """One of the two replays."""

    scenario: Scenario
    result: Result
    sample: Sample


def scenarios(
    logs: Logs, change: Settings, settings: Settings, notes: list[str], warnings: list[str]
) -> dict[str, Scenario]:
    """The scenario for the later log, by side."""
    _check_keys(change)
    # An event goes by its number in the given scenario, which leaving others behind would alter.
    of_events = {key: value for key, value in change.items() if key.lower().startswith("events.")}
    others = {key: value for key, value in change.items() if key not in of_events}
    before = carried(logs.given, logs)
    after = carried(logs.given.with_settings(of_events), logs)
    notes += before.notes
    warnings += before.warnings
    pair = {
        WITHOUT: before.scenario.with_settings(settings),
        WITH: after.scenario.with_settings(settings).with_settings(others),
    }
    if resolved(pair[WITH], logs.later) == resolved(pair[WITHOUT], logs.later):
        raise logs.given.error(_why_no_change(pair[WITH], bool(of_events)))
    warnings += _limits_that_still_hold(logs.given, others)
    if pair[WITH].workload.route:
        warnings.append("If jobs were rerouted, the log has their new requests, and so have both replays.")
    joins = {f"workload.{key}": True for each in pair.values() for key in assembly.default_joins(each)}
    return {side: scenario.with_settings(joins) for side, scenario in pair.items()}


def _check_keys(change: Settings) -> None:
    if not change:
        raise InputError("say what was changed, as in --change power.policy=timeout")
    for key in change:
        if key.lower().partition(".")[0] in _NOT_THE_SITE and not key.lower().startswith("workload.route"):
            raise InputError(f"--change {key}: that is no part of the site; --set sets it for both replays")


def resolved(scenario: Scenario, log: Workload) -> dict[str, Any]:
    """A scenario's tables with every default, so that two spellings of one thing are equal."""
    choices = Choices(scenario, workers=1)
    choices.build()
    return resolved_tables(choices, [group.model_dump() for group in assembly.node_groups(scenario, log)])


def _why_no_change(scenario: Scenario, concerns_events: bool) -> str:
    choices = Choices(scenario, workers=1)
    choices.build()
    if choices.notes:
        return f"--change changes nothing: {choices.notes[0]}"
    if concerns_events:
        return "--change changes nothing in the later log; an event that happens once needs dates within it"
    return "--change changes nothing, since the scenario has these values already; give the one from before"


def _limits_that_still_hold(given: Scenario, change: Settings) -> list[str]:
    """Warn where a standing limit is changed, but a limit of the same key holds for good beside it."""
    changed = {key.rpartition(".")[2].lower() for key in change}
    return [
        f"events.limits.{number} keeps {key} at {toml_value(most)} in both replays. "
        f"If that is the limit that changed, use --change events.limits.{number}.{key}=VALUE."
        for number, event in enumerate(given.events.limits)
        if event.end is None
        for key, most in event.stated_limits().items()
        if key in changed
    ]


def replay_both(
    pair: dict[str, Scenario],
    log: Workload,
    since: float,
    notes: list[str],
    workers: int | None,
    progress: Progress,
) -> dict[str, Side]:
    """Replay the log both ways, measured from `since`. Its earlier jobs warm the replays up."""
    pair = {
        side: scenario.with_settings({"measure.from": since, "name": side}) for side, scenario in pair.items()
    }
    log = held_until(log, since)
    sides = _replayed(pair, log, workers, progress)
    had_ended = recorded_starts(log.jobs) + log.jobs["runtime"] <= since
    ended_ids = log.jobs["job_id"][had_ended]
    if all(_left_over(side.result, ended_ids) <= _MOST_LEFT_OVER for side in sides.values()):
        return sides
    notes.append(
        "One replay could not keep up with the jobs that had ended before the change, and would have begun "
        "with a backlog that the site never had. So both leave them out, and fair share doesn't count them."
    )
    return _replayed(pair, replace(log, jobs=log.jobs[~had_ended].reset_index(drop=True)), workers, progress)


def _left_over(result: Result, ids: pd.Series) -> float:
    """The work of these jobs that falls in the measured window, as a share of all the work there."""
    jobs = result.jobs
    work = jobs["cores"] * np.nan_to_num(overlap(jobs["start"], jobs["end"], result.summary["window"]))
    return float(work[jobs["job_id"].isin(ids)].sum() / max(work.sum(), 1))


def _replayed(
    pair: dict[str, Scenario], log: Workload, workers: int | None, progress: Progress
) -> dict[str, Side]:
    inputs = Inputs()
    for scenario in pair.values():
        inputs.add(scenario, log)
    tasks = {side: Task(f"{inputs.key(pair[side])}-{side}", pair[side], whole=True) for side in SIDES}
    if workers is None and len(log.jobs) < _JOBS_FOR_WORKERS:
        workers = 1
    # A run with a user's plug-in adds an audit hook to its process, so that must not be the caller's.
    in_process = not any(plugin for scenario in pair.values() for plugin in users_plugins(scenario))
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_workers(inputs, workers, at_most=len(tasks), in_process=in_process) as pool,
    ):
        runs = Runs(inputs, Journal(Path(scratch, "runs")), pool)
        done = count()
        progress(next(done), len(tasks))
        runs.complete(list(tasks.values()), lambda outcome: progress(next(done), len(tasks)))
        sides = {}
        for side, task in tasks.items():
            outcome = runs.outcome(task)
            if outcome.error:
                raise InputError(f"the replay {side} the change failed: {outcome.error}")
            sides[side] = Side(pair[side], Result.load(runs.journal.result_folder(task.key)), outcome.sample)
    return sides
