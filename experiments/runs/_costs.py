"""Cost and CO2, with the facility's overhead. They are exact, as the meters are read when a rate changes.

Work that holds pushed past the window's end counts as if it had stayed where it was. So it saves nothing,
whatever the rates are after the window.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchcast.experiments.runs._pushed_work import PushedWork, pushed_work
from batchcast.experiments.runs._rates import Rate
from batchcast.sim.machine.meters import add_energy_marks, joules_by
from batchcast.sim.machine.records import Machine
from batchcast.sim.results.tables import JOULES_PER_KWH, Tables


def meter_rates(rates: dict[str, Rate], machine: Machine) -> None:
    """Before the replay, have the meters read whenever a rate changes."""
    for rate in rates.values():
        add_energy_marks(machine, rate.times[1:])


def costs(
    rates: dict[str, Rate], pue: float, tables: Tables, window: tuple[float, float]
) -> dict[str, float]:
    """The facility's energy in a window, and what each rate makes of it."""

    def kwh_between(times: np.ndarray) -> np.ndarray:
        return pue * np.diff(joules_by(tables.machine, times)) / JOULES_PER_KWH

    totals = {"facility_energy_kwh": float(kwh_between(np.array(window))[0])}
    pushed = pushed_work(tables, window) if tables.engine.holds else None
    if pushed:
        totals["energy_held_past_window_kwh"] = _kwh_times_rate(pushed, np.array(window), np.ones(1))
    for metric, rate in rates.items():
        edges = np.clip([-np.inf, *rate.times[1:], np.inf], *window)
        totals[metric] = float((kwh_between(edges) * rate.values).sum())
        if pushed:
            totals[metric] += pue * _kwh_times_rate(pushed, edges, rate.values)
    return totals


def pushed_notes(metrics: Mapping[str, Any]) -> list[str]:
    """A note if holds pushed work out of the window."""
    kwh = metrics.get("energy_held_past_window_kwh")
    if not kwh:
        return []
    amount = f"{kwh:,.0f}" if kwh >= 100 else f"{kwh:.3g}"
    return [
        f"Holds pushed {amount} kWh of work past the window's end, which is no saving. The energy leaves it "
        "out; any cost and CO2 count it at the rates that it would have met without the holds."
    ]


def _kwh_times_rate(work: PushedWork, edges: np.ndarray, values: np.ndarray) -> float:
    sums = np.append(0, (np.diff(edges) * values).cumsum())
    weighted_s = np.interp(work.ends, edges, sums) - np.interp(work.starts, edges, sums)
    return float(work.watts @ weighted_s) / JOULES_PER_KWH
