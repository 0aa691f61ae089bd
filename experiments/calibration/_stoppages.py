"""Stretches in which nothing started: pauses of the scheduler, and maintenance that it planned around."""

from dataclasses import dataclass

import numpy as np

from batchcast.experiments.calibration._schedule import INSTANT, MACHINE, Schedule
from batchcast.experiments.calibration._waiting import Waiting, held
from batchcast.experiments.calibration.rules import Rule, _Finding, _percent
from batchcast.workloads.units import counted, format_duration

_MOST_EXAMINED = 400
_LEAST_SHARE = 0.0002  # of all waiting
_LEAST_TURNAROUNDS = 10
_SLOW_START = 0.9  # the quantile of the time from an end to the next start
_BY_CHANCE = 0.05  # that any gap of a log without stoppages passes for one
_FILLED = 0.2  # the share of idle cores below which the machine is full
_MOST_CROSSING = 0.1  # of the jobs before maintenance: those that started before it was announced


@dataclass(eq=False)
class Stoppage:
    """A gap between two starts, in which jobs waited although they had room."""

    schedule: Schedule
    last_start: float
    begin: float  # the first moment at which a job could have started
    planned: float  # when it began if it was maintenance, or else infinity
    end: float
    waiters: int
    share: float  # of all waiting

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        runs_into_it = times + self.schedule.time_limit[jobs] > self.planned
        return ((times >= self.last_start) | runs_into_it) & (times < self.end)

    def finding(self) -> _Finding:
        schedule = self.schedule
        gap = self.end - self.last_start
        waited = f"{counted(self.waiters, 'job')} waited ({_percent(self.share)})"
        evidence = f"No start for {format_duration(gap)}; {waited}"
        rules = [Rule(evidence, {"events": {"pauses": [schedule.span(self.begin, self.end)]}}, dated=True)]
        if self.planned < self.end:
            window = schedule.span(self.planned, self.end)
            crossing = _started_before(schedule, self.last_start) & (_planned_ends(schedule) > self.planned)
            if crossing.any():
                window["announced"] = schedule.moment(schedule.start[crossing].max() + 1)
            planned = f"{evidence}, and none was planned into it"
            rules.insert(0, Rule(planned, {"events": {"maintenance": [window]}}, dated=True))

        # It also delays the jobs that would have run into it, and those that queue behind its backlog.
        nearby = (schedule.eligible < self.end + gap) & (schedule.start > self.last_start - gap)
        kept_out = self.holds(schedule.jobs, schedule.eligible) & (schedule.start >= self.end)
        return _Finding(rules, self.holds, np.flatnonzero(nearby | kept_out))


def find_stoppages(waiting: Waiting, known: list[_Finding], most: int) -> list[Stoppage]:
    """The gaps between starts that neither a lack of room, nor the known findings, nor chance accounts for.

    A scheduler also starts nothing while it saves up cores for a job. Such a gap ends when a job's end makes
    room, so a gap counts only if no end prompted the starts after it.
    """
    schedule = waiting.schedule
    starts = np.unique(np.append(0, schedule.start[schedule.ran]))
    gaps = np.searchsorted(starts, waiting.times, "right") - 1
    shares = np.bincount(gaps[waiting.open], minlength=len(starts))[:-1] / max(len(waiting), 1)
    lags = starts - schedule.load(MACHINE, "taken").last_end(np.zeros(len(starts), int), starts)
    shares[(lags[1:] <= schedule.turnaround) | (np.diff(starts) < _shortest_gap(schedule))] = 0
    passed_over = _chance_of_being_passed_over(schedule)

    stoppages: list[Stoppage] = []
    for gap in np.argsort(-shares, kind="stable")[:_MOST_EXAMINED]:
        if shares[gap] < _LEAST_SHARE or len(stoppages) == most:
            break
        start, end = starts[gap], starts[gap + 1]
        jobs = np.flatnonzero((schedule.eligible < end - schedule.delay) & (schedule.start > start))
        late = np.full(len(jobs), end - schedule.turnaround - INSTANT)
        free = jobs[~held(known, jobs, late)]
        with_room = free[schedule.fits(free, late[: len(free)])]
        # A job that waited before the gap, and goes on waiting after it, has some other reason.
        soon = end + _LEAST_TURNAROUNDS * schedule.turnaround
        resumed = with_room[(schedule.start[with_room] <= soon) & schedule.ran[with_room]]
        witnesses = np.union1d(resumed, with_room[schedule.eligible[with_room] > start])
        chance = len(starts) * passed_over ** schedule.count_bursts(witnesses)
        if chance < _BY_CHANCE and _ends_for_all(schedule, soon, resumed):
            begin = _first_chance(schedule, start, end, free)
            planned = _planned_start(schedule, start, end)
            stoppages.append(Stoppage(schedule, start, begin, planned, end, len(free), shares[gap]))
    return stoppages


