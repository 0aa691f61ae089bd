"""Stretches in which nothing started: pauses of the scheduler, and maintenance that it planned around."""

import numpy as np

from batchcast.experiments.calibration._schedule import INSTANT, Schedule
from batchcast.experiments.calibration._waiting import Waiting, held
from batchcast.experiments.calibration.rules import Rule, _Finding, _percent
from batchcast.workloads.units import counted, format_duration

_MOST_EXAMINED = 400
_LEAST_SHARE = 0.0002  # of all waiting
_LEAST_TURNAROUNDS = 10  # a shorter gap is the scheduler's usual slowness


def find_stoppages(waiting: Waiting, known: list[_Finding], most: int) -> list[_Finding]:
    """The gaps between starts that neither a lack of room nor the known findings account for.

    A scheduler also starts nothing while it saves up cores for a large job. Such a gap ends when a job's end
    makes room. So a gap counts only if nothing prompted its end, or if every waiting job had room.
    """
    schedule = waiting.schedule
    starts = np.unique(np.append(0, schedule.start[schedule.ran]))
    gaps = np.searchsorted(starts, waiting.times, "right") - 1
    shares = np.bincount(gaps[waiting.open], minlength=len(starts))[:-1] / max(len(waiting), 1)
    shares[np.diff(starts) < _LEAST_TURNAROUNDS * schedule.turnaround + schedule.delay] = 0
    prompts = np.sort(np.concatenate([schedule.end, schedule.eligible, schedule.eligible + schedule.delay]))

    findings: list[_Finding] = []
    for gap in np.argsort(-shares, kind="stable")[:_MOST_EXAMINED]:
        if shares[gap] < _LEAST_SHARE or len(findings) == most:
            break
        start, end = starts[gap], starts[gap + 1]
        jobs = np.flatnonzero((schedule.eligible < end - schedule.delay) & (schedule.start > start))
        late = np.full(len(jobs), end - schedule.turnaround - INSTANT)
        free = jobs[~held(known, jobs, late)]
        fits = schedule.fits(free, late[: len(free)])
        last_prompt = prompts[np.searchsorted(prompts, end, "right") - 1]
        unprompted = (schedule.start[free] == end).any() and end - last_prompt > schedule.turnaround
        # When a stoppage ends, jobs of several users start at once, or else the machine fills up.
        soon = end + schedule.turnaround + (end - start) / 20
        resumed = schedule.count_users(free[(schedule.start[free] <= soon) & schedule.ran[free]])
        filled = schedule.idle(np.array([end + schedule.turnaround]))[0] < 0.2 * schedule.capacity
        several = resumed >= 2 or (filled and schedule.count_users(free[fits]) >= 2)
        if (unprompted and several) or (fits.all() and resumed >= 3):
            findings.append(_finding(schedule, start, end, free, shares[gap]))
    waiting.explain(findings)
    return findings


def _finding(schedule: Schedule, start: float, end: float, jobs: np.ndarray, share: float) -> _Finding:
    # It began no later than the first moment at which a job could have started.
    ends = schedule.end[(schedule.end > start) & (schedule.end < end)]
    chances = np.sort(np.concatenate([ends, np.maximum(schedule.eligible[jobs], start + 1)]))
    by_arrival = jobs[np.argsort(schedule.eligible[jobs], kind="stable")]
    smallest = np.append(np.inf, np.minimum.accumulate(schedule.amounts["taken"][by_arrival]))
    arrived = np.searchsorted(schedule.eligible[by_arrival], chances, "right")
    begin = max(start + 1, chances[np.argmax(smallest[arrived] <= schedule.idle(chances))] - 1)

    evidence = (
        f"No start for {format_duration(end - start)}; {counted(len(jobs), 'job')} waited ({_percent(share)})"
    )
    rules = [Rule(evidence, {"events": {"pauses": [schedule.span(begin, end)]}})]
    announced = _announced_start(schedule, start, end)
    if announced < end:
        window = schedule.span(announced, end)
        rules.insert(
            0, Rule(f"{evidence}, and none was planned into it", {"events": {"maintenance": [window]}})
        )

    # It also delays the jobs that would have run into it, and those that queue behind its backlog.
    margin = end - start
    nearby = (schedule.eligible < end + margin) & (schedule.start > start - margin)

    def holds(jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        runs_into_it = times + schedule.time_limit[jobs] > (announced if announced < end else np.inf)
        return ((times >= start) | runs_into_it) & (times < end)

    kept_out = holds(schedule.jobs, schedule.eligible) & (schedule.start >= end)
    return _Finding(rules, holds, np.flatnonzero(nearby | kept_out))


def _announced_start(schedule: Schedule, start: float, end: float) -> float:
    """When maintenance that ends at `end` would have begun: after the time limits of the jobs before it.

    A few long jobs may have started before it was announced. They count only for as long as they ran.
    """
    before = schedule.ran & (schedule.start <= start)
    planned_ends = (schedule.start + schedule.time_limit)[before]
    crossing = planned_ends > end
    if crossing.sum() > 0.1 * np.count_nonzero(planned_ends > start - (end - start)):
        return np.inf
    return float(max(start + 1, planned_ends[~crossing].max(initial=0)))
