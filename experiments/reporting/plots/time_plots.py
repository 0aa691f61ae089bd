"""Plots over time. Each returns None when the results hold nothing to draw."""

from collections.abc import Callable

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.plots.drawing import AMBER, BLUE, CORAL, NAVY, STATE_COLOURS, WIDE, plot
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.experiments.runs.summary import cluster_size
from batchcast.workloads.units import GIB

_FORECAST_ROWS = 300
_FORECASTS = ["demand_cores", "forecast_cores"]


def _pick(
    comparison: Comparison, has_data: Callable[[ResultTables], object]
) -> tuple[str, ResultTables | None]:
    """A title and a result to draw: the subject's if it has the data, or else another."""
    for variant in (comparison.subject, *comparison.variants):
        if variant.result and has_data(variant.result):
            return drawing._label(variant.name) if len(comparison.variants) > 1 else "", variant.result
    return "", None


@plot
def load(comparison: Comparison, width: float = WIDE) -> Figure | None:
    """Busy cores and powered nodes, in a panel for each result.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the measured window is too short.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2}})
        >>> plots.load(result).savefig("load.png")
    """
    first = next(iter(comparison.results.values()))
    results = {
        variant: result
        for variant, result in comparison.results.items()
        if result is first or not variant.mismatch
    }
    figure, panels = drawing.canvas(width, 1.2 + 1.05 * len(results), len(results))
    position = drawing._time_axis(panels[-1], first, *first.summary["window"])
    entries: dict[str, object] = {}
    for axes, (variant, result) in zip(panels, results.items(), strict=True):
        nodes, cores = cluster_size(result)
        states = [s for s in ("busy", "idle", "booting", "down") if result.timeline[f"nodes_{s}"].any()]
        table = drawing._coarse(result.timeline, ["busy_cores", *(f"nodes_{state}" for state in states)])
        times = position(table.index)
        colours = [STATE_COLOURS[state] for state in states]
        (entries["cores busy"],) = axes.plot(
            times, table.pop("busy_cores") / cores, color=NAVY, clip_on=False
        )
        if states:
            areas = axes.stackplot(times, table.T / nodes, colors=colours, linewidth=0)
            entries |= {f"nodes {state}": area for state, area in zip(states, areas, strict=True)}
        if result.timeline["nodes_off"].any():
            entries["nodes off"] = Patch(color=STATE_COLOURS["off"])
        axes.set_title(drawing._label(variant.name) if len(comparison.variants) > 1 else "", pad=4)
        axes.set(ylim=(0, 1), facecolor=STATE_COLOURS["off"])
        axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    drawing.legend(figure, list(entries.items()))
    return figure


def pick_forecasts(comparison: Comparison) -> tuple[str, ResultTables | None]:
    """A title and a result whose power policy made forecasts."""
    return _pick(comparison, lambda result: len(result.timeline.reindex(columns=_FORECASTS).dropna()) > 1)


@plot
def forecast(comparison: Comparison, width: float = WIDE) -> Figure | None:
    """A power policy's forecasts beside the demand that came, in the stretch where that varied most.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if no result has forecasts.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> power = {"policy": "forecast", "predictor": "persistence"}
        >>> result = run({"workload": {"days": 8}, "power": power})
        >>> plots.forecast(result).savefig("forecast.png")
    """
    title, result = pick_forecasts(comparison)
    if not result:
        return None
    rows = result.timeline.dropna(subset=_FORECASTS)
    length = min(round(_FORECAST_ROWS * width / WIDE), len(rows))
    last = rows["demand_cores"].rolling(length).var().argmax()
    rows = rows.iloc[last + 1 - length : last + 1]
    figure, (axes,) = drawing.canvas(width, 2.6)
    times = drawing._time_axis(axes, result, *rows["time"].iloc[[0, -1]])(rows["time"])
    entries: list[tuple[str, object]] = [
        ("actual demand", axes.fill_between(times, rows["demand_cores"], color=BLUE, linewidth=0)),
        ("forecast", axes.plot(times, rows["forecast_cores"], color=NAVY, zorder=3)[0]),
    ]
    if "forecast_upper_cores" in rows:
        upper = axes.plot(times, rows["forecast_upper_cores"], color=CORAL, linewidth=0.7)
        entries.append(("upper bound", upper[0]))
    axes.set(title=title, ylabel="cores", ylim=(0, None))
    drawing.value_axis(axes, "y", "{:,.12g}".format)
    drawing.legend(figure, entries)
    return figure


@plot
def memory(comparison: Comparison, width: float = WIDE) -> Figure | None:
    """The memory that running jobs requested, were given, and used at their peaks.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the log has no memory requests or peaks.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2}})
        >>> plots.memory(result).savefig("memory.png")
    """
    columns = {name: f"memory_{name}_mib" for name in ("requested", "reserved", "used")}
    title, result = _pick(comparison, lambda result: result.timeline[list(columns.values())].any(axis=None))
    if not result:
        return None
    table = drawing._coarse(result.timeline, list(columns.values()))
    scale, unit = (GIB**2, "TiB") if table.max(axis=None) >= 2 * GIB**2 else (GIB, "GiB")
    figure, (axes,) = drawing.canvas(width, 2.4)
    times = drawing._time_axis(axes, result, *result.summary["window"])(table.index)
    entries: list[tuple[str, object]] = []
    if table[columns["requested"]].any():
        entries.append(("requested", axes.plot(times, table[columns["requested"]] / scale, color=NAVY)[0]))
    for name, colour in (("reserved", AMBER), ("used", BLUE)):
        if (mib := table[columns[name]]).any():
            entries.append((name, axes.fill_between(times, mib / scale, color=colour, linewidth=0)))
    axes.set(title=title, ylabel=unit, ylim=(0, None))
    drawing.value_axis(axes, "y")
    drawing.legend(figure, entries)
    return figure


@plot
def nodes(comparison: Comparison, width: float = WIDE) -> Figure | None:
    """What each node, or each of a sample of nodes, was doing over time.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the measured window is too short.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2}})
        >>> plots.nodes(result).savefig("nodes.png")
    """
    title, result = _pick(comparison, lambda result: result.node_samples["time"].nunique() > 1)
    if not result:
        return None
    samples = result.node_samples.sort_values(["node", "time"])
    state = samples["state"].astype(str).replace("on", "idle").to_numpy()
    busy = samples["busy_share"].to_numpy()
    state = np.where(busy > 0, "busy", state)
    pixels = np.array(to_rgb(BLUE)) + np.outer(busy, np.subtract(to_rgb(NAVY), to_rgb(BLUE)))
    keys = {"full": NAVY} if (busy == 1).any() else {}
    keys |= {"partly busy": BLUE} if ((busy > 0) & (busy < 1)).any() else {}
    for name, colour in STATE_COLOURS.items():
        if name != "busy" and (found := state == name).any():
            pixels[found] = to_rgb(colour)
            keys[name.replace("_", " ")] = colour

    figure, (axes,) = drawing.canvas(width, 3.0)
    start = samples["time"].min()
    end = samples["time"].max()
    left, right = drawing._time_axis(axes, result, start, end)([start, end])
    extent = left, right, -0.5, cluster_size(result)[0] - 0.5
    picture = pixels.reshape(samples["node"].nunique(), -1, 3)
    axes.imshow(picture, aspect="auto", interpolation="none", origin="lower", extent=extent)
    axes.set(title=title, ylabel="node")
    axes.locator_params(axis="y", integer=True, nbins=5, min_n_ticks=1)
    drawing.legend(figure, [(name, Patch(color=colour)) for name, colour in keys.items()])
    return figure
