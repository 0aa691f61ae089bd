"""`batchcast collect`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli._app import app, note, progress_bar
from batchcast.workloads.errors import InputError


@app.command()
def collect(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the snapshot.")] = Path("snapshot"),
    since: Annotated[
        str, typer.Option(metavar="DATE", help="The first day, such as 2026-03-01, or how long ago it was.")
    ] = "90d",
    script: Annotated[
        bool, typer.Option("--script", help="Print a shell script that does the same, and run nothing.")
    ] = False,
    anonymise: Annotated[bool, typer.Option("--anonymise", help="Replace names by pseudonyms.")] = False,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="With --anonymise: copy this snapshot, and ask no Slurm."),
    ] = None,
) -> None:
    """Take a snapshot of this Slurm site: its jobs, nodes and rules. It only reads from Slurm."""
    from batchcast.experiments.slurm import collecting

    if script and (anonymise or source):
        raise InputError(
            "the script can't anonymise; run it, then `batchcast collect --anonymise --from DIR --out NEW`"
        )
    if source and not anonymise:
        raise InputError("--from makes an anonymised copy of a snapshot; add --anonymise")
    if script:
        typer.echo(collecting.collect_script(out, since), nl=False)
        return
    if source:
        snapshot = collecting.anonymise_snapshot(source, out)
    else:
        with progress_bar("Fetching jobs") as show:
            snapshot = collecting.collect(
                out, since, anonymise, show if sys.stderr.isatty() else _say_progress
            )
    for sentence in snapshot.left_out:
        note(sentence)
    note(f"The snapshot is in {out}. Next: batchcast init {shlex.quote(str(out))} > site.toml")


def _say_progress(day: int, days: int) -> None:
    """Where no bar can be drawn, as in a batch job's log, print a line for every tenth day."""
    if day % 10 == 0 or day == days:
        note(f"Fetching jobs: day {day} of {days}")
