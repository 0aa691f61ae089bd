"""Cost and CO2, with the facility's overhead. They are exact, as the meters are read when a rate changes."""

import numpy as np

from batchcast.experiments.runs._rates import Rate
from batchcast.sim.machine.meters import add_energy_marks, joules_by
from batchcast.sim.machine.records import Machine
from batchcast.sim.results.tables import JOULES_PER_KWH


def meter_rates(rates: dict[str, Rate], machine: Machine) -> None:
    """Before the replay, have the meters read whenever a rate changes."""
    for rate in rates.values():
        add_energy_marks(machine, rate.times[1:])


def costs(
    rates: dict[str, Rate], pue: float, machine: Machine, window: tuple[float, float]
) -> dict[str, float]:
    """The facility's energy in a window, and what each rate makes of it."""

    def kwh_between(times: np.ndarray) -> np.ndarray:
        return pue * np.diff(joules_by(machine, times)) / JOULES_PER_KWH

    totals = {"facility_energy_kwh": float(kwh_between(np.array(window))[0])}
    for metric, rate in rates.items():
        edges = np.clip([-np.inf, *rate.times[1:], np.inf], *window)
        totals[metric] = float((kwh_between(edges) * rate.values).sum())
    return totals
