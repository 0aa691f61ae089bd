"""`batchcast advise`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import app, note, printable, progress_bar, short_path
from batchcast.experiments.cli._options import Dask, Trace, Workers, set_option
from batchcast.experiments.scenarios.settings import parse_settings

if TYPE_CHECKING:
    from batchcast.experiments.advising.runner import AdviceResult


@app.command()
def advise(
    scenario: Annotated[Path | None, typer.Argument(help="A TOML scenario, or a snapshot.")] = None,
    trace: Trace = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME-advice.")] = None,
    settings: Annotated[list[str] | None, set_option("energy.price_per_kwh=0.2")] = None,
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Say what to change: calibrate to a log, ask the standard questions, and write one page of advice."""
    with progress_bar("Advising") as progress:
        from batchcast.experiments.advising import runner

        result = runner.advise(
            scenario,
            trace=trace or None,
            settings=parse_settings(settings or []),
            out=out,
            workers=workers,
            dask=dask,
            progress=progress,
            announce=lambda step: note(f"... {step}"),
        )
    _show(result)


def _show(result: "AdviceResult") -> None:
    from batchcast.experiments.advising.folder import ADVICE
    from batchcast.experiments.reporting.words.amounts import plain

    for line in result.notes:
        note(f"note: {line}")
    if result.reused_runs:
        note(f"note: {result.reused_runs} of {result.runs} runs were finished already.")
    lines = [f"{result.headline}.", ""]
    for rank, finding in enumerate(result.findings, 1):
        lines.append(f"{rank}. {finding.title}{'' if finding.clear else ' (unsure)'}")
        lines += [f"   {finding.gain}", f"   {finding.cost}", ""]
    folder = short_path(result.folder)
    lines += [
        f"{result.trust} {result.remedy}".rstrip(),
        "",
        f"Report  {folder / result.report.name}",
        f"Advice  {folder / ADVICE}",
    ]
    for line in lines:
        typer.echo(printable(plain(line)))
