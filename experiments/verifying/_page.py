"""The page of a verification. It is made of the report's own pieces and styles."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.files.toml_text import toml_value
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.page import pictures, render
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.runs.result import Result
from batchcast.experiments.verifying import words
from batchcast.experiments.verifying.resemblance import RECORDED, STRETCHES, WITH, WITHOUT, stretches
from batchcast.experiments.verifying.verification import Verification


def page(found: Verification, result: Result) -> str:
    """The whole page, which loads nothing from elsewhere. `result` is the replay that describes the log."""
    comparison = gather(result)
    picture = pictures.Picture(
        "Over time",
        "The mean wait of the jobs that were submitted in each stretch.",
        partial(_waits_over_time, waits=found.waits),
        wide=True,
    )
    return render.template(Path(__file__).with_name("verify.html")).render(
        synthetic=comparison.synthetic,
        headline=words.headline(found),
        setting=render.setting(result, with_policies=False),
        warnings=found.warnings,
        change=[f"{key} = {toml_value(value)}" for key, value in found.change.items()],
        sentences=words.sentences(found),
        metrics=words.metric_table(found),
        pictures=pictures.all_drawn([picture], comparison),
        groups=words.group_tables(found),
        notes=[*found.notes, *result.summary["assumptions"], *render.notes(result)],
        versions=result.summary["versions"],
    )


@drawing.plot
def _waits_over_time(comparison: Comparison, waits: pd.DataFrame, width: float) -> Figure | None:
    submit = waits["submit"].to_numpy()
    means = waits[list(words.LABELS)].groupby(stretches(submit)).mean().reindex(range(STRETCHES))
    if not np.ptp(submit) or not means.any(axis=None):
        return None
    begin = comparison.summary["window"][0]
    time_unit, time_name = drawing.time_unit(submit.max() - begin)
    edges = (np.linspace(submit.min(), submit.max(), STRETCHES + 1) - begin) / time_unit
    unit, name = drawing.time_unit(np.nanmax(means))
    figure, (axes,) = drawing.canvas(width, 2.4)
    drawn = {RECORDED: axes.stairs(means[RECORDED] / unit, edges, fill=True, color=drawing.GREY, alpha=0.45)}
    for side, colour, line in ((WITHOUT, drawing.VIOLET, "--"), (WITH, drawing.TEAL, "-")):
        drawn[side] = axes.stairs(means[side] / unit, edges, baseline=None, color=colour, ls=line, lw=1.4)
    axes.set(
        xlim=(edges[0], edges[-1]), xlabel=f"{time_name} into the measured time", title=f"Mean wait, {name}"
    )
    axes.set_ylim(bottom=0)
    drawing.value_axis(axes, "y")
    drawing.legend(figure, [(label.lower(), drawn[key]) for key, label in words.LABELS.items()])
    return figure
