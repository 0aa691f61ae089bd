"""`batchcast run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli.app import app, note, printable, progress_bar
from batchcast.experiments.cli.settings import parse_settings

if TYPE_CHECKING:
    from batchcast.experiments.runs.result import Result


@app.command()
def run(
    scenario: Annotated[Path | None, typer.Argument(help="A TOML scenario. Every key has a default.")] = None,
    trace: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help='A log: file, folder, glob or "archive:NAME".')
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a key, as in power.policy=timeout."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under results/.")
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", help="Also keep placements and node states.")] = False,
) -> None:
    """Replay a log, or the synthetic workload, and write a result folder."""
    with progress_bar("Replaying") as progress:
        from batchcast.experiments.output import place
        from batchcast.experiments.runs import runner

        keys = parse_settings(settings or [])
        result = runner.run(
            scenario, trace=trace or None, settings=keys, out=out, detail=detail, progress=progress
        )
        if out is None:
            with place(None, result.name) as out:
                result.save(out)
    show(result)
    typer.echo(f"{'Result':12} {printable(out)}")


def show(result: "Result") -> None:
    """Print a result's assumptions and notes on stderr, and its figures on stdout."""
    from batchcast.experiments.runs.summary import figures

    for line in result.summary["assumptions"]:
        note(f"assumed: {line}")
    for line in result.summary["notes"]:
        note(f"note: {line}")
    for label, text in figures(result):
        typer.echo(f"{label:12} {printable(text)}")
