"""Reserve less memory than jobs ask for, where a predictor says that they need less and it is worth a risk.

`scarcity` says what memory is worth, `sizing` weighs that against the cost of a kill, and this module ties
them to the cluster. Jobs come in bursts, and little is known of a burst until its first jobs end. So a job
that is still waiting then is sized again.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

from batchcast.policies import plugins
from batchcast.policies.memory._scarcity import FULL_WORTH, LOOK_EVERY, Scarcity, Worth
from batchcast.policies.memory._sizing import Sizer
from batchcast.policies.memory._waiting import WaitingJobs
from batchcast.predictors.jobs.calibration import Calibrated
from batchcast.predictors.jobs.interface import JobPredictor, Observation, Prediction
from batchcast.predictors.jobs.twins import WithoutTwins
from batchcast.sim import Attempt, Cluster, Job, Report
from batchcast.workloads.table.applications import Application, application
from batchcast.workloads.table.workload import RUNNING
from batchcast.workloads.units import HOUR, Share

_NO_REQUEST = 16  # a job without a request is sized as if it had asked for this multiple of its prediction


@dataclass
class Predicted:
    """Trim requests to what a predictor expects, within budgets for lost core-time and for killed jobs."""

    predictor: JobPredictor | str = "two-stage"
    trim: Literal["when-needed", "always"] = "when-needed"
    budget: Share = 0.02
    kill_budget: Share = 0.03
    rule: Literal["least-cost", "paper"] = "least-cost"

    def __post_init__(self) -> None:
        predictor = plugins.adapt("memory_predictor", self.predictor)
        self.model: Any = WithoutTwins(Calibrated(predictor))
        if hasattr(predictor, "reveal"):
            self.reveal = predictor.reveal
        self._measured = 0
        self._predictions = 0
        self._trimmed = 0
        self._was_needed = False

    def setup(self, cluster: Cluster) -> None:
        self._waiting = WaitingJobs(cluster.queue)
        memory_is_stated = any(group.memory for group in cluster.groups)
        by_need = self.trim == "when-needed" and self.rule == "least-cost" and memory_is_stated
        self._scarcity = Scarcity(cluster) if by_need else None
        self._sizer = Sizer(self.budget, self.kill_budget, cluster.kill_at, cluster.checkpoint, by_need)
        self._skip = getattr(self.model, "skip", None)
        self._will_look = False
        self._nodes_due = 0.0

    def reserve(self, job: Job, cluster: Cluster) -> float | None:
        requested = job.memory_requested_mib
        if self.rule == "paper":
            prediction = self._predict(job)
            if prediction and _can_be_placed(job, cluster):
                return _as_published(prediction)
            return None
        if not self._will_look:
            self._will_look = True
            cluster.call_at(cluster.now + LOOK_EVERY, self._look)
        worth = self._worth(job, cluster)
        if worth is None and self._skip and job.twin is None:
            self._skip(job, requested)
            mib = None
        else:
            mib = self._size(job, self._predict(job), worth, cluster)
        may_be_trimmed = worth or not (self._skip and self._scarcity) or self._scarcity.may_matter(job)
        if may_be_trimmed and requested:
            self._waiting.add(job, application(job), mib)
        return mib

    def _predict(self, job: Job) -> Prediction | None:
        prediction = self.model.predict(job, job.memory_requested_mib)
        if prediction is not None:
            self._predictions += 1
        return prediction

    def _worth(self, job: Job, cluster: Cluster) -> Worth | None:
        """What it is worth to trim a job, or None if that is next to nothing."""
        worth = self._scarcity.worth(job, cluster) if self._scarcity else FULL_WORTH
        self._was_needed |= worth is not None
        return worth

    def _size(
        self, job: Job, prediction: Prediction | None, worth: Worth | None, cluster: Cluster
    ) -> float | None:
        """A reservation for a job, or None to keep its request."""
        if prediction is None or (need := prediction.distribution) is None:
            return None
        requested = job.memory_requested_mib
        # A job without a request holds no memory, so sizing it frees none.
        if not requested and (self._scarcity or prediction.large is False):
            return None
        is_certain = len(need.values) == 1
        if not ((worth or is_certain) and _can_be_placed(job, cluster)):
            return None
        untrimmed = requested or min(cluster.largest_reservation_mib(job), _NO_REQUEST * prediction.value)
        if worth and not is_certain:
            return self._sizer.choose(job, need, untrimmed, worth)
        return need.values.item() if need.values.item() < untrimmed else None

    def _look(self, cluster: Cluster) -> None:
        """Take stock of the cluster. It goes on while jobs wait, and the next arrival starts it again."""
        if cluster.now >= self._nodes_due:
            self._nodes_due = cluster.now + HOUR
            self._sizer.look_at_running(cluster.running_jobs(), cluster.now)
            if self._scarcity:
                self._scarcity.look_at_nodes(cluster, self._sizer.requested_mib_per_core)
        if self._scarcity:
            blocked = self._scarcity.look_at_queue(cluster, self._sizer.running)
            for kind in dict.fromkeys(map(application, blocked)):
                self._trim_waiting(kind, cluster)
        self._will_look = len(cluster.queue) > 0
        if self._will_look:
            cluster.call_at(cluster.now + LOOK_EVERY, self._look)

    def _trim_waiting(self, kind: Application, cluster: Cluster) -> None:
        """Size an application's waiting jobs again, up to the first that keeps its request."""
        while job := self._waiting.first_whole(kind):
            worth = self._worth(job, cluster)
            if worth is None and self._skip:
                return
            mib = self._size(job, self.model.predict_again(job, job.memory_requested_mib), worth, cluster)
            if mib is None:
                return
            cluster.resize(job, mib)
            self._waiting.remove(job, kind)
            self._waiting.add(job, kind, mib)

    def attempt_ended(self, attempt: Attempt, cluster: Cluster) -> None:
        job = attempt.job
        kind = application(job)
        requested = job.memory_requested_mib
        runtime = max(cluster.now - attempt.start, 1.0)
        was_trimmed = self._was_trimmed(attempt)
        if was_trimmed and attempt.number == 1:
            self._trimmed += 1
        self._waiting.remove(job, kind)
        if attempt.boot_wait and self._scarcity:
            self._scarcity.nodes_sleep = True

        if attempt.outcome == "finished":
            self._sizer.finished(job, runtime, attempt.peak_mib, cluster.now)
            if attempt.peak_mib and attempt.state != RUNNING:  # its real peak may be yet to come
                self._measured += 1
                failed = attempt.state not in (None, "completed")
                self.model.observe(Observation(job, requested, attempt.peak_mib, runtime, failed))
        elif attempt.outcome == "out_of_memory" and attempt.reserved_mib:
            self.model.observe(Observation(job, requested, attempt.reserved_mib, runtime, killed=True))
            if was_trimmed:
                self._sizer.killed(job, runtime)
                self._untrim_waiting(kind, cluster)
        else:
            self._sizer.release(job)
        if cluster.queue:
            self._trim_waiting(kind, cluster)

    def _was_trimmed(self, attempt: Attempt) -> bool:
        """Whether an attempt's size came from a prediction. Kills of others are not the budget's."""
        requested = attempt.job.memory_requested_mib
        if attempt.reserved_mib is None:
            return False
        if not requested:
            return self._scarcity is None
        return attempt.reserved_mib < requested

    def _untrim_waiting(self, kind: Application, cluster: Cluster) -> None:
        """Give an application's waiting jobs their requests back, after one of its jobs was killed."""
        for job in self._waiting.untrim(kind):
            self._sizer.release(job)
            cluster.resize(job, None)

    def report(self) -> Report:
        metrics = {
            "memory_fits": getattr(self.model, "fits", 0),
            "memory_predictions": self._predictions,
            "memory_jobs_trimmed": self._trimmed,
        }
        return Report(metrics, [note] if (note := self._note()) else [])

    def _note(self) -> str | None:
        """Why the policy did nothing, or not what `trim` says."""
        if not self._measured:
            return "No job has measured memory, so there is nothing to learn from: the requests were kept."
        if self._trimmed:
            fell_back = self.trim == "when-needed" and self.rule == "least-cost" and not self._scarcity
            if not fell_back:
                return None
            return "The nodes' memory is not stated, so requests were trimmed as if it were scarce."
        if self._scarcity and not self._was_needed:
            return (
                'Memory was never scarce: the requests were kept. memory.trim = "always" trims them anyway.'
            )
        return (
            f"{self._measured:,} jobs with measured memory gave no prediction that was worth its risk: "
            "the requests were kept."
        )


def _can_be_placed(job: Job, cluster: Cluster) -> bool:
    """Whether a job could run as it asked. One that can't is rejected, as it would be without predictions."""
    largest = cluster.largest_reservation_mib(job)
    return largest > 0 and (job.memory_requested_mib or 0) <= largest


def _as_published(prediction: Prediction) -> float | None:
    """Round up to a power of two, with no budget. A job predicted small keeps its request."""
    if prediction.large is False:
        return None
    return 2.0 ** math.ceil(math.log2(max(prediction.value, 1)))
