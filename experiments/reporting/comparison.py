"""What a report is about: variants, and which of them are the baseline, the subject and the best timeout."""

import math
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cached_property
from typing import Any

from batchcast.experiments.comparing import cohorts, noise, trust
from batchcast.experiments.comparing.effect import RECORDED_WAIT, Effect
from batchcast.experiments.comparing.groups import ROUTE, GroupChange
from batchcast.experiments.comparing.ratio import WaitRatio, wait_ratio
from batchcast.experiments.comparing.thresholds import NOTABLE_CHANGE
from batchcast.experiments.comparing.work_done import cuts_jobs_short, given_limits, work_metric
from batchcast.experiments.runs import energy, fidelity
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.experiments.runs.sweep_result import RATIO_COLUMNS, Advice, SweepResult

_MAX_SHOWN = 4  # variants that are drawn in detail


@dataclass(eq=False)
class Variant:
    """One of the things compared: a result, or the mean of a sweep's repeats."""

    name: str
    metrics: dict[str, Any]  # without those that are unknown; a sweep's have its intervals too
    settings: dict[str, str] = field(default_factory=dict)  # the keys that set it apart
    result: ResultTables | None = None  # a sweep keeps only some
    mismatch: str = ""  # why its totals can't be set against the baseline's
    only_reseeded: bool = False  # it is the baseline with another seed
    is_sweep_baseline: bool = False
    oracle: bool = False
    rivals_timeout: bool = False  # it saves power by more than an idle timeout
    plain_timeout: bool = False  # it is the baseline under an idle timeout, and nothing more

    def change(self, metric: str, other: "Variant") -> float | None:
        """Its metric as a share above another's, or None where that would mean nothing."""
        if self.mismatch or other.mismatch or metric not in self.metrics or not other.metrics.get(metric):
            return None
        return self.metrics[metric] / other.metrics[metric] - 1

    def change_in_work(self, baseline: "Variant") -> float:
        """How much more of the log's work it does, as a share of the baseline's."""
        return self.change(work_metric([self.metrics, baseline.metrics]), baseline) or 0

    def cuts_jobs_short(self, baseline: "Variant") -> bool:
        """Whether it makes jobs reach a time limit that the baseline doesn't give them."""
        ours, theirs = (each.metrics.get("jobs_over_limit", 0) for each in (self, baseline))
        return self is not baseline and cuts_jobs_short(ours, theirs, self._gives_other_limits(baseline))

    def _gives_other_limits(self, baseline: "Variant") -> bool:
        if self.result and baseline.result:
            ours, theirs = (given_limits(each.summary["scenario"]) for each in (self.result, baseline.result))
            return ours != theirs
        return self.sets("workload.route")  # a large sweep keeps few results

    def split_turnaround(self, baseline: "Variant") -> Effect | None:
        """The time from submission to end of the jobs that it splits, beside theirs in the baseline."""
        if self.mismatch or not (self.result and baseline.result):
            return None
        return cohorts.split_turnaround(self.result, baseline.result)

    def sets(self, *patterns: str) -> bool:
        """Whether a key that sets it apart is one of these, or lies under one. * stands for any text."""
        return any(fnmatch(f"{key}.", f"{pattern}.*") for key in self.settings for pattern in patterns)

    def does_less_work(self, baseline: "Variant") -> bool:
        """Whether it does so much less work that any saving is suspect."""
        return self.change_in_work(baseline) < -NOTABLE_CHANGE

    def effect(self, metric: str, other: "Variant") -> Effect:
        """Its metric beside another variant's."""
        before = other.metrics.get(metric, math.nan)
        effect = Effect(metric, before, self.metrics.get(metric, math.nan), self._interval(metric, other))
        if metric != noise.WAIT:
            return effect
        recorded = other.metrics.get(RECORDED_WAIT, math.nan)
        return replace(effect, ratio=self._wait_ratio(other), recorded=recorded)

    def _wait_ratio(self, other: "Variant") -> WaitRatio | None:
        if self is other or self.mismatch or other.mismatch:
            return None
        if other.is_sweep_baseline:  # the sweep worked it out, over all repeats
            known = [self.metrics[column] for column in RATIO_COLUMNS if column in self.metrics]
            return WaitRatio(*known) if known else None
        return wait_ratio([self.sample], [other.sample]) if self.result and other.result else None

    def _interval(self, metric: str, other: "Variant") -> noise.Interval | None:
        if self is other:
            return None
        ours = self._interval_in_sweep(metric)
        if ours and other.is_sweep_baseline:
            return ours
        if self.result and other.result:
            return noise.interval(metric, [self.sample], [other.sample])
        # A sweep drops most results, but the two intervals from its baseline bound this one.
        theirs = other._interval_in_sweep(metric)
        if ours and theirs and metric in noise.WAIT_METRICS:
            return max(ours[0] - theirs[1], -other.metrics[metric]), ours[1] - theirs[0]
        return None

    def _interval_in_sweep(self, metric: str) -> noise.Interval | None:
        low, high = (self.metrics.get(f"{metric}_diff_{end}") for end in ("low", "high"))
        return None if low is None or high is None else (low, high)

    @cached_property
    def sample(self) -> noise.Sample:
        """Its result, as far as intervals need it."""
        assert self.result
        return noise.Sample.of_result(self.result)


