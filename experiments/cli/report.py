"""`batchcast report` and `batchcast demo`."""

from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli.app import app, printable


@app.command()
def report(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="Results, the baseline first; a sweep; or a folder of results."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, report.html in the first folder.")
    ] = None,
) -> None:
    """Write one HTML page for a result or a sweep, or comparing several results."""
    from batchcast.experiments import reporting

    typer.echo(printable(reporting.report(folders, out)))
