"""A small batch scheduler. A set of slots is an integer, with a bit for each."""

import heapq
import itertools
import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from batchcast.experiments.studies.made_up.jobs import WEEK, Batch, Job
from batchcast.experiments.studies.made_up.rules import Rules

_USAGE_HALF_LIFE = WEEK


@dataclass(eq=False)
class Run:
    """What became of a submitted job."""

    job: Job
    submit: int
    obstacles: int  # its hold and its predecessors, while they last
    eligible: int = -1
    start: int = -1
    held: int = 0  # its set of slots


@dataclass
class _Reservation:
    job: Job
    time: float
    free: int  # the slots that are expected to be free then


def schedule(batches: list[Batch], rules: Rules, nodes: int, until: float = math.inf) -> list[Run]:
    """Run every job that is submitted before `until`. The runs are in order of submission."""
    return _Scheduler(rules, nodes, until).play(batches)


class _Scheduler:
    def __init__(self, rules: Rules, nodes: int, until: float) -> None:
        self.rules = rules
        self.until = until
        self.pools = [self._slots_of(pool) for pool in rules.pool_nodes(nodes)]
        self.free = self._slots_of(range(nodes - rules.unusable_nodes))
        self.down = 0
        self.now = 0
        self.next_backfill = 0
        self.events: list[tuple[int, int, Callable[[Any], None] | None, Any]] = []
        self.event_numbers = itertools.count()
        self.runs: list[Run] = []
        self.queue: list[Run] = []
        self.releases: list[tuple[int, int]] = []  # when each set of busy slots is due back, soonest first
        self.successors: defaultdict[Job, list[Run]] = defaultdict(list)
        # By user:
        self.running_jobs: Counter[int] = Counter()
        self.running_slots: Counter[int] = Counter()
        self.unfinished: Counter[int] = Counter()
        self.usage: defaultdict[int, float] = defaultdict(float)
        self.latest_wait: dict[int, int] = {}
        self.put_off: defaultdict[int, deque[Batch]] = defaultdict(deque)

    def play(self, batches: list[Batch]) -> list[Run]:
        for batch in batches:
            self._at(batch.planned, self._consider, batch)
        for outage in self.rules.outages:
            self._at(outage.start, self._set_down, outage.nodes)
            self._at(outage.end, self._set_down, 0)
        for _, end in self.rules.maintenance:
            self._at(end)
        for limit in self.rules.user_limits:
            self._at(limit.since)

        while self.events:
            self.now = self.events[0][0]
            while self.events and self.events[0][0] == self.now:
                _, _, action, subject = heapq.heappop(self.events)
                if action:
                    action(subject)
            if self.queue:
                self._start_jobs()
        if self.queue:
            raise ValueError(f"{len(self.queue)} jobs can never start on so few nodes")
        return self.runs

    def _at(self, time: int, action: Callable[[Any], None] | None = None, subject: Any = None) -> None:
        """Look at the queue at this time, after the action if there is one."""
        heapq.heappush(self.events, (time, next(self.event_numbers), action, subject))

    # What users do

    def _consider(self, batch: Batch) -> None:
        user = batch.user
        if self.latest_wait.get(user, 0) > batch.patience:
            del self.latest_wait[user]  # they try again with their next batch
        elif batch.think_time is not None and (self.unfinished[user] or self.put_off[user]):
            self.put_off[user].append(batch)
        else:
            self._submit(batch)

    def _resume(self, user: int) -> None:
        self._submit(self.put_off[user].popleft())

    def _submit(self, batch: Batch) -> None:
        if self.now >= self.until:
            return
        for job in batch.jobs:
            run = Run(job, self.now, obstacles=1 + len(job.after))
            self.runs.append(run)
            self.unfinished[job.user] += 1
            for predecessor in job.after:
                self.successors[predecessor].append(run)
            self._at(self.now + job.hold, self._clear_obstacle, run)

    # What happens to jobs and nodes

    def _clear_obstacle(self, run: Run) -> None:
        run.obstacles -= 1
        if run.obstacles == 0:
            run.eligible = self.now
            self.queue.append(run)

    def _start(self, run: Run, slots: int) -> None:
        job = run.job
        run.start = self.now
        run.held = slots
        self.queue.remove(run)
        self.free &= ~slots
        self.running_jobs[job.user] += 1
        self.running_slots[job.user] += job.slots
        self.latest_wait[job.user] = self.now - run.eligible
        insort(self.releases, (self._due_back(job, self.now), slots))
        self._at(self.now + job.runtime, self._end, run)
        self._at(self.now + job.runtime + self.rules.cleanup, self._release, run)

    def _end(self, run: Run) -> None:
        job, user = run.job, run.job.user
        self.running_jobs[user] -= 1
        self.running_slots[user] -= job.slots
        self.unfinished[user] -= 1
        # Only shares of usage count, so to weigh new usage up is to let the old decay.
        self.usage[user] += job.slots * job.runtime * 2 ** (self.now / _USAGE_HALF_LIFE)
        for successor in self.successors.pop(job, []):
            self._clear_obstacle(successor)
        if self.put_off[user] and not self.unfinished[user]:
            self._at(self.now + (self.put_off[user][0].think_time or 0), self._resume, user)

    def _release(self, run: Run) -> None:
        self.free |= run.held
        del self.releases[bisect_left(self.releases, (self._due_back(run.job, run.start), run.held))]

    def _set_down(self, nodes: int) -> None:
        self.down = self._slots_of(range(nodes))

    def _due_back(self, job: Job, start: int) -> int:
        return start + job.time_limit + self.rules.cleanup

    # One pass over the queue

    def _start_jobs(self) -> None:
        """Start jobs in order. The first in each pool that doesn't fit gets a reservation."""
        rules = self.rules
        limit = [limit for limit in rules.user_limits if limit.since <= self.now][-1]
        closing = min((start for start, end in rules.maintenance if end > self.now), default=math.inf)
        depth = self._backfill_depth()
        reservations: dict[int, _Reservation | None] = {}
        tested = 0
        idle = self.free & ~self.down
        idle_count = idle.bit_count()

        for run in self._in_order():
            job = run.job
            if idle_count == 0:
                break
            if self.now + job.time_limit > closing:
                continue
            if self.running_jobs[job.user] >= limit.jobs:
                continue
            if self.running_slots[job.user] + job.slots > limit.slots:
                continue
            if job.pool in reservations:
                tested += 1
                if tested > depth:
                    continue
            slots = self._place_around(job, idle, reservations) if job.slots <= idle_count else 0
            if slots:
                self._start(run, slots)
                idle &= ~slots
                idle_count -= job.slots
            elif self.now - run.eligible >= rules.drain_after:
                idle &= ~self.pools[job.pool]
                idle_count = idle.bit_count()
            elif job.pool not in reservations:
                reservations[job.pool] = self._reserve(job)

    def _backfill_depth(self) -> float:
        """No job is tested between periodic passes, so make sure that the next one comes."""
        to_next = -self.now % self.rules.backfill_interval
        if to_next == 0:
            return self.rules.backfill_depth
        if self.next_backfill < self.now:
            self.next_backfill = self.now + to_next
            self._at(self.next_backfill)
        return 0

    def _in_order(self) -> list[Run]:
        rules = self.rules
        if not rules.seconds_per_slot and not rules.fair_share_seconds:
            return list(self.queue)
        all_usage = sum(self.usage.values()) or 1

        def priority(run: Run) -> float:
            waited = self.now - run.eligible
            if waited >= rules.drain_after:
                return math.inf
            share = self.usage[run.job.user] / all_usage
            return waited + rules.seconds_per_slot * run.job.slots - rules.fair_share_seconds * share

        return sorted(self.queue, key=priority, reverse=True)

    def _reserve(self, job: Job) -> _Reservation | None:
        """The first time at which the job would fit, going by limits. In an outage there may be none."""
        free = self.free
        for time, releases in itertools.groupby(self.releases, key=lambda release: release[0]):
            for _, slots in releases:
                free |= slots
            if self._fits(job, free):
                return _Reservation(job, time, free)
        return None

    # Placement

    def _place_around(self, job: Job, idle: int, reservations: dict[int, _Reservation | None]) -> int:
        """Slots that delay no reserved job, or 0. The reservations no longer count on them."""
        if not self._fits(job, idle):
            return 0
        due_back = self._due_back(job, self.now)
        overlapped = [each for each in reservations.values() if each and each.time < due_back]
        unreserved = idle
        for reservation in overlapped:
            if (reservation.free & ~self.down).bit_count() < reservation.job.slots + job.slots:
                return 0
            unreserved &= ~self._place(reservation.job, reservation.free)
        slots = self._place(job, unreserved) or self._place(job, idle)
        if not all(self._fits(each.job, each.free & ~slots) for each in overlapped):
            return 0
        for reservation in overlapped:
            reservation.free &= ~slots
        return slots

    def _fits(self, job: Job, free: int) -> bool:
        free &= self.pools[job.pool] & ~self.down
        if free.bit_count() < job.slots:
            return False
        return not self.rules.contiguous or _starts_of_rows(free, job.slots) != 0

    def _place(self, job: Job, free: int) -> int:
        """The lowest slots that will do, or 0."""
        if not self._fits(job, free):
            return 0
        free &= self.pools[job.pool] & ~self.down
        if self.rules.contiguous:
            starts = _starts_of_rows(free, job.slots)
            lowest_start = starts & -starts
            return _first(job.slots) * lowest_start
        ends = range(free.bit_length() + 1)
        end = bisect_left(ends, job.slots, key=lambda end: (free & _first(end)).bit_count())
        return free & _first(end)

    def _slots_of(self, nodes: range) -> int:
        return _first(len(nodes) * self.rules.node_slots) << nodes.start * self.rules.node_slots


def _first(count: int) -> int:
    return (1 << count) - 1


def _starts_of_rows(free: int, length: int) -> int:
    """The slots at which this many free ones in a row begin."""
    checked = 1
    while checked < length:
        step = min(checked, length - checked)
        free &= free >> step
        checked += step
    return free
