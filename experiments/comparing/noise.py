"""Tell a real change from luck. Waits need a method of their own; other metrics go by the repeats.

Replays are chaotic: move one submission by a second, and some job misses a backfill hole, holds up others,
and shifts the mean wait by several percent. Jobs are no independent samples of that, since one jam delays
hundreds together. So the unit here is a stretch of time, a sixth of the measured window.

Luck favours one run in some stretches and the other in others, so its size is the root of the summed squares
of the stretches' changes. That alone would never find a gain that comes from two or three busy stretches,
however large. But luck seldom moves a stretch's waiting by more than a quarter, so no more of a change than
that counts as luck. docs/results/noise.md measures both kinds of error.

Random failures add luck of their own, even with one seed: on another schedule, they hit other jobs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from batchcast.experiments.comparing.unexplained import unexplained_share
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.sim.results.metrics import bounded_slowdowns

CONFIDENCE = 0.95

WAIT = "wait_mean_s"
LOST_TIME = "lost_time_mean_s"
TURNAROUND = "turnaround_mean_s"

# The metrics of what holds jobs up, each with how far one collision on a quiet cluster may move it.
WAIT_METRICS = {
    WAIT: 120.0,
    "wait_p95_s": 120.0,
    "wait_max_s": 3_600.0,
    "boot_wait_mean_s": 5.0,
    "boot_wait_share": 0.01,
    "bounded_slowdown_mean": 3.0,
    LOST_TIME: 120.0,
    TURNAROUND: 120.0,
}

_SLICES = 48
_SLICES_PER_STRETCH = 8  # a stretch starts at every slice, so that it doesn't matter where the cuts fall
_MOST_LUCK = 0.25  # as a share of the waiting in a stretch
_DEGREES_OF_FREEDOM = 7  # what one pair's estimate of luck is worth, beside the spread of repeats
# Luck that stretches don't show, as a share of the metric. It is larger where one job's wait decides it.
_LEAST_LUCK = 0.005
_LEAST_LUCK_IN_TAIL = {"wait_p95_s": 0.03, "wait_max_s": 0.1}
_WAIT_PER_LOSS = 2  # percent of luck in waits that stretches miss, for each percent of luck in lost work
_SIGNED = ("cost", "slip_mean_s", "slip_max_s", "energy_held_past_window_kwh")  # these may be negative

Interval = tuple[float, float]


@dataclass(frozen=True)
class Profile:
    """When a run's waiting happened. It is small enough to keep for every run of a sweep."""

    parts: dict[str, list[float]]  # for each metric, what the jobs submitted in each slice add to it
    # Waiting beyond the longest job's run time comes from a backlog of work, which luck hardly changes.
    share_outside_backlog: float
    # For each metric, its standard deviation if the attempts that were lost were picked by chance.
    luck_of_losses: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_jobs(cls, jobs: pd.DataFrame, window: Interval) -> Self:
        """From a result's table of jobs, which every format has."""
        begin, end = window
        submit = jobs["submit"].to_numpy()
        measured = (submit >= begin) & (submit <= end) & jobs["wait"].notna().to_numpy()
        if not measured.any():
            return cls({}, 1.0)
        wait = jobs["wait"].to_numpy()[measured]
        boot_wait = jobs["boot_wait"].to_numpy()[measured]
        run = (jobs["end"] - jobs["start"]).to_numpy()[measured]
        position = (submit[measured] - begin) / (end - begin)
        slices = np.minimum(position * _SLICES, _SLICES - 1).astype(np.int64)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(slices, values, _SLICES) / len(wait)

        def tail(limit: float) -> np.ndarray:
            """A quantile, shared among the jobs that reach it."""
            reaching = slices[wait >= limit]
            return limit * np.bincount(reaching, None, _SLICES) / len(reaching)

        parts = {
            WAIT: mean(wait),
            "wait_p95_s": tail(float(np.quantile(wait, 0.95))),
            "wait_max_s": tail(wait.max()),
            "boot_wait_mean_s": mean(boot_wait),
            "boot_wait_share": mean(boot_wait > 0),
            "bounded_slowdown_mean": mean(bounded_slowdowns(jobs)[measured]),
        }
        luck_of_losses = {}
        if "lost_s" in jobs:  # since format 3
            lost = jobs["lost_s"].to_numpy()[measured]
            parts[LOST_TIME] = mean(lost)
            if lost.any():
                luck_of_losses = _luck_of_losses(parts, lost, run, jobs["cores"].to_numpy()[measured])
        outside_backlog = wait.clip(max=run.max()).sum() / wait.sum() if wait.any() else 1.0
        rounded = {name: part.round(6).tolist() for name, part in parts.items()}
        return cls(rounded, float(outside_backlog), luck_of_losses)

    def subject_to_luck(self, metric: str) -> list[float] | None:
        """A metric's parts. Of the time from submission to end, luck moves only what holds a job up."""
        if metric != TURNAROUND:
            return self.parts.get(metric)
        if LOST_TIME not in self.parts:
            return None
        return np.add(self.parts[WAIT], self.parts[LOST_TIME]).tolist()


