"""`batchcast calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli._app import app, printable, progress_bar
from batchcast.experiments.cli._options import Dask, Workers, set_option
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError


@app.command()
def calibrate(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The TOML scenario to write.")],
    scenario: Annotated[
        Path | None, typer.Argument(help="A scenario or snapshot. What it states is kept.")
    ] = None,
    trace: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A log with recorded starts.")
    ] = None,
    settings: Annotated[list[str] | None, set_option("seed=1")] = None,
    effort: Annotated[float, typer.Option(metavar="X", help="Scales the number of replays.")] = 1.0,
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Find a site's limits, priorities and outages in its log, and write a scenario that has them."""
    if scenario is None and not trace:
        raise InputError("name a log with --trace, or a scenario that has one")
    with progress_bar("Calibrating") as progress:
        from batchcast.experiments import calibration

        result = calibration.calibrate(
            scenario,
            trace=trace or None,
            settings=parse_settings(settings or []),
            out=out,
            workers=workers,
            dask=dask,
            effort=effort,
            progress=progress,
        )
    if not result.fitted:
        raise InputError(result.notes[0])
    for rule in result.rules:
        if not rule.dated:
            typer.echo(f"- {printable(rule.evidence)}")
    for line in result.notes:
        typer.echo(printable(line))
    typer.echo(f"Scenario  {printable(out)}")
