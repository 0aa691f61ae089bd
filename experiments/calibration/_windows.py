"""Hours of each day or week in which some kind of job doesn't start, such as nights kept for large jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration._waiting import Waiting
from batchcast.experiments.calibration.rules import Rule, _Finding, _percent
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.workloads.units import DAY, HOUR, WEEK, format_duration

_SLOT = HOUR // 4  # a burst of jobs is one witness, so a slot counts once however many arrive or start in it
_START_COST = 1e6  # in expected starts: one real start rules a window out
_FEWEST_EXPECTED = 25
_FEWEST_REPEATS = 4
_LEAST_SHARE = 0.005  # of all waiting
_MOST_WINDOWS = 12
_MOST_THRESHOLDS = 20


@dataclass
class _Kind:
    """Jobs that a window may shut out, with the keys that name them, or else all the others."""

    words: str
    jobs: np.ndarray  # a mask
    named: Tables | None = None
    others: Tables | None = None


@dataclass
class _Window:
    schedule: Schedule
    kind: _Kind
    period: int
    start: float  # of one of its repeats
    length: float
    since: float = -np.inf  # if it held for a part of the log only
    until: float = np.inf
    known_ahead: bool = False

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        result = self.kind.jobs[jobs] & (times >= self.since) & (times < self.until)
        phases = (self.schedule.clock(times[result]) - self.start) % self.period
        runs_into_it = self.known_ahead & (phases + self.schedule.time_limit[jobs[result]] > self.period)
        result[result] = (phases < self.length) | runs_into_it
        return result


def find_windows(waiting: Waiting) -> list[_Finding]:
    """The recurring windows that explain the most waiting."""
    schedule = waiting.schedule
    span = schedule.window[1] - schedule.window[0]
    periods = [period for period in (DAY, WEEK) if span > _FEWEST_REPEATS * period]
    if not periods:
        return []
    slots = _Slots(waiting)
    # A site may have changed its rules, so a long log's halves are searched too.
    parts = [np.ones(slots.count, bool)]
    if span >= 20 * WEEK:
        early = np.arange(slots.count) * _SLOT < schedule.window[0] + span / 2
        parts += [early, ~early]
    candidates = []
    for kind in _kinds(schedule):
        surprise = slots.surprise(kind)
        # The held-out weeks give no evidence for a window, but they must obey it too.
        evidence = surprise * (slots.fitted | (surprise < 0))
        for part, period in product(parts, periods):
            for window in _windows(schedule, kind, period, evidence * part):
                dated = window if part is parts[0] else _dated(window, surprise)
                moments = np.flatnonzero(
                    slots.covered(dated)[slots.waits] & kind.jobs[waiting.jobs] & waiting.open
                )
                if len(moments) >= _LEAST_SHARE * len(waiting):
                    candidates.append((dated, moments))

    findings: list[_Finding] = []
    while candidates and len(findings) < _MOST_WINDOWS:
        unexplained = waiting.open
        shares = np.array([unexplained[moments].sum() for _, moments in candidates]) / len(waiting)
        merits = shares * [_plainness(window) for window, _ in candidates]
        best = int(np.argmax(merits))
        if shares[best] < _LEAST_SHARE:
            break
        findings.append(_finding(schedule, _to_the_second(candidates.pop(best)[0]), shares[best]))
        waiting.explain_more(findings[-1:])
    return findings


def _plainness(window: _Window) -> float:
    """A window for every day, or for every job, wins against a narrower one that is barely better."""
    return (1.2 if window.period == DAY else 1) * (1.3 if window.kind.others == {} else 1)


class _Slots:
    """The log in quarters of an hour, by the site's clock."""

    def __init__(self, waiting: Waiting) -> None:
        schedule = waiting.schedule
        self._waiting = waiting
        self.arrivals, self.starts, self.waits = (
            (schedule.clock(times).clip(min=0) // _SLOT).astype(int)
            for times in (schedule.eligible, schedule.start, waiting.times)
        )
        self.count = self.starts.max() + 1
        self._times = (np.arange(self.count) + 0.5) * _SLOT
        self.fitted = ~schedule.is_held_out(self._times)

    def surprise(self, kind: _Kind) -> np.ndarray:
        """By slot, the starts of this kind that were to be expected and didn't come. Negative if one did."""
        waiting = self._waiting
        jobs = kind.jobs & waiting.schedule.ran
        arrived = self._any(self.arrivals[jobs])
        started = self._any(self.starts[jobs])
        waited = self._any(self.waits[kind.jobs[waiting.jobs] & waiting.open])
        chance = started.sum() / max((started | waited).sum(), 1)
        return np.where(started, -_START_COST, np.maximum(arrived, chance * waited))

    def covered(self, window: _Window) -> np.ndarray:
        in_force = (self._times >= window.since) & (self._times < window.until)
        return in_force & ((self._times - window.start) % window.period < window.length)

    def _any(self, slots: np.ndarray) -> np.ndarray:
        return np.bincount(slots, minlength=self.count) > 0


def _kinds(schedule: Schedule) -> Iterator[_Kind]:
    cores = schedule.amounts["cores"]
    yield _Kind("job", np.ones(len(cores), bool), others={})
    sizes = _thresholds(cores)
    for size in sizes[::-1]:
        yield _Kind(f"job of under {size:,} cores", cores < size, others={"min_cores": size})
    for size in sizes:
        yield _Kind(f"job of {size:,} cores or more", cores >= size, named={"min_cores": size})
    for limit in _thresholds(schedule.time_limit):
        words = f"job with a time limit of {exact_duration(limit)} or more"
        yield _Kind(words, schedule.time_limit >= limit, named={"min_time": exact_duration(limit)})
    for column in ("partition", "account"):
        groups, names = schedule.groups((column,))
        busiest = [group for group in np.argsort(-np.bincount(groups), kind="stable")[:6] if group]
        for group in busiest if len(names) > 2 else []:
            keys = {f"{column}s": list(names[group])}
            yield _Kind(f"job outside {column} {names[group][0]}", groups != group, others=keys)
            yield _Kind(f"job of {column} {names[group][0]}", groups == group, named=keys)


def _thresholds(values: np.ndarray) -> list[int]:
    """Where a site might draw a line: at the commonest values and at the next after each, in order."""
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts * np.sqrt(distinct), kind="stable")[:_MOST_THRESHOLDS]
    places = np.union1d(commonest, commonest + 1)
    return [int(value) for value in distinct[places[(places > 0) & (places < len(distinct))]]]


