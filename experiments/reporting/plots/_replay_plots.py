"""The baseline's replay beside the schedule in the log. Each plot is None without recorded starts."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.plots.drawing import GREY, NARROW, NAVY, WIDE, plot
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.workloads.units import WEEK, format_duration

MAX_GROUPS = 8
_COLOURS = {"recorded": GREY, "simulated": NAVY}
_NAMES = {"recorded": "recorded", "simulated": "simulated"}
_STAIRS: dict[str, dict[str, Any]] = {
    "recorded": {"fill": True, "alpha": 0.45, "linewidth": 0},
    "simulated": {"baseline": None, "linewidth": 1.2},
}
_AXES = {"cores": "the job's cores", "length": "run time", "partition": "partition"}


def _rows(comparison: Comparison, by: str) -> pd.DataFrame:
    result = comparison.checked
    if result.replay is None:
        return pd.DataFrame()
    return result.replay[result.replay["by"] == by].set_index("group")


@plot
def replay_by_week(comparison: Comparison, width: float = WIDE) -> Figure | None:
    """Recorded and simulated mean wait and utilisation, week by week.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the log has no recorded starts.

    Examples:
        >>> import pandas as pd
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> jobs = pd.DataFrame({"submit": range(0, 2_000_000, 50_000), "runtime": 600, "cores": 1})
        >>> result = run(trace=jobs.assign(start=jobs["submit"] + 60))
        >>> plots.replay_by_week(result).savefig("replay_by_week.png")
    """
    return _over_time(_rows(comparison, "week"), comparison.checked, WEEK, _NAMES, width)


@plot
def replay_waits(
    comparison: Comparison, by: Literal["cores", "length", "partition"] = "cores", width: float = NARROW
) -> Figure | None:
    """Recorded and simulated mean waits, by job size, by run time, or in the busiest partitions.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        by: "cores", "length" or "partition".
        width: In inches.

    Returns:
        A Matplotlib figure, or None if the log has no recorded starts.

    Examples:
        >>> import pandas as pd
        >>> from batchcast.experiments import run
        >>> from batchcast.experiments.reporting import plots
        >>> jobs = pd.DataFrame({"submit": range(0, 2_000_000, 50_000), "runtime": 600, "cores": 1})
        >>> result = run(trace=jobs.assign(start=jobs["submit"] + 60))
        >>> plots.replay_waits(result).savefig("replay_waits.png")
    """
    rows = _rows(comparison, by)
    if len(rows) < (2 if by == "partition" else 1):
        return None
    if by == "partition":
        rows = rows.nlargest(MAX_GROUPS, "jobs")
    return _mean_waits(rows, f"mean wait, by {_AXES[by]}", _NAMES, width)


def _over_time(
    rows: pd.DataFrame, result: ResultTables, step: float, names: Mapping[str, str], width: float
) -> Figure | None:
    """Mean wait and utilisation, from a row for each `step` seconds. `names` has the schedules to draw."""
    if len(rows) < 2:
        return None
    figure, (waits, use) = drawing.canvas(width, 3.3, rows=2)
    start, end = result.summary["window"]
    edges = drawing._time_axis(use, result, start, end)(np.append(start + step * np.arange(len(rows)), end))
    unit, unit_name = drawing.time_unit(rows.filter(like="wait_mean_s").max(axis=None))
    entries = {}
    for axes, column, scale in ((waits, "wait_mean_s", unit), (use, "utilisation", 1)):
        for schedule, name in names.items():
            values = rows[f"{schedule}_{column}"] / scale
            entries[name] = axes.stairs(values, edges, color=_COLOURS[schedule], **_STAIRS[schedule])
        axes.set_ylim(bottom=0)
    waits.set_title(f"Mean wait, {unit_name}")
    use.set_title("Core utilisation")
    drawing.value_axis(waits, "y", ticks=3)
    drawing.value_axis(use, "y", "{:.0%}".format, ticks=3)
    drawing.legend(figure, list(entries.items()))
    return figure


def _mean_waits(rows: pd.DataFrame, title: str, names: Mapping[str, str], width: float) -> Figure | None:
    """A bar for each row and each schedule in `names`."""
    means = pd.DataFrame({name: rows[f"{schedule}_wait_mean_s"] for schedule, name in names.items()})
    if not means.any(axis=None):
        return None
    colours = {name: _COLOURS[schedule] for schedule, name in names.items()}
    return drawing._grouped_bars(means, colours, format_duration, title, width)
