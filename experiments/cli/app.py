"""The Typer application, and how its commands print."""

from functools import cache
from typing import TYPE_CHECKING

import typer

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


@cache
def console(stderr: bool = False) -> "Console":
    """Results go to stdout, progress and notes to stderr. Markup is off, so users' text stays text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    """Tell the user something on stderr, in one line."""
    typer.echo(printable(text), err=True)


def printable(text: object) -> str:
    """Text from a log with its control characters spelled out, so that it can't drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
