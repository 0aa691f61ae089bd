"""`batchcast score memory` and `batchcast score runtime`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import console, note, printable, score
from batchcast.experiments.cli._options import set_option
from batchcast.experiments.scenarios.settings import parse_settings

if TYPE_CHECKING:
    import pandas as pd

Trace = Annotated[list[str], typer.Option(metavar="PATH", help="A log file, folder, glob or archive:NAME.")]
More = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]
Models = Annotated[list[str] | None, typer.Option("--model", metavar="NAME...", help="Predictors to score.")]
WarmUp = Annotated[float, typer.Option(help="The share of the jobs, from the first, that is not scored.")]
Keys = Annotated[list[str] | None, set_option("workload.memory=resident")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for the predictions and scores.")]

_ROWS = {
    "cr": ("large jobs recognised (CR)", ".3f"),
    "icr": ("small jobs mistaken (ICR)", ".3f"),
    "error_large": ("median error, large jobs", ".1%"),
    "waste_gib_h": ("waste (GiB-h)", ",.0f"),
    "vs_requested": ("waste / requested", ".2f"),
    "killed": ("kills / jobs", ".2%"),
    "lost_work": ("core-time lost", ".2%"),
    "accuracy": ("accuracy", ".1%"),
    "mae_s": ("mean error (s)", ",.0f"),
    "too_short": ("too short", ".1%"),
    "fit_s": ("last fit (s)", ".2f"),
    "latency_us": ("prediction (µs)", ",.1f"),
}


@score.command("runtime", help="Score run-time predictors: by default last-two and two-stage.")
@score.command("memory", help="Score memory predictors: by default past-peak, recent-max and two-stage.")
def score_jobs(
    context: typer.Context,
    trace: Trace,
    more: More = None,
    model: Models = None,
    warm_up: WarmUp = 0.3,
    keys: Keys = None,
    out: Out = None,
) -> None:
    from batchcast.experiments.checks.scoring.jobs import score_memory, score_runtime
    from batchcast.experiments.files.output import check_replaceable

    if out:
        check_replaceable(out, f"score {context.command.name}")
    models = [name for names in [*(model or ()), *(more or ())] for name in names.split(",")]
    scorer = score_memory if context.command.name == "memory" else score_runtime
    chosen = {"models": models} if models else {}
    result = scorer(trace, warm_up=warm_up, settings=parse_settings(keys or []), **chosen)
    console().print(printable(result.title))
    _print(result.scores, result.by_size)
    if out:
        result.write(out)
        note(f"Wrote {out}")


def _print(scores: "pd.DataFrame", by_size: "pd.DataFrame") -> None:
    """One table with a column for each model."""
    from rich.table import Column, Table

    def add(label: str, values: "pd.Series", style: str) -> None:
        table.add_row(label, *(format(value, style) if value == value else "-" for value in values))

    models = (Column(printable(name), justify="right", overflow="fold") for name in scores.index)
    table = Table(Column(no_wrap=True), *models, box=None, pad_edge=False)
    for name, values in scores.items():
        add(_ROWS[name][0], values, _ROWS[name][1])
    table.add_row()
    table.add_row("median error (jobs)")
    for size, errors in by_size.iterrows():
        add(f"{size} ({errors.iloc[0]:,.0f})", errors.iloc[1:], ",.0%")
    console().print(table)