def _luck_of_losses(
    parts: Mapping[str, np.ndarray], lost: np.ndarray, run: np.ndarray, cores: np.ndarray
) -> dict[str, float]:
    """Losses that strike at random have the sum of their squares as their variance, so large jobs decide."""
    # `norm` and `@` would wake the threads of BLAS, which takes longer than these sums.
    share_of_work = np.sqrt(np.square(cores * lost).sum()) / (cores * (run + lost)).sum()
    luck = {metric: float(_WAIT_PER_LOSS * share_of_work * part.sum()) for metric, part in parts.items()}
    luck[LOST_TIME] = float(np.sqrt(np.square(lost).sum()) / len(lost))
    luck[TURNAROUND] = luck[WAIT] + luck[LOST_TIME]
    return luck


@dataclass(frozen=True)
class Sample:
    """One run, as far as the judge needs it."""

    metrics: Mapping[str, Any]
    profile: Profile
    scenario: Mapping[str, Any]  # with every default, as in a result's summary
    groups: Mapping[str, Any] = field(default_factory=dict)  # the waiting of each group, if a sweep kept it
    halves: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the metrics of each, likewise
    unexplained_share: float | None = None  # of the log's recorded waiting, if it has any
    waits_if_explained: tuple[float, ...] = ()  # its mean wait under each other explanation of that
    cohorts: Mapping[str, Any] = field(default_factory=dict)  # the jobs that it singles out, by name
    over_capacity: Sequence[str] = ()  # the jobs whose queue grows without bound, if a sweep looked

    def luck_of_failures(self, metric: str) -> float:
        """The standard deviation that a metric has from which jobs random failures happened to hit."""
        luck = self.profile.luck_of_losses.get(metric, 0.0)
        return luck if luck and _fails_at_random(self.scenario) else 0.0

    @classmethod
    def of_result(cls, result: ResultTables) -> Self:
        # Two stored runs may name one file, and yet have read different versions of it.
        scenario = result.summary["scenario"] | {"inputs": result.summary["inputs"]}
        window = result.summary["window"]
        unexplained = unexplained_share(result.jobs, window)
        return cls(result.metrics, Profile.of_jobs(result.jobs, window), scenario, {}, {}, unexplained)


def interval(metric: str, ours: Sequence[Sample], theirs: Sequence[Sample]) -> Interval | None:
    """The 95% interval of our mean of a metric less theirs, or None if the runs give none.

    The runs are paired by repeat. For a wait one pair is enough, and any other metric takes repeats.
    """
    if not ours:
        return None
    if metric not in WAIT_METRICS:
        return _over_repeats(metric, ours, theirs)
    ends = estimate(metric, ours, theirs)
    if ends and differ_only_in_seed(ours[0].scenario, theirs[0].scenario):
        return min(ends[0], 0.0), max(ends[1], 0.0)  # the true difference is known to be none
    return ends


def estimate(metric: str, ours: Sequence[Sample], theirs: Sequence[Sample]) -> Interval | None:
    """As `interval` for a wait, from the runs' waits alone."""
    for run in (*ours, *theirs):
        if run.profile.subject_to_luck(metric) is None or run.metrics.get(metric) is None:
            return None
    our_values = np.array([run.metrics[metric] for run in ours], float)
    their_values = np.array([run.metrics[metric] for run in theirs], float)
    changes = our_values - their_values
    variance = np.mean([_variance_of_luck(metric, *pair) for pair in zip(ours, theirs, strict=True)])
    freedom = _DEGREES_OF_FREEDOM
    # Repeats average luck out only if both sides have other luck in each.
    if _waits_vary(ours) and _waits_vary(theirs):
        spread = changes.var(ddof=1)
        freedom += len(changes) - 1
        pooled = (_DEGREES_OF_FREEDOM * variance + (len(changes) - 1) * spread) / freedom
        variance = max(pooled, spread) / len(changes)
    margin = _student_t(freedom) * np.sqrt(variance)
    return around(changes.mean(), margin, their_values.mean())


