"""`batchcast score load`."""

from typing import Annotated

import typer

from batchcast.experiments.cli._app import console, note, printable, score
from batchcast.experiments.cli.score_jobs import Keys, Models, More, Out, Trace
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError

_COLUMNS = {
    "log_loss": ("log loss", ".4f"),
    "vs_current": ("/ current", ".3f"),
    "mse": ("MSE", ".6f"),
    "vs_persistence": ("/ persistence", ".3f"),
    "coverage": ("coverage", ".1%"),
    "fit_s": ("fit (s)", ".3f"),
}


@score.command("load")
def load(
    trace: Trace,
    more: More = None,
    model: Models = None,
    days: Annotated[
        int | None, typer.Option(help="Use the log's first so many days.", show_default="all")
    ] = None,
    test_days: Annotated[
        int | None, typer.Option(help="Score the last so many of those.", show_default="30")
    ] = None,
    slot: Annotated[
        str, typer.Option(help="The time between forecasts. Each looks two slots ahead.")
    ] = "5min",
    quantile: Annotated[
        float, typer.Option(help="The share of slots that the upper bound should cover.")
    ] = 0.9,
    keys: Keys = None,
    out: Out = None,
) -> None:
    """Score load predictors: by default persistence, current, ridge and lstm2d."""
    from rich.table import Column, Table

    from batchcast.experiments.checks.scoring.load import MODELS, score_load
    from batchcast.experiments.files.output import check_replaceable
    from batchcast.workloads.units import parse_duration

    if out:
        check_replaceable(out, "score load")
    try:
        slot_s = parse_duration(slot)
    except ValueError as error:
        raise InputError(f"--slot: {error}") from None
    models = [name for names in [*(model or ()), *(more or ())] for name in names.split(",")] or MODELS
    options = {"days": days, "test_days": test_days, "slot_s": slot_s, "quantile": quantile}
    result = score_load(trace, models, settings=parse_settings(keys or []), **options)  # type: ignore[arg-type]

    table = Table(Column("model", overflow="fold"), box=None)
    for heading, _ in _COLUMNS.values():
        table.add_column(heading, justify="right")
    for name, scores in result.scores.iterrows():
        cells = [format(scores[column], style) for column, (_, style) in _COLUMNS.items()]
        table.add_row(printable(str(name)), *cells)
    console().print(printable(result.title), table)
    note("Lower is better. `current` and `persistence` foresee nothing, so a model must beat both.")
    if out:
        result.write(out)
        note(f"Wrote {out}")
