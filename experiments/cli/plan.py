"""`batchcast plan`."""

from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli._app import app, note, printable, progress_bar, short_path
from batchcast.experiments.cli._options import Dask, Trace, Workers, set_option
from batchcast.experiments.scenarios.settings import parse_settings


@app.command()
def plan(
    scenario: Annotated[Path, typer.Argument(help="A TOML scenario with a plan, or a snapshot.")],
    trace: Trace = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME-plan.")] = None,
    settings: Annotated[list[str] | None, set_option("plan.budget=400000")] = None,
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Say what to buy, from a budget, offers with prices, and the yearly growth of the load."""
    with progress_bar("Planning") as progress:
        from batchcast.experiments.advising.planning import runner
        from batchcast.experiments.reporting.words.amounts import plain

        result = runner.plan(
            scenario,
            trace=trace or None,
            settings=parse_settings(settings or []),
            out=out,
            workers=workers,
            dask=dask,
            progress=progress,
            announce=lambda step: note(f"... {step}"),
        )
    for line in result.notes:
        note(f"note: {plain(line)}")
    if result.reused_runs:
        note(f"note: {result.reused_runs} of {result.runs} runs were finished already.")
    folder = short_path(result.folder)
    paths = [f"Report  {folder / result.report.name}", f"Plan    {folder / runner.PLAN}"]
    for line in (f"{result.headline}.", "", *result.sentences, "", *paths):
        typer.echo(printable(plain(line)))
