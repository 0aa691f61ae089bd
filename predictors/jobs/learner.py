"""What every trained predictor shares: a bounded history, and retraining as the log goes on."""

from collections import deque
from dataclasses import dataclass
from math import sqrt
from time import perf_counter
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from batchcast.predictors.jobs.features import _HistoryFeatures
from batchcast.predictors.jobs.interface import Observation, Prediction
from batchcast.predictors.jobs.latest import Latest
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY, WEEK, Seconds


class Features(Protocol):
    """Describes a job to a model."""

    def row(self, job: Submission, requested: float | None) -> np.ndarray:
        """The job's features, as 32-bit floats."""

    def observe(self, ended: Observation, value: float) -> None:
        """Take note of an ended attempt, and of the value that it likely had."""


@dataclass(slots=True)
class _Example:
    row: np.ndarray
    outcome: tuple[float, float, float]  # the job's value, run time and time limit


@dataclass
class Examples:
    """Ended jobs, with the features that each had when it was predicted."""

    rows: np.ndarray
    values: np.ndarray
    runtimes: np.ndarray
    limits: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        return Examples(*(column[chosen] for column in vars(self).values()))


@dataclass(kw_only=True)
class Learner:
    """A predictor that refits on its latest `history` jobs. A subclass supplies `fit` and `infer`."""

    retrain_every: Seconds = WEEK
    min_history: Annotated[int, Field(ge=2)] = 100
    history: Annotated[int, Field(ge=2)] = 16_000
    seed: Annotated[int, Field(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.history < self.min_history:
            raise ValueError(f"history: must be at least min_history, which is {self.min_history}")
        self.features: Features = _HistoryFeatures()
        self.rng = np.random.default_rng(self.seed)
        self.fits = 0
        self.last_fit_s = 0.0
        self._unended: Latest[int, np.ndarray] = Latest()  # each job's latest features
        self._history: deque[_Example] = deque(maxlen=self.history)
        self._killed: dict[int, _Example] = {}  # by job: the examples that a retry will correct
        self._seen = 0
        self._seen_at_fit = 0
        self._fitted_at = 0.0

    def fit(self, examples: Examples) -> None:
        """Train on the history."""
        raise NotImplementedError

    def infer(self, row: np.ndarray, job: Submission, requested: float | None) -> Prediction:
        """Predict a job from its features."""
        raise NotImplementedError

    def predict(self, job: Submission, requested: float | None) -> Prediction | None:
        self._refit_if_due(job.eligible)
        return self.predict_again(job, requested)

    def predict_again(self, job: Submission, requested: float | None) -> Prediction | None:
        row = self._unended.put(job.index, self.features.row(job, requested))
        return self.infer(row, job, requested) if self.fits else None

    def observe(self, ended: Observation) -> None:
        job = ended.job
        value = _likely_value(ended)
        self.features.observe(ended, value)
        row = self._unended.get(job.index) if ended.killed else self._unended.pop(job.index, None)
        if row is None:
            return
        outcome = (value, ended.runtime, job.time_limit or DAY)
        if example := self._killed.pop(job.index, None):
            example.row = row
            example.outcome = outcome
        else:
            example = _Example(row, outcome)
            self._history.append(example)
            self._seen += 1
        if ended.killed:
            self._killed[job.index] = example

    @property
    def fresh(self) -> int:
        """How many jobs have ended since the last fit."""
        return self._seen - self._seen_at_fit

    def examples(self) -> Examples:
        """The history, oldest first."""
        rows = np.array([example.row for example in self._history])
        outcomes = np.array([example.outcome for example in self._history], float)
        return Examples(rows, *outcomes.T)

    def _refit_if_due(self, now: float) -> None:
        """On schedule, and sooner when the jobs seen have doubled, but never for a handful of new ones."""
        if self.fresh < self.min_history:
            return
        if self.fresh < self._seen_at_fit and now - self._fitted_at < self.retrain_every:
            return
        began = perf_counter()
        self.fit(self.examples())
        self.fits += 1
        self.last_fit_s = perf_counter() - began
        self._seen_at_fit = self._seen
        self._fitted_at = now


def _likely_value(ended: Observation) -> float:
    """The observed value or, where a kill gave only a lower bound, a guess between it and the request."""
    value = max(ended.value, 1.0)
    if not ended.killed:
        return value
    return max(1.5 * value, sqrt(value * (ended.requested or 0)))
