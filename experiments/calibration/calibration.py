"""Calibrate a scenario to its log, and say how good the fit is."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from batchcast.experiments.calibration._obedience import contradictions
from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration._search import Search
from batchcast.experiments.calibration._text import scenario_text
from batchcast.experiments.calibration.machine import _overfull_notes, node_tables
from batchcast.experiments.calibration.replays import _Distance, _Replays
from batchcast.experiments.calibration.rules import Rule, _paths, merged
from batchcast.experiments.calibration.site import _recorded_workload, given_scenario
from batchcast.experiments.files.output import check_file, output_file
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.experiments.runs.fidelity import moving_wait_error
from batchcast.experiments.runs.runner import Source, Trace
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.inferred import NODES, infers_nodes
from batchcast.experiments.scenarios.scenario import COMMAND_TABLES, Scenario, Settings, load_scenario
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import WEEK, counted, format_duration

_FEWEST_STARTS = 20
_REPLAYED_JOBS = 12_000_000  # in all replays together, at an effort of 1
_FEWEST_REPLAYS = 40
_MOST_REPLAYS = 260
_LAST_REPLAYS = 5  # keeps the progress bar short of its end once the budget is spent
_JOBS_FOR_WORKERS = 12_000  # with fewer, starting a worker takes longer than its replays
_NOT_REPLAYED = ("workload", "energy", "inferred", *COMMAND_TABLES)


@dataclass
class Calibration:
    """A scenario that is fitted to a log, and how well. The figures are NaN unless it is `fitted`.

    An error is a mean absolute error over the recorded mean, so 0.2 is 20%. "Before" is the given scenario.
    """

    scenario: Scenario
    text: str  # the scenario as TOML, with each rule's evidence
    notes: list[str]  # the figures in words, and cautions
    rules: list[Rule] = field(default_factory=list)
    fitted: bool = False  # false if the log has too few recorded starts
    error: float = math.nan  # of the 14-day moving mean wait, over the whole log
    error_before: float = math.nan
    held_out_error: float = math.nan  # of the held-out weeks' mean waits, without dated events and chains
    held_out_error_before: float = math.nan
    held_out_error_as_before: float = math.nan  # of the guess that they are as in the weeks before
    wait_mean_s: float = math.nan
    wait_mean_before_s: float = math.nan
    recorded_wait_mean_s: float = math.nan
    unexplained_share: float = math.nan  # of the waiting: the replay has it for another user or week


def calibrate(
    scenario: Source = None,
    *,
    trace: Trace = None,
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    dask: Any = None,
    effort: float = 1.0,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """Find the limits, priorities, dependencies and outages that a log's recorded schedule shows.

    Args:
        scenario: A TOML file, its tables as a dict, or a snapshot. What it states is kept.
        trace: A log with recorded starts, in place of the scenario's: paths, a workload or a DataFrame.
        settings: Dotted keys to state besides.
        out: A TOML file for the calibrated scenario.
        workers: The processes for the replays. Any number gives the same answer.
        dask: A Dask scheduler to run them on instead.
        effort: Scales the number of replays.
        progress: Called with the replays done, and the number expected.

    Returns:
        The scenario with its rules, and how well it fits. A log with too few starts gives back the
        scenario as it is, not `fitted`, and writes no file.

    Examples:
        >>> from batchcast.experiments import run
        >>> cluster = {"cluster": {"preset": "9000-core"}}
        >>> hidden = run(cluster, settings={"workload.days": 14, "scheduler.max_jobs_per_user": 12})
        >>> log = hidden.jobs[["submit", "start", "runtime", "time_limit", "cores", "user"]]
        >>> calibrate(cluster, trace=log, effort=0.2).scenario.scheduler.max_jobs_per_user
        12
    """
    if not 0 < effort < math.inf:
        raise InputError(f"effort must be a number above 0, not {effort}")
    if out is not None:
        check_file(Path(out))
    source, given = given_scenario(scenario, trace, settings)
    workload, what_ifs = _recorded_workload(source, trace)
    starts = int(workload.jobs["start"].notna().sum())
    if starts < _FEWEST_STARTS:
        recorded = f"{workload.name} records the starts of {counted(starts, 'job')}"
        reason = f"{recorded}, and calibrating takes at least {_FEWEST_STARTS}."
        return Calibration(source, scenario_text(given, [], [reason]), [reason])

    notes = [f"workload.{key} is kept, but was left out of the fit." for key in what_ifs]
    if given.get("scheduler", {}).get("policy") == "recorded":
        del given["scheduler"]["policy"]
        notes.append('scheduler.policy = "recorded" is dropped, since it copies the starts and has no rules.')
    try:
        schedule, given = _pinned(source, given, workload)
    except InputError as error:
        raise source.error(error) from None

    budget = round(effort * np.clip(_REPLAYED_JOBS / len(workload.jobs), _FEWEST_REPLAYS, _MOST_REPLAYS))
    if workers is None and dask is None and len(workload.jobs) < _JOBS_FOR_WORKERS:
        workers = 1

    def on_replay(done: int) -> None:
        if progress:
            progress(done, max(budget, done + _LAST_REPLAYS))

    with open_workers((workload, assembly.Selector()), workers, dask, in_process=True) as pool:
        replays = _Replays(schedule, pool, on_replay)
        replayed = {key: value for key, value in given.items() if key not in _NOT_REPLAYED}
        search = Search(replayed, schedule, replays, budget, infers_nodes(source))
        if replays.errors:
            raise source.error(replays.errors[0])
        notes += [f"The log breaks what is stated: {each}." for each in contradictions(schedule, replayed)]
        search.run(finds_chains=source.workload.chains is None)
        notes += _overfull_notes(search.schedule)
        rules = search.rules()
        calibration = Calibration(source, "", [], rules, fitted=True)
        _measure(calibration, search, schedule)
        if progress:
            progress(replays.spent, replays.spent)

    given = given | {"inferred": _inferred(source, given, calibration)}
    calibration.scenario = load_scenario(merged(given, rules))
    calibration.notes = _verdict(calibration, schedule) + notes
    about = (
        f"Calibrated to {workload.name}. Each rule comes with its evidence; correct what you know better. "
        "A share in brackets is of all recorded waiting. The distance from the log is 0 for a perfect "
        "replay, and 1 for one in which no job waits."
    )
    calibration.text = scenario_text(given, rules, [about, "", *calibration.notes])
    if out is not None:
        with output_file(Path(out)) as draft:
            draft.write_text(calibration.text, "utf-8")
    return calibration


def _pinned(scenario: Scenario, given: Tables, workload: Workload) -> tuple[Schedule, Tables]:
    """The schedule, and the tables with all that a run would otherwise work out from the recorded starts."""
    nodes = assembly.node_groups(scenario, workload, fitted=False)
    window = assembly.measured_window(scenario, workload)
    events = given.get("events", {})
    has_events = any(isinstance(entries, list) and entries for entries in events.values())
    if workload.origin is None and not has_events and "count_from" not in events:
        given = given | {"events": {"count_from": "first_submission"} | events}
    from_period = given.get("events", {}).get("count_from", "period") == "period"
    zero = 0.0
    if from_period and workload.origin is None:
        zero = workload.period[0]
    exclusive = {name for name, partition in scenario.partitions.items() if partition.exclusive}
    schedule = Schedule(workload, nodes, window, zero, exclusive)

    spell = exact_duration if workload.origin is None else schedule.moment
    measure = {"from": spell(math.ceil(window[0])), "to": spell(math.ceil(window[1]))}
    given = given | {"measure": measure | given.get("measure", {})}
    if not (scenario.cluster.nodes or scenario.cluster.preset):
        bare = assembly.node_groups(load_scenario(), workload, fitted=False)
        stated = given.get("cluster", {})
        groups = [
            {key: value for key, value in group.items() if key not in stated} for group in node_tables(bare)
        ]
        given = given | {"cluster": stated | {"nodes": groups}}
    return schedule, given


def _inferred(source: Scenario, given: Tables, calibration: Calibration) -> Tables:
    """The table that marks all that the calibrated scenario has from the log alone."""
    keys = [NODES] if infers_nodes(source) else []
    keys += source.inferred.keys
    found = merged({}, calibration.rules)
    for kind, events in found.pop("events", {}).items():
        # The given events of a kind come first in its list.
        first = len(given.get("events", {}).get(kind, ()))
        numbered = [f"events.{kind}.{first + number}" for number in range(len(events))]
        keys += numbered if first else [f"events.{kind}"]
    keys += map(".".join, _paths(found))
    table: Tables = {"keys": list(dict.fromkeys(keys))}
    errors = {
        "held_out_error": calibration.held_out_error,
        "held_out_error_uncalibrated": calibration.held_out_error_before,
        "held_out_error_as_before": calibration.held_out_error_as_before,
    }
    return table | {key: round(error, 4) for key, error in errors.items() if math.isfinite(error)}


def _measure(calibration: Calibration, search: Search, schedule: Schedule) -> None:
    selection = search.selection
    before = selection.waits_before
    after = selection.waits()
    # Dated events and chains are read off the held-out weeks' own starts, so they foretell nothing.
    in_hindsight = [finding for finding, rule in selection.chosen.items() if rule and rule.is_hindsight]
    undated = selection.waits(dict.fromkeys(in_hindsight))
    measured = schedule.measured

    def error(waits: np.ndarray) -> float:
        return moving_wait_error(
            schedule.submit[measured], schedule.wait[measured], waits[measured].astype(float)
        )

    calibration.error = error(after)
    calibration.error_before = error(before)
    calibration.held_out_error = selection.held_out.by_week(undated)
    calibration.held_out_error_before = selection.held_out.by_week(before)
    calibration.held_out_error_as_before = selection.held_out.as_before(schedule)
    calibration.wait_mean_s = float(np.nanmean(after[measured], dtype=float))
    calibration.wait_mean_before_s = float(np.nanmean(before[measured], dtype=float))
    calibration.recorded_wait_mean_s = float(schedule.wait[measured].mean())
    calibration.unexplained_share = _Distance(schedule, measured).unexplained(after)


def _verdict(calibration: Calibration, schedule: Schedule) -> list[str]:
    if not calibration.recorded_wait_mean_s:
        return ["No job waited in the log, so it shows no rules. Its starts may be its submissions."]
    dated = sum(rule.dated for rule in calibration.rules)
    undated = len(calibration.rules) - dated
    period = "weeks" if schedule.week_length == WEEK else "parts of the log"
    lines = [
        f"Found {counted(undated, 'rule')} and {counted(dated, 'dated event')}.",
        f"On {period} that they weren't fitted to, the rules give mean waits that are off by "
        f"{calibration.held_out_error:.0%}. Without them it is {calibration.held_out_error_before:.0%}, and "
        f'for "the same as the {period} before" it is {calibration.held_out_error_as_before:.0%}.',
        f"Over the whole log, to which they were fitted, the mean wait is "
        f"{format_duration(calibration.wait_mean_s)} against "
        f"{format_duration(calibration.recorded_wait_mean_s)} recorded; without them it is "
        f"{format_duration(calibration.wait_mean_before_s)}. Its 14-day moving mean is off by "
        f"{calibration.error:.0%}; without them by {calibration.error_before:.0%}.",
        f"{calibration.unexplained_share:.0%} of the waiting stays unexplained: the replay doesn't give it "
        f"to the same users in the same {period}. It widens the range of every what-if.",
    ]
    if calibration.held_out_error > calibration.held_out_error_before:
        lines.append(f"The rules foretell other {period} worse than none do, so check them against your own.")
    return lines
