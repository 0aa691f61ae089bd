"""`batchcast sweep`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli.app import app, console, note, printable, progress_bar

if TYPE_CHECKING:
    import pandas as pd

    from batchcast.experiments.sweeps.result import SweepResult

_MAX_ROWS = 30
_COLUMNS = {
    "wait_mean_s": "mean wait",
    "wait_p95_s": "p95 wait",
    "boot_wait_mean_s": "boot wait",
    "core_utilisation": "cores used",
    "lost_work_share": "work lost",
    "jobs_rejected": "rejected",
    "jobs_failed": "failed",
}


@app.command()
def sweep(
    scenario: Annotated[Path, typer.Argument(help="A TOML scenario with variants, a grid or repeats.")],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a key, as in sweep.repeats=5.")
    ] = None,
    trace: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A log, in place of the scenario's.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME-sweep.")] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes; by default, one a core.")
    ] = None,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
) -> None:
    """Run a scenario's variants and compare them with its baseline. Run it again to resume or widen it."""
    out = out or Path("results", f"{scenario.stem}-sweep")
    with progress_bar("Sweeping") as progress:
        from batchcast.experiments.scenario import parse_settings
        from batchcast.experiments.sweeps import runner

        keys = {"workload.trace": trace, "workload.days": None, "workload.jobs": None} if trace else {}
        keys |= parse_settings(settings or [])
        result = runner.sweep(scenario, out=out, settings=keys, workers=workers, dask=dask, progress=progress)
    _show_context(result)
    _show_table(result)
    if result.advice:
        for line in ("", *result.advice.sentences, "", *result.advice.slurm_conf):
            typer.echo(printable(line))
    typer.echo(f"\nTable   {printable(out / 'runs.parquet')}")
    if (page := out / "report.html").exists():
        typer.echo(f"Report  {printable(page)}")
    for variant, repeat, error in result.failures.itertuples(index=False):
        note(f"error: {variant}, repeat {repeat}: {error}")
    if len(result.failures):
        raise typer.Exit(1)


def _show_context(result: "SweepResult") -> None:
    """What the baseline and the best variant assume, the notes, and what the table is about."""
    folders = (result.results[name] for name in (result.baseline, result.best) if name in result.results)
    summaries = [json.loads((folder / "summary.json").read_text("utf-8")) for folder in folders]
    for line in dict.fromkeys(line for summary in summaries for line in summary["assumptions"]):
        note(f"assumed: {line}")
    for line in result.notes:
        note(f"note: {line}")
    if summaries:
        workload, repeats = summaries[0]["workload"], result.runs["repeat"].nunique()
        label = workload["name"] + " (synthetic)" * (
            workload["synthetic"] and workload["name"] != "synthetic"
        )
        means = f"; means of {repeats} repeats, with 95% intervals" * (repeats > 1)
        typer.echo(f"Workload: {printable(label)}, {workload['jobs']:,} jobs{means}\n")


def _show_table(result: "SweepResult") -> None:
    """Means over the repeats. Of a long sweep, the baseline, the best and an even sample of the rest."""
    from rich.table import Table

    from batchcast.experiments.bounds import format_metric

    means = result.means()
    if means.empty:
        return
    step = -(-len(means) // _MAX_ROWS)
    shown = means[means.index.isin([*means.index[::step], result.baseline, result.best])]
    changes = {"energy_kwh": "energy", "memory_waste_gib_h": "memory waste"}
    changes = {metric: title for metric, title in changes.items() if means[f"{metric}_diff"].abs().max() > 0}
    if "memory_waste_gib_h" in changes and not any(key.startswith("memory.") for key in result.keys):
        del changes["memory_waste_gib_h"]
    columns = {metric: title for metric, title in _COLUMNS.items() if means[metric].max() > 0}
    table = Table("variant", *changes.values(), *columns.values(), box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", True
    for name, row in shown.iterrows():
        cells = [format_metric(metric, row[metric]) for metric in columns]
        table.add_row(printable(name), *(_change(row, metric) for metric in changes), *cells)
    width = None if console().is_terminal else 200
    type(console())(width=width, markup=False, emoji=False, highlight=False).print(table)
    if len(shown) < len(means):
        typer.echo(f"({len(shown)} of {len(means):,} variants; runs.parquet has them all)")


def _change(row: "pd.Series", metric: str) -> str:
    """The difference from the baseline in percent, with half the width of its interval."""
    difference = row[f"{metric}_diff"]
    baseline = row[metric] - difference
    if not baseline > 0:
        return ""
    spread = row.get(f"{metric}_diff_high", difference) - difference
    return f"{difference / baseline:+.1%}" + (f" +-{100 * spread / baseline:.1f}" if spread > 0 else "")