def around(rise: float, margin: float, before: float) -> Interval:
    """The interval of a rise in an amount, which can't fall by more than it was before."""
    return float(max(rise - margin, -before)), float(rise + margin)


def _over_repeats(metric: str, ours: Sequence[Sample], theirs: Sequence[Sample]) -> Interval | None:
    """Student's interval of the paired differences."""
    pairs = [
        (our.metrics.get(metric), their.metrics.get(metric)) for our, their in zip(ours, theirs, strict=True)
    ]
    values = np.array([pair for pair in pairs if None not in pair], float)
    if len(values) < 2 or (are_alike(ours) and are_alike(theirs)):
        return None
    changes = values[:, 0] - values[:, 1]
    mean = changes.mean()
    margin = _student_t(len(changes) - 1) * changes.std(ddof=1) / np.sqrt(len(changes))
    if metric in _SIGNED or (values < 0).any():  # a policy's own metric may be signed too
        return float(mean - margin), float(mean + margin)
    return around(mean, margin, values[:, 1].mean())


def _student_t(freedom: int) -> float:
    """How many standard errors an interval reaches each way."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + CONFIDENCE) / 2)


def are_alike(runs: Sequence[Sample]) -> bool:
    """Whether repeats all gave the same numbers, so that their spread says nothing."""
    return all(run.metrics == runs[0].metrics for run in runs)


def is_clear(ends: Interval | None) -> bool:
    """Whether an interval of a difference leaves out zero."""
    return ends is not None and (ends[0] > 0 or ends[1] < 0)


def differ_only_in_seed(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether two resolved scenarios describe the same thing, with other luck."""
    return ours["seed"] != theirs["seed"] and _without_seeds(ours) == _without_seeds(theirs)


def _without_seeds(table: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_seeds(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if key not in ("seed", "random_state") and (key != "name" or "seed" not in table)
    }


def _waits_vary(runs: Sequence[Sample]) -> bool:
    return len({run.metrics[WAIT] for run in runs}) > 1


def _variance_of_luck(metric: str, ours: Sample, theirs: Sample) -> float:
    """The variance that luck gives to the difference between two runs."""
    our_stretches = _stretches(ours.profile.subject_to_luck(metric) or [])
    their_stretches = _stretches(theirs.profile.subject_to_luck(metric) or [])
    luck = np.abs(our_stretches - their_stretches)
    if not luck.any():
        return 0.0
    # On a quiet cluster, one collision can be all the waiting there is. It makes one stretch stand out.
    one_collision = min(luck.max() - np.median(luck), WAIT_METRICS[metric])
    if not _draw_other_events(ours.scenario, theirs.scenario):
        waiting = (our_stretches + their_stretches) / 2
        outside_backlog = max(ours.profile.share_outside_backlog, theirs.profile.share_outside_backlog)
        luck = luck.clip(max=_MOST_LUCK * np.sqrt(outside_backlog) * waiting)
    level = (ours.metrics[metric] + theirs.metrics[metric]) / 2
    unseen_luck = _LEAST_LUCK_IN_TAIL.get(metric, _LEAST_LUCK) * level
    of_failures = ours.luck_of_failures(metric) ** 2 + theirs.luck_of_failures(metric) ** 2
    return float((luck**2).sum() / _SLICES_PER_STRETCH + one_collision**2 + unseen_luck**2 + of_failures)


def _stretches(slices: list[float]) -> np.ndarray:
    """The sum over the stretch that starts at each slice. The last ones wrap around to the first."""
    wrapped = np.array(slices + slices[: _SLICES_PER_STRETCH - 1])
    return sliding_window_view(wrapped, _SLICES_PER_STRETCH).sum(axis=1)


def _draws_jobs(scenario: Mapping[str, Any]) -> bool:
    """Whether a resolved scenario's seed decides which of a log's jobs are replayed."""
    workload = scenario["workload"]
    return any(map(workload.get, ("resample", "fill_cores", "loads"))) or workload.get("load", 1) != 1


def _fails_at_random(scenario: Mapping[str, Any]) -> bool:
    return bool(scenario["events"]["failures"].get("mtbf"))


def _draw_other_events(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether two runs had other jobs or other failures by chance. Luck then has no bound."""
    drawn = (_draws_jobs(each) or _fails_at_random(each) for each in (ours, theirs))
    return ours["seed"] != theirs["seed"] and any(drawn)
