"""Reasons not to take a run's figures at face value, and which of its notes matter most.

All is worked out from the result, so that results of earlier releases get the same warnings.
"""

import math
from collections.abc import Mapping
from typing import Any

from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs._lengths import PAST_LIMITS
from batchcast.experiments.runs._watts import OTHER_SPEED, WITHOUT_GPUS
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.experiments.scenarios.inferred import NODES
from batchcast.workloads.records.unfinished import POSSIBLE_RUNAWAYS
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.units import DAY, HOUR, counted, format_duration, some

_MUCH_WORK = 0.25  # of the measured jobs' work, after the window
_MAIN_NOTES = 3
# Nodes that are inferred from less of a log, or that are emptier than this, come from an excerpt.
_SHORTEST_FOR_NODES = 5 * DAY
_LEAST_USE = 0.05
GIVE_THE_NODES = "the real nodes, given under [[cluster.nodes]] and not listed in inferred.keys"

# How the log was read, and how its jobs were changed: no figure can be judged without these.
_ALWAYS_SHOWN = (
    "Column",
    "The work is",
    "workload.route",
    "Inferred",
    POSSIBLE_RUNAWAYS,
    WITHOUT_GPUS,
    OTHER_SPEED,
)


def work_after_window(result: ResultTables) -> str:
    """A warning if the window misses much of the work of the jobs that were submitted in it, or else ""."""
    begin, end = result.summary["window"]
    jobs = result.jobs
    ran = (jobs["submit"].between(begin, end) & jobs["start"].notna()).to_numpy()
    starts, ends, cores = (jobs[name].to_numpy()[ran] for name in ("start", "end", "cores"))
    whole = cores @ (ends - starts)
    after = cores @ overlap(starts, ends, (end, math.inf))
    if after <= _MUCH_WORK * whole:
        return ""
    share = "Over 99%" if 0.99 < after / whole < 1 else f"{after / whole:.0%}"
    return (
        f"{share} of the work falls after the measured window of {format_duration(end - begin)}, so energy, "
        "cost and utilisation leave it out. "
        f'To measure it all, set measure.to = "{math.ceil(ends.max() / HOUR)}h".'
    )


def unused_groups(result: ResultTables) -> str:
    """A warning about groups of nodes on which no job ran, or else ""."""
    names = result.summary.get("unused_groups")
    if not names:
        return ""
    groups = "group" if len(names) == 1 else "groups"
    return (
        f"No job ran on the node {groups} {some(names, 5)}, whose idle energy counts all the same. "
        "Check the partitions, features and sizes there."
    )


def past_limits(result: ResultTables) -> str:
    """A warning about jobs that were slowed past their users' time limits, or else ""."""
    return next((note for note in result.summary["notes"] if PAST_LIMITS in note), "")


def nodes_are_inferred(summary: Mapping[str, Any]) -> bool:
    """Whether a result's nodes are only the log's suggestion. Results before format 3 don't say."""
    return NODES in summary["scenario"].get("inferred", {}).get("keys", ())


def excerpt(result: ResultTables) -> str:
    """A warning if the nodes are inferred from too little of a log, or else ""."""
    begin, end = result.summary["window"]
    use = result.metrics["core_utilisation"] or 0
    if not nodes_are_inferred(result.summary) or (end - begin >= _SHORTEST_FOR_NODES and use >= _LEAST_USE):
        return ""
    return (
        f"The log has {counted(result.metrics['jobs'], 'job')} over {format_duration(end - begin)}, which "
        f"use {use:.0%} of the cores that it suggests. That is too little to tell what the cluster is like."
    )


def warnings(result: ResultTables) -> list[str]:
    """The warnings about a run's own figures."""
    return [text for text in (work_after_window(result), unused_groups(result), past_limits(result)) if text]


def other_notes(result: ResultTables) -> list[str]:
    """The result's notes, without its warnings and its verdict on fidelity, which are shown apart."""
    shown_apart = (fidelity.VERDICT_OPENING, *filter(None, [past_limits(result)]))  # no other is a note
    return [note for note in result.summary["notes"] if not note.startswith(shown_apart)]


def main_notes(result: ResultTables, everything: bool = False) -> tuple[list[str], int]:
    """The few notes and assumptions that a terminal shows, each with its label, and how many are left.

    Notes are about what happened in the run, such as rejected jobs, so they go before assumptions.
    """
    notes = [f"note: {note}" for note in other_notes(result)]
    assumptions = result.summary["assumptions"]
    needed = [f"assumed: {line}" for line in assumptions if line.startswith(_ALWAYS_SHOWN)]
    others = [f"assumed: {line}" for line in assumptions if not line.startswith(_ALWAYS_SHOWN)]
    already_shown = len(warnings(result)) + len(needed)
    if result.replay is not None:
        already_shown += 1  # the verdict on how near the replay is to the log
    room = max(_MAIN_NOTES - already_shown, min(len(notes), _MAIN_NOTES))
    ranked = notes + others
    shown = ranked if everything else ranked[:room]
    return shown + needed, len(ranked) - len(shown)
