"""The tables of a report, as text, for the page and for the terminal."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from batchcast.experiments.reporting.amounts import CO2, MAX_NAME, SAME, UNKNOWN, amount, shortened, signed
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.workloads.units import format_size

MAX_ROWS, MAX_KEYS, MAX_APPLICATIONS = 20, 4, 6

_COLUMNS = {
    "energy_kwh": "Energy",
    "cost": "Cost",
    "co2_kg": CO2,
    "wait_mean_s": "Mean wait",
    "wait_p95_s": "95% wait",
    "boot_wait_mean_s": "Boot wait",
    "work_core_h": "Work done",
    "memory_waste_gib_h": "Memory wasted",
    "oom_kills": "Memory kills",
    "jobs_failed": "Failed jobs",
    "jobs_rejected": "Rejected jobs",
}
_TOTALS = ("energy_kwh", "cost", "co2_kg", "work_core_h", "memory_waste_gib_h")  # shown as changes
_MEMORY_COLUMNS = {
    "jobs": "Jobs",
    "unused_gib_h": "Unused",
    "median_request_mib": "Usual request",
    "largest_peak_mib": "Largest peak",
    "suggested_request_mib": "Suggested",
}


class Cell(NamedTuple):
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


def variants_table(comparison: Comparison) -> Table:
    shown, sweep = comparison.some(MAX_ROWS), comparison.sweep
    columns = [metric for metric in _COLUMNS if _tells(metric, shown)]
    rows = [
        [_name(variant, comparison), *(_cell(variant, metric, comparison) for metric in columns)]
        for variant in shown
    ]
    notes = ["Percentages are changes from the baseline, in the first row."]
    if sweep and (repeats := sweep.runs["repeat"].nunique()) > 1:
        notes.append(
            f"Figures are means over {repeats} repeats, and ± gives the paired 95% interval in points."
        )
        notes.append("The plots of load, waits, memory and nodes show the first repeat.")
    if len(shown) < len(comparison.variants):
        notes.append(f"These are {len(shown)} of {len(comparison.variants):,} variants.")
        notes += ["runs.parquet has them all."] * bool(sweep)
    head = ["Variant", *(_COLUMNS[metric] for metric in columns)]
    return Table(head, rows, " ".join(notes), marked=shown.index(comparison.subject))


def _tells(metric: str, variants: list[Variant]) -> bool:
    """Whether a column is worth its room: it isn't all zeros, or a lesser total that nothing changed."""
    changes = [variant.change(metric, variants[0]) for variant in variants]
    unmoved = all(change is not None and abs(change) < SAME for change in changes)
    lesser = metric in ("work_core_h", "memory_waste_gib_h")
    return any(variant.metrics.get(metric) for variant in variants) and not (lesser and unmoved)


def _name(variant: Variant, comparison: Comparison) -> Cell:
    """A variant's name, over the settings that the name doesn't give."""
    words = variant.name.replace(",", "").split(" ")
    keys = [
        f"{key}={value}"
        for key, value in variant.settings.items()
        if f"{key.rpartition('.')[2]}={value}" not in words and (value != words[0] or len(words) == 1)
    ]
    if len(keys) > MAX_KEYS + 1:
        keys[MAX_KEYS:] = [f"and {len(keys) - MAX_KEYS} more"]
    role = [comparison.timeout_role] * (
        variant is comparison.timeout and comparison.timeout_role != "plain timeout"
    )
    return Cell(shortened(variant.name, MAX_NAME), "\n".join([*role, *keys]))


def _cell(variant: Variant, metric: str, comparison: Comparison) -> Cell:
    baseline = comparison.baseline
    text = amount(metric, variant.metrics.get(metric), comparison.currency)
    if variant is baseline or (change := variant.change(metric, baseline)) is None:
        return Cell(text)
    moved = signed(change)
    if (
        moved.endswith("%")
        and (interval := variant.interval(metric))
        and metric in ("energy_kwh", "wait_mean_s", "wait_p95_s")
    ):
        moved += f" ±{50 * (interval[1] - interval[0]) / baseline.metrics[metric]:,.1f}"
    if metric in _TOTALS:
        return Cell(moved, text)
    return Cell(text, moved * metric.endswith("_s"))


def evidence_table(comparison: Comparison) -> Table | None:
    """How the advised variant, or else the baseline, did on each half of the log."""
    if not comparison.advice:
        return None
    rows: dict[str, list[Cell]] = {}
    for row in comparison.advice.evidence:
        if row["variant"] == comparison.subject.name:
            metric = row["metric"]
            limit = (row["limit"] or "the goal") if row["kept"] else f"broken: {row['limit']}"
            cells = rows.setdefault(
                metric, [Cell(_COLUMNS.get(metric, metric.replace("_", " ").capitalize()))]
            )
            cells += [
                Cell(amount(metric, row["baseline"])),
                Cell(amount(metric, row["value"]), limit, not row["kept"]),
            ]
    head = [
        "",
        "Earlier half, baseline",
        "Earlier half, advised",
        "Later half, baseline",
        "Later half, advised",
    ]
    return Table(head, list(rows.values())) if comparison.subject is not comparison.baseline else None


def failures_table(comparison: Comparison) -> Table | None:
    if not comparison.sweep or (failures := comparison.sweep.failures).empty:
        return None
    rows = [[Cell(str(value)) for value in row] for row in failures.head(MAX_ROWS).itertuples(index=False)]
    note = f"These are {len(rows)} of {len(failures):,}; runs.parquet has them all." * (
        len(rows) < len(failures)
    )
    return Table(["Variant", "Repeat", "Error"], rows, note, labels=3)


def memory_table(comparison: Comparison) -> Table | None:
    """The applications that leave the most requested memory unused."""
    results = (variant.result for variant in (comparison.subject, *comparison.variants) if variant.result)
    advice = next((result.memory_advice for result in results if result.memory_advice is not None), None)
    if advice is None or (top := advice[advice["unused_gib_h"] > 0].head(MAX_APPLICATIONS)).empty:
        return None
    suggested = top["suggested_request_mib"]
    top = top.assign(suggested_request_mib=suggested.where(suggested < top["median_request_mib"]))
    columns = _MEMORY_COLUMNS | ({"oom_kills": "Memory kills"} if top["oom_kills"].any() else {})
    rows = [
        [
            Cell(_text("user", row["user"]), _text("application", row["application"], unknown="")),
            *(Cell(_text(column, row[column])) for column in columns),
        ]
        for row in top.to_dict("records")
    ]
    held = top["unused_gib_h"].sum() / advice["unused_gib_h"].sum()
    note = (
        f"These hold {held:.0%} of the requested memory that goes unused. A suggestion is shown where it "
        "is below the usual request. memory_advice.parquet has every user and application."
    )
    return Table(["User and application", *columns.values()], rows, note)


def _text(column: str, value: Any, unknown: str = UNKNOWN) -> str:
    if pd.isna(value):
        return unknown
    if isinstance(value, str):
        return shortened(value, MAX_NAME)
    return format_size(value) if column.endswith("_mib") else amount(column, value)
