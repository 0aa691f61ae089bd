"""The two pictures of a plan: the aim against the money, and against the years."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batchcast.experiments.advising.planning._proposal import Proposal
from batchcast.experiments.advising.planning._tables import OVER_CAPACITY
from batchcast.experiments.advising.planning.appraisals import Appraisal
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.page.pictures import Picture
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.words.amounts import short_number, title, words

_WORK = "logged_work_core_h"
_BAND = (1.08, 1.26)  # where what is over capacity goes, as multiples of the largest value


def pictures(proposal: Proposal) -> list[Picture]:
    """If no year is within capacity, there are no waits, and the first shows the work that gets done."""
    if not proposal.horizon:
        caption = "Every purchase is over capacity, so this shows the work done. The ring is the choice."
        return [Picture("Work against money spent", caption, partial(_by_money, proposal=proposal))]
    aim = title(proposal.goal)
    by_money = (
        f"The mean up to year {proposal.horizon[-1]}, for the best purchases found. The ring is the choice."
    )
    by_year = "Year 0 is today."
    if proposal.year_range(proposal.choice, 1):
        by_year += " Whiskers are the range of each year."
    return [
        Picture(f"{aim} against money spent", by_money, partial(_by_money, proposal=proposal)),
        Picture("The years ahead", by_year, partial(_by_year, proposal=proposal)),
    ]


@drawing.plot
def _by_money(_: Comparison, proposal: Proposal, width: float) -> Figure:
    def height(option: Appraisal) -> float | None:
        if proposal.horizon:
            return proposal.mean_value(option)
        return fmean(proposal.study.per_year(option.value_in(year, _WORK)) for year in option.years)

    options = sorted(proposal.decision.options, key=lambda option: (option.price, option.rank))
    heights = [height(option) for option in options]
    figure, (axes,) = drawing.canvas(width, 2.8)
    scale = _Scale(axes, proposal.goal if proposal.horizon else _WORK, heights)
    front: list[Appraisal] = []  # each is better than all that are cheaper
    for option in options:
        if not front or option.rank < front[-1].rank:
            front.append(option)
    scale.line([option.price for option in front], [height(option) for option in front], drawing.NAVY)
    axes.plot([option.price for option in options], scale.places(heights), ".", color=drawing.GREY, zorder=1)
    choice = proposal.decision.choice
    ring: dict[str, Any] = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.6}
    axes.plot(choice.price, scale.places([height(choice)]), "o", color=drawing.TEAL, clip_on=False, **ring)
    currency = proposal.study.site.scenario.energy.currency
    axes.set_xlabel(f"price, {currency}" if currency else "price")
    drawing.value_axis(axes, "x", short_number)
    return figure


@drawing.plot
def _by_year(_: Comparison, proposal: Proposal, width: float) -> Figure:
    lines = {"as it is": (proposal.nothing, drawing.GREY)}
    if proposal.buys:
        lines = {
            "without": (proposal.nothing, drawing.GREY),
            "with the purchase": (proposal.choice, drawing.TEAL),
        }
    years = list(proposal.choice.years)
    today = proposal.value_today
    values = {
        name: [option.value_in(year) if year in option.years_within_capacity else None for year in years]
        for name, (option, _) in lines.items()
    }
    ranges = [proposal.year_range(option, year) for option, _ in lines.values() for year in years]
    target = proposal.table.target
    figure, (axes,) = drawing.canvas(width, 2.55)
    scale = _Scale(axes, proposal.goal, [today, target or 0, *chain(*values.values(), *filter(None, ranges))])
    entries = []
    for (name, (option, colour)), shift in zip(lines.items(), (-0.03, 0.03), strict=False):
        places = [0, *(year + shift for year in years)]
        entries.append((name, scale.line(places, [today, *values[name]], colour)))
        for year in years:
            if ends := proposal.year_range(option, year):
                axes.vlines(year + shift, *scale.places(ends), color=colour, linewidth=0.8, alpha=0.7)
    if target is not None:
        line = axes.axhline(target / scale.unit, color=drawing.CORAL, linestyle="--", linewidth=0.9)
        entries.append(("target", line))
    axes.set(xticks=[0, *years], xlabel="year")
    drawing.legend(figure, entries)
    return figure


class _Scale:
    """A y axis for a metric, with a band at its top for what is over capacity. That is given as None."""

    def __init__(self, axes: Axes, metric: str, values: Sequence[float | None]) -> None:
        self._axes = axes
        largest = 1.1 * max(value for value in values if value is not None) or 1
        self.unit, name = 1.0, _unit_of(metric)
        if metric.endswith("_s"):
            self.unit, name = drawing.time_unit(largest)
        self._top = largest / self.unit
        axes.set_ylabel(", ".join(filter(None, [words(metric), name])))
        axes.set_ylim(0, self._top)
        drawing.value_axis(axes, "y", short_number)
        if None in values:
            axes.set_yticks([tick for tick in axes.get_yticks() if tick <= self._top])
            low, high = (self._top * end for end in _BAND)
            axes.axhspan(low, high, color=drawing.CORAL, alpha=0.1, linewidth=0)
            axes.set_ylim(0, high)
            axes.annotate(
                OVER_CAPACITY,
                (1, 1),
                (0, 2),
                "axes fraction",
                "offset points",
                ha="right",
                color=drawing.CORAL,
            )

    def places(self, values: Sequence[float | None]) -> np.ndarray:
        in_band = self._top * fmean(_BAND)
        return np.array([in_band if each is None else each / self.unit for each in values])

    def line(self, across: Sequence[float], values: Sequence[float | None], colour: str) -> Any:
        """A line that is dotted where it leads into the band, since that has no scale."""
        places = self.places(values)
        self._axes.plot(across, places, ":", color=colour, marker="o", markersize=4, clip_on=False)
        solid = np.where([value is None for value in values], np.nan, places)
        (drawn,) = self._axes.plot(across, solid, color=colour, linewidth=1.6, marker="o", markersize=4)
        return drawn


def _unit_of(metric: str) -> str:
    units = {"_kwh": "kWh", "_kw": "kW", "_kg": "kg", "_core_h": "core-hours", "_gib_h": "GiB-hours"}
    return next((unit for ending, unit in units.items() if metric.endswith(ending)), "")
