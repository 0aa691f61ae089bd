"""Stretches in which the machine, or a partition, stayed below its size although jobs waited for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from batchcast.experiments.calibration._plateaus import Plateaus, amount
from batchcast.experiments.calibration._schedule import INSTANT, MACHINE, Schedule
from batchcast.experiments.calibration._waiting import Waiting, held
from batchcast.experiments.calibration.rules import Rule, _Finding, _percent
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.workloads.units import counted

_LEAST_SHARE = 0.001  # of all waiting
_LEAST_PARTITION_SHARE = 0.01  # higher, since a partition's level also varies with its priority
_FEWEST_HANDOVERS = 5
_FEWEST_USERS = 3  # who must have waited, for a plateau to be the machine's and not their own
_LEAST_DOWN = 0.03  # of the cores
_LEVELS_TRIED = 24
_LEAST_NEEDLESS = 0.1  # of the waiting in a week
_IDLE_SHARES = (0.85, 0.98, 0.93, 0.7, 0.5)
_PARTS = 40
_LEAST_PRESSED = 0.25  # of the parts of an outage


@dataclass
class _Outage:
    plateaus: Plateaus
    group: int
    cores_up: float
    start: float
    end: float
    bounds: tuple[float, float]  # the widest that it can have been
    moments: np.ndarray  # those of the waiting that it explains

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        among = (times >= self.start) & (times < self.end)
        among[among] = self.plateaus.groups[jobs[among]] == self.group
        return self.plateaus.exceeds(jobs, times, self.cores_up, among)


def find_outages(waiting: Waiting, weights: np.ndarray, most: int) -> list[_Finding]:
    """The outages that explain the most of these weights, which are by moment of waiting."""
    weights = weights / len(waiting)
    kinds = [(MACHINE, "taken")]
    if len(waiting.schedule.groups(("partition",))[1]) > 2:
        kinds.append((("partition",), "cores"))
    outages = [
        outage
        for scope, measure in kinds
        for outage in _outages(waiting, Plateaus(waiting, scope, measure), weights)
    ]
    findings: list[_Finding] = []
    while outages and len(findings) < most:
        worths = np.array([weights[outage.moments].sum() for outage in outages])
        if worths.max() < _LEAST_SHARE:
            break
        best = outages[int(np.argmax(worths >= 0.9 * worths.max()))]
        findings.append(_finding(waiting, best))
        weights[held(findings[-1:], waiting.jobs, waiting.times)] = 0
        weights[best.moments] = 0
        outages = [outage for outage, worth in zip(outages, worths, strict=True) if worth >= _LEAST_SHARE]
    waiting.explain(findings)
    return findings


def find_shortfalls(waiting: Waiting, weights: np.ndarray, most: int) -> list[_Finding]:
    """Weeks in which some nodes were idle nearly all the while that several users waited for them.

    Nodes fail and come back one by one, so there is often no plateau. The rule gives the usual number.
    """
    schedule = waiting.schedule
    edges = np.arange(schedule.window[0], schedule.window[1] + schedule.week_length, schedule.week_length)
    firsts = np.searchsorted(waiting.times, edges)
    weeks = [np.arange(first, last) for first, last in pairwise(firsts)]
    findings = []
    for week in sorted(weeks, key=lambda week: -weights[week].sum())[:most]:
        moments = week[weights[week] > 0]
        matters = weights[week].sum() >= _LEAST_SHARE * len(waiting) and len(
            moments
        ) >= _LEAST_NEEDLESS * len(week)
        if matters and (users := schedule.count_users(waiting.jobs[moments])) >= _FEWEST_USERS:
            findings.append(_shortfall(waiting, moments, users))
    return findings


def _shortfall(waiting: Waiting, moments: np.ndarray, users: int) -> _Finding:
    schedule = waiting.schedule
    times = waiting.times[moments]
    idle = schedule.idle(times)
    rules = {}
    for share in _IDLE_SHARES:
        cores = np.quantile(idle, 1 - share, method="lower")
        nodes = _nodes_down(schedule, schedule.capacity - cores)
        evidence = f"{amount(cores, 'cores')} idle in {share:.0%} of {users} users' needless waiting"
        event = schedule.span(times[0], times[-1]) | {"nodes": nodes}
        rules[nodes] = Rule(
            f"{evidence} ({_percent(len(moments) / len(waiting))})", {"events": {"outages": [event]}}
        )
    concerned = (schedule.eligible < times[-1]) & (schedule.start >= times[0])
    return _Finding(list(rules.values()), jobs=np.flatnonzero(concerned))


def _outages(waiting: Waiting, plateaus: Plateaus, weights: np.ndarray) -> Iterator[_Outage]:
    """For each likely level, the stretches between the starts that passed it."""
    schedule = waiting.schedule
    least = _LEAST_SHARE if plateaus.scope == MACHINE else _LEAST_PARTITION_SHARE
    for group, jobs in enumerate(plateaus.members()):
        moments = np.flatnonzero((plateaus.waiting_groups == group) & (weights > 0))
        if not group or weights[moments].sum() < _LEAST_SHARE:
            continue
        wanted = plateaus.wanted[moments]
        levels = wanted - plateaus.needs[waiting.jobs[moments]]
        for level in np.unique(np.quantile(levels, np.linspace(0, 1, _LEVELS_TRIED), method="lower")):
            breaches = schedule.start[jobs[plateaus.reached[jobs] > level]]
            edges = np.concatenate([[-1], breaches, schedule.start[-1:]])
            blocked = moments[wanted > level]
            stretches = np.searchsorted(breaches, waiting.times[blocked], "right")
            for stretch in np.flatnonzero(np.bincount(stretches, weights[blocked]) >= least):
                inside = blocked[slice(*np.searchsorted(stretches, [stretch, stretch + 1]))]
                waiters = waiting.jobs[inside]
                start = max(edges[stretch] + 1, schedule.eligible[waiters].min())
                end = min(edges[stretch + 1], schedule.start[waiters].max())
                reach = end - start
                bounds = max(edges[stretch] + 1, start - reach), min(edges[stretch + 1], end + reach)
                outage = _Outage(plateaus, group, level, start, end, bounds, inside)
                if _is_borne_out(schedule, outage, jobs, waiters, waiting.times[inside]):
                    yield outage


def _is_borne_out(
    schedule: Schedule, outage: _Outage, jobs: np.ndarray, waiters: np.ndarray, times: np.ndarray
) -> bool:
    """Whether jobs of several users took turns below the level. `jobs` are all those of its group."""
    if schedule.capacity - outage.cores_up < max(_LEAST_DOWN * schedule.capacity, schedule.node_cores):
        return False
    if not outage.end > outage.start:
        return False
    # Any stretch has a peak. It is a plateau only if jobs pressed against it for much of the stretch.
    pressed = np.histogram(times, _PARTS, (outage.start, outage.end))[0] > 0
    if pressed.mean() < _LEAST_PRESSED:
        return False
    started = jobs[slice(*np.searchsorted(schedule.start[jobs], [outage.start, outage.end]))]
    handed_over = started[outage.plateaus.handovers(started, outage.cores_up)]
    # Not those that only followed a large job, for which that end really made the room.
    times = schedule.start[handed_over]
    before = schedule.load(MACHINE, "taken").last_end(handed_over, times) - INSTANT
    handed_over = np.unique(times[schedule.cores_started(times) <= schedule.idle(before)])
    return len(handed_over) >= _FEWEST_HANDOVERS and schedule.count_users(waiters) >= _FEWEST_USERS


def _finding(waiting: Waiting, outage: _Outage) -> _Finding:
    schedule = waiting.schedule
    plateaus = outage.plateaus
    waiters = counted(len(np.unique(waiting.jobs[outage.moments])), "job")
    share = _percent(len(outage.moments) / len(waiting))
    evidence = f"At most {amount(outage.cores_up, 'cores')} in use; {waiters} waited for more ({share})"
    rules = []
    drained = _drain_start(schedule, outage)
    # The nodes may also have been down while nobody wanted them.
    for start, end in dict.fromkeys([(drained, outage.end), (outage.start, outage.end), outage.bounds]):
        event = schedule.span(start, end)
        if plateaus.scope == MACHINE:
            events: Tables = {"outages": [event | {"nodes": _nodes_down(schedule, outage.cores_up)}]}
        else:
            keys = {"partitions": list(plateaus.names[outage.group]), "max_cores": int(outage.cores_up)}
            events = {"limits": [event | keys]}
        rules.append(Rule(evidence, {"events": events}))
    concerned = (schedule.eligible < outage.bounds[1]) & (schedule.start >= min(outage.bounds[0], drained))
    return _Finding(
        rules,
        replace(outage, start=drained).holds,
        np.flatnonzero(concerned & (plateaus.groups == outage.group)),
    )


def _drain_start(schedule: Schedule, outage: _Outage) -> float:
    """Running jobs keep their nodes, so a drain begins before its plateau: when the machine was last full."""
    earliest = outage.start - schedule.runtime[schedule.end < outage.end].max(initial=0)
    recent = (schedule.start > earliest) & (schedule.start < outage.start)
    full = recent & (outage.plateaus.reached >= (1 - _LEAST_DOWN) * schedule.capacity)
    return float(schedule.start[full].max()) + 1 if full.any() else outage.start


def _nodes_down(schedule: Schedule, cores_up: float) -> int:
    """How many nodes, counted from the last, can go and leave these cores."""
    sizes = np.repeat([group.cores for group in schedule.nodes], [group.count for group in schedule.nodes])
    return max(int(np.searchsorted(sizes[::-1].cumsum(), schedule.capacity - cores_up, "right")), 1)
