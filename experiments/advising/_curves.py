"""The plot of waits against the size of a change."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from batchcast.experiments.advising._trials import Trial
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.page.pictures import Picture
from batchcast.experiments.reporting.plots import drawing

_COLOURS = (drawing.NAVY, drawing.TEAL, drawing.CORAL, drawing.VIOLET)


def wait_curve(title: str, axis: str, today: float, lines: Mapping[str, Sequence[Trial]]) -> list[Picture]:
    """A picture with a line for each series of trials, through the baseline at `today`. None without any."""
    # Waits say nothing where the largest jobs could no longer run.
    whole = {
        name: [each for each in line if each.effect("jobs_rejected").rise <= 0]
        for name, line in lines.items()
    }
    shown = {name: line for name, line in whole.items() if line}
    caption = "The ring is today. Whiskers are the range of each change."
    return [Picture(title, caption, partial(_draw, axis=axis, today=today, lines=shown))] if shown else []


@drawing.plot
def _draw(
    _: Comparison, axis: str, today: float, lines: Mapping[str, Sequence[Trial]], width: float
) -> Figure | None:
    everything = [trial for line in lines.values() for trial in line]
    baseline = everything[0].effect(WAIT).before
    longest = max(baseline, *(trial.effect(WAIT).after for trial in everything))
    if not longest:
        return None
    unit, unit_name = drawing.time_unit(longest)
    figure, (axes,) = drawing.canvas(width, 2.4)
    entries = []
    for (name, line), colour in zip(lines.items(), _COLOURS, strict=False):
        points = sorted(
            [(today, baseline), *((trial.change.size, trial.effect(WAIT).after) for trial in line)]
        )
        sizes, waits = np.array(points).T
        (drawn,) = axes.plot(sizes, waits / unit, color=colour, marker="o", markersize=3.5)
        for trial in line:
            ends = np.array(trial.effect(WAIT).after_range or (np.nan, np.nan)) / unit
            axes.vlines(trial.change.size, *ends, color=colour, linewidth=0.7, alpha=0.6)
        entries.append((name, drawn))
    axes.plot(today, baseline / unit, "o", markersize=8, markerfacecolor="none", color=drawing.INK)
    axes.set(xlabel=axis, ylabel=f"mean wait, {unit_name}")
    axes.set_ylim(bottom=0)
    drawing.value_axis(axes, "y")
    if len(entries) > 1:
        drawing.legend(figure, entries)
    return figure
