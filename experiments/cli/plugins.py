"""`batchcast list`."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from batchcast.experiments.cli._app import app, printable

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {
    "scheduler": "Schedulers: [scheduler] policy",
    "queue_policy": "Queue policies: [queue] policy",
    "placement": "Placements: [scheduler] placement",
    "user_model": "Models of users: [submissions] policy",
    "power_policy": "Power policies: [power] policy",
    "memory_policy": "Memory policies: [memory] policy",
    "load_predictor": "Load predictors: [power] predictor",
    "memory_predictor": "Memory predictors: [memory] predictor",
    "runtime_predictor": "Run-time predictors: [runtime] predictor",
    "power_predictor": "Power predictors: [job_power] predictor",
    "scaling_model": "Scaling models: [scaling] model",
}
_SUMMARY_COLUMN, _TYPE_COLUMN = 19, 48


@app.command("list")
def _list_command(
    name: Annotated[str | None, typer.Argument(help="Only this one: a name or FILE.py:Class.")] = None,
) -> None:
    """List the policies and predictors, with their parameters and defaults."""
    from batchcast.experiments.scenarios.listing import list_plugins

    kinds = list_plugins(name).groupby("kind", sort=False)
    typer.echo("\n\n".join("\n".join([_HEADINGS[str(kind)], *_lines(rows)]) for kind, rows in kinds))


def _lines(table: "pd.DataFrame") -> Iterator[str]:
    """One kind's plug-ins. One with the same parameters as an earlier one shows only other defaults."""
    earlier: dict[tuple[str, ...], tuple[object, list[str]]] = {}
    for name, rows in table.groupby("name", sort=False):
        yield from _columns(f"  {name}", rows["summary"].iloc[0], _SUMMARY_COLUMN)
        rows = rows.dropna()
        settings = (rows["parameter"] + " = " + rows["default"]).tolist()
        model, shown = earlier.setdefault(tuple(rows["parameter"]), (name, settings))
        if model == name or len(settings) < 3:
            shown = []
        else:
            yield f"{'':{_SUMMARY_COLUMN}}Parameters as for {model}{', but:' if settings != shown else '.'}"
        for setting, noun in zip(settings, rows["type"], strict=True):
            if setting not in shown:
                yield from _columns(" " * (_SUMMARY_COLUMN + 2) + setting, noun, _TYPE_COLUMN)


def _columns(left: str, right: str, column: int) -> Iterator[str]:
    """Two cells. The right one wraps, and starts below the left one if that is too wide."""
    width = min(max(shutil.get_terminal_size().columns, 72), 110)
    left, lines = printable(left), textwrap.wrap(printable(right), width - column)
    if lines and len(left) < column:
        left = left.ljust(column) + lines.pop(0)
    yield left
    yield from (" " * column + line for line in lines)
