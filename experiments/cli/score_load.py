"""`batchcast score load`."""

from pathlib import Path
from typing import Annotated

import typer

from batchcast.experiments.cli.app import console, note, printable, score
from batchcast.workloads.errors import InputError


@score.command("load")
def load(
    trace: Annotated[list[str], typer.Option(help="A log file, folder, glob or archive:NAME.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="Predictors to score.", show_default="current ridge lstm2d")
    ] = None,
    days: Annotated[
        int | None, typer.Option(help="Use the log's first so many days.", show_default="all")
    ] = None,
    test_days: Annotated[
        int | None, typer.Option(help="Score the last so many of those.", show_default="30")
    ] = None,
    target: Annotated[
        str, typer.Option(help="load: mean busy cores. demand: their peak, which the power policy consumes.")
    ] = "load",
    slot: Annotated[
        str | None, typer.Option(help="How far ahead.", show_default="1h for load, 5min for demand")
    ] = None,
    quantile: Annotated[
        float, typer.Option(help="The share of slots that the upper bound should cover.")
    ] = 0.9,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the models.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for the predictions, scores and plot.")] = None,
) -> None:
    """Score load forecasts against what the log's cluster went on to do."""
    from rich.table import Column, Table

    from batchcast.experiments.output import check_replaceable
    from batchcast.experiments.score_load import MODELS, score_load
    from batchcast.workloads.units import parse_duration

    if out:
        check_replaceable(out)
    try:
        slot_s = parse_duration(slot)
    except ValueError as error:
        raise InputError(f"--slot: {error}") from None
    models = [name for names in [*(model or ()), *(more or ())] for name in names.split(",")] or MODELS
    options = {"days": days, "test_days": test_days, "target": target, "slot_s": slot_s, "quantile": quantile}
    result = score_load(trace, models, seed=seed, **options)  # type: ignore[arg-type]

    formats = {"MSE": ".6f", "MAE": ".4f", "MSE / persistence": ".3f", "coverage": ".1%", "fit (s)": ".3f"}
    table = Table(
        Column("model", overflow="fold"), *(Column(name, justify="right") for name in formats), box=None
    )
    for name, *values in result.scores.itertuples():
        table.add_row(printable(name), *map(format, values, formats.values()))
    console().print(printable(result.title), table)
    for text in result.notes:
        note(text)
    if out:
        result.write(out)
        note(f"Wrote {out}")