def _shortest_gap(schedule: Schedule) -> float:
    """A shorter one may be the scheduler's usual slowness, as between two passes of backfilling."""
    last_ends = schedule.load(MACHINE, "taken").last_end(schedule.jobs, schedule.start)
    waited = schedule.ran & (last_ends > schedule.eligible)
    lags = (schedule.start - last_ends)[waited][np.unique(schedule.start[waited], return_index=True)[1]]
    slow = max(np.quantile(lags, _SLOW_START) if len(lags) else 0, schedule.turnaround)
    return float(max(_LEAST_TURNAROUNDS * slow + schedule.delay, schedule.burst_length))


def _chance_of_being_passed_over(schedule: Schedule) -> float:
    """How often, over the whole log, the first job of a burst has to wait although it has room."""
    firsts = np.unique(schedule.bursts, return_index=True)[1]
    before = schedule.eligible[firsts] - INSTANT
    firsts = firsts[
        schedule.ran[firsts] & schedule.fits(firsts, before) & schedule.is_within_peak(firsts, before)
    ]
    waited = np.count_nonzero(schedule.wait[firsts] > schedule.delay + schedule.turnaround)
    return (waited + 1) / (len(firsts) + 2)


def _ends_for_all(schedule: Schedule, soon: float, resumed: np.ndarray) -> bool:
    """Whether jobs of several users started at once after a gap, or else the machine filled up."""
    is_filled = schedule.idle(np.array([soon]))[0] < _FILLED * schedule.capacity
    return schedule.count_users(resumed) >= (1 if is_filled else 2)


def _first_chance(schedule: Schedule, start: float, end: float, jobs: np.ndarray) -> float:
    """Just before the first moment of a gap at which one of these jobs could have started."""
    ends = schedule.end[(schedule.end > start) & (schedule.end < end)]
    chances = np.sort(np.concatenate([ends, np.maximum(schedule.eligible[jobs], start + 1)]))
    by_arrival = jobs[np.argsort(schedule.eligible[jobs], kind="stable")]
    smallest = np.append(np.inf, np.minimum.accumulate(schedule.amounts["taken"][by_arrival]))
    arrived = np.searchsorted(schedule.eligible[by_arrival], chances, "right")
    return float(max(start + 1, chances[np.argmax(smallest[arrived] <= schedule.idle(chances))] - 1))


def _started_before(schedule: Schedule, time: float) -> np.ndarray:
    return schedule.ran & (schedule.start <= time)


def _planned_ends(schedule: Schedule) -> np.ndarray:
    return schedule.start + schedule.time_limit


def _planned_start(schedule: Schedule, start: float, end: float) -> float:
    """When maintenance that ends at `end` would have begun: after the time limits of the jobs before it.

    A few long jobs may have started before it was announced. They count only for as long as they ran.
    """
    before = _started_before(schedule, start)
    planned_ends = _planned_ends(schedule)[before]
    crossing = planned_ends > end
    if crossing.sum() > _MOST_CROSSING * np.count_nonzero(planned_ends > start - (end - start)):
        return np.inf
    begin = max(start + 1, planned_ends[~crossing].max(initial=0), schedule.end[before].max(initial=0))
    return float(begin) if begin < end else np.inf
