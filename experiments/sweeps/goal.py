"""A scenario's goal and limits, and how each variant stands against them in each part of the log."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field, model_validator

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.bounds import Bounds, Leeway, Margin, Number
from batchcast.experiments.comparing.groups import GroupChange, group_changes
from batchcast.experiments.comparing.noise import LOST_TIME
from batchcast.experiments.reporting.words.amounts import NO_CLEAR_DIFFERENCE, amount, breach, title
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import Section
from batchcast.experiments.sweeps import table
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import suggest
from batchcast.workloads.units import DAY, HOUR, MINUTE, Seconds

ENERGY_GOALS = ("energy_kwh", "facility_energy_kwh", "cost", "co2_kg")
HALVES = ("earlier", "later")  # with "whole", the parts of the log
STARVED = "starved_groups"  # not a run's metric: how many groups it starves, against the baseline

Price = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Limit(Bounds):
    """The increase and decrease are from the baseline."""

    max_increase: Leeway | None = None
    max_decrease: Leeway | None = None
    negligible: Number = -math.inf  # a change of this much is allowed even if it is above a percentage

    def around(self, baseline: float) -> tuple[float, float]:
        """The lowest and highest values allowed, given the baseline's."""
        below, above = (
            leeway and Margin(max(leeway.of(baseline), self.negligible), relative=False)
            for leeway in (self.max_decrease, self.max_increase)
        )
        return self.narrowed(baseline, below, above)

    def in_words(self, metric: str) -> str:
        """Such as "Mean wait: may rise by 5%, or by 5 min if that is more."."""
        bounds = {"at least": self.min, "at most": self.max}
        parts = [f"{word} {amount(metric, bound)}" for word, bound in bounds.items() if math.isfinite(bound)]
        for verb, leeway in {"rise": self.max_increase, "fall": self.max_decrease}.items():
            if leeway is None:
                continue
            size = f"{100 * leeway.size:g}%" if leeway.relative else amount(metric, leeway.size)
            text = f"may {verb} by {size}" if leeway.size else f"may not {verb}"
            has_floor = self.negligible > 0
            parts.append(
                f"{text}, or by {amount(metric, self.negligible)} if that is more" if has_floor else text
            )
        return f"{title(metric)}: {'; '.join(parts)}."


# The limits of a careful admin. Each gives way to a scenario's own limit on any of the metrics beside it.
_BOOTS = "boots_per_node_day"
_MOST_BOOTS = 1.5  # a node may sleep each night, and on some days once more
# A boot, or for the tail a boot on top of another.
_NEGLIGIBLE = {"wait_mean_s": 5 * MINUTE, "wait_p95_s": 10 * MINUTE, LOST_TIME: 5 * MINUTE}
_WAITS = [metric for metric in noise.WAIT_METRICS if metric != LOST_TIME]
_LOSSES = [LOST_TIME, "lost_work_share", "lost_core_h", "bounded_slowdown_mean"]
_CAREFUL: dict[str, tuple[dict[str, Any], Sequence[str]]] = {
    "jobs_finished": ({"max_decrease": 0}, ["jobs_finished"]),
    "work_core_h": ({"max_decrease": "2%"}, ["work_core_h"]),
    "wait_mean_s": ({"max_increase": "5%"}, _WAITS),
    "wait_p95_s": ({"max_increase": "10%"}, _WAITS),
    LOST_TIME: ({"max_increase": "5%"}, _LOSSES),
    _BOOTS: ({"max": _MOST_BOOTS}, [_BOOTS, "boots"]),
    STARVED: ({"max": 0}, [STARVED]),
}


def boot_kwh(groups: Sequence[NodeGroup], boot_cost: float) -> float:
    """What a boot counts as besides its own energy: that of an average node that idles for `boot_cost`."""
    idle_watts = sum(group.count * group.watts("idle") for group in groups)
    return idle_watts / sum(group.count for group in groups) / 1_000 * boot_cost / HOUR


