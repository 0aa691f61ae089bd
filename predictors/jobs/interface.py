"""What a predictor of memory, run time or draw is told, and what it answers.

A value is a peak in MiB, a run time in seconds, or a draw in watts. `requested` is the user's own figure for
it, or None.
"""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from batchcast.workloads.errors import RunError
from batchcast.workloads.table.submission import Submission

_NUMBER = (float, Real)  # a float is the usual one, and far quicker to test for


class Observation(NamedTuple):
    """An attempt that has ended, as a predictor's `observe` gets it.

    Attributes:
        job: The job, as `predict` got it.
        requested: The user's request in MiB or time limit in seconds, if any.
        value: The peak in MiB, the run time in seconds, or the draw in watts.
        runtime: The attempt's seconds.
        failed: It did not complete in the log, so a whole run might have needed more.
        killed: It outgrew its reservation, which is then `value`. Its retry is observed too.

    Examples:
        >>> ended = Observation(job=None, requested=4096, value=1024, runtime=60)
        >>> ended.value / ended.requested, ended.killed
        (0.25, False)
    """

    job: Submission
    requested: float | None
    value: float
    runtime: float
    failed: bool = False
    killed: bool = False


@dataclass(slots=True)
class Distribution:
    """What a job may turn out to need, in buckets.

    Attributes:
        values: The top of each bucket, ascending.
        chances: The chance of each bucket. They sum to 1.
        seconds: Each chance times the mean run time in that case. They sum to the mean run time.

    Examples:
        Nine such jobs in ten need up to 1 GiB, and the others 4 GiB. All run for an hour.

        >>> chances = np.array([0.9, 0.1])
        >>> Distribution(np.array([1024.0, 4096.0]), chances, chances * 3600).seconds.tolist()
        [3240.0, 360.0]
    """

    values: np.ndarray
    chances: np.ndarray
    seconds: np.ndarray

    def __post_init__(self) -> None:
        if not len(self.values) == len(self.chances) == len(self.seconds):
            raise ValueError("a distribution's values, chances and seconds must have the same length")

    @classmethod
    def certain(cls, value: float) -> "Distribution":
        """One value, and no doubt about it. How long the job runs then makes no difference."""
        return cls(np.array([value]), np.ones(1), np.ones(1))


@dataclass(slots=True)
class Prediction:
    """What `predict` returns when it knows more than a single number.

    Attributes:
        value: The best guess, in MiB or seconds, with no margin.
        large: Whether the job counts as large, for a predictor that tells large jobs from small.
        distribution: What the job may need. Without it, the memory policy makes one from earlier errors.

    Examples:
        Expect a peak of 1 GiB, and have exactly 1.5 GiB reserved:

        >>> Prediction(1024, distribution=Distribution.certain(1536)).distribution.values.tolist()
        [1536]
    """

    value: float
    large: bool | None = None
    distribution: Distribution | None = None

    def __post_init__(self) -> None:
        if self.large is not None:
            self.large = bool(self.large)  # NumPy's False would fail a test with `is`


@runtime_checkable
class JobPredictor(Protocol):
    """Predicts each job once, when it becomes eligible, from the jobs that have ended by then.

    One that also has `predict_again(job, requested)` may be asked again about a job that is still waiting.
    One that has `skip(job, requested)` gets that in place of `predict` when no answer is needed.
    """

    def predict(self, job: Submission, requested: float | None) -> Prediction | float | None:
        """The job's value, or None to leave the request as it is."""

    def observe(self, ended: Observation) -> None:
        """Learn from an attempt."""


class Wrapper:
    """Stands before a predictor. What it doesn't define is the predictor's, such as `fits` or `reveal`."""

    def __init__(self, predictor: JobPredictor) -> None:
        self.predictor = predictor

    def __getattr__(self, name: str) -> Any:
        if name == "predictor":  # not yet set, in a copy that is being made
            raise AttributeError(name)
        return getattr(self.predictor, name)


def checked_prediction(
    predictor: JobPredictor, job: Submission, requested: float | None
) -> Prediction | None:
    """Ask a predictor, and check its answer."""
    return _checked(predictor.predict(job, requested), predictor, job)


def _checked(answer: Any, predictor: JobPredictor, job: Submission) -> Prediction | None:
    """A predictor's answer as a Prediction. One that can't be a size or a time stops the run."""
    if answer is None:
        return None
    prediction = answer if isinstance(answer, Prediction) else Prediction(answer)
    if isinstance(prediction.value, _NUMBER) and 0 <= prediction.value < inf:
        return prediction
    raise RunError(
        f"{type(predictor).__name__} predicted {prediction.value} for job {job.job_id}; "
        "a prediction must be a finite number, at least 0, or None"
    )
