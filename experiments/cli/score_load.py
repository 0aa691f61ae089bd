"""`batchcast score load`."""

from typing import Annotated

import typer

from batchcast.experiments.cli.app import console, note, printable, score
from batchcast.experiments.cli.score_jobs import Keys, Models, More, Out, Trace
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError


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
    target: Annotated[
        str, typer.Option(help="load: mean busy cores. demand: their peak within the slot.")
    ] = "load",
    slot: Annotated[
        str | None, typer.Option(help="How far ahead.", show_default="1h for load, 5min for demand")
    ] = None,
    quantile: Annotated[
        float, typer.Option(help="The share of slots that the upper bound should cover.")
    ] = 0.9,
    keys: Keys = None,
    out: Out = None,
) -> None:
    """Score forecasts of the cluster's load: by default current, ridge and lstm2d."""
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
    options = {"days": days, "test_days": test_days, "target": target, "slot_s": slot_s, "quantile": quantile}
    result = score_load(trace, models, settings=parse_settings(keys or []), **options)  # type: ignore[arg-type]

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
