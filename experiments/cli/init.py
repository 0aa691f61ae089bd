"""`batchcast init`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli._app import app
from batchcast.experiments.cli.logs import Logs, Settings
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.hidden_paths import without_paths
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
    from batchcast.experiments.files.output import output_file
    from batchcast.experiments.slurm.init import init

    text = init(paths, slurm_conf, parse_settings(settings or []))
    if out:
        with output_file(out) as draft:
            draft.write_text(text, "utf-8")
        return
    if file := _redirection():  # it names users, and says where the log is
        restrict(file)
        text = without_paths(text, file.parent)
    typer.echo(text, nl=False)


def _redirection() -> Path | None:
    """The file that the shell made for `> site.toml`, where the system tells."""
    with suppress(OSError):  # there is no descriptor behind the stream
        file = Path(f"/proc/self/fd/{sys.stdout.fileno()}").resolve()
        if file.is_file():
            return file
    return None
