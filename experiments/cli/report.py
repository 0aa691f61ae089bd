"""`batchcast report` and `batchcast demo`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import app, console, note, printable, progress_bar

if TYPE_CHECKING:
    from batchcast.experiments.runs.result import Result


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


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under results/.")
    ] = None,
) -> None:
    """Compare always-on nodes, a timeout and the predicted policies on a synthetic workload."""
    from batchcast.experiments.demonstration import demo as compare
    from batchcast.experiments.files.output import check_replaceable, place

    with place(out, "demo") as out:
        check_replaceable(out, "demo")
        note("Replaying a synthetic workload on 9,000 cores, with both predictors, each alone and neither.")
        note("The first run compiles the simulator, which takes about half a minute.")
        with progress_bar("Replaying") as progress:
            results = compare(out, progress)
    _show(results)
    typer.echo(f"\nReport: {printable(out / 'report.html')}")


def _show(results: dict[str, "Result"]) -> None:
    """The report's headline and table, with a column for each main variant so that it fits a terminal."""
    from rich.table import Column, Table

    from batchcast.experiments.reporting.sources import gather
    from batchcast.experiments.reporting.words.amounts import plain
    from batchcast.experiments.reporting.words.contributions import contributions
    from batchcast.experiments.reporting.words.headline import headline
    from batchcast.experiments.reporting.words.tables import variants_table

    comparison = gather(results)
    shown = comparison.leading
    figures = variants_table(replace(comparison, variants=shown))
    table = Table("", *(Column(each.name, justify="right") for each in shown), box=None, pad_edge=False)
    for title, *cells in list(zip(figures.head, *figures.rows, strict=True))[1:]:
        table.add_row(*map(plain, (title, *(cell.text for cell in cells))))
    typer.echo(f"\n{plain(headline(comparison))}.\n")
    console().print(table)
    if section := contributions(comparison):
        console().print(plain("\n" + "\n".join(section.sentences)))
    typer.echo("\nThe workload is synthetic, watts are assumed, and the price and CO2 rate are examples.")
