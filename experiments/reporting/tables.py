"""The tables of a report, as text, for the page and for the terminal."""

from dataclasses import dataclass
from typing import NamedTuple

from batchcast.experiments.reporting.amounts import CO2, UNKNOWN, amount, signed
from batchcast.experiments.reporting.comparison import Comparison, Variant

MAX_ROWS = 25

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


class Cell(NamedTuple):
    text: str
    detail: str = ""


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
    columns = [metric for metric in _COLUMNS if any(variant.metrics.get(metric) for variant in shown)]
    rows = [
        [_name(variant, comparison), *(_cell(variant, metric, comparison) for metric in columns)]
        for variant in shown
    ]
    notes = ["Percentages are changes from the baseline, in the first row."]
    if sweep and (repeats := sweep.runs["repeat"].nunique()) > 1:
        notes.append(f"Figures are means over {repeats} repeats; brackets hold paired 95% intervals.")
    if len(shown) < len(comparison.variants):
        notes.append(f"These are {len(shown)} of {len(comparison.variants):,} variants.")
        notes += ["runs.parquet has them all."] * bool(sweep)
    head = ["Variant", *(_COLUMNS[metric] for metric in columns)]
    return Table(head, rows, " ".join(notes), marked=shown.index(comparison.subject))


def _name(variant: Variant, comparison: Comparison) -> Cell:
    keys = [f"{key}={value}" for key, value in variant.settings.items()]
    keys[4:] = [f"and {len(keys) - 4} more"] * (len(keys) > 4)
    several = sum(each.plain_timeout for each in comparison.variants) > 1
    roles = ["best plain timeout"] * (variant is comparison.timeout and several)
    return Cell(variant.name, "\n".join([*roles, *keys]))


def _cell(variant: Variant, metric: str, comparison: Comparison) -> Cell:
    baseline = comparison.baseline
    text = amount(metric, variant.metrics.get(metric), comparison.currency)
    if variant is baseline or (change := variant.change(metric, baseline)) is None:
        return Cell(text)
    spread = ""
    if (interval := variant.interval(metric)) and metric in ("energy_kwh", "wait_mean_s", "wait_p95_s"):
        spread = "\n[{}, {}]".format(*(signed(end / baseline.metrics[metric]) for end in interval))
    if metric in _TOTALS:
        return Cell(signed(change), text + spread)
    return Cell(text, signed(change) + spread if metric.endswith("_s") else "")


def evidence_table(comparison: Comparison) -> Table | None:
    """How the advised variant, or else the baseline, did on each half of the log."""
    if not comparison.advice:
        return None
    rows: dict[str, list[Cell]] = {}
    for row in comparison.advice.evidence:
        if row["variant"] == comparison.subject.name:
            metric = row["metric"]
            limit = f"{'' if row['kept'] else 'breaks the limit of '}{row['limit']}" or "the goal"
            cells = rows.setdefault(
                metric, [Cell(_COLUMNS.get(metric, metric.replace("_", " ").capitalize()))]
            )
            cells += [Cell(amount(metric, row["baseline"])), Cell(amount(metric, row["value"]), limit)]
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
    return None
