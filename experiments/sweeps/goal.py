"""A scenario's goal and limits, and how each variant stands against them in each half of the log."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from pydantic import Field, model_validator

from batchcast.experiments.bounds import Bounds, Leeway, format_metric
from batchcast.experiments.scenario import Scenario
from batchcast.experiments.sections import Section
from batchcast.workloads.errors import suggest

ENERGY_GOALS = ("energy_kwh", "facility_energy_kwh", "cost", "co2_kg")


class Limit(Bounds):
    """The increase and decrease are from the baseline."""

    max_increase: Leeway | None = None
    max_decrease: Leeway | None = None


# Unless a scenario sets its own limits on these, no variant may win by doing less.
_ALWAYS = {
    "jobs_finished": Limit.model_validate({"max_decrease": 0}),
    "work_core_h": Limit.model_validate({"max_decrease": "2%"}),
}


class AdviceTable(Section):
    minimise: str = "energy_kwh"
    maximise: str | None = None
    limits: dict[str, Limit] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_goal(self) -> Self:
        if self.maximise and "minimise" in self.model_fields_set:
            raise ValueError("give either minimise or maximise")
        return self

    @property
    def goal(self) -> str:
        return self.maximise or self.minimise

    def check_metrics(self, scenario: Scenario, halves: dict[str, dict[str, Any]]) -> None:
        """Refuse metrics that the baseline's run doesn't have."""
        if not halves:
            raise scenario.error("advice: the measured window is too short to cut in two")
        known = halves["earlier"]
        for metric in (self.goal, *self.limits):
            if metric not in known:
                needs_rate = metric in ENERGY_GOALS
                hint = "set its rate under [energy]" if needs_rate else suggest(metric, known)
                raise scenario.error(f"advice: there is no metric {metric!r} for half a log; {hint}")
            if any(half[metric] is None for half in halves.values()):
                raise scenario.error(f"advice: this log or cluster can't give {metric} in both halves")


@dataclass
class Evidence:
    """Variants are judged by their means over the repeats."""

    rules: AdviceTable
    halves: dict[str, pd.DataFrame]  # metrics by variant and repeat, of the variants whose runs all finished
    baseline: str

    def __post_init__(self) -> None:
        self.limits = _ALWAYS | self.rules.limits
        self.means = {
            half: runs.groupby(level="variant", sort=False).mean() for half, runs in self.halves.items()
        }

    def ranked(self) -> list[str]:
        """The best first. The baseline wins a tie."""
        goals = self.means["earlier"][self.rules.goal].dropna()
        return list((-goals if self.rules.maximise else goals).sort_values(kind="stable").index)

    def gains(self, name: str) -> bool:
        """Whether it beats the baseline on the later half, or needn't, since that breaks a limit."""
        goals = self.means["later"][self.rules.goal]
        ours, theirs = goals[name], goals[self.baseline]
        needed_a_change = bool(self.excess(self.baseline, "later"))
        return (
            name == self.baseline
            or needed_a_change
            or bool(ours > theirs if self.rules.maximise else ours < theirs)
        )

    def _allowed(self, metric: str, half: str) -> tuple[float, float]:
        limit = self.limits[metric]
        return limit.narrowed(
            self.means[half].at[self.baseline, metric], limit.max_decrease, limit.max_increase
        )

    def broken(self, name: str, half: str) -> dict[str, tuple[float, float]]:
        """The value and the bound of each limit that this variant breaks."""
        broken = {}
        for metric in self.limits:
            value, (low, high) = self.means[half].at[name, metric], self._allowed(metric, half)
            if not low <= value <= high:
                broken[metric] = value, low if value < low else high
        return broken

    def excess(self, name: str, half: str) -> float:
        """How far the variant is outside the limits; 0 if it keeps them."""
        pairs = self.broken(name, half).values()
        return sum(1 if math.isnan(a) else abs(a - b) / (abs(a) + abs(b)) for a, b in pairs)

    def rows(self, name: str, half: str) -> Iterator[dict[str, Any]]:
        for metric in dict.fromkeys([self.rules.goal, *self.limits]):
            ends = (
                zip(("at least", "at most"), self._allowed(metric, half), strict=True)
                if metric in self.limits
                else ()
            )
            yield {
                "variant": name,
                "part": half,
                "metric": metric,
                "value": float(self.means[half].at[name, metric]),
                "baseline": float(self.means[half].at[self.baseline, metric]),
                "limit": " and ".join(
                    f"{word} {format_metric(metric, end)}" for word, end in ends if math.isfinite(end)
                ),
                "kept": metric not in self.broken(name, half),
            }
