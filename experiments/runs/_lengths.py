"""Say how a scenario changed the length of jobs: by speeds, and by the time limits that it gave them."""

from typing import Any

import numpy as np

from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.sim.results.tables import Tables
from batchcast.sim.running.state import TIMED_OUT
from batchcast.sim.spec import recorded_speeds
from batchcast.workloads.table.over_limit import OVER_LIMIT
from batchcast.workloads.units import counted, format_duration

PAST_LIMITS = "took longer than in the log, and so ran past the user's time limit"


def length_notes(scenario: Scenario, tables: Tables, metrics: dict[str, Any]) -> list[str]:
    """A sentence for each way in which jobs took another time than the log's."""
    notes = (_recorded_speeds(scenario), _past_limits(tables), _at_limits(tables, metrics))
    return [note for note in notes if note]


def _recorded_speeds(scenario: Scenario) -> str | None:
    groups = scenario.cluster.groups()
    pairs = list(zip(groups, recorded_speeds(groups), strict=True))
    if not any(speed not in (None, 1) for _, speed in pairs):
        return None
    named = ", ".join(f"{group.name} at {speed:g}" for group, speed in pairs if speed is not None)
    return (
        f"The log's run times are taken to be from nodes of these speeds: {named}. "
        "To make such nodes faster than they were, give them a recorded_speed below their speed."
    )


def _past_limits(tables: Tables) -> str | None:
    """Of the jobs that kept within their limits in the log."""
    engine = tables.engine
    if engine.rules.enforce_limits:
        return None
    limits = tables.of_attempts("time_limit")
    past = (tables.ends > tables.starts + limits) & (tables.of_attempts("runtime") <= limits)
    if not past.any():
        return None
    return (
        f"{counted(len(np.unique(tables.rows[past])), 'job')} {PAST_LIMITS}. "
        "A real site would end them there, as scheduler.enforce_limits does."
    )


def _at_limits(tables: Tables, metrics: dict[str, Any]) -> str | None:
    hit = metrics["jobs_over_limit"]
    if not hit:
        return None
    split = metrics["jobs_split"]
    users = f" of {counted(metrics['users_over_limit'], 'user')}" if metrics["users_over_limit"] else ""
    note = (
        f"{counted(hit, 'job')}{users}, with {metrics['over_limit_core_h']:,.0f} core-hours in the log, "
        "reached the time limit that the scenario gave them."
    )
    if split:
        note += (
            f" {split:,} went on in further attempts, and took "
            f"{format_duration(metrics['split_turnaround_mean_s'])} from submission to end on average."
        )
    if hit > split:
        note += f" {hit - split:,} failed."
    timed_out = np.unique(tables.rows[tables.outcomes == TIMED_OUT])
    in_whole_log = tables.log[OVER_LIMIT].iloc[timed_out].count()
    if in_whole_log > hit:
        note += f" With the jobs submitted outside the measured window, {in_whole_log:,} reached it."
    return note
