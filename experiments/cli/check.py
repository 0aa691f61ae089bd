"""`batchcast check`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from batchcast.experiments.cli._app import app, printable


@app.command()
def check(
    scenarios: Annotated[
        list[Path], typer.Argument(help="Scenarios with expected metrics, or folders of them.")
    ],
    update: Annotated[
        bool, typer.Option("--update", help="Rewrite the expected values from this run.")
    ] = False,
) -> None:
    """Run regression scenarios, print what moved, and exit with 1 if anything did."""
    from batchcast.experiments.checks import regression as checks

    failed = False
    for scenario in checks.load_checks(scenarios, update):
        rows = checks.check(str(scenario.file), update=update)
        if not rows["passed"].all():
            verdict = "FAILED"
            failed = True
        elif rows["updated"].any():
            verdict = "updated"
        else:
            verdict = "ok"
        typer.echo(f"{verdict:8}{printable(scenario.file)}")
        for row in rows[~rows["passed"] | rows["updated"]].to_dict("records"):
            typer.echo(f"{'':8}{printable(_describe(row))}")
    if failed:
        raise typer.Exit(1)


def _describe(row: dict[Any, Any]) -> str:
    """Such as "energy_kwh: 1,200 -> 1,260 (+5%); must be at least 1,188 and at most 1,212"."""
    from batchcast.experiments.checks.regression import ROUNDING

    if isinstance(row["error"], str):
        return row["error"]
    actual, expected, low, high = (
        math.nan if row[key] is None else row[key] for key in ("actual", "expected", "low", "high")
    )
    text = "not measured" if math.isnan(actual) else f"{actual:,.7g}"
    if not math.isnan(expected):
        text = f"{expected:,.7g} -> {text}"
        if expected and not math.isnan(actual):
            text += f" ({100 * (actual / expected - 1):+.3g}%)"
    exact = math.isclose(low, high, rel_tol=3 * ROUNDING)
    if not row["passed"] and (math.isnan(expected) or not exact):
        ends = [
            f"{word} {end:,.7g}" for word, end in (("at least", low), ("at most", high)) if math.isfinite(end)
        ]
        text += f"; must be {' and '.join(ends)}"
    return f"{row['metric']}: {text}"
