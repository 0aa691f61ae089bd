"""The tables of a report, as text, for the page and for the terminal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from batchcast.experiments.comparing.noise import TURNAROUND, WAIT
from batchcast.experiments.comparing.rules import STARVED, UNDEFERRED_WAIT
from batchcast.experiments.comparing.work_done import LOGGED_WORK, WORK, work_metric
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.words.amounts import (
    MANIFOLD,
    MAX_NAME,
    NO_CLEAR_DIFFERENCE,
    SAME,
    UNKNOWN,
    amount,
    share,
    shortened,
    signed,
    title,
)
from batchcast.experiments.reporting.words.ranges import RANGE_NOTE, range_detail, wait_range
from batchcast.workloads.units import counted, format_size

_MAX_ROWS = 20
_MAX_COLUMNS = 8  # of figures, across a page
_MAX_KEYS = 4  # settings under a variant's name
MAX_USERS = 6

_COLUMNS = (
    *("energy_kwh", "facility_energy_kwh", "cost", "co2_kg", "peak_kw", "over_cap_share", "over_cap_kw"),
    *("wait_mean_s", "wait_p95_s", "bounded_slowdown_mean"),
    *("boot_wait_mean_s", "boots", "core_utilisation", WORK, "memory_waste_gib_h"),
    *("lost_work_share", "lost_time_mean_s", "oom_kills", "preemptions"),
    *("jobs_split", "jobs_failed", "jobs_rejected"),
)
_ENERGY = ("energy_kwh", "facility_energy_kwh", "cost", "co2_kg")
_MAIN = (*_ENERGY, "wait_mean_s", "wait_p95_s", "over_cap_share", "jobs_rejected")  # even if unmoved
_TOTALS = (*_ENERGY, WORK, LOGGED_WORK, "memory_waste_gib_h")  # shown as changes
_WAITS = (
    "wait_mean_s",
    "wait_p95_s",
    "boot_wait_mean_s",
    "bounded_slowdown_mean",
    TURNAROUND,
)  # with changes


class Cell(NamedTuple):
    """A figure or a name, with a smaller line under it."""

    text: str
    detail: str = ""
    alarming: bool = False


@dataclass
class Table:
    """Its first `labels` columns hold names, and the others numbers."""

    head: list[str]
    rows: list[list[Cell]]
    note: str = ""
    labels: int = 1
    marked: int | None = None  # the row that the answer is about

    def parts(self) -> Iterator["Table"]:
        """It in equal parts that fit across a page. Each repeats the names, and the last has the note."""
        if (numbers := len(self.head) - self.labels) <= _MAX_COLUMNS:
            yield self
            return
        step = math.ceil(numbers / math.ceil(numbers / _MAX_COLUMNS))
        for first in range(self.labels, len(self.head), step):
            rows = [
                [name if first == self.labels else Cell(name.text) for name in row[: self.labels]]
                + row[first : first + step]
                for row in self.rows
            ]
            head = self.head[: self.labels] + self.head[first : first + step]
            yield replace(
                self, head=head, rows=rows, note=self.note if first + step >= len(self.head) else ""
            )


def variants_table(comparison: Comparison) -> Table:
    """A row for each variant, and a column for each metric that tells them apart."""
    shown = comparison.some(_MAX_ROWS)
    sweep = comparison.sweep
    metrics = columns(comparison, shown)
    rows = [
        [_name(variant, comparison), *(cell(variant, metric, comparison) for metric in metrics)]
        for variant in shown
    ]
    notes = ["Percentages are changes from the baseline, in the first row, and ± gives their 95% interval."]
    if any(comparison.effect(WAIT, variant).ratio for variant in shown):
        notes.append(RANGE_NOTE)
    if sweep and (repeats := sweep.runs["repeat"].nunique()) > 1:
        notes.append(f"Figures are means over {repeats} repeats.")
        notes.append("The plots of load, waits, memory and nodes show the first repeat.")
    if len(shown) < len(comparison.variants):
        notes.append(f"These are {len(shown)} of {len(comparison.variants):,} variants.")
        if sweep:
            notes.append("runs.parquet has them all.")
    head = ["Variant", *map(title, metrics)]
    return Table(head, rows, " ".join(notes), marked=shown.index(comparison.subject))


def columns(comparison: Comparison, shown: list[Variant]) -> list[str]:
    """The metrics that are worth their room, and those that the advice goes by."""
    asked = comparison.advice.metrics if comparison.advice else []
    asked = [metric for metric in asked if metric not in (STARVED, UNDEFERRED_WAIT)]  # no run has these
    usual = [metric for metric in _COLUMNS if metric != "facility_energy_kwh" or comparison.has_pue]
    usual[usual.index(WORK)] = work_metric(variant.metrics for variant in shown)
    if comparison.goal == "lost_core_h":
        usual.insert(0, "checkpoint_core_h")
    if comparison.goal and comparison.goal not in (*_ENERGY, WAIT, "wait_p95_s"):
        usual.insert(0, comparison.goal)
    return [metric for metric in dict.fromkeys([*usual, *asked]) if metric in asked or _tells(metric, shown)]


def _tells(metric: str, variants: list[Variant]) -> bool:
    """Whether a column isn't all zeros, or a lesser one that nothing changed."""
    changes = [variant.change(metric, variants[0]) for variant in variants]
    unmoved = all(change is not None and abs(change) < SAME for change in changes)
    alike = len({amount(metric, variant.metrics.get(metric)) for variant in variants}) == 1
    moved = not unmoved and (metric in _TOTALS or not alike)
    return any(variant.metrics.get(metric) for variant in variants) and (moved or metric in _MAIN)


