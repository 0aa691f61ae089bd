"""The Typer application, and how its commands print."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.files.text import printable as printable

if TYPE_CHECKING:
    from rich.console import Console

app = typer.Typer(
    help="Replay HPC job logs on a simulated cluster, and try power, memory and scheduling policies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
score = typer.Typer(help="Score predictors on a log, walk-forward.", no_args_is_help=True)
app.add_typer(score, name="score")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"batchcast {version('batchcast')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """The options before a command act through their callbacks."""


@cache
def console(stderr: bool = False) -> "Console":
    """Results go to stdout, progress and notes to stderr. Markup is off, so users' text stays text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    """Tell the user something on stderr, in one line."""
    typer.echo(printable(text), err=True)


def short_path(path: Path) -> Path:
    """A path from the working folder, if it lies within that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector from ever scanning what is imported in the block."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes the steps done and the steps in all. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