class AdviceTable(Section):
    """The keys under `[advice]`."""

    minimise: str = Field("energy_kwh", description="the metric that a sweep picks the least of")
    maximise: str | None = Field(None, description="or the most of")
    limits: dict[str, Limit] = Field(default_factory=dict, description="what a change must keep, by metric")
    boot_cost: Annotated[Seconds, Field(le=30 * DAY)] = Field(
        30.0 * MINUTE, description="a boot counts as this much idling, for wear and for boots that fail"
    )
    node_price: Price | dict[str, Price] | None = Field(None, description="of one node, or by group")
    memory_price_per_gib: Price | None = Field(None, description="of added memory")
    hardware_life: Annotated[Seconds, Field(ge=30 * DAY, allow_inf_nan=False)] = Field(
        5 * 365.0 * DAY, description="the time over which those prices are spread"
    )

    @model_validator(mode="after")
    def _check_goal(self) -> Self:
        if self.maximise and "minimise" in self.model_fields_set:
            raise ValueError("give either minimise or maximise")
        return self

    @property
    def goal(self) -> str:
        return self.maximise or self.minimise

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.goal, *self.limits]))

    @property
    def limits_in_force(self) -> dict[str, Limit]:
        """The scenario's limits, and the careful ones that it leaves standing."""
        careful = {
            metric: Limit.model_validate(keys)
            for metric, (keys, rivals) in _CAREFUL.items()
            if self.limits.keys().isdisjoint(rivals)
        }
        limits = careful | self.limits
        # 5% of a wait of zero would allow nothing, so a percentage has a floor in minutes.
        for metric in limits.keys() & _NEGLIGIBLE.keys():
            limit = limits[metric]
            is_percentage = limit.max_increase and limit.max_increase.relative and limit.max_increase.size
            if is_percentage and "negligible" not in limit.model_fields_set:
                limits[metric] = limit.model_copy(update={"negligible": _NEGLIGIBLE[metric]})
        return limits

    @property
    def most_boots(self) -> float:
        """For each node and day."""
        limit = self.limits_in_force.get(_BOOTS)
        return limit.max if limit else math.inf

    def check_metrics(self, scenario: Scenario, halves: dict[str, dict[str, Any]]) -> None:
        """Refuse metrics that the baseline's run doesn't have."""
        if not halves:
            raise scenario.error("advice: the measured window is too short to cut in two")
        known = halves["earlier"]
        for metric in (metric for metric in self.metrics if metric != STARVED):
            if metric not in known:
                needs_rate = metric in ENERGY_GOALS
                hint = "set its rate under [energy]" if needs_rate else suggest(metric, known)
                raise scenario.error(f"advice: there is no metric {metric!r} for half a log; {hint}")
            if any(half[metric] is None for half in halves.values()):
                raise scenario.error(f"advice: this log or cluster can't give {metric} in both halves")


