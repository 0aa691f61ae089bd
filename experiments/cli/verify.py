"""`batchcast verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import app, note, printable, progress_bar, short_path
from batchcast.experiments.cli._options import Workers, set_option
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError

if TYPE_CHECKING:
    from batchcast.experiments.verifying.verification import Verification


# An option takes one value, so the further ones in `--change a=1 b=2` arrive as extra arguments.
@app.command(context_settings={"allow_extra_args": True})
def verify(
    context: typer.Context,
    scenario: Annotated[Path, typer.Argument(help="The site before the change: a scenario or snapshot.")],
    trace: Annotated[list[str], typer.Option(metavar="PATH", help="The later log or snapshot.")],
    change: Annotated[
        list[str], typer.Option(metavar="KEY=VALUE...", help="What was changed, as in power.policy=timeout.")
    ],
    since: Annotated[
        str | None, typer.Option(metavar="MOMENT", help="When: a date, or a duration into the later log.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under results/.")
    ] = None,
    settings: Annotated[list[str] | None, set_option("workload.timezone=UTC, for both replays")] = None,
    workers: Workers = None,
) -> None:
    """Say whether a change worked: replay a later log with and without it, beside what was recorded."""
    pairs = [*change, *context.args]
    for pair in pairs:
        if "=" not in pair:
            raise InputError(
                f"{pair}: write a change as KEY=VALUE, such as power.policy=timeout, "
                "and give each log a --trace of its own"
            )
    with progress_bar("Verifying") as progress:
        from batchcast.experiments.verifying import runner

        found = runner.verify(
            scenario,
            trace=trace,
            change=parse_settings(pairs),
            since=since,
            settings=parse_settings(settings or []),
            out=out,
            workers=workers,
            progress=progress,
        )
    _show(found)


def _show(found: "Verification") -> None:
    from batchcast.experiments.reporting.words.amounts import plain
    from batchcast.experiments.verifying import words
    from batchcast.experiments.verifying.verification import FIGURES, REPORT

    for line in found.warnings:
        note(f"warning: {line}")
    for line in found.notes:
        note(f"note: {line}")
    table = words.metric_table(found)
    rows = [table.head, *([cell.text for cell in row] for row in table.rows)]
    folder = short_path(found.folder)
    lines = [f"{words.headline(found)}.", "", *words.sentences(found), ""]
    lines += [
        f"{name:18}{without:>20}{with_it:>18}{recorded:>14}" for name, without, with_it, recorded in rows
    ]
    lines += ["", f"Report   {folder / REPORT}", f"Figures  {folder / FIGURES}"]
    for line in lines:
        typer.echo(printable(plain(line)))
