"""`cluster.queue`: the waiting jobs as a Python sequence, which catches up whenever it is read."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import overload

from batchcast.sim.api.queue_tables import waiting_records
from batchcast.sim.api.views import Job, Jobs, set_estimate, set_memory_mib
from batchcast.sim.compiled.kernel import bind, kernel
from batchcast.sim.queue.lanes import FRONT
from batchcast.sim.queue.records import RECENT_CHANGES, WAITING
from batchcast.sim.running.state import State

_NOT_WAITING = -1
_PLACE_BITS = 63  # here, a job's rank stands above them, so that one number gives the order


class WaitingJobs(Sequence[Job]):
    """The waiting jobs by rank and arrival. A policy may start jobs while it iterates."""

    def __init__(self, state: State, jobs: Jobs) -> None:
        self._state = state
        self._queue = state.queue
        self._jobs = jobs
        self._seen = 0  # of the queue's changes
        self._waiting: list[Job] = []
        self._places: list[int] = []
        self._place_of: dict[int, int] = {}  # by row

    def __len__(self) -> int:
        return self._queue.waiting

    def __contains__(self, job: object) -> bool:
        return isinstance(job, Job) and self._jobs.get(job.index) is job and self._look_up(job.index)[0] >= 0

    @overload
    def __getitem__(self, index: int) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job]: ...
    def __getitem__(self, index: int | slice) -> Job | list[Job]:
        if self._seen != self._queue.changes:
            self._catch_up()
        return self._waiting[index]

    def __iter__(self) -> Iterator[Job]:
        queue = self._queue
        place = FRONT << _PLACE_BITS
        while True:
            if self._seen != queue.changes:
                self._catch_up()
            seen = self._seen
            places = self._places
            waiting = self._waiting
            for position in range(bisect_right(places, place), len(places)):
                place = places[position]
                yield waiting[position]
                if seen != queue.changes:
                    break
            else:
                return

    @cached_property
    def _look_up(self) -> Callable[[int], tuple[int, int, float, float]]:
        return bind(_place_and_size, self._state, int)

    def _catch_up(self) -> None:
        changes = self._queue.changes
        if changes - self._seen > RECENT_CHANGES:
            rows = [*self._place_of, *waiting_records(self._state)["row"].tolist()]
        else:
            recent = self._queue.recent.item
            rows = [recent(change % RECENT_CHANGES) for change in range(self._seen, changes)]
        self._seen = changes
        for row in rows:
            self._update(row)

    def _update(self, row: int) -> None:
        if row in self._place_of:
            position = bisect_left(self._places, self._place_of.pop(row))
            del self._places[position], self._waiting[position]
        place, rank, reserved_mib, estimate = self._look_up(row)
        if place != _NOT_WAITING:
            place += rank << _PLACE_BITS
            job = self._jobs[row]
            set_memory_mib(job, reserved_mib)
            set_estimate(job, estimate)
            position = bisect_left(self._places, place)
            self._places.insert(position, place)
            self._waiting.insert(position, job)
            self._place_of[row] = place


@kernel
def _place_and_size(state: State, row: int) -> tuple[int, int, float, float]:
    job = state.queue.jobs[max(state.queue.handles[row] - 1, 0)]
    waits = state.queue.handles[row] > 0 and job.status == WAITING
    return job.place if waits else _NOT_WAITING, job.rank, job.reserved_mib, job.estimate
