"""What a site is like, from rows of `fidelity.breakdown`. Without recorded starts, only the replay shows."""

import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.plots._replay_plots import _mean_waits, _over_time
from batchcast.experiments.reporting.plots.drawing import plot


@plot
def over_time(comparison: Comparison, rows: pd.DataFrame, step: float, width: float) -> Figure | None:
    """Mean wait and utilisation, from a row for each `step` seconds."""
    return _over_time(rows, comparison.checked, step, _names(rows), width)


@plot
def waits(_: Comparison, rows: pd.DataFrame, width: float) -> Figure | None:
    """The mean wait of each group of jobs, if there are several."""
    if len(rows) < 2:
        return None
    names = _names(rows)
    return _mean_waits(rows, f"mean wait, {' and '.join(names.values())}", names, width)


def _names(rows: pd.DataFrame) -> dict[str, str]:
    names = {"recorded": "recorded", "simulated": "replayed"}
    return {schedule: name for schedule, name in names.items() if f"{schedule}_wait_mean_s" in rows}
