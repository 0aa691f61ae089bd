"""Cost and CO2, with the facility's overhead. They are exact, as the meters are read when a rate changes.

Work that holds pushed past the window's end counts as if it had stayed where it was. So it saves nothing,
whatever the rates are after the window.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchcast.experiments.runs._pushed_work import PushedWork
from batchcast.experiments.runs._rates import Rate
from batchcast.sim.machine.meters import add_energy_marks, joules_by
from batchcast.sim.machine.records import Machine
from batchcast.sim.results.tables import JOULES_PER_KWH, Tables

_NOTABLE_SHARE = 1e-4  # of the window's energy


def meter_rates(rates: dict[str, Rate], machine: Machine) -> None:
    """Before the replay, have the meters read whenever a rate changes."""
    for rate in rates.values():
        add_energy_marks(machine, rate.times[1:])


def costs(
    rates: dict[str, Rate], pue: float, tables: Tables, unheld: Tables | None, window: tuple[float, float]
) -> dict[str, float]:
    """The facility's energy in a window, and what each rate makes of it.

    If jobs were held, `unheld` is the same replay without that.
    """

    def kwh_between(times: np.ndarray) -> np.ndarray:
        return pue * np.diff(joules_by(tables.machine, times)) / JOULES_PER_KWH

    totals = {"facility_energy_kwh": float(kwh_between(np.array(window))[0])}
    pushed = PushedWork(tables, unheld, window) if unheld else None
    if pushed:
        totals["energy_held_past_window_kwh"] = pushed.kwh
    for metric, rate in rates.items():
        edges = np.clip([-np.inf, *rate.times[1:], np.inf], *window)
        totals[metric] = float((kwh_between(edges) * rate.values).sum())
        if pushed:
            totals[metric] += pue * pushed.at_rates(edges, rate.values)
    return totals


def pushed_notes(metrics: Mapping[str, Any]) -> list[str]:
    """A note if holds pushed work out of the window."""
    kwh = metrics.get("energy_held_past_window_kwh", 0)
    if kwh <= _NOTABLE_SHARE * metrics["energy_kwh"]:
        return []
    amount = f"{kwh:,.0f}" if kwh >= 100 else f"{kwh:.3g}"
    return [
        f"Holds pushed {amount} kWh of work past the window's end, which is no saving. The energy leaves it "
        "out; any cost and CO2 count it at the rates that it would have met without the holds."
    ]
