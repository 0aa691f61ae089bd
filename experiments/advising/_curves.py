"""The plot of waits against the size of a change."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from batchcast.experiments.advising._trials import Trial
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.page.pictures import Picture
from batchcast.experiments.reporting.plots import drawing

_TODAY = 100  # sizes are percentages of today's


def wait_curve(title: str, axis: str, tried: Sequence[Trial]) -> list[Picture]:
    """A picture with a line through the baseline and these trials. None without any."""
    # Waits say nothing where the largest jobs could no longer run, or where the queue keeps growing.
    shown = [trial for trial in tried if trial.effect("jobs_rejected").rise <= 0 and not trial.over_capacity]
    if not shown:
        return []
    caption = "The ring is today. Whiskers are the range of each change."
    if any(trial.over_capacity for trial in tried):
        caption += " Changes that are over capacity are left out."
    return [Picture(title, caption, partial(_draw, axis=axis, tried=shown))]


@drawing.plot
def _draw(_: Comparison, axis: str, tried: Sequence[Trial], width: float) -> Figure | None:
    baseline = tried[0].effect(WAIT).before
    points = sorted([(_TODAY, baseline), *((trial.change.size, trial.effect(WAIT).after) for trial in tried)])
    sizes, waits = np.array(points).T
    if not waits.max():
        return None
    unit, unit_name = drawing.time_unit(waits.max())
    figure, (axes,) = drawing.canvas(width, 2.4)
    axes.plot(sizes, waits / unit, color=drawing.NAVY, marker="o", markersize=3.5)
    for trial in tried:
        ends = np.array(trial.effect(WAIT).after_range or (np.nan, np.nan)) / unit
        axes.vlines(trial.change.size, *ends, color=drawing.NAVY, linewidth=0.7, alpha=0.6)
    axes.plot(_TODAY, baseline / unit, "o", markersize=8, markerfacecolor="none", color=drawing.INK)
    axes.set(xlabel=axis, ylabel=f"mean wait, {unit_name}")
    axes.set_ylim(bottom=0)
    drawing.value_axis(axes, "y")
    return figure
