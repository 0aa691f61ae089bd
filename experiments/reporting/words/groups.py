"""Who gains and who loses, as tables and sentences. The judgement is that of `comparing.groups`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from batchcast.experiments.comparing.groups import COHORT, MOST_GROUPS, ROUTE, GroupChange
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.words.amounts import (
    MAX_NAME,
    NO_CLEAR_DIFFERENCE,
    UNKNOWN,
    count,
    quoted,
    shortened,
    signed_duration,
)
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.reporting.words.verdicts import group_name
from batchcast.workloads.units import format_duration

_MAX_OVERVIEW = 50  # variants with a row
_MAX_DETAILED = 12  # variants with a table
_MAX_ROWS = 8  # of each kind, besides as many clear losers and clear winners
_MAX_ROUTES = 3  # of one variant, in sentences
_KINDS = (ROUTE, COHORT, "qos", "partition", "size", "account", "user")


@dataclass
class GroupsSection:
    """A row for each variant, and then a table for each of some."""

    overview: Table | None
    tables: dict[Variant, Table]
    note: str


def changes_table(changes: Iterable[GroupChange], note: str = "") -> Table:
    """Each group's mean wait without and with a change."""
    rows = [
        [Cell(group_name(change)), _jobs(change), Cell(format_duration(change.before)), _wait_after(change)]
        for change in changes
    ]
    return Table(["Group", "Jobs", "Mean wait in the replay", "With the change"], rows, note)


def clearest(changes: Sequence[GroupChange], most: int) -> list[GroupChange]:
    """The clear losers and then the clear winners, up to so many of each. The worst rise comes first."""
    clear = sorted((change for change in changes if change.is_clear), key=lambda change: -change.rise)
    losers = [change for change in clear if change.rise > 0]
    winners = [change for change in clear if change.rise < 0]
    return losers[:most] + winners[-most:]


def moved_wait(change: GroupChange) -> str:
    """Such as "the 40 jobs that get QOS debug wait 2 h, against 1 h before"."""
    verbs = ("gets", "waits") if change.jobs == 1 else ("get", "wait")
    jobs = f"the {count(change.jobs, 'job')} that {verbs[0]} {shortened(change.group, MAX_NAME)}"
    text = (
        f"{jobs} {verbs[1]} {format_duration(change.after)}, against {format_duration(change.before)} before"
    )
    return text if change.is_clear else f"{text} ({NO_CLEAR_DIFFERENCE})"


def moved_sentences(comparison: Comparison, variants: Iterable[Variant]) -> Iterator[str]:
    """What these variants' routes do to their own jobs, which the mean over all jobs hides."""
    for variant in variants:
        for change in comparison.moved(variant)[:_MAX_ROUTES]:
            yield f"With {quoted(variant)}, {moved_wait(change)}."


def section(comparison: Comparison) -> GroupsSection | None:
    """That of a sweep's page, if it has a variant to compare."""
    shown = [variant for variant in comparison.some(_MAX_OVERVIEW + 1) if variant is not comparison.baseline]
    groups = {variant: changes for variant in shown if (changes := comparison.groups(variant))}
    if not groups:
        return None
    detailed = comparison.some(_MAX_DETAILED, list(groups))
    tables = {variant: changes_table(_worth_showing(groups[variant])) for variant in detailed}
    overview = _overview(groups, comparison.subject) if len(groups) > 1 else None
    return GroupsSection(overview, tables, " ".join(_notes(comparison, groups)))


def _notes(comparison: Comparison, groups: dict[Variant, list[GroupChange]]) -> Iterator[str]:
    assert comparison.sweep
    yield "These are the largest groups, and the users who are clearly affected."
    yield f"Only the {MOST_GROUPS} users with the most jobs, and as many by core-time, are looked at."
    yield "A range is the 95% interval of the change in the replay, and allows only for luck."
    yield "A change is clear if it is large enough to notice, and more than luck gives any of so many groups."
    if comparison.is_far:
        yield "The baseline is far from the log, so the real site's groups may fare otherwise."
    if any(map(comparison.moved, groups)):
        yield "A partition or QOS has the variant's jobs, beside those very jobs in the baseline."
        if comparison.sweep.runs["repeat"].nunique() > 1:
            yield "The groups that a route makes or changes are from the first repeat."
    yield "groups.parquet has more groups, for every variant."


def _worth_showing(changes: Sequence[GroupChange]) -> Iterator[GroupChange]:
    """By kind, the largest groups and those that clearly change. A user is shown only for the latter."""
    for kind in _KINDS:
        groups = [change for change in changes if change.by == kind]
        clear = clearest(groups, _MAX_ROWS)
        largest = sorted(groups, key=lambda change: -change.jobs)
        if kind == "user":
            yield from clear
        elif kind == "size":
            yield from sorted(groups, key=_fewest_cores)
        else:
            yield from (each for rank, each in enumerate(largest) if rank < _MAX_ROWS or each in clear)


def _fewest_cores(size: GroupChange) -> int:
    return int(re.split("[- ]", size.group)[0].replace(",", ""))


def _overview(groups: dict[Variant, list[GroupChange]], subject: Variant) -> Table:
    rows = []
    for variant, changes in groups.items():
        extremes = clearest(changes, 1)
        loser = next((change for change in extremes if change.rise > 0), None)
        winner = next((change for change in extremes if change.rise < 0), None)
        users = [change.rise for change in changes if change.by == "user" and change.is_clear]
        counts = [Cell(str(sum(rise > 0 for rise in users))), Cell(str(sum(rise < 0 for rise in users)))]
        rows.append([Cell(shortened(variant.name, MAX_NAME)), _extreme(loser), _extreme(winner), *counts])
    head = ["Variant", "Largest clear rise", "Largest clear fall", "Users who lose", "Users who gain"]
    return Table(head, rows, marked=list(groups).index(subject) if subject in groups else None)


def _extreme(change: GroupChange | None) -> Cell:
    if change is None:
        return Cell(UNKNOWN)
    return Cell(signed_duration(change.rise), group_name(change), change.rise > 0)


def _jobs(change: GroupChange) -> Cell:
    if change.jobs_after == change.jobs:
        return Cell(f"{change.jobs:,}")
    return Cell(f"{change.jobs:,}", f"{change.jobs_after:,} with the change")


def _wait_after(change: GroupChange) -> Cell:
    low, high = (signed_duration(round(end)) for end in change.interval)
    detail = signed_duration(change.after - change.before) if change.is_clear else NO_CLEAR_DIFFERENCE
    if low != high:
        detail += f" ({low} to {high})"
    if round(change.more_lost):
        detail += f", and {signed_duration(change.more_lost)} lost"
    return Cell(format_duration(change.after), detail, change.is_clear and change.rise > 0)
