"""The options that several commands have."""

from typing import Annotated, Any

import typer

Workers = Annotated[int | None, typer.Option(metavar="N", help="Local processes; by default, one a core.")]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
Trace = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="A log, in place of the scenario's: file, folder, glob, archive:NAME."),
]


def set_option(example: str) -> Any:
    """--set, with an example that suits the command."""
    return typer.Option("--set", metavar="KEY=VALUE", help=f"Set a key, as in {example}.")
