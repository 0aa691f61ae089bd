"""Plots of why jobs wait. Each returns None if no job waited, or the results don't have the causes."""

from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.plots.drawing import INK, MUTED, NARROW, WIDE, plot
from batchcast.experiments.reporting.words.amounts import share
from batchcast.experiments.runs import causes
from batchcast.experiments.runs.result_tables import ResultTables

MAX_GROUPS = 8
_LEAST_SHARE = 0.002  # a smaller cause would be in the legend without showing in the plot

# Blues for a lack of room, and warm colours for the site's own rules.
_COLOURS = {
    "cores": drawing.BLUE,
    "memory": drawing.NAVY,
    "gpus": drawing.TEAL,
    "fragmentation": "#4a90c9",
    "priority": drawing.GREY,
    "limit": drawing.AMBER,
    "reservation": drawing.VIOLET,
    "outage": drawing.STATE_COLOURS["down"],
    "power_cap": "#a8763e",
    "booting": drawing.CORAL,
    "dependency": "#5b8c6e",
    "hold": "#9fc98a",
    "requeue": "#c9699a",
    "scheduler": "#8a8f2a",
}


def _explained(comparison: Comparison) -> dict[Variant, ResultTables]:
    """The baseline and the subject, as far as they have causes and can be compared."""
    variants = dict.fromkeys([comparison.baseline, comparison.subject])
    results = {variant: variant.result for variant in variants if variant.result and not variant.mismatch}
    return {variant: result for variant, result in results.items() if causes.table(result) is not None}


def _title(variant: Variant, comparison: Comparison) -> str:
    return drawing._label(variant.name) if len(comparison.variants) > 1 else ""


@plot
def causes_over_time(comparison: Comparison, width: float = WIDE) -> Figure | None:
    """The jobs that wait, by cause, in a panel each for the baseline and the subject.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if no job waited.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2, "load": 2}})
        >>> plots.causes_over_time(result).savefig("causes_over_time.png")
    """
    results = _explained(comparison)
    if not results:
        return None
    figure, panels = drawing.canvas(width, 1.0 + 1.4 * len(results), len(results))
    first = next(iter(results.values()))
    position = drawing._time_axis(panels[-1], first, *first.summary["window"])
    entries: dict[str, object] = {}
    for axes, (variant, result) in zip(panels, results.items(), strict=True):
        columns = {f"waiting_{cause}": cause for cause in _COLOURS if f"waiting_{cause}" in result.timeline}
        waiting = drawing._coarse(result.timeline, list(columns)).rename(columns=columns)
        totals = waiting.sum()
        waiting = waiting.loc[:, totals > _LEAST_SHARE * totals.sum()]
        if len(waiting.columns):
            colours = [_COLOURS[cause] for cause in waiting.columns]
            areas = axes.stackplot(position(waiting.index), waiting.T, colors=colours, linewidth=0)
            entries |= dict(zip(waiting.columns, areas, strict=True))
        axes.set(title=_title(variant, comparison), ylabel="jobs waiting")
        drawing.value_axis(axes, "y", ticks=3)
    if not entries:  # all the waiting falls after the window
        return None
    highest = max(axes.get_ylim()[1] for axes in panels)
    for axes in panels:
        axes.set_ylim(0, highest)
    drawing.legend(
        figure, [(causes.WAITING_FOR[name], entries[name]) for name in _COLOURS if name in entries]
    )
    return figure


@plot
def causes_by(
    comparison: Comparison, by: Literal["user", "partition"] = "user", width: float = NARROW
) -> Figure | None:
    """The share of all waiting, by cause, of the users or partitions that wait the most.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        by: "user" or "partition".
        width: In inches.

    Returns:
        A Matplotlib figure, or None if no job waited.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2, "load": 2}})
        >>> plots.causes_by(result, by="user").savefig("causes_by.png")
    """
    variant, result = next(iter(_explained(comparison).items()), (None, None))
    table = causes.table(result) if result else None
    if variant is None or table is None or table[by].nunique() < 2:
        return None
    groups = table[by].astype("str").fillna("(none)")
    waits = table.groupby([groups, "cause"], observed=True)["wait_s"].sum().unstack(fill_value=0)
    shares = waits / table["wait_s"].sum()
    shares = shares.loc[shares.sum(axis="columns").nlargest(MAX_GROUPS).index]

    title = _title(variant, comparison)
    figure, (axes,) = drawing.canvas(width, 0.55 + 0.26 * len(shares) + 0.2 * bool(title))
    places = np.arange(len(shares))
    ends = np.zeros(len(shares))
    entries = []
    for cause in (cause for cause in _COLOURS if cause in shares):
        bars = axes.barh(places, shares[cause], 0.7, ends, color=_COLOURS[cause])
        ends = ends + shares[cause].to_numpy()
        if shares[cause].max() > _LEAST_SHARE * shares.max(axis=None):
            entries.append((causes.WAITING_FOR[cause], bars))
    for place, end in enumerate(ends):
        axes.text(end + 0.015 * ends[0], place, share(end), va="center_baseline", size=8.5, color=MUTED)
    axes.set_yticks(places, [drawing._label(name, width / 3) for name in shares.index], color=INK)
    axes.set(title=title, xticks=[], xlim=(0, 1.2 * ends[0]), ylim=(len(shares) - 0.5, -0.5))
    axes.set_xlabel(f"share of all waiting, by {by}", loc="left")
    axes.spines["bottom"].set_visible(False)
    drawing.legend(figure, entries)
    return figure
