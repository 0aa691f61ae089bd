"""Decide how far to trim a job: price the risk, find the cheapest size, and ask whether the budget bears it.

A trimmed job puts work at risk: what a kill would lose. That counts against the budget until the job ends.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from batchcast.policies.memory._budget import LossBudget
from batchcast.policies.memory._least_cost import cheapest
from batchcast.policies.memory._scarcity import Worth
from batchcast.predictors.jobs.interface import Distribution
from batchcast.predictors.jobs.latest import Latest
from batchcast.workloads.errors import RunError
from batchcast.workloads.table.applications import application
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY, HOUR, WEEK

# Spending a whole budget is worth this share of all the memory-time requested, at memory's full worth.
_WORK_WORTH = 0.08
_KILL_WORTH = 0.005
_RISK_AVERSION = 2  # a loss of all that the budget can bear raises the price by this multiple
# A kill also delays its job. Where the aim is short waits, that costs as much as so many mean requests.
_DELAY_IN_REQUESTS = 10
# The price of lost work is steady while this part of the income is left, which spends it best.
_WORK_RESERVE = 0.6

# A job with no request to fall back on is retried with twice as much, and may be killed again.
_KILLS_WITHOUT_REQUEST = 3
# The expected losses include the doubt, and so are above those that come about. This part is set aside.
_SET_ASIDE = 0.3
# A job may borrow on the work that the cluster will do in so many of its time limits, or at most this long.
_LOAN_LIMITS = 4
_LONGEST_LOAN = 2 * WEEK
# Few jobs reach a limit of days, so the worst loss counts on twice the mean run time, or this if it is more.
_LIKELY_LIMIT = 12 * HOUR

# Each recent kill raises the prices for its user and its application. Too many stop the application's trims.
_PRICE_PER_KILL = 1.1
_KILLS_THAT_STOP_TRIMS = 2.5
_MOST_RECENT_KILLS = 20
# The part of the recent kills that still counts when a job finishes.
_KEPT_AFTER_TRIMMED = 0.9
_KEPT_AFTER_UNTRIMMED = 0.98

# The doubt in a prediction for a job unlike any before. Long jobs end last, so least is known of them.
_DOUBT = 0.1
_DOUBT_PER_DAY = 0.065
_MOST_DOUBT = 0.9
# It halves once the same job has run for this share of its time limit. The user's other jobs count less.
_EXPERIENCE_FOR_HALF = 0.3
_USER_EXPERIENCE = 0.1
_EXPERIENCE_FADE = 0.98


class _Risk(NamedTuple):
    """What is at risk while a trimmed job has not ended. All but the chance are core-seconds."""

    kill_chance: float
    expected: float
    usual_loss: float
    worst_loss: float


@dataclass(slots=True)
class _Exposure:
    """The core-seconds at risk and the recent kills of a user, or of an application."""

    at_risk: float = 0.0
    recent_kills: float = 0.0


class Sizer:
    """Weighs unused memory against lost work and killed jobs, within a budget for each."""

    def __init__(
        self,
        lost_work: float,
        killed_jobs: float,
        kill_at: float,
        checkpoint: float | None,
        minds_waits: bool = False,
    ) -> None:
        self._delay_in_requests = _DELAY_IN_REQUESTS if minds_waits else 0
        self._work = LossBudget(lost_work, _WORK_RESERVE)
        self._kills = LossBudget(killed_jobs)
        self._kill_at = float(kill_at)
        self._checkpoint = float(checkpoint or inf)
        self._risks: dict[int, _Risk] = {}
        self._exposures: dict[Hashable, _Exposure] = {}  # of those that ever had a job trimmed
        self._experience_s: Latest[Hashable, float] = Latest()
        # Totals of the finished jobs with a measured peak, which set the exchange rates.
        self._mib_s = 0.0
        self._core_s = 0.0
        self._run_s = 0.0
        self._jobs = 0
        # The running jobs, at the last look.
        self.running = 0
        self._busy_cores = 0.0
        self._unfinished_core_s = 0.0

    @property
    def requested_mib_per_core(self) -> float:
        """What the finished jobs asked for, weighted by their core-time."""
        return self._mib_s / max(self._core_s, 1.0)

    def look_at_running(self, running: np.ndarray, now: float) -> None:
        """Count the running jobs' work so far, since in a log's first weeks most work has not finished."""
        self.running = len(running)
        self._busy_cores = float(running["cores"].sum())
        self._unfinished_core_s = float(running["cores"] @ (now - running["start"]).clip(min=0))

    def choose(self, job: Submission, need: Distribution, untrimmed_mib: float, worth: Worth) -> float | None:
        """A reservation below `untrimmed_mib`, or None if none is worth its risk. See `release`."""
        limit = job.time_limit or DAY
        coming_core_s = self._unfinished_core_s + self._busy_cores * min(_LOAN_LIMITS * limit, _LONGEST_LOAN)
        available = self._work.available(coming_core_s)
        users = self._exposures.get(job.user, _NO_EXPOSURE)
        applications = self._exposures.get(application(job), _NO_EXPOSURE)
        can_bear_a_kill = available > 0 and self._work.share and self._kills.share
        if not (can_bear_a_kill and self._jobs) or applications.recent_kills > _KILLS_THAT_STOP_TRIMS:
            return None

        lost_cores = job.cores * (1 if job.memory_requested_mib else _KILLS_WITHOUT_REQUEST)
        # A kill that empties the account also stops the safer trims after it, so a large loss costs more.
        loss_at_limit = lost_cores * min(self._kill_at * min(limit, _LONGEST_LOAN), self._checkpoint)
        risk_premium = 1 + _RISK_AVERSION * loss_at_limit / available
        # A loan lets a job be trimmed, but doesn't make a loss cheaper: it must be paid back.
        work_price = self._work.price(self._unfinished_core_s) * risk_premium
        mib_s = self._mib_s * _PRICE_PER_KILL ** (users.recent_kills + applications.recent_kills)
        cores_price = _WORK_WORTH * work_price * mib_s / self._core_s * lost_cores
        delay_price = self._delay_in_requests * self._mib_s / self._run_s
        kill_price = _KILL_WORTH * self._kills.price(self.running) * mib_s / self._jobs
        mib, kill_chance, lost_s, mean_s = cheapest(
            need.values,
            need.chances,
            need.seconds,
            self._doubt(job, limit),
            float(untrimmed_mib),
            *worth,
            self._kill_at,
            self._checkpoint,
            cores_price + delay_price,
            kill_price,
        )
        if isnan(mean_s):
            raise RunError(f"the distribution predicted for job {job.job_id} holds NaN")
        if mib >= untrimmed_mib:
            return None

        worst_s = max(2 * mean_s, min(limit, _LIKELY_LIMIT))
        risk = _Risk(
            kill_chance,
            expected=lost_cores * lost_s * _SET_ASIDE,
            usual_loss=lost_cores * min(self._kill_at * mean_s, self._checkpoint),
            worst_loss=lost_cores * min(self._kill_at * worst_s, self._checkpoint),
        )
        # Similar jobs fail alike. The budget must bear the kill of all of the user's trimmed jobs at their
        # usual length, and of all of the application's at their worst.
        if max(users.at_risk, applications.at_risk) + risk.worst_loss >= available:
            return None
        self._risks[job.index] = risk
        self._hold(job, risk, 1)
        return mib

    def _doubt(self, job: Submission, limit: float) -> float:
        """The chance that the prediction says nothing of a job, by how long similar jobs have run."""
        experience_s = self._experience_s.get(_same_job(job), 0.0)
        experience_s += _USER_EXPERIENCE * self._experience_s.get(job.user, 0.0)
        at_first = _DOUBT + _DOUBT_PER_DAY * limit / DAY
        return min(at_first / (1 + experience_s / (_EXPERIENCE_FOR_HALF * limit)), _MOST_DOUBT)

    def finished(self, job: Submission, runtime: float, peak_mib: float | None, now: float) -> None:
        """Release a job that ran to its end, and pay its share into the budgets."""
        core_s = job.cores * runtime
        self._work.earn(core_s, now)
        self._kills.earn(1, now)
        self._unfinished_core_s = max(self._unfinished_core_s - core_s, 0.0)
        if peak_mib:
            self._mib_s += max(peak_mib, job.memory_requested_mib or 0) * runtime
            self._core_s += core_s
            self._run_s += runtime
            self._jobs += 1
            for key in (job.user, _same_job(job)):
                self._experience_s.put(key, self._experience_s.get(key, 0.0) * _EXPERIENCE_FADE + runtime)
        if job.user in self._exposures:
            kept = _KEPT_AFTER_TRIMMED if job.index in self._risks else _KEPT_AFTER_UNTRIMMED
            for key in (job.user, application(job)):
                self._exposures.get(key, _NO_EXPOSURE).recent_kills *= kept
            self.release(job)

    def killed(self, job: Submission, runtime: float) -> None:
        """Release a job that outgrew a trimmed reservation, and charge the budgets."""
        self.release(job)
        self._work.balance -= job.cores * (runtime % self._checkpoint)
        self._kills.balance -= 1
        for key in (job.user, application(job)):
            exposure = self._exposures.setdefault(key, _Exposure())
            exposure.recent_kills = min(exposure.recent_kills + 1, _MOST_RECENT_KILLS)

    def release(self, job: Submission) -> None:
        """Stop counting a job's risk against the budgets, if it has any."""
        if risk := self._risks.pop(job.index, None):
            self._hold(job, risk, -1)

    def _hold(self, job: Submission, risk: _Risk, sign: int) -> None:
        self._kills.expected += sign * risk.kill_chance
        self._work.expected += sign * risk.expected
        for key, loss in ((job.user, risk.usual_loss), (application(job), risk.worst_loss)):
            exposure = self._exposures.get(key) or self._exposures.setdefault(key, _Exposure())
            exposure.at_risk += sign * loss


_NO_EXPOSURE = _Exposure()


def _same_job(job: Submission) -> Hashable:
    return application(job), job.cores, job.memory_requested_mib
