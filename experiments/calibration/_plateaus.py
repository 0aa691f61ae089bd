"""What a limit looks like in a schedule: a plateau that a group reaches often and never passes."""

from dataclasses import dataclass

import numpy as np

from batchcast.experiments.calibration._schedule import INSTANT, MACHINE, Schedule, Scope
from batchcast.experiments.calibration._waiting import Waiting
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.workloads.units import format_size


class Plateaus:
    """The evidence for and against any limit on one measure, such as "cores", in one scope, such as users.

    Against a limit are the starts that took a group above it. For it are the *handovers*: a job fitted the
    idle cores but not the limit, and started once another job of its group had ended.
    """

    def __init__(self, waiting: Waiting, scope: Scope, measure: str) -> None:
        self.waiting = waiting
        self.schedule: Schedule = waiting.schedule
        self.scope = scope
        self.measure = measure
        schedule = self.schedule
        self.groups, self.names = schedule.groups(scope)
        self.needs = schedule.amounts[measure]
        self._load = schedule.load(scope, measure)

        # By job: its group's level once it had started, and what that would have been before the last end.
        self.reached = self._load.at(schedule.jobs, schedule.start) * schedule.ran
        before = self._load.last_end(schedule.jobs, schedule.start) - INSTANT
        could_start = (before > schedule.eligible + schedule.delay) & schedule.fits(schedule.jobs, before)
        if scope != MACHINE:
            could_start &= schedule.is_within_peak(schedule.jobs, before)
        self._refused = (self._load.at(schedule.jobs, before) + self.needs) * (could_start & schedule.ran)

        # By moment of waiting: the group's level, had the job started.
        self.wanted = self._load.at(waiting.jobs, waiting.times) + self.needs[waiting.jobs]

    def handovers(self, jobs: np.ndarray, limit: float) -> np.ndarray:
        """Which of these jobs started in a handover at this limit."""
        return (self.reached[jobs] <= limit) & (limit < self._refused[jobs])

    def exceeds(self, jobs: np.ndarray, times: np.ndarray, limit: float, among: np.ndarray) -> np.ndarray:
        """Whether starting each job at each time would pass the limit. False outside the mask `among`."""
        result = np.zeros(len(jobs), bool)
        result[among] = self._load.at(jobs[among], times[among]) + self.needs[jobs[among]] > limit
        return result

    def members(self) -> list[np.ndarray]:
        """Each group's jobs, in order of start."""
        return split_by(self.groups, len(self.names))


@dataclass
class ShownLimit:
    """A limit that the schedule bears out, for one group or shared by many."""

    plateaus: Plateaus
    value: float
    groups: np.ndarray  # those that it applies to
    handovers: int
    settings: Tables
    claim: str
    shared: bool
    period: tuple[float, float] = (-np.inf, np.inf)  # in which it held

    def __post_init__(self) -> None:
        plateaus = self.plateaus
        self.applies = np.zeros(len(plateaus.names), bool)
        self.applies[self.groups] = True
        bound = self._binds(plateaus.waiting.jobs, plateaus.waiting.times)
        self.moments = np.flatnonzero(bound & (plateaus.wanted > self.value))

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.plateaus.exceeds(jobs, times, self.value, self._binds(jobs, times))

    def _binds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.applies[self.plateaus.groups[jobs]] & (times >= self.period[0]) & (times < self.period[1])


def split_by(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """For each of `count` groups, the places in `groups` that have its number, in order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups, minlength=count))[:-1])


def amount(number: float, measure: str) -> str:
    """Such as "1 job" or "64 cores"."""
    if measure == "memory":
        return f"{format_size(number)} of jobs"
    noun = "GPUs" if measure == "gpus" else measure
    return f"{number:,.0f} {noun if number != 1 else noun[:-1]}"