def _windows(schedule: Schedule, kind: _Kind, period: int, surprise: np.ndarray) -> Iterator[_Window]:
    """The stretches of the period in which many starts were to be expected, and none came."""
    phase_count = period // _SLOT
    slots = np.arange(len(surprise))
    gains = np.bincount(slots % phase_count, surprise, phase_count)
    for _ in range(7 if period == WEEK else 2):
        # Two turns, since a window may run over the period's end.
        first, last = _best_run(np.tile(gains, 2))
        phases = np.arange(first, last) % phase_count
        if gains[phases].sum() < _FEWEST_EXPECTED or len(phases) >= phase_count:
            return
        inside = slots[((slots - first) % phase_count < len(phases)) & (surprise > 0)]
        # It must stand without its two best repeats, which may be chance stoppages.
        by_repeat = np.sort(np.bincount((inside - first) // phase_count + 1, surprise[inside]))
        if by_repeat[:-2].sum() >= _FEWEST_EXPECTED / 2:
            yield _Window(schedule, kind, period, first * _SLOT % period, len(phases) * _SLOT)
        gains[phases] = -_START_COST * len(surprise)


def _best_run(gains: np.ndarray) -> tuple[int, int]:
    """The ends of the slice with the greatest sum."""
    totals = np.append(0, gains.cumsum())
    last = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return int(np.argmin(totals[: last + 1])), last


def _dated(window: _Window, surprise: np.ndarray) -> _Window:
    """A window with the dates between which it held."""
    times = (np.arange(len(surprise)) + 0.5) * _SLOT
    inside = np.flatnonzero(((times - window.start) % window.period < window.length) & (surprise != 0))
    first, last = _best_run(surprise[inside])
    since = times[inside[first]] if first else -np.inf
    return replace(window, since=since, until=times[inside[last]] if last < len(inside) else np.inf)


def _to_the_second(window: _Window) -> _Window:
    """A window of whole slots, widened to the starts on either side."""
    schedule = window.schedule
    in_force = (schedule.start >= window.since) & (schedule.start < window.until)
    phases = (
        schedule.clock(schedule.start[window.kind.jobs & schedule.ran & in_force]) - window.start
    ) % window.period
    outside = phases[phases >= window.length]
    if not len(outside):
        return window
    earlier = max(window.period - outside.max() - 1, 0)
    return replace(window, start=window.start - earlier, length=outside.min() + earlier)


def _finding(schedule: Schedule, window: _Window, share: float) -> _Finding:
    kind, period = window.kind, window.period
    end = window.start + window.length

    def repeated(length: float) -> Tables:
        since = schedule.clock(np.array([max(window.since, schedule.window[0])]))[0]
        first = since + (end - length - since) % period
        first -= schedule.clock(np.array([first]))[0] - first
        keys = schedule.span(first, first + length) | {"every": "1d" if period == DAY else "1w"}
        return keys | ({"until": schedule.moment(window.until)} if window.until < np.inf else {})

    arrived = window.holds(schedule.jobs, schedule.eligible) & schedule.ran
    evidence = (
        f"For {format_duration(window.length)} of each {'day' if period == DAY else 'week'}, no {kind.words} "
        f"started, though {arrived.sum():,} arrived. They fitted the idle cores then for {_percent(share)} "
        "of all waiting."
    )
    if kind.others is None:
        event = repeated(window.length) | (kind.named or {}) | {"max_jobs": 0}
        return _Finding([Rule(evidence, {"events": {"limits": [event]}})], window.holds)
    rules = [Rule(evidence, {"events": {"pauses": [repeated(window.length) | kind.others]}})]

    # If the scheduler knew of the window, the jobs' time limits all ran out before it began.
    in_force = (schedule.start >= window.since) & (schedule.start < window.until)
    outside = kind.jobs & schedule.ran & in_force
    to_spare = ((end - schedule.clock(schedule.start)) % period - schedule.time_limit)[outside]
    reserved = min(window.length, to_spare.min(initial=np.inf))
    if reserved > HOUR / 4:
        table = "reservations" if kind.others else "maintenance"
        planned = {"events": {table: [repeated(reserved) | kind.others]}}
        rules.insert(0, Rule(f"{evidence} None was planned to run into those hours.", planned))
        return _Finding(rules, replace(window, start=end - reserved, length=reserved, known_ahead=True).holds)
    return _Finding(rules, window.holds)
