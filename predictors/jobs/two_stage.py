"""The two-stage method with history features, predicting a distribution of memory or of run time."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from batchcast.predictors.jobs._histograms import (
    BUCKET_TOPS,
    BUCKETS,
    BUCKETS_PER_DOUBLING,
    Forest,
    HistogramForest,
    add_forest,
    bucket_of,
)
from batchcast.predictors.jobs._similar_jobs import KEPT_JOBS, SAME_JOB, SAME_REQUEST, Places
from batchcast.predictors.jobs.features import RECENT, REQUEST, _HistoryFeatures
from batchcast.predictors.jobs.growing import ForestLearner, Stage, _favouring_large
from batchcast.predictors.jobs.interface import Distribution, Prediction
from batchcast.predictors.jobs.learner import Examples
from batchcast.workloads.compiled import compiled
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY, GIB, HOUR, Mebibytes, Seconds

# The most weight that a job's own groups get in its distribution, and how many jobs earn half of that.
_SAME_REQUEST_WEIGHT = 0.9
_SAME_JOB_WEIGHT = 0.5
_JOBS_FOR_HALF = 2
_FADE = 0.96  # the weight that one of a group's jobs keeps each time that another ends


@dataclass(kw_only=True)
class _TwoStage(ForestLearner):
    """The first forest gives the chance that a job is large, and sizes it if not. The second sizes it if so.

    Their histograms are blended with those of the user's own latest jobs, which are never out of date.
    """

    large: float
    min_history: Annotated[int, Field(ge=2)] = 50
    trees: Annotated[int, Field(ge=2, le=10_000)] = 16
    min_leaf: Annotated[int, Field(ge=1)] = 15

    def __post_init__(self) -> None:
        super().__post_init__()
        self.features = features = _HistoryFeatures()
        self._similar_jobs = features.similar_jobs
        self._first_large = min(bucket_of(self.large) + 1, BUCKETS - 1)
        self._first = HistogramForest(self.trees)
        self._second = HistogramForest(self.trees)

    def fit(self, examples: Examples) -> None:
        is_large = examples.values > self.large
        large = examples[is_large]
        # A fit renews as much of each forest as is new in the history, and all of it while that is short.
        is_short = len(examples) < 2 * self.sample or len(self._second) < self.trees
        renewed = 1.0 if is_short else min(self.fresh / len(examples), 1.0)
        # Long jobs hold most of the memory and lose most in a kill, so the sample favours them too.
        first, second = self.grow(
            Stage(
                examples.rows,
                is_large,
                _favouring_large(is_large) * examples.runtimes**0.25,
                1 / 3,
                splitter="random",
            ),
            Stage(large.rows, self._targets(large), large.runtimes**0.5, 1 / 3, splitter="random"),
            trees=math.ceil(renewed * self.trees),
        )
        # Where large jobs are rare, a job counts as large if that is likelier than it is for any job.
        self._cut = min(0.5, max(0.1, is_large.mean().item()))
        self._first.renew(first, examples, left_out=is_large)
        self._second.renew(second, large, left_out=np.zeros(len(large), bool))
        self._forests = self._first.arrays, self._second.arrays

    def skip(self, job: Submission, requested: float | None) -> None:
        """Take in a job that needs no prediction. It learns as from any other, in a fraction of the time."""
        self._refit_if_due(job.eligible)
        self._unended.put(job.index, self.features.row(job, requested))

    def _targets(self, large: Examples) -> np.ndarray:
        """What the second stage splits on: the share of the request used, and any rise above similar jobs."""
        share = np.minimum(large.values / 2 ** large.rows[:, REQUEST], 1.5)
        rise = np.clip(np.log2(large.values) - large.rows[:, RECENT], -0.25, 1)
        return np.column_stack([3 * share, 2 * rise])

    def infer(self, row: np.ndarray, job: Submission, requested: float | None) -> Prediction:
        chances = np.zeros(BUCKETS)
        seconds = np.zeros(BUCKETS)
        places = self._similar_jobs.places(job, requested)
        bucket = _distribute(
            *self._forests,
            row,
            self._similar_jobs.groups,
            places,
            float(job.time_limit or DAY),
            self._first_large,
            self._cut,
            chances,
            seconds,
        )
        need = Distribution(BUCKET_TOPS, chances, seconds)
        return Prediction(BUCKET_TOPS.item(bucket), bucket >= self._first_large, need)


@dataclass(kw_only=True)
class TwoStageMemory(_TwoStage):
    """Two random forests and the user's latest jobs give a distribution of the peak."""

    large: Mebibytes = GIB


