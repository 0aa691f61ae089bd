"""Keep a predictor from meeting a job whose outcome it has already seen.

`workload.load`, `fill_cores` and `resample` copy jobs. A predictor that had seen one copy end would know
the others by heart. So it is shown only the first copy to arrive, and its answer holds for them all. It
then meets each job of the log once, and is as accurate as on the log itself.
"""

from dataclasses import fields

from batchcast.predictors.jobs.interface import (
    JobPredictor,
    Observation,
    Prediction,
    Wrapper,
    _checked,
    checked_prediction,
)
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.transforms.resampling import original_name


class WithoutTwins(Wrapper):
    """Stands before a predictor, and passes on only the first of each job's copies."""

    def __init__(self, predictor: JobPredictor) -> None:
        super().__init__(predictor)
        self._firsts: dict[int, tuple[Submission, Prediction | None]] = {}
        self._seen_to_end: set[int] = set()

    def predict(self, job: Submission, requested: float | None) -> Prediction | None:
        if job.twin is None:
            return checked_prediction(self.predictor, job, requested)
        if job.twin not in self._firsts:
            first = _as_in_the_log(job)
            self._firsts[job.twin] = (first, checked_prediction(self.predictor, first, requested))
        return self._firsts[job.twin][1]

    def predict_again(self, job: Submission, requested: float | None) -> Prediction | None:
        """Ask again about a waiting job, but not once the predictor has seen how its first copy ended."""
        ask_again = self.predictor.predict_again  # type: ignore[attr-defined]
        if job.twin is None:
            return _checked(ask_again(job, requested), self.predictor, job)
        if job.twin not in self._seen_to_end:
            first, _ = self._firsts[job.twin]
            self._firsts[job.twin] = (first, _checked(ask_again(first, requested), self.predictor, job))
        return self._firsts[job.twin][1]

    def observe(self, ended: Observation) -> None:
        if ended.job.twin is None:
            self.predictor.observe(ended)
            return
        first, _ = self._firsts.get(ended.job.twin, (None, None))
        if first is not None and first.index == ended.job.index:
            self._seen_to_end.add(ended.job.twin)
            self.predictor.observe(ended._replace(job=first))


def _as_in_the_log(job: Submission) -> Submission:
    """The job under its real user, whose history would otherwise be split among the invented ones."""
    values = {field.name: getattr(job, field.name) for field in fields(Submission)}
    values["user"] = job.user and original_name(job.user)
    return Submission(**values)
