"""`batchcast init`."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli.app import app
from batchcast.experiments.cli.logs import Logs, Settings
from batchcast.experiments.cli.settings import parse_settings
from batchcast.workloads.privacy import restrict


@app.command()
def init(
    paths: Logs,
    slurm_conf: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take nodes, partitions and policies from a slurm.conf."),
    ] = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, and don't print it.")
    ] = None,
) -> None:
    """Print a commented scenario for a log, or for a snapshot from `collect`."""
    from batchcast.experiments.output import output_file
    from batchcast.experiments.scenarios.init import init

    text = init(paths, slurm_conf, parse_settings(settings or []))
    if out:
        with output_file(out) as draft:
            draft.write_text(text, "utf-8")
    else:
        _restrict_redirection()
        typer.echo(text, nl=False)


def _restrict_redirection() -> None:
    """With `> site.toml`, the shell made the file. It names users, so it must be as private as the log."""
    with suppress(OSError):  # there is no file behind the stream
        descriptor = sys.stdout.fileno()
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            restrict(descriptor)
