"""`batchcast export`."""

from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli._app import app, printable


@app.command("export")
def _export_command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")],
    format: Annotated[
        str, typer.Option(metavar="csv|batsim|swf", help="Every table, Batsim's jobs.csv, or an SWF log.")
    ] = "csv",
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A folder, or a file for the jobs. By default, DIR.")
    ] = None,
) -> None:
    """Write a result for spreadsheets, evalys or other simulators."""
    from batchcast.experiments.runs.export import export

    for file in export(folder, format, out):
        typer.echo(printable(file))
