"""The verdict on one variant: its effects, who gains and who loses, and whether it keeps the limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from batchcast.experiments.comparing import noise, thresholds
from batchcast.experiments.comparing.cohorts import DEFERRABLE, UNDEFERRED
from batchcast.experiments.comparing.effect import RECORDED_WAIT, Effect
from batchcast.experiments.comparing.groups import GroupChange, _group_changes
from batchcast.experiments.comparing.noise import LOST_TIME, TURNAROUND, WAIT, Sample
from batchcast.experiments.comparing.ratio import WAIT_SLOPE, WaitRatio, wait_ratio
from batchcast.experiments.comparing.rules import BOOTS, STARVED, UNDEFERRED_WAIT, AdviceTable, MetricLimit
from batchcast.experiments.comparing.work_done import (
    HELD_ENERGY,
    LOGGED_WORK,
    WORK,
    cuts_jobs_short,
    given_limits,
    work_metric,
)
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.units import HOUR

# The parts of a log.
WHOLE = "whole"
EARLIER = "earlier"
LATER = "later"
HALVES = (EARLIER, LATER)

# These limits don't hold for each half. Shorter waits move work from the later half to the earlier, and the
# groups of jobs are counted only over the whole log.
WHOLE_LOG_ONLY = (WORK, LOGGED_WORK, STARVED, UNDEFERRED_WAIT)


class Breach(NamedTuple):
    """A limit that a variant breaks in one part of the log."""

    metric: str
    part: str
    value: float
    bound: float


@dataclass(eq=False)
class Verdict:
    """A variant's runs beside its baseline's, paired by repeat, and judged by their means."""

    name: str
    runs: Sequence[Sample]
    baseline: Sequence[Sample]
    rules: AdviceTable
    sleeping_nodes: Sequence[NodeGroup] = field(default=(), kw_only=True)  # if only these ever boot

    def __post_init__(self) -> None:
        self._intervals: dict[tuple[str, str], noise.Interval | None] = {}

    @property
    def is_baseline(self) -> bool:
        return self.runs is self.baseline

    def effect(self, metric: str, part: str = WHOLE) -> Effect:
        """What the variant does to a metric in a part of the log."""
        if metric == STARVED:
            return Effect(metric, 0, sum(group.is_starved for group in self.groups))
        if metric == UNDEFERRED_WAIT:
            return self._undeferred_wait()
        before = _mean(self.baseline, metric, part)
        effect = Effect(metric, before, _mean(self.runs, metric, part), self._interval(metric, part))
        if metric != WAIT:
            return effect
        return replace(effect, ratio=self.wait_ratio, recorded=_mean(self.baseline, RECORDED_WAIT, WHOLE))

    def _undeferred_wait(self) -> Effect:
        cohorts = self.runs[0].cohorts
        if UNDEFERRED in cohorts:
            return cohorts[UNDEFERRED].wait
        if DEFERRABLE in cohorts:  # every job may be deferred
            return Effect(WAIT, 0, 0)
        return self.effect(WAIT)

    def _interval(self, metric: str, part: str) -> noise.Interval | None:
        if metric in noise.WAIT_METRICS:
            part = WHOLE  # half a log shows too little of luck
        if (metric, part) not in self._intervals:
            ours = [replace(run, metrics=_metrics(run, part)) for run in self.runs]
            theirs = [replace(run, metrics=_metrics(run, part)) for run in self.baseline]
            self._intervals[metric, part] = noise.interval(metric, ours, theirs)
        return self._intervals[metric, part]

    @cached_property
    def wait_ratio(self) -> WaitRatio | None:
        """Its mean wait over the baseline's, with the range in which the real site's would lie."""
        return wait_ratio(self.runs, self.baseline)

    @cached_property
    def groups(self) -> list[GroupChange]:
        """How each group of users or jobs fares, with the worst rise in waits first."""
        return _group_changes(self.runs, self.baseline)

    @property
    def loses_time(self) -> bool:
        """Whether jobs lose time in killed attempts, with the change or without it."""
        lost = self.effect(LOST_TIME)
        return lost.before > 0 or lost.after > 0

    @property
    def work(self) -> Effect:
        """Its effect on the work that is done in the window."""
        return self.effect(work_metric(run.metrics for run in (*self.runs, *self.baseline)))

    @property
    def cuts_jobs_short(self) -> bool:
        """Whether it makes jobs reach a time limit that the baseline doesn't give them."""
        hit = self.effect("jobs_over_limit")
        if not hit.after > 0:
            return False
        ours, theirs = (given_limits(runs[0].scenario) for runs in (self.runs, self.baseline))
        return cuts_jobs_short(hit.after, hit.before, ours != theirs)

    @property
    def cut_by_undone_work(self) -> float:
        """The share of the waiting that a time limit may spare merely by leaving work undone.

        That work failed, or is pushed past the window's end, where the log has no more jobs for it to delay.
        """
        if self.rules.goal not in noise.WAIT_METRICS or not self.cuts_jobs_short:
            return 0.0
        return 1 - (1 - max(self.work.cut, 0)) ** WAIT_SLOPE

    def gain(self, part: str = WHOLE) -> float:
        """How much better the goal is than the baseline's, less what that costs in boots or in kills.

        It is in the goal's unit, and a cut in waits is nothing unless its whole range is one.
        """
        effect = self.effect(self.rules.goal, part)
        if effect.is_noise or math.isnan(effect.rise) or (effect.is_unsure and effect.rise < 0):
            return 0.0
        if self.rules.maximise:
            return effect.rise
        gain = -effect.rise
        if gain > 0:
            gain = max(gain - self.cut_by_undone_work * effect.before, 0)
        if self.rules.goal == WAIT and self.loses_time:  # killing jobs is no way to shorten their waits
            gain -= max(self.effect(LOST_TIME, part).rise, 0)
        if self.rules.goal == TURNAROUND and gain > 0:
            gain = max(gain - self._unsure_cut_in_waits(part), 0)
        if self.rules.saves_energy:
            gain -= self._cost_of_boots(part) + self._energy_put_off(part)
        return gain

    def _energy_put_off(self, part: str) -> float:
        """What holds pushed past the window's end, in the goal's unit. Cost and CO2 count it already."""
        if self.rules.goal not in ("energy_kwh", "facility_energy_kwh"):
            return 0.0
        ours, theirs = (
            fmean(_metrics(run, part).get(HELD_ENERGY, 0) for run in runs)
            for runs in (self.runs, self.baseline)
        )
        if ours == theirs:
            return 0.0
        return (
            (ours - theirs) * self.effect(self.rules.goal, part).after / self.effect("energy_kwh", part).after
        )

    def _unsure_cut_in_waits(self, part: str) -> float:
        wait = self.effect(WAIT, part)
        return max(-wait.rise, 0) if wait.is_unsure else 0.0

    def _cost_of_boots(self, part: str) -> float:
        """That of the added boots, in the goal's unit. Each counts as `boot_cost` of a mean node's idling.

        Boots that are avoided earn nothing, or a change that uses more energy could pass for a saving.
        """
        boots = max(self.effect("boots", part).rise, 0)
        energy = self.effect("energy_kwh", part).after
        if not (boots and energy):
            return 0.0
        listed = self.baseline[0].scenario["cluster"]["nodes"]
        groups = self.sleeping_nodes or [NodeGroup(**group) for group in listed]
        idle_watts = fmean([group.watts("idle") for group in groups], [group.count for group in groups])
        kwh = boots * idle_watts / 1_000 * self.rules.boot_cost / HOUR
        return kwh * self.effect(self.rules.goal, part).after / energy

    def gains_at_least(self, threshold: thresholds.Threshold) -> bool:
        """Whether the gain over the whole log reaches a threshold."""
        gain = self.gain()
        goal = self.effect(self.rules.goal)
        if gain <= 0 or gain < threshold.of(goal.before):
            return False
        # A replay with far longer waits than the log's may save more than there is to save.
        return goal.ratio is None or gain / goal.before * goal.at_site >= threshold.amount

    @property
    def gains_only_in_replay(self) -> bool:
        """Whether the goal is the mean wait, and the replay has a notable cut that the real site may not."""
        wait = self.effect(WAIT)
        is_notable = -wait.rise >= thresholds.NOTABLE_WAIT.of(wait.before)
        return self.rules.goal == WAIT and is_notable and wait.is_unsure and not wait.is_noise

    def rivals(self, other: "Verdict") -> bool:
        """Whether it gains about as much as another, or more."""
        return self.gain() > 0 and self.gain() >= thresholds.ABOUT_AS_MUCH * other.gain()

    def survives_in(self, other: "Verdict") -> bool:
        """Whether a purchase is still worth it, and keeps most of its gain, on another baseline."""
        keeps_most = other.gain() >= thresholds.MOST_OF_A_GAIN * self.gain()
        return keeps_most and other.gains_at_least(thresholds.WORTH_BUYING)

    def outgains(self, simpler: "Verdict") -> bool:
        """Whether it gains enough more than a simpler change to be worth its detail."""
        return self.gain() > (1 + thresholds.WORTH_DETAIL) * simpler.gain()

    def wait_rises_at_most(self, threshold: thresholds.Threshold) -> bool:
        """Whether the replay's rise in the mean wait is within a threshold, be it luck or not."""
        wait = self.effect(WAIT)
        return wait.rise <= threshold.of(wait.before)

    def wait_surely_rises_at_most(self, threshold: thresholds.Threshold) -> bool:
        """Whether that holds over the whole range too. It takes this to call a change harmless."""
        return not self.effect(WAIT).may_rise_beyond(threshold)

    @property
    def may_harm(self) -> bool:
        """Whether the range of the mean wait reaches far beyond its limit, whatever the replay's figure."""
        if WAIT not in self.limits:
            return False
        wait = self.effect(WAIT)
        _, most = wait.rise_at_site or (0, 0)
        _, allowed = self.limits[WAIT].around(wait.at_site)
        return wait.at_site + most > allowed and most > thresholds.FAR_RISE.of(wait.at_site)

    @property
    def is_worthwhile(self) -> bool:
        """Whether it keeps the limits, and gains enough to be worth the trouble."""
        return self.gains_at_least(self.rules.notable_gain) and not self.breaches()

    @property
    def holds_up(self) -> bool:
        """Whether it keeps the limits and gains, in each half of the log."""
        return not self.breaches() and all(self.gain(half) > 0 for half in HALVES)

    @cached_property
    def limits(self) -> dict[str, MetricLimit]:
        """The scenario's limits, and those of the default ones that this baseline can be held to."""
        stated = self.rules.limits
        limits = {
            metric: limit
            for metric, limit in self.rules.limits_in_force.items()
            if metric in stated or not any(math.isnan(self.effect(metric, half).before) for half in HALVES)
        }
        if WORK in limits and WORK not in stated:
            limits = {self.work.metric if name == WORK else name: limit for name, limit in limits.items()}
        if LOST_TIME not in stated and not self.loses_time:
            limits.pop(LOST_TIME, None)
        if BOOTS in limits and BOOTS not in stated:
            # A site that boots more today is not told to stop by a question about something else.
            today = max(self.effect(BOOTS, half).before for half in HALVES)
            limits[BOOTS] = MetricLimit(max=max(limits[BOOTS].max, thresholds.BOOTS_OVER_TODAY * today))
        return limits

    def allowed(self, metric: str, part: str) -> tuple[float, float]:
        """The lowest and highest values that keep a metric's limit in a part of the log."""
        limit = self.limits[metric]
        effect = self.effect(metric)
        is_risky = effect.metric == WAIT and effect.rise > thresholds.RISKY_RISE.of(effect.before)
        if effect.is_noise and not is_risky:
            return limit.min, limit.max
        return limit.around(self.effect(metric, part).before)

    def breaches(self, part: str = WHOLE) -> list[Breach]:
        """The first breach of each limit that it breaks. Over the whole log, each half must keep them too."""
        first: dict[str, Breach] = {}
        for breach in self._breaches:
            if part in (WHOLE, breach.part) or breach.metric in WHOLE_LOG_ONLY:
                first.setdefault(breach.metric, breach)
        return list(first.values())

    @cached_property
    def _breaches(self) -> list[Breach]:
        breaches = []
        for part in (WHOLE, *HALVES):
            for metric in self.limits:
                if part != WHOLE and metric in WHOLE_LOG_ONLY:
                    continue
                value = self.effect(metric, part).after
                low, high = self.allowed(metric, part)
                if not low <= value <= high:
                    breaches.append(Breach(metric, part, value, low if value < low else high))
        return breaches

    def breaks(self, metric: str, part: str = WHOLE) -> bool:
        """Whether it breaks the limit on this metric."""
        return any(breach.metric == metric for breach in self.breaches(part))


def _metrics(run: Sample, part: str) -> Mapping[str, Any]:
    return run.metrics if part == WHOLE else run.halves.get(part, {})


def _mean(runs: Sequence[Sample], metric: str, part: str) -> float:
    values = [_metrics(run, part).get(metric) for run in runs]
    known = [value for value in values if value is not None]
    return fmean(known) if known else math.nan
