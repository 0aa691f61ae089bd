"""Turn any predictor's single guesses into distributions, from how wrong it has been."""

import math

import numpy as np

from batchcast.predictors.jobs.interface import (
    Distribution,
    JobPredictor,
    Observation,
    Prediction,
    Wrapper,
    _checked,
)
from batchcast.predictors.jobs.latest import Latest
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY

_PER_DOUBLING = 8
_DOUBLINGS = 12
_MIDDLE = _PER_DOUBLING * _DOUBLINGS
_RATIOS = 2 ** (np.arange(-_MIDDLE, _MIDDLE + 1) / _PER_DOUBLING)
_MIN_JOBS = 50
_FADE = 0.9995


class Calibrated(Wrapper):
    """Stands before a predictor, and keeps a fading histogram of true values over its guesses.

    A guess gets a distribution once enough have been checked, unless it has its own or calls the job small.
    """

    def __init__(self, predictor: JobPredictor) -> None:
        super().__init__(predictor)
        self._predict_again = getattr(predictor, "predict_again", None)
        self._guesses: Latest[int, Prediction] = Latest()
        self._counts = np.zeros(len(_RATIOS))
        self._runtimes = np.zeros(len(_RATIOS))
        self._count = 0.0
        self._limits = 0.0

    def predict(self, job: Submission, requested: float | None) -> Prediction | None:
        return self._spread(job, _checked(self.predictor.predict(job, requested), self.predictor, job))

    def predict_again(self, job: Submission, requested: float | None) -> Prediction | None:
        """A fresh prediction if the predictor gives any, or else its first guess with the errors of today."""
        if self._predict_again is None:
            return self._spread(job, self._guesses.get(job.index))
        return self._spread(job, _checked(self._predict_again(job, requested), self.predictor, job))

    def _spread(self, job: Submission, guess: Prediction | None) -> Prediction | None:
        if guess is None or guess.distribution or guess.large is False:
            return guess
        self._guesses.put(job.index, guess)
        if self._count < _MIN_JOBS:
            return guess
        seconds = self._runtimes * ((job.time_limit or DAY) / self._limits)
        values = _RATIOS * max(guess.value, 1.0)
        values.flags.writeable = False  # like those of `two-stage`, so that one compiled rule serves both
        need = Distribution(values, self._counts / self._count, seconds)
        return Prediction(guess.value, guess.large, need)

    def observe(self, ended: Observation) -> None:
        self.predictor.observe(ended)
        if ended.killed or (guess := self._guesses.pop(ended.job.index, None)) is None:
            return
        steps = math.ceil(math.log2(ended.value / max(guess.value, 1.0)) * _PER_DOUBLING)
        bucket = _MIDDLE + min(max(steps, -_MIDDLE), _MIDDLE)
        self._counts *= _FADE
        self._runtimes *= _FADE
        self._counts[bucket] += 1
        self._runtimes[bucket] += ended.runtime
        self._count = self._count * _FADE + 1
        self._limits = self._limits * _FADE + (ended.job.time_limit or DAY)