@dataclass(eq=False)
class Comparison:
    """A single run is a comparison of one variant, which is both its baseline and its subject."""

    variants: list[Variant]
    baseline: Variant
    subject: Variant  # the one that the answer is about
    timeout: Variant | None = None  # the plain timeout with the least energy, or that the advice picked
    sweep: SweepResult | None = None
    plain_replay: ResultTables | None = None  # a sweep's baseline without jitter or resampling
    topic: str | None = None  # the metric that the variants are about, where their keys show that

    def effect(self, metric: str, variant: Variant | None = None) -> Effect:
        """That of the subject, or of another variant, against the baseline."""
        return (variant or self.subject).effect(metric, self.baseline)

    def groups(self, variant: Variant) -> list[GroupChange]:
        """How a variant's groups of jobs fare against the baseline, as its sweep judged them."""
        if not self.sweep or variant.mismatch or not self.baseline.is_sweep_baseline:
            return []
        table = self.sweep.groups
        rows = table[(table["variant"] == variant.name) & table["baseline_jobs"].notna()]
        return [
            GroupChange(
                row["by"],
                row["group"],
                jobs=row["baseline_jobs"],
                before=row["baseline_wait_mean_s"],
                after=row["wait_mean_s"],
                interval=(row["wait_mean_s_diff_low"], row["wait_mean_s_diff_high"]),
                is_clear=row["clear"],
                is_starved=row["starved"],
                more_lost=row["lost_time_mean_s_diff"],
                jobs_after=row["jobs"],
            )
            for row in rows.to_dict("records")
        ]

    def moved(self, variant: Variant) -> list[GroupChange]:
        """The jobs of each route that sets a variant apart from the baseline, the largest group first."""
        if variant.settings.get("workload.route") == self.baseline.settings.get("workload.route"):
            return []
        routes = [change for change in self.groups(variant) if change.by == ROUTE]
        shared = {change.group for change in self.groups(self.baseline) if change.by == ROUTE}
        own = [change for change in routes if change.group not in shared]
        return sorted(own or routes, key=lambda change: -change.jobs)

    @property
    def goal(self) -> str | None:
        """The metric that the answer leads with: the advice's, or else the topic."""
        return self.advice.goal if self.advice else self.topic

    @property
    def checked(self) -> ResultTables:
        """The result that is set against the log."""
        return self.plain_replay or self.reference

    @property
    def follows_log(self) -> bool:
        """Whether a sweep fell back on the log's recorded schedule."""
        return bool(self.sweep and self.sweep.follows_log)

    @property
    def is_far(self) -> bool:
        """Whether the baseline is too far from the log for its waits to stand for the site's."""
        result = self.reference if self.follows_log else self.checked
        return result.replay is not None and fidelity.is_far(result.replay, result.metrics)

    @property
    def what_if(self) -> str:
        """The change to the log's site that the baseline itself makes, or else ""."""
        return fidelity.what_if(self.checked.summary["scenario"], self.checked.metrics)

    @property
    def held_out(self) -> fidelity.HeldOut | None:
        """The baseline's error on held-out weeks, if it is calibrated."""
        return fidelity.HeldOut.of(self.checked.summary["scenario"])

    @property
    def doubt_about_waits(self) -> str:
        """Why no change in waits is clear, or else ""."""
        return trust.doubt_about_waits(self.summary["scenario"], self.is_far)

    @property
    def has_pue(self) -> bool:
        """Whether cost and CO2 are worked out from more energy than the nodes' own."""
        return any(result.summary["scenario"]["energy"]["pue"] != 1 for result in self.results.values())

    @property
    def advice(self) -> Advice | None:
        return self.sweep.advice if self.sweep else None

    @property
    def unconfirmed(self) -> bool:
        """Whether the subject is a sweep's pick that the later half of the log refuted."""
        return bool(self.advice and not self.advice.confirmed and self.subject is not self.baseline)

    @property
    def timeout_role(self) -> str:
        """In what sense `timeout` is the best."""
        if self.advice and self.advice.best_timeout:
            return "plain timeout that best suits the limits"
        several = sum(variant.plain_timeout for variant in self.variants) > 1
        return "best plain timeout" if several else "plain timeout"

    @property
    def leading(self) -> list[Variant]:
        """The baseline, the best plain timeout and the subject, each once."""
        return list(dict.fromkeys(filter(None, (self.baseline, self.timeout, self.subject))))

    def some(self, count: int, among: list[Variant] | None = None) -> list[Variant]:
        """The leading variants and others up to a count, evenly spread and in their own order."""
        among = self.variants if among is None else among
        chosen = {variant for variant in self.leading if variant in among}
        others = [variant for variant in among if variant not in chosen]
        room = min(count - len(chosen), len(others))
        chosen |= {others[index * len(others) // room] for index in range(room)}
        return [variant for variant in among if variant in chosen]

    @property
    def results(self) -> dict[Variant, ResultTables]:
        """The results that are drawn in detail."""
        kept = self.some(_MAX_SHOWN, [variant for variant in self.variants if variant.result])
        return {variant: variant.result for variant in kept if variant.result}

    @property
    def reference(self) -> ResultTables:
        """The baseline's result, which describes the workload and the cluster."""
        return self.baseline.result or next(iter(self.results.values()))

    @property
    def summary(self) -> dict[str, Any]:
        return self.reference.summary

    @property
    def watts_assumed(self) -> bool:
        """Whether any result goes by watts that its scenario didn't state."""
        return any(variant.result.summary["watts_assumed"] for variant in self.variants if variant.result)

    @property
    def assumed_basis(self) -> str:
        """Such as "assumed idle watts", or else ""."""
        return energy.assumed_basis(variant.result.summary for variant in self.variants if variant.result)

    @property
    def currency(self) -> str:
        return self.summary["scenario"]["energy"]["currency"]

    @property
    def example_rates(self) -> bool:
        """Whether the price and the CO2 rate are made up, as in the demo."""
        return self.summary.get("example_rates", False)

    @property
    def synthetic(self) -> bool:
        return any(
            variant.result.summary["workload"]["synthetic"] for variant in self.variants if variant.result
        )
