"""Backlogs that a user worked off a few jobs at a time, or held, while cores stood idle.

Logs seldom record dependencies, array throttles, holds or soft limits, and at many sites these cause most of
the waiting. More nodes wouldn't shorten it, so it matters that it isn't put down to a lack of them.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchcast.experiments.calibration._plateaus import amount, split_by
from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration._waiting import Waiting
from batchcast.experiments.calibration.rules import Rule, _Finding, _percent
from batchcast.workloads.units import counted

_LEAST_SHARE = 0.0005  # of all waiting
_LEAST_NEEDLESS = 0.2  # the share of a backlog's waiting that must have no other reason
_FEWEST_JOBS = 5  # a rule for fewer would amount to copying their starts
_LEAST_CHANGE = 1.15
_SPREAD = 1.3  # how far above and below the mean level a limit is also tried


@dataclass
class _Backlog:
    """A stretch in which one user always had jobs waiting."""

    schedule: Schedule
    user: int
    jobs: np.ndarray  # those of the user that waited or ran in it
    start: float
    end: float

    def part(self, start: float, end: float) -> "_Backlog":
        inside = (self.schedule.eligible[self.jobs] < end) & (self.schedule.end[self.jobs] > start)
        return _Backlog(self.schedule, self.user, self.jobs[inside], start, end)

    @cached_property
    def waiters(self) -> np.ndarray:
        schedule = self.schedule
        return self.jobs[schedule.start[self.jobs] > np.maximum(self.start, schedule.eligible[self.jobs])]

    @cached_property
    def started(self) -> np.ndarray:
        starts = self.schedule.start[self.jobs]
        return self.jobs[(starts >= self.start) & (starts < self.end) & self.schedule.ran[self.jobs]]

    def mean_level(self, measure: str) -> float:
        schedule = self.schedule
        first, last = (
            np.clip(times[self.jobs], self.start, self.end) for times in (schedule.start, schedule.end)
        )
        return float(schedule.amounts[measure][self.jobs] @ (last - first)) / (self.end - self.start)

    def best_split(self) -> tuple[float, float]:
        """Where the pace changed most, and the seconds of waiting that one steady pace gets wrong."""
        if len(self.started) < 2:
            return self.start, 0.0
        starts = self.schedule.start[self.started]
        runtimes = self.schedule.runtime[self.started] * self.schedule.amounts["cores"][self.started]
        # When each job would start if the same work were spread evenly.
        steady = self.start + (runtimes.cumsum() - runtimes) / runtimes.sum() * (self.end - self.start)
        errors = np.abs(starts - steady)
        return float(starts[np.argmax(errors)]), float(errors.sum())

    def changes_pace(self, time: float) -> bool:
        if not self.start < time < self.end:
            return False
        halves = self.part(self.start, time), self.part(time, self.end)
        slower, faster = sorted(half.mean_level("jobs") for half in halves)
        return faster > _LEAST_CHANGE * slower

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        among = (times >= self.start) & (times < self.end)
        among[among] = self.schedule.groups(("user",))[0][jobs[among]] == self.user
        return among


def find_throttles(waiting: Waiting, weights: np.ndarray, most: int) -> list[_Finding]:
    """The throttles that explain the most of these weights, which are by moment of waiting.

    Each rule goes to whichever gains more: another backlog, or a change of pace within one that is taken.
    """
    schedule = waiting.schedule
    users, names = schedule.groups(("user",))
    moments = split_by(users[waiting.jobs], len(names))

    def inside(backlog: _Backlog) -> np.ndarray:
        own = moments[backlog.user]
        return own[slice(*np.searchsorted(waiting.times[own], [backlog.start, backlog.end]))]

    def worth(backlog: _Backlog) -> float:
        own = weights[inside(backlog)]
        needless = np.count_nonzero(own) >= _LEAST_NEEDLESS * len(own)
        return own.sum() / len(waiting) if needless and len(backlog.waiters) >= _FEWEST_JOBS else 0.0

    ties = itertools.count()
    queue = [(-worth(backlog), next(ties), backlog) for backlog in _backlogs(waiting, moments, weights)]
    heapq.heapify(queue)
    taken: dict[int, _Backlog] = {}
    while queue and len(taken) < most and -queue[0][0] >= _LEAST_SHARE:
        _, number, backlog = heapq.heappop(queue)
        parts = [backlog]
        if taken.pop(number, None):
            middle = backlog.best_split()[0]
            parts = [backlog.part(backlog.start, middle), backlog.part(middle, backlog.end)]
        for part in parts:
            if len(part.waiters) < _FEWEST_JOBS or not weights[inside(part)].any():
                continue
            number = next(ties)
            taken[number] = part
            middle, error = part.best_split()
            if len(part.waiters) >= 2 * _FEWEST_JOBS and part.changes_pace(middle):
                # A split puts right about half of the error.
                gain = error / 2 / waiting.total * weights[inside(part)].mean()
                heapq.heappush(queue, (-gain, number, part))
    return [_finding(backlog, len(inside(backlog)) / len(waiting)) for backlog in taken.values()]


def _backlogs(waiting: Waiting, moments: list[np.ndarray], weights: np.ndarray) -> Iterator[_Backlog]:
    """For each user, the stretches that the waits of the jobs with any weight cover without a break."""
    schedule = waiting.schedule
    members = split_by(schedule.groups(("user",))[0], len(moments))
    for user, own in enumerate(moments):
        own = own[weights[own] > 0]
        if not user or weights[own].sum() < _LEAST_SHARE * len(waiting):
            continue
        jobs = np.unique(waiting.jobs[own])
        jobs = jobs[np.argsort(schedule.eligible[jobs], kind="stable")]
        arrivals = schedule.eligible[jobs]
        cleared = np.maximum.accumulate(schedule.start[jobs])
        breaks = np.flatnonzero(arrivals[1:] > cleared[:-1])
        whole = _Backlog(schedule, user, members[user], 0, math.inf)
        for start, end in zip(
            arrivals[np.append(0, breaks + 1)], cleared[np.append(breaks, -1)], strict=True
        ):
            first, last = np.searchsorted(waiting.times[own], [start, end])
            if weights[own[first:last]].sum() >= _LEAST_SHARE * len(waiting):
                yield whole.part(start, end)


def _finding(backlog: _Backlog, share: float) -> _Finding:
    schedule = backlog.schedule
    waited = f"{counted(len(backlog.waiters), 'job')} waited beside idle cores ({_percent(share)})"
    event = schedule.span(backlog.start, backlog.end) | {
        "users": list(schedule.groups(("user",))[1][backlog.user])
    }

    def rule(evidence: str, measure: str, limit: int) -> Rule:
        return Rule(f"{evidence}; {waited}", {"events": {"limits": [event | {f"max_{measure}": limit}]}})

    if not len(backlog.started):
        return _Finding([rule("None started", "jobs", 0)], backlog.holds, backlog.waiters)
    sizes = schedule.amounts["cores"][backlog.started]
    running = backlog.mean_level("jobs")
    if running < 5 or sizes.std() < 0.3 * sizes.mean():
        measure = "jobs"
        level = max(round(running), 1)
        limits = [level, math.ceil(level * _SPREAD), max(math.floor(level / _SPREAD), 1)]
    else:
        # Jobs fill a limit on cores only to within about half a job.
        measure = "cores"
        level = round(backlog.mean_level("cores"))
        limits = [round(level * factor + sizes.mean() / 2) for factor in (1, _SPREAD, 1 / _SPREAD)]
    rules = [rule(f"About {amount(level, measure)} ran", measure, limit) for limit in dict.fromkeys(limits)]
    return _Finding(rules, backlog.holds, backlog.waiters)
