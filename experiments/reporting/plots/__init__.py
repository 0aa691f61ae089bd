"""The report's plots. Each takes what `report` takes, and gives a Matplotlib figure, or None."""

from batchcast.experiments.reporting.plots._cause_plots import causes_by, causes_over_time
from batchcast.experiments.reporting.plots._replay_plots import replay_by_week, replay_waits
from batchcast.experiments.reporting.plots._total_plots import (
    energy,
    energy_by,
    trade_off,
    waits_by_size,
    waits_by_user,
)
from batchcast.experiments.reporting.plots.time_plots import forecast, load, memory, nodes

__all__ = [
    "causes_by",
    "causes_over_time",
    "energy",
    "energy_by",
    "forecast",
    "load",
    "memory",
    "nodes",
    "replay_by_week",
    "replay_waits",
    "trade_off",
    "waits_by_size",
    "waits_by_user",
]
