"""A sample of the recorded waiting, against which each finding is weighed."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from batchcast.experiments.calibration._schedule import MACHINE, Schedule
from batchcast.experiments.calibration.rules import _Finding

_MOST_SAMPLES = 100_000
_SAMPLES_PER_JOB = 20


class Waiting:
    """Moments at which a job waited, in order of time.

    They are spread evenly over all the measured waiting, so a share of them is a share of it. That makes the
    evidence the same for a log of minutes as for one of years.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        totals = np.cumsum(schedule.wait * (schedule.measured & schedule.ran))
        count = min(_MOST_SAMPLES, _SAMPLES_PER_JOB * len(totals)) if totals[-1] else 0
        points = (np.arange(count) + 0.5) * totals[-1] / max(count, 1)
        jobs = np.searchsorted(totals, points)
        times = schedule.start[jobs] - (totals[jobs] - points)
        order = np.argsort(times, kind="stable")
        self.jobs = jobs[order]
        self.times = times[order]
        self.fits = schedule.fits(self.jobs, self.times)
        self.explain([])

    def __len__(self) -> int:
        return len(self.jobs)

    @property
    def open(self) -> np.ndarray:
        """The moments that still need a reason: the job fitted, and no finding held it."""
        return self.fits & ~self.explained

    def explain(self, findings: Iterable[_Finding]) -> None:
        """Mark the moments at which these findings held the job, and take back those of any others."""
        self.explained = self.times < self.schedule.eligible[self.jobs] + self.schedule.delay
        self.explain_more(findings)

    def explain_more(self, findings: Iterable[_Finding]) -> None:
        """Mark them besides."""
        rest = np.flatnonzero(~self.explained)
        self.explained[rest] = held(findings, self.jobs[rest], self.times[rest])

    def uncontended(self) -> np.ndarray:
        """The moments at which no job was waiting for room, so that no scheduler would keep cores idle."""
        schedule = self.schedule
        short_of_room = ~self.fits & ~self.explained
        jobs = self.jobs[short_of_room]
        # Such a job counts from its arrival to its start: a scheduler may have been saving up for it.
        jobs = np.unique(jobs)
        arrived = np.searchsorted(np.sort(schedule.eligible[jobs]), self.times, "right")
        started = np.searchsorted(np.sort(schedule.start[jobs]), self.times, "right")
        return arrived == started

    @cached_property
    def harmless(self) -> np.ndarray:
        """The moments from which the job's cores stayed idle for its whole time limit.

        It would have delayed nobody, so any backfilling scheduler would have started it.
        """
        schedule = self.schedule
        load = schedule.load(MACHINE, "taken")
        first = load.steps(self.jobs, self.times)
        last = load.steps(self.jobs, self.times + schedule.time_limit[self.jobs])
        busiest = _range_maxima(load.levels, first, last)
        return busiest + schedule.amounts["taken"][self.jobs] <= schedule.capacity


def held(findings: Iterable[_Finding], jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Whether any of the findings holds each job at each time."""
    result = np.zeros(len(jobs), bool)
    for finding in findings:
        if finding.holds:
            result |= finding.holds(jobs, times)
    return result


def _range_maxima(values: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The greatest of values[first : last + 1] for each pair, from two runs of 2**n that cover it."""
    powers = np.frexp(last - first + 1)[1] - 1
    maxima = np.zeros(len(first))
    for power in range(powers.max(initial=0) + 1):
        width = 2**power
        now = powers == power
        maxima[now] = np.maximum(values[first[now]], values[last[now] - width + 1])
        values = np.maximum(values[:-width], values[width:])
    return maxima
