"""Plots of energy and waits by variant. Each returns None when the results hold nothing to draw."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.plots.drawing import GREY, MUTED, NARROW, STATE_COLOURS, plot
from batchcast.experiments.reporting.words.amounts import MINUS, amount, share, words
from batchcast.experiments.runs import energy as job_energy
from batchcast.experiments.runs.fidelity import size_classes
from batchcast.workloads.units import format_duration

_MAX_BARS = 6
MAX_USERS = 7
_MAX_DOTS = 1_000


def _comparable(comparison: Comparison) -> list[Variant]:
    return [variant for variant in comparison.variants if not variant.mismatch]


@plot
def energy(comparison: Comparison, width: float = NARROW) -> Figure | None:
    """Energy by the state of the node that drew it, as a share of the baseline's.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the baseline used no energy.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> days = {"workload": {"days": 2}}
        >>> results = {"on": run(days), "timeout": run(days, settings={"power.policy": "timeout"})}
        >>> plots.energy(results, width=6).savefig("energy.png")
    """
    variants = comparison.some(_MAX_BARS, _comparable(comparison))
    whole = comparison.baseline.metrics["energy_kwh"]
    if not whole:
        return None
    figure, (axes,) = drawing.canvas(width, 0.45 + 0.5 * len(variants) + 0.2 * comparison.synthetic)
    left = np.zeros(len(variants))
    entries = []
    for state, colour in (STATE_COLOURS | {"off": GREY}).items():
        shares = np.array([variant.metrics[f"energy_{state}_kwh"] for variant in variants]) / whole
        if shares.max() >= 0.0005:
            bars = axes.barh(range(len(variants)), shares, 0.48, left, color=colour)
            texts = [f"{part:.0%}" if part >= 0.09 * NARROW / width else "" for part in shares]
            axes.bar_label(bars, texts, label_type="center", size=8.5)
            entries.append((state.replace("_", " "), bars))
        left += shares
    several = len(comparison.variants) > 1
    for place, (variant, total) in enumerate(zip(variants, left, strict=True)):
        axes.text(0, place - 0.31, drawing._label(variant.name) if several else "")
        text = share(total) if several else amount("energy_kwh", whole)
        axes.text(total + 0.015, place, text, va="center_baseline", size=8.5, color=MUTED)
    axes.set(xticks=[], yticks=[], xlim=(0, 1.17 * left.max()), ylim=(len(variants) - 0.65, -0.6))
    axes.set_xlabel("share of the baseline's energy" if several else "share of the energy", loc="left")
    axes.spines["bottom"].set_visible(False)
    drawing.legend(figure, entries)
    return figure


@plot
def energy_by(comparison: Comparison, by: str = "user", width: float = NARROW) -> Figure | None:
    """The energy that jobs drew in the measured window, for the users or accounts that drew the most.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        by: A column of the jobs, such as `user`, `account` or `partition`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the log lacks the column, or the results lack each job's energy.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> plots.energy_by(run({"workload": {"days": 2}}), "user").savefig("energy_by_user.png")
    """
    results = {variant.name: result for variant, result in comparison.results.items() if not variant.mismatch}
    kwh = pd.DataFrame({name: job_energy.energy_by(result, by) for name, result in results.items()})
    kwh = kwh.dropna(axis="columns", how="all")
    if not kwh.any(axis=None):
        return None
    most = kwh.max(axis="columns").nlargest(MAX_USERS).index
    shown = kwh.loc[most].rename(index=str)
    if len(others := kwh.drop(most)):
        shown = pd.concat([shown, others.sum().to_frame(f"{len(others):,} more").T])
    colours = {variant.name: colour for variant, colour in drawing._colours(comparison).items()}
    return drawing._grouped_bars(shown, colours, partial(amount, "energy_kwh"), f"energy, by {by}", width)


def front(points: np.ndarray) -> np.ndarray:
    """The (x, y) points that no other beats on both counts, by rising x."""
    points = points[np.lexsort(points.T[::-1])]
    return points[points[:, 1] < np.append(np.inf, np.minimum.accumulate(points[:-1, 1]))]


@plot
def trade_off(comparison: Comparison, metric: str = "wait_mean_s", width: float = NARROW) -> Figure | None:
    """Each variant's change in energy against a wait, with the front of those that nothing beats on both.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        metric: The wait to draw, such as `boot_wait_mean_s`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if no two results differ, or no job waited.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> days = {"workload": {"days": 2}}
        >>> results = {"on": run(days), "timeout": run(days, settings={"power.policy": "timeout"})}
        >>> plots.trade_off(results).savefig("trade_off.png")
    """
    baseline = comparison.baseline
    known = {
        variant: (100 * change, variant.metrics[metric])
        for variant in comparison.variants
        if metric in variant.metrics and (change := variant.change("energy_kwh", baseline)) is not None
    }
    if len(set(known.values())) < 2 or not (longest := max(wait for _, wait in known.values())):
        return None
    unit, unit_name = drawing.time_unit(longest)
    figure, (axes,) = drawing.canvas(width, 2.6)
    entries: list[tuple[str, object]] = []
    named = {variant: colour for variant, colour in drawing._colours(comparison).items() if variant in known}
    for variant in (variant for variant in known if variant in named):
        x, y = known[variant]
        if ends := comparison.effect(metric, variant).after_range:
            axes.vlines(x, *np.divide(ends, unit), color=named[variant], linewidth=0.8)
        energy = comparison.effect("energy_kwh", variant)
        across = 100 * np.ptp(energy.interval or (0, 0)) / 2 / energy.before
        axes.errorbar(x, y / unit, xerr=across or None, color=named[variant], linewidth=0.8)
        dot = axes.plot(x, y / unit, "o", color=named[variant], ms=8, mec="white", zorder=4, clip_on=False)
        entries.append((variant.name, dot[0]))
    rest = [variant for variant in comparison.some(_MAX_DOTS, list(known)) if variant not in named]
    for name, plain, colour in (
        ("plain timeouts", True, drawing.VIOLET),
        ("other variants", False, drawing.NAVY),
    ):
        if dots := [known[variant] for variant in rest if variant.plain_timeout == plain]:
            across_up = np.divide(dots, (1, unit)).T
            entries.append(
                (name, axes.plot(*across_up, "o", color=colour, ms=4, mew=0, alpha=0.6, clip_on=False)[0])
            )
    if len(best := front(np.divide(list(known.values()), (1, unit)))) > 1:
        entries.append(("front", axes.plot(*best.T, ":", color=MUTED, zorder=1)[0]))
    axes.set(xlabel="change in energy from the baseline", ylabel=f"{words(metric)}, {unit_name}")
    axes.margins(0.08)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
    drawing.value_axis(axes, "x", lambda change: f"{change:+g}%".replace("-", MINUS) if change else "0%")
    drawing.value_axis(axes, "y")
    drawing.legend(figure, entries)
    return figure


def _waits(comparison: Comparison, group: Callable[[pd.DataFrame], object]) -> pd.DataFrame:
    """The mean and sum of waits in the window, with a row for each group and columns for each result."""
    tables = {}
    for variant, result in comparison.results.items():
        if not variant.mismatch:
            jobs = result.jobs[["submit", "wait", "cores", "user"]]
            jobs = jobs[jobs["submit"].between(*result.summary["window"]) & jobs["wait"].notna()]
            tables[variant.name] = jobs.groupby(group(jobs), observed=True)["wait"].agg(["mean", "sum"])
    return pd.concat(tables, axis="columns").swaplevel(axis="columns")


def _wait_bars(comparison: Comparison, means: pd.DataFrame, title: str, width: float) -> Figure | None:
    if not means.any(axis=None):
        return None
    colours = {variant.name: colour for variant, colour in drawing._colours(comparison).items()}
    return drawing._grouped_bars(means, colours, format_duration, title, width)


@plot
def waits_by_size(comparison: Comparison, width: float = NARROW) -> Figure | None:
    """The mean wait by the cores that jobs ask for.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if no job waited.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2, "load": 2}})
        >>> plots.waits_by_size(result).savefig("waits_by_size.png")
    """
    means = _waits(comparison, lambda jobs: size_classes(jobs["cores"].to_numpy()))["mean"]
    sizes = means.sort_index().rename(lambda n: f"{4 ** (n - 1) + 1:,}\N{EN DASH}{4**n:,}" if n else "1")
    return _wait_bars(comparison, sizes, "mean wait, by the job's cores", width)


@plot
def waits_by_user(comparison: Comparison, width: float = NARROW) -> Figure | None:
    """The mean wait of the users who wait the most hours in all.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if no job waited.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> result = run({"workload": {"days": 2, "load": 2}})
        >>> plots.waits_by_user(result).savefig("waits_by_user.png")
    """
    waits = _waits(comparison, lambda jobs: jobs["user"])
    users = waits["sum"].max(axis="columns").nlargest(MAX_USERS).index
    means = waits["mean"].loc[users]
    means = means.iloc[np.argsort(-means.max(axis="columns").to_numpy())]
    return _wait_bars(comparison, means, "mean wait, by user", width)