@dataclass
class Evidence:
    """Variants are judged by their means over the repeats.

    A change in waits that can't be told from luck over the whole log neither wins nor breaks a limit.
    """

    rules: AdviceTable
    parts: dict[str, pd.DataFrame]  # metrics by variant and repeat, of the variants whose runs all finished
    baseline: str
    samples: table.Samples = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._intervals: dict[tuple[str, str, str], noise.Interval | None] = {}
        self.means = {
            part: runs.groupby(level="variant", sort=False).mean() for part, runs in self.parts.items()
        }
        variants = self.means["whole"].index
        starved = [sum(group.is_starved for group in self.group_changes(name)) for name in variants]
        for means in self.means.values():
            means[STARVED] = starved
        self.limits = {
            metric: limit
            for metric, limit in self.rules.limits_in_force.items()
            if metric in self.rules.limits or self._has(metric)
        }
        if LOST_TIME not in self.rules.limits and not self.loses_time(*variants):
            self.limits.pop(LOST_TIME, None)
        if _BOOTS in self.limits.keys() - self.rules.limits.keys():
            # A site that boots more today is not told to stop by a sweep about something else.
            today = max(means.at[self.baseline, _BOOTS] for means in self.means.values())
            self.limits[_BOOTS] = Limit(max=max(_MOST_BOOTS, 1.1 * today))

    def _has(self, metric: str) -> bool:
        """Whether the baseline has a metric in every part of the log."""
        return all(
            metric in means and pd.notna(means.at[self.baseline, metric]) for means in self.means.values()
        )

    def loses_time(self, *names: str) -> bool:
        """Whether jobs lose time in killed attempts in any of these variants."""
        return self._has(LOST_TIME) and bool(self.means["whole"].loc[list(names), LOST_TIME].any())

    def group_changes(self, name: str) -> list[GroupChange]:
        """How each group of users or jobs fares in a variant, with the worst rise in waits first."""
        ours, theirs = (list(self.samples.get(each, {}).values()) for each in (name, self.baseline))
        return group_changes(ours, theirs)

    def interval(self, metric: str, name: str, other: str) -> noise.Interval | None:
        """The interval of one variant's wait less another's, over the whole log. Other metrics have none."""
        key = (metric, name, other)
        if metric in noise.WAIT_METRICS and key not in self._intervals:
            self._intervals[key] = table.wait_interval(self.samples, *key)
        return self._intervals.get(key)

    def is_noise(self, metric: str, name: str, other: str) -> bool:
        """Whether two variants have no clear difference in a wait."""
        ends = self.interval(metric, name, other)
        return ends is not None and not noise.is_clear(ends)

    def _goals(self, part: str) -> pd.Series:
        """Each variant's goal. One with no clear difference from the baseline counts as equal to it."""
        goals = self._with_side_costs(part)
        unclear = [self.is_noise(self.rules.goal, name, self.baseline) for name in goals.index]
        return goals.mask(unclear, goals[self.baseline])

    def _with_side_costs(self, part: str) -> pd.Series:
        """Each variant's goal, plus what it pays for that in boots or in killed attempts."""
        goals = self.means[part][self.rules.goal]
        if self.charges_lost_time:
            return goals + self.means[part][LOST_TIME]
        return goals + self._cost_of_boots(part)

    @property
    def charges_lost_time(self) -> bool:
        """Whether time lost counts against the goal. Killing jobs is no way to shorten their waits."""
        is_wait = self.rules.goal == "wait_mean_s" and not self.rules.maximise
        return is_wait and self.loses_time(*self.means["whole"].index)

    def _cost_of_boots(self, part: str) -> pd.Series | float:
        """In the goal's unit. It is nothing unless the goal is to use less energy."""
        runs = self.samples.get(self.baseline)
        if not runs or self.rules.maximise or self.rules.goal not in ENERGY_GOALS:
            return 0.0
        nodes = [NodeGroup(**group) for group in next(iter(runs.values())).scenario["cluster"]["nodes"]]
        means = self.means[part]
        goal_per_kwh = (means[self.rules.goal] / means["energy_kwh"]).fillna(0)
        return means["boots"] * boot_kwh(nodes, self.rules.boot_cost) * goal_per_kwh

    def ranked(self, part: str) -> list[str]:
        """The best first. The baseline wins a tie."""
        goals = self._goals(part).dropna()
        return list((-goals if self.rules.maximise else goals).sort_values(kind="stable").index)

    def gain(self, name: str) -> float:
        """How much better its goal is than the baseline's, over the whole log."""
        if self.is_noise(self.rules.goal, name, self.baseline):
            return 0.0
        goals = self._with_side_costs("whole")
        rise = goals[name] - goals[self.baseline]
        return rise if self.rules.maximise else -rise

    def holds_up(self, name: str) -> bool:
        """Whether it beats the baseline on the later half, or needn't, since that breaks a limit."""
        goals = self._goals("later")
        ours = goals[name]
        theirs = goals[self.baseline]
        needed_a_change = bool(self.excess(self.baseline, "later"))
        return (
            name == self.baseline
            or needed_a_change
            or bool(ours > theirs if self.rules.maximise else ours < theirs)
        )

    def _allowed(self, name: str, metric: str, part: str) -> tuple[float, float]:
        limit = self.limits[metric]
        if self.is_noise(metric, name, self.baseline):
            return limit.min, limit.max
        return limit.around(self.means[part].at[self.baseline, metric])

    def broken(self, name: str, part: str) -> dict[str, tuple[float, float]]:
        """The value and the bound of each limit that this variant breaks."""
        broken = {}
        for metric in self.limits:
            value = self.means[part].at[name, metric]
            low, high = self._allowed(name, metric, part)
            if not low <= value <= high:
                broken[metric] = value, low if value < low else high
        return broken

    def excess(self, name: str, part: str) -> float:
        """How far the variant is outside the limits; 0 if it keeps them."""
        pairs = self.broken(name, part).values()
        return sum(1 if math.isnan(a) else abs(a - b) / (abs(a) + abs(b)) for a, b in pairs)

    def rows(self, name: str, part: str) -> Iterator[dict[str, Any]]:
        """A variant's goal and limited metrics beside the baseline's, for `Advice.evidence`."""
        for metric in dict.fromkeys([self.rules.goal, *self.limits]):
            yield {
                "variant": name,
                "part": part,
                "metric": metric,
                "value": float(self.means[part].at[name, metric]),
                "baseline": float(self.means[part].at[self.baseline, metric]),
                "limit": self._limit(name, metric, part),
                "kept": metric not in self.broken(name, part),
            }

    def _limit(self, name: str, metric: str, part: str) -> str:
        if broken := self.broken(name, part).get(metric):
            return breach(metric, *broken)
        if name != self.baseline and self.is_noise(metric, name, self.baseline):
            return NO_CLEAR_DIFFERENCE
        ends = self._allowed(name, metric, part) if metric in self.limits else ()
        pairs = zip(("at least", "at most"), ends, strict=False)
        return " and ".join(f"{word} {amount(metric, end)}" for word, end in pairs if math.isfinite(end))
