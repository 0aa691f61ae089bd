"""Stretches in which the machine's use met one level again and again, and never passed it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from batchcast.experiments.calibration._plateaus import Plateaus, amount
from batchcast.experiments.calibration._schedule import MACHINE, Schedule
from batchcast.experiments.calibration._waiting import Waiting
from batchcast.experiments.calibration.rules import Rule, _Finding, _percent
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.workloads.units import counted

_LEAST_SHARE = 0.001  # of all waiting
_LEAST_DOWN = 0.03  # of the cores
_LEVELS_TRIED = 24
_AT_THE_LEVEL = 0.02  # of the cores: use this near to a level, or within a node of it, meets it
# Without an outage, a start that meets a level is about as likely to pass it. Some thousand stretches are
# tried, so it takes this many that don't. One user's starts on one day are alike, and count once.
_FEWEST_USER_DAYS = 15
_FEWEST_USERS = 4  # with fewer, the level may be that of their own limits or habits


@dataclass
class _Outage:
    plateaus: Plateaus
    cores_up: float
    start: float
    end: float
    bounds: tuple[float, float]  # the widest that it can have been
    moments: np.ndarray  # those of the waiting that it explains
    witnesses: np.ndarray  # the jobs that waited for an end, and then took the use to the level

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        among = (times >= self.start) & (times < self.end)
        return self.plateaus.exceeds(jobs, times, self.cores_up, among)


def find_outages(waiting: Waiting, most: int) -> list[_Finding]:
    """The outages that explain the most of the waiting for which a scheduler had no reason."""
    needless = waiting.open & (waiting.uncontended() | waiting.harmless)
    outages = list(_outages(waiting, needless))
    findings: list[_Finding] = []
    while outages and len(findings) < most:
        best = max(outages, key=lambda outage: len(outage.moments))
        findings.append(_finding(waiting, best))
        # Two outages at once would close the same nodes.
        outages = [each for each in outages if each.end <= best.start or each.start >= best.end]
    return findings


def _outages(waiting: Waiting, needless: np.ndarray) -> Iterator[_Outage]:
    """For each likely level, the stretches between the starts that passed it."""
    schedule = waiting.schedule
    plateaus = Plateaus(waiting, MACHINE, "taken")
    moments = np.flatnonzero(needless)
    for level in _levels(plateaus, waiting.times[moments]):
        breaches = schedule.start[plateaus.reached > level]
        edges = np.concatenate([[-1], breaches, schedule.start[-1:]])
        blocked = moments[plateaus.wanted[moments] > level]
        stretches = np.searchsorted(breaches, waiting.times[blocked], "right")
        for stretch in np.flatnonzero(np.bincount(stretches) >= _LEAST_SHARE * len(waiting)):
            inside = blocked[slice(*np.searchsorted(stretches, [stretch, stretch + 1]))]
            waiters = waiting.jobs[inside]
            earliest = _drained(schedule, level, edges[stretch]) + 1
            start = max(earliest, schedule.eligible[waiters].min())
            end = min(edges[stretch + 1], schedule.start[waiters].max())
            witnesses = _witnesses(plateaus, level, start, end)
            if _are_enough(schedule, witnesses):
                reach = end - start
                bounds = max(earliest, start - reach), min(edges[stretch + 1], end + reach)
                yield _Outage(plateaus, level, start, end, bounds, inside, witnesses)


def _levels(plateaus: Plateaus, times: np.ndarray) -> np.ndarray:
    """The cores that may have been up: what was in use at these times, and the log's peak, in whole nodes."""
    schedule = plateaus.schedule
    if not len(times):
        return times
    idle = np.quantile(schedule.idle(times), np.linspace(0, 1, _LEVELS_TRIED), method="lower")
    idle = np.append(idle, schedule.capacity - plateaus.reached.max())
    down = np.unique(idle // schedule.node_cores) * schedule.node_cores
    return schedule.capacity - down[down >= _LEAST_DOWN * schedule.capacity]


def _drained(schedule: Schedule, level: float, breach: float) -> float:
    """When the use was back within a level, after a start that passed it."""
    load = schedule.load(MACHINE, "taken")
    first = load.steps(np.zeros(1, int), np.array([breach]))[0]
    within = first + np.argmax(load.levels[first:] <= level)
    return breach + load.places[within] - load.places[first] if within > first else breach


def _witnesses(plateaus: Plateaus, level: float, start: float, end: float) -> np.ndarray:
    schedule = plateaus.schedule
    started = np.arange(*np.searchsorted(schedule.start, [start, end]))
    near = max(_AT_THE_LEVEL * schedule.capacity, schedule.node_cores)
    return started[plateaus.handovers(started, level) & (plateaus.reached[started] > level - near)]


def _are_enough(schedule: Schedule, witnesses: np.ndarray) -> bool:
    if len(witnesses) < _FEWEST_USER_DAYS or schedule.count_users(witnesses) < _FEWEST_USERS:
        return False
    return schedule.count_user_days(witnesses) >= _FEWEST_USER_DAYS


def _finding(waiting: Waiting, outage: _Outage) -> _Finding:
    schedule = waiting.schedule
    evidence = (
        f"At most {amount(outage.cores_up, 'cores')} in use; {counted(len(outage.witnesses), 'job')} waited "
        f"for an end and then met that level ({_percent(len(outage.moments) / len(waiting))})"
    )
    nodes = _nodes_down(schedule, outage.cores_up)
    # The nodes may also have been down while nobody wanted them.
    periods = dict.fromkeys([(outage.start, outage.end), outage.bounds])
    rules = [
        Rule(evidence, {"events": {"outages": [schedule.span(*each) | nodes]}}, True) for each in periods
    ]
    concerned = (schedule.eligible < outage.bounds[1]) & (schedule.start >= outage.bounds[0])
    return _Finding(rules, outage.holds, np.flatnonzero(concerned))


def _nodes_down(schedule: Schedule, cores_up: float) -> Tables:
    """The keys that take so many of the commonest nodes away that these cores are left."""
    nodes = int((schedule.capacity - cores_up) // schedule.node_cores)
    return {"groups": [schedule.main_group.name], "nodes": nodes}  # not those that a what-if adds