def _name(variant: Variant, comparison: Comparison) -> Cell:
    """A variant's name, over the settings that the name doesn't give."""
    words = variant.name.replace(",", "").split(" ")
    keys = [
        f"{key}={value}"
        for key, value in variant.settings.items()
        if f"{key.rpartition('.')[2]}={value}" not in words and (value != words[0] or len(words) == 1)
    ]
    if len(keys) > _MAX_KEYS + 1:
        keys[_MAX_KEYS:] = [f"and {len(keys) - _MAX_KEYS} more"]
    if variant is comparison.timeout and sum(each.plain_timeout for each in comparison.variants) > 1:
        keys.insert(0, comparison.timeout_role)
    return Cell(shortened(variant.name, MAX_NAME), "\n".join(keys))


def cell(variant: Variant, metric: str, comparison: Comparison) -> Cell:
    """A figure, and how it stands to the baseline's. A total leads with its change."""
    baseline = comparison.baseline
    text = amount(metric, variant.metrics.get(metric), comparison.currency)
    if variant is baseline or variant.mismatch:
        return Cell(text)
    effect = comparison.effect(metric, variant)
    if effect.ratio and (effect.rise or wait_range(effect)):
        return Cell(text, range_detail(effect, signed(-effect.cut)))
    if effect.is_noise and effect.rise:
        return Cell(text, NO_CLEAR_DIFFERENCE)
    change = variant.change(metric, baseline)
    # An interval may be lopsided, since no wait falls by over 100%. Its longer side then counts.
    spread = max((abs(end - effect.rise) for end in effect.interval or ()), default=0)
    if spread > effect.after >= 0 and (ends := effect.after_range):  # with ±, it would reach below zero
        low, high = (amount(metric, end, comparison.currency) for end in ends)
        return Cell(text, f"{low} to {high}")
    if change is None or metric not in _TOTALS + _WAITS:
        return Cell(text, f"±{amount(metric, spread)}" if spread else "")
    moved = signed(change)
    if spread:
        relative = spread / baseline.metrics[metric]
        moved += f" ±{100 * relative:,.1f}" if change < MANIFOLD else f" ±{relative:,.1f}"
    return Cell(moved, text) if metric in _TOTALS else Cell(text, moved)


def evidence_table(comparison: Comparison) -> Table | None:
    """How the picked variant did on each half of the log."""
    if not comparison.advice or comparison.subject is comparison.baseline:
        return None
    rows: dict[str, list[Cell]] = {}
    for row in comparison.advice.evidence:
        if row["variant"] == comparison.subject.name:
            metric = row["metric"]
            rows.setdefault(metric, [Cell(title(metric))]).extend(
                [
                    Cell(amount(metric, row["baseline"])),
                    Cell(amount(metric, row["value"]), row["limit"] or "the goal", not row["kept"]),
                ]
            )
    head = [f"{half} half, {which}" for half in ("Earlier", "Later") for which in ("baseline", "picked")]
    return Table(["", *head], list(rows.values()))


def failures_table(comparison: Comparison) -> Table | None:
    """The runs of a sweep that failed, with their errors."""
    if not comparison.sweep or (failures := comparison.sweep.failures).empty:
        return None
    rows = [[Cell(str(value)) for value in row] for row in failures.head(_MAX_ROWS).itertuples(index=False)]
    cut = len(rows) < len(failures)
    note = f"These are {len(rows)} of {len(failures):,}; runs.parquet has them all." if cut else ""
    return Table(["Variant", "Repeat", "Error"], rows, note, labels=3)


def memory_table(comparison: Comparison) -> Table | None:
    """The users who leave the most requested memory unused, each with the jobs that leave the most."""
    results = (variant.result for variant in (comparison.subject, *comparison.variants) if variant.result)
    advice = next((result.memory_advice for result in results if result.memory_advice is not None), None)
    if advice is None or not (unused := advice["unused_gib_h"].sum()):
        return None
    users = advice["user"].astype("str").fillna(UNKNOWN)
    totals = advice[["jobs", "unused_gib_h", "oom_kills"]].groupby(users).sum()
    totals = totals.nlargest(MAX_USERS, "unused_gib_h")
    totals = totals[totals["unused_gib_h"] > 0]
    has_kills = totals["oom_kills"].any()
    rows = [
        [
            Cell(shortened(str(user), MAX_NAME)),
            Cell(f"{total['jobs']:,}"),
            Cell(share(total["unused_gib_h"] / unused), amount("unused_gib_h", total["unused_gib_h"])),
            *_main_jobs(advice[users == user]),
            *([Cell(f"{total['oom_kills']:,}")] if has_kills else []),
        ]
        for user, total in totals.to_dict("index").items()
    ]
    head = ["User", "Jobs", "Share of all that is unused", "Usual request", "Largest peak", "Suggested"]
    note = (
        "The last columns are for the user's jobs that leave the most unused. memory_advice.parquet has all "
        "jobs, and `batchcast advise` writes messages for the users."
    )
    return Table(head + ([title("oom_kills")] if has_kills else []), rows, note)


def _main_jobs(rows: pd.DataFrame) -> list[Cell]:
    """The request, peak and suggestion of a user's main row. Results of format 1 have no widths."""
    row = rows.nlargest(1, "unused_gib_h").to_dict("records")[0]
    which = counted(row["jobs"], "job")
    if pd.notna(row["application"]):
        which += f" named {shortened(row['application'], MAX_NAME)}"
    if "cores" in row:
        which += f" on {counted(row['cores'], 'core')}"
    suggested = UNKNOWN
    if row["suggested_request_mib"] < row["median_request_mib"]:
        suggested = row.get("suggested_option") or format_size(row["suggested_request_mib"])
    request = format_size(row["median_request_mib"])
    return [Cell(request, which), Cell(format_size(row["largest_peak_mib"])), Cell(suggested)]
