"""The baseline's replay beside the schedule in the log. Each plot is None without recorded starts."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.plots.drawing import GREY, NARROW, NAVY, WIDE, plot
from batchcast.workloads.units import WEEK, format_duration

MAX_GROUPS = 8
_COLOURS = {"recorded": GREY, "simulated": NAVY}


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
    weeks = _rows(comparison, "week")
    result = comparison.checked
    if len(weeks) < 2:
        return None
    figure, (waits, use) = drawing.canvas(width, 3.3, rows=2)
    start, end = result.summary["window"]
    edges = drawing._time_axis(use, result, start, end)(np.append(start + WEEK * np.arange(len(weeks)), end))
    unit, unit_name = drawing.time_unit(weeks.filter(like="wait_mean_s").max(axis=None))
    for axes, column, scale in ((waits, "wait_mean_s", unit), (use, "utilisation", 1)):
        recorded, simulated = (weeks[f"{name}_{column}"] / scale for name in _COLOURS)
        area = axes.stairs(recorded, edges, fill=True, color=GREY, alpha=0.45, linewidth=0)
        line = axes.stairs(simulated, edges, baseline=None, color=NAVY, linewidth=1.2)
        axes.set_ylim(bottom=0)
    waits.set_title(f"Mean wait, {unit_name}")
    use.set_title("Core utilisation")
    drawing.value_axis(waits, "y", ticks=3)
    drawing.value_axis(use, "y", "{:.0%}".format, ticks=3)
    drawing.legend(figure, [("recorded", area), ("simulated", line)])
    return figure


@plot
def replay_waits(
    comparison: Comparison, by: Literal["cores", "partition"] = "cores", width: float = NARROW
) -> Figure | None:
    """Recorded and simulated mean waits, by job size or in the busiest partitions.

    Args:
        comparison: Results, a sweep or their folders, as for `report`.
        by: "cores" or "partition".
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
    if len(rows) < (1 if by == "cores" else 2):
        return None
    rows = rows if by == "cores" else rows.nlargest(MAX_GROUPS, "jobs")
    means = pd.DataFrame({name: rows[f"{name}_wait_mean_s"] for name in _COLOURS})
    title = "mean wait, by " + ("the job's cores" if by == "cores" else by)
    return (
        drawing._grouped_bars(means, _COLOURS, format_duration, title, width)
        if means.any(axis=None)
        else None
    )
