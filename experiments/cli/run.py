"""`batchcast run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import app, lasting_imports, note, printable, progress_bar
from batchcast.experiments.cli._options import Trace, set_option
from batchcast.experiments.scenarios.settings import parse_settings

if TYPE_CHECKING:
    from batchcast.experiments.runs.result import Result


@app.command()
def run(
    scenario: Annotated[Path | None, typer.Argument(help="A TOML scenario. Every key has a default.")] = None,
    trace: Trace = None,
    settings: Annotated[list[str] | None, set_option("power.policy=timeout")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under results/.")
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", help="Also keep placements and node states.")] = False,
    notes: Annotated[bool, typer.Option("--notes", help="Print every note and assumption.")] = False,
) -> None:
    """Replay a log, or the synthetic workload, and write a result folder."""
    with progress_bar("Replaying") as progress:
        with lasting_imports():
            from batchcast.experiments.files.output import place
            from batchcast.experiments.runs import runner

        keys = parse_settings(settings or [])
        result = runner.run(
            scenario, trace=trace or None, settings=keys, out=out, detail=detail, progress=progress
        )
        if out is None:
            with place(None, result.name) as out:
                result.save(out)
    _show(result, scenario, notes)
    typer.echo(f"{'Result':12} {printable(out)}")


def _show(result: "Result", scenario: Path | None = None, all_notes: bool = False) -> None:
    """Print a result's warnings and main notes on stderr, and then its figures on stdout."""
    from batchcast.experiments.runs import doubts, fidelity
    from batchcast.experiments.runs.summary import figures
    from batchcast.workloads.units import counted

    for warning in doubts.warnings(result):
        note(f"warning: {warning}")
    held_out = fidelity.HeldOut.of(result.summary["scenario"])
    if result.replay is not None:
        change = fidelity.what_if(result.summary["scenario"], result.metrics)
        verdict = fidelity.verdict(result.replay, result.metrics, held_out=held_out, change=change)
        if fidelity.is_near(result.replay, result.metrics, held_out):
            note(f"note: {verdict}")
        elif held_out or change:  # it is calibrated already, or is meant to differ
            note(f"warning: {verdict}")
        else:
            trace = result.summary["scenario"]["workload"].get("trace")
            command = fidelity.calibrate_command(trace, scenario)
            note(f"warning: {verdict} To fit the scenario to the log, run: {command}")
    elif held_out:
        note(f"note: {held_out.sentence()}")
    lines, left = doubts.main_notes(result, all_notes)
    for line in lines:
        note(line)
    if left:
        note(f"({counted(left, 'more note')} in summary.json; --notes prints them all)")
    for label, text in figures(result):
        typer.echo(f"{label:12} {printable(text)}")
