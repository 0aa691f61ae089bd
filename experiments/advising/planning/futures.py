"""The workloads ahead: one for each year and draw. Every purchase meets the same ones."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from batchcast.experiments.advising.planning.keys import Growth
from batchcast.experiments.scenarios.scenario import Scenario

_SEEDS = 2**32


class Future(NamedTuple):
    """One draw of one year's workload. Year 1 has had one year's growth."""

    year: int
    draw: int
    pace: float = 1.0  # of growth, as a multiple of the stated one; a load that shrinks keeps its own
    rebound: float = 0.0  # the share of more work that users submit on top of that
    has_outages: bool = True  # those of the log


@dataclass(frozen=True)
class Outlook:
    """How the load grows, and how far ahead and how often it is drawn. By default, it is today's."""

    years: int = 1
    draws: int = 1
    growth: float = 0.0
    growth_of: tuple[Growth, ...] = ()

    @property
    def everything(self) -> list[Future]:
        """Each draw of each year."""
        return [Future(year, draw) for year in range(1, self.years + 1) for draw in range(self.draws)]

    @property
    def diagonal(self) -> list[Future]:
        """Each year once, the last first. The draws take turns, so that no one draw's luck decides."""
        return [Future(self.years - back, back % self.draws) for back in range(self.years)]

    @property
    def hardest_years(self) -> list[Future]:
        """Each draw of the years in which some jobs have their most load: the first, the last or both."""
        rates = (self.growth, *(entry.growth for entry in self.growth_of))
        years = {self.years if rate > 0 else 1 for rate in rates if rate} or {1}
        return [future for future in self.everything if future.year in years]

    def settings(self, scenario: Scenario, future: Future) -> dict[str, Any]:
        """The dotted keys that give a scenario this workload."""
        today = scenario.workload

        def grown(load: float, rate: float) -> float:
            yearly = 1 + (future.pace * rate if rate > 0 else rate)
            return round(load * yearly**future.year * (1 + future.rebound), 9)

        loads = [{"match": each.match, "load": grown(today.load, each.growth)} for each in self.growth_of]
        loads += [{"match": each.match, "load": grown(each.load, self.growth)} for each in today.loads]
        settings = {
            "seed": (scenario.seed + future.draw) % _SEEDS,
            "workload.load": grown(today.load, self.growth),
            "workload.loads": loads,
        }
        return settings if future.has_outages else settings | {"events.outages": []}
