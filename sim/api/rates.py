"""What a kWh costs and emits, as far ahead as policies may know."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from batchcast.sim.api.policy import PolicyError
from batchcast.workloads.errors import suggest

RATE_KEYS = {"co2": "energy.co2_kg_per_kwh", "price": "energy.price_per_kwh"}


class Rates(NamedTuple):
    """The price of a kWh, or its kg of CO2, from now on.

    Args:
        times: From when each value holds. The first is now.
        values: One for each time.
        until: The time from which nothing is known yet.

    Examples:
        >>> from batchcast.experiments import run
        >>> class Reader:
        ...     def setup(self, cluster):
        ...         print(cluster.rates("price"))
        >>> result = run(settings={"workload.days": 1, "energy.price_per_kwh": 0.2, "queue.policy": Reader})
        Rates(times=array([0.]), values=array([0.2]), until=86400.0)
    """

    times: np.ndarray
    values: np.ndarray
    until: float


@dataclass
class _Tariffs:
    """The whole series, of which a policy gets only a part."""

    series: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    known_ahead: float = 0.0

    def known_at(self, kind: str, now: float) -> Rates:
        """Copies, since a slice would lead back to the whole."""
        if not isinstance(kind, str) or kind not in RATE_KEYS:
            raise PolicyError(f"asked for the rates {kind!r:.40}; {suggest(str(kind), RATE_KEYS)}")
        if kind not in self.series:
            raise PolicyError(f"asked for the {kind} rates, but the scenario has no {RATE_KEYS[kind]}")
        times, values = self.series[kind]
        numbers = times.data  # for one look-up, `bisect` is far quicker than NumPy
        until = now + self.known_ahead
        first = max(bisect_right(numbers, now) - 1, 0)
        end = max(bisect_left(numbers, until, first), first + 1)
        known = Rates(times[first:end].copy(), values[first:end].copy(), until)
        known.times[0] = now
        return known


def announce_rates(
    cluster: Any, series: Mapping[str, tuple[np.ndarray, np.ndarray]], known_ahead: float
) -> None:
    """Before a replay, give its policies these times and values, by kind, each so long in advance."""
    floats = {kind: (times.astype(float), values.astype(float)) for kind, (times, values) in series.items()}
    cluster._session.tariffs = _Tariffs(floats, known_ahead)
