"""A scenario's `[advice]`: its goal, and the limits that a change must keep."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from batchcast.experiments.comparing import noise, thresholds
from batchcast.experiments.comparing.bounds import Bounds, Leeway, Margin, Number
from batchcast.experiments.comparing.noise import LOST_TIME, WAIT
from batchcast.experiments.comparing.work_done import LOGGED_WORK, WORK
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import Section
from batchcast.workloads.errors import suggest
from batchcast.workloads.units import DAY, MINUTE, Seconds

_ENERGY_GOALS = ("energy_kwh", "facility_energy_kwh", "cost", "co2_kg")
BOOTS = "boots_per_node_day"
STARVED = "starved_groups"  # not a run's metric: how many groups it starves, against the baseline
UNDEFERRED_WAIT = "undeferred_wait_mean_s"  # nor is this: the mean wait of the jobs that it may not defer

Price = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class MetricLimit(Bounds):
    """The values that a metric may take. The increase and decrease are from the baseline."""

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


# The default limits. Each gives way to a scenario's own limit on any of the metrics beside it.
# A boot, or for the tail a boot on top of another.
_NEGLIGIBLE = {
    WAIT: 5 * MINUTE,
    "wait_p95_s": 10 * MINUTE,
    LOST_TIME: 5 * MINUTE,
    UNDEFERRED_WAIT: 5 * MINUTE,
}
_WAITS = [metric for metric in noise.WAIT_METRICS if metric != LOST_TIME] + [UNDEFERRED_WAIT]
_LOSSES = [LOST_TIME, "lost_work_share", "lost_core_h", "bounded_slowdown_mean"]
_DEFAULT_LIMITS: dict[str, tuple[dict[str, Any], Sequence[str]]] = {
    "jobs_finished": ({"max_decrease": 0}, ["jobs_finished"]),
    WORK: ({"max_decrease": "2%"}, [WORK, LOGGED_WORK]),
    WAIT: ({"max_increase": "5%"}, _WAITS),
    "wait_p95_s": ({"max_increase": "10%"}, _WAITS),
    LOST_TIME: ({"max_increase": "5%"}, _LOSSES),
    BOOTS: ({"max": thresholds.MOST_BOOTS}, [BOOTS, "boots"]),
    STARVED: ({"max": 0}, [STARVED]),
}


class AdviceTable(Section):
    """The keys under `[advice]`."""

    minimise: str = Field("energy_kwh", description="the metric that a sweep picks the least of")
    maximise: str | None = Field(None, description="or the most of")
    limits: dict[str, MetricLimit] = Field(
        default_factory=dict, description="what a change must keep, by metric"
    )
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

    def minimising(self, metric: str, defaults: Mapping[str, MetricLimit] | None = None) -> Self:
        """The same limits, with another goal. `defaults` are further limits, which give way to its own."""
        limits = {**(defaults or {}), **self.limits}
        return self.model_copy(update={"minimise": metric, "maximise": None, "limits": limits})

    @property
    def saves_energy(self) -> bool:
        """Whether the goal is less energy, or less of what follows from it."""
        return not self.maximise and self.goal in _ENERGY_GOALS

    @property
    def notable_gain(self) -> thresholds.Threshold:
        """The least gain in the goal that is worth a change."""
        if self.goal in (WAIT, "wait_p95_s", "wait_max_s"):
            return thresholds.NOTABLE_WAIT
        return thresholds.Threshold(thresholds.NOTABLE_CHANGE)

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.goal, *self.limits]))

    @property
    def limits_in_force(self) -> dict[str, MetricLimit]:
        """The scenario's limits, and the default ones that it leaves standing."""
        defaults = {
            metric: MetricLimit.model_validate(keys)
            for metric, (keys, rivals) in _DEFAULT_LIMITS.items()
            if self.limits.keys().isdisjoint(rivals)
        }
        limits = defaults | self.limits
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
        limit = self.limits_in_force.get(BOOTS)
        return limit.max if limit else math.inf

    def check_metrics(self, scenario: Scenario, halves: dict[str, dict[str, Any]]) -> None:
        """Refuse metrics that the baseline's run doesn't have."""
        if not halves:
            raise scenario.error("advice: the measured window is too short to cut in two")
        known = halves["earlier"]
        if self.goal == UNDEFERRED_WAIT:
            raise scenario.error(f"advice: {UNDEFERRED_WAIT} can be limited, but it can't be the goal")
        for metric in (metric for metric in self.metrics if metric not in (STARVED, UNDEFERRED_WAIT)):
            if metric not in known:
                hint = metric_hint(metric, known)
                raise scenario.error(f"advice: there is no metric {metric!r} for half a log; {hint}")
            if any(half[metric] is None for half in halves.values()):
                raise scenario.error(f"advice: this log or cluster can't give {metric} in both halves")


def metric_hint(metric: str, known: Iterable[str]) -> str:
    """What to do about a metric that a run doesn't have."""
    return "set its rate under [energy]" if metric in _ENERGY_GOALS else suggest(metric, known)