@dataclass(kw_only=True)
class TwoStageRuntime(_TwoStage):
    """The two-stage method, with long jobs in the place of large ones."""

    large: Seconds = HOUR

    def infer(self, row: np.ndarray, job: Submission, requested: float | None) -> Prediction:
        prediction = super().infer(row, job, requested)
        if requested and prediction.value > requested:
            prediction.value = requested
        return prediction


@compiled
def _distribute(
    first: Forest,
    second: Forest,
    row: np.ndarray,
    groups: np.ndarray,
    places: Places,
    limit: float,
    first_large: int,
    cut: float,
    chances: np.ndarray,
    seconds: np.ndarray,
) -> int:
    """Fill in a job's distribution, and return the bucket of the best guess."""
    # Numba would compile a function once more for each plain constant that it is called with.
    lowest: Any = np.intp(0)
    highest: Any = np.intp(BUCKETS - 1)
    large_chance, large_length = add_forest(first, row, chances, seconds, lowest, first_large - 1)
    if large_chance:
        add_forest(second, row, chances, seconds, first_large, highest)
        # The second stage says how the large jobs divide, and the first how much they count.
        length_scale = large_length / _sum(seconds, first_large)
        for bucket in range(first_large, BUCKETS):
            chances[bucket] *= large_chance
            seconds[bucket] *= length_scale
    for bucket in range(BUCKETS):
        seconds[bucket] *= limit  # the leaves hold run times as shares of the limit
    mean_s = _sum(seconds, lowest)
    _blend(chances, seconds, mean_s, groups[places[SAME_REQUEST]], _SAME_REQUEST_WEIGHT)
    _blend(chances, seconds, mean_s, groups[places[SAME_JOB]], _SAME_JOB_WEIGHT)
    return _best_guess(chances, first_large, cut)


@compiled
def _blend(chances: np.ndarray, seconds: np.ndarray, mean_s: float, group: Any, most: float) -> None:
    """Mix in a group's latest jobs. The more there are, the more they count, but short ones count less."""
    numbers = range(max(group.count - KEPT_JOBS, 0), group.count)
    evidence = faded_jobs = faded_seconds = 0.0
    for number in numbers:
        runtime = group["runtimes"][number % KEPT_JOBS]
        evidence += min(2 * runtime / mean_s, 1.0)
        faded_jobs = faded_jobs * _FADE + 1
        faded_seconds = faded_seconds * _FADE + runtime
    share = most * evidence / (evidence + _JOBS_FOR_HALF)
    for bucket in range(BUCKETS):
        chances[bucket] *= 1 - share
        seconds[bucket] *= 1 - share
    weight = share * _FADE ** float(len(numbers))
    for number in numbers:
        weight /= _FADE
        bucket = min(math.ceil(group["values"][number % KEPT_JOBS] * BUCKETS_PER_DOUBLING), BUCKETS - 1)
        chances[bucket] += weight / faded_jobs
        seconds[bucket] += weight * mean_s * group["runtimes"][number % KEPT_JOBS] / faded_seconds


@compiled
def _best_guess(chances: np.ndarray, first_large: int, cut: float) -> int:
    """The median bucket among the large ones if their chance is over the cut, or else among the small."""
    large_chance = _sum(chances, first_large)
    is_large = large_chance > cut
    bucket = first_large if is_large else 0
    left = (large_chance if is_large else 1 - large_chance) / 2
    while left > chances[bucket]:
        left -= chances[bucket]
        bucket += 1
    return bucket


@compiled
def _sum(buckets: np.ndarray, first: int) -> float:
    """The sum from a bucket on. It compiles in a fraction of the time of NumPy's."""
    total = 0.0
    for bucket in range(first, BUCKETS):
        total += buckets[bucket]
    return total
