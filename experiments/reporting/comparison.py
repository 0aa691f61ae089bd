"""What a report is about: variants, and which of them are the baseline, the subject and the yardstick."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from batchcast.experiments.comparing import noise
from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.experiments.runs.sweep_result import Advice, SweepResult

MAX_SHOWN = 4  # variants that are drawn in detail
NOTABLE_CHANGE = 0.02  # in work, waits or wasted memory
NOTABLE_ENERGY = 0.005  # with smaller differences, a comparison is about something else


@dataclass(eq=False)
class Variant:
    """One of the things compared: a result, or the mean of a sweep's repeats."""

    name: str
    metrics: dict[str, Any]  # without those that are unknown
    settings: dict[str, str] = field(default_factory=dict)  # the keys that set it apart
    result: ResultTables | None = None  # a sweep keeps only some
    mismatch: str = ""  # why its totals can't be set against the baseline's
    only_reseeded: bool = False  # it is the baseline with another seed
    oracle: bool = False
    rivals_timeout: bool = False  # it saves power by more than an idle timeout
    plain_timeout: bool = False  # it is the baseline under an idle timeout, and nothing more

    def change(self, metric: str, other: "Variant") -> float | None:
        """Its metric as a share above another's, or None where that would mean nothing."""
        if self.mismatch or other.mismatch or metric not in self.metrics or not other.metrics.get(metric):
            return None
        return self.metrics[metric] / other.metrics[metric] - 1

    def shirks(self, baseline: "Variant") -> bool:
        """Whether it does so much less work that any saving is suspect."""
        return (self.change("work_core_h", baseline) or 0) < -NOTABLE_CHANGE

    def interval(self, metric: str) -> tuple[float, float] | None:
        """The 95% interval of its difference from the baseline. Only waits have one without repeats."""
        low, high = (self.metrics.get(f"{metric}_diff_{end}") for end in ("low", "high"))
        return None if low is None or high is None else (low, high)

    def is_noise(self, metric: str) -> bool:
        """Whether its difference from the baseline in a wait may be luck."""
        ends = self.interval(metric) if metric in noise.WAIT_METRICS else None
        return ends is not None and not noise.is_clear(ends)

    def interval_from(self, metric: str, other: "Variant") -> tuple[float, float] | None:
        """The interval of a wait's difference from any other variant, if both kept a result."""
        if not (self.result and other.result):
            return None
        return noise.interval(metric, [self.sample], [other.sample])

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
        kept = self.some(MAX_SHOWN, [variant for variant in self.variants if variant.result])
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
