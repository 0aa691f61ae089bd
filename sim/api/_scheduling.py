"""The part of the Cluster that starts jobs and reserves for them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from batchcast.sim.api import _operations
from batchcast.sim.api._placing import node_numbers
from batchcast.sim.api._scaling import Scaling
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Job, Node
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.machine.allocations import name_nodes
from batchcast.sim.queue.lanes import FRONT
from batchcast.sim.running.bookings import Bookings, cancel_all

_VERBS = {_operations.FIT: "fit", _operations.RESERVE: "reserve for", _operations.BOOK: "book"}


class Scheduling(Scaling):
    """What a scheduler can do."""

    def try_start(
        self,
        job: Job,
        nodes: Iterable[Node | int] | None = None,
        *,
        cores: int | None = None,
        frequency: float | None = None,
    ) -> bool:
        """Start a waiting job if it fits now, and say whether it did. Nodes that are off are booted for it.

        With `nodes`, it may use only those. They are filled in their order, as far as it needs them.
        With `cores` or `frequency`, this attempt has another width or clock than the job asked for.
        """
        if nodes is None:
            return bool(self._operate(job, _operations.START, cores, frequency))
        self._row(job)
        name_nodes(self._loops.calls.named, node_numbers(nodes, self._machine))
        return bool(self._operate(job, _operations.START_ON_NAMED, cores, frequency))

    def fits(self, job: Job, *, cores: int | None = None, frequency: float | None = None) -> bool:
        """Whether a waiting job could start now, without preempting any other."""
        return bool(self._operate(job, _operations.FIT, cores, frequency))

    def reserve(self, job: Job) -> float:
        """Give a waiting job the one reservation, and return when it is expected to fit."""
        return self._operate(job, _operations.RESERVE)

    def try_backfill(self, job: Job, *, cores: int | None = None, frequency: float | None = None) -> bool:
        """Start a waiting job if it fits now and delays neither this instant's reservation nor a booking."""
        return bool(self._operate(job, _operations.BACKFILL, cores, frequency))

    def backfill_candidates(self) -> Iterator[Job]:
        """The waiting jobs that `try_backfill` would start, in the queue's order.

        Each is looked for once the last has been dealt with, in a time that hardly grows with the queue.
        """
        self._refuse_while_placing()
        rank = FRONT
        place = 0
        while True:
            row, rank, place = self._next_candidate(rank, place)
            self._raise_failure()
            if row == _operations.NO_RESERVATION:
                raise PolicyError("called backfill_candidates before reserve")
            if row < 0:
                return
            yield self._session.jobs[row]

    def book(self, job: Job) -> float | None:
        """Start a waiting job if that delays no other's booking, or else book the first time that doesn't.

        Return None if it started, or else that time, which is infinite if none is in sight. Any number of
        jobs may hold a booking. It lasts until the job starts, and booking it again can move it earlier.
        """
        self._row(job)
        self._call = self._call_with_bookings
        answer = self._operate(job, _operations.BOOK)
        return None if answer == _operations.STARTED_AT_ONCE else max(answer, self.now)

    def cancel_bookings(self) -> None:
        """Forget every booking, so that jobs can be booked in another order."""
        self._refuse_while_placing()
        cancel_all(self._bookings)

    def _operate(
        self, job: Job, operation: int, cores: int | None = None, frequency: float | None = None
    ) -> float:
        if type(job) is not Job:
            self._row(job)
        if cores is None and frequency is None:
            answer = self._call(job.index, operation)
        elif operation == _operations.BACKFILL and "_bookings" in vars(self) and self._bookings.count:
            raise PolicyError(f"backfilled job {job.job_id} at another width or frequency, beside bookings")
        else:
            answer = self._operate_scaled(job, operation, cores, frequency)
        return self._checked(answer, job, operation, cores, frequency) if answer else 0.0

    def _checked(self, answer: float, job: Job, operation: int, *scaling: Any) -> float:
        """The answer to an operation, unless it stands for a mistake."""
        if self._session.failure:
            raise self._session.failure
        if answer > 0 or answer == _operations.STARTED_AT_ONCE:
            return answer
        self._refuse_while_placing()
        if answer == _operations.NOT_WAITING:
            raise self._not_waiting(job, _VERBS.get(operation, "start"))
        if answer == _operations.NO_RESERVATION:
            raise PolicyError(f"called try_backfill on job {job.job_id} before reserve")
        self._loops.count_call("job", job.job_id)
        return self._operate(job, operation, *scaling)

    @cached_property
    def _call(self) -> Callable[[int, int], float]:
        return bind(_operations.operate, self._state, self._loops.calls, int, int)

    @cached_property
    def _call_with_bookings(self) -> Callable[[int, int], float]:
        return bind(
            _operations.operate_with_bookings, self._state, self._loops.calls, self._bookings, int, int
        )

    @cached_property
    def _bookings(self) -> Bookings:
        return self._session.engine.new_bookings()

    @cached_property
    def _next_candidate(self) -> Callable[[int, int], tuple[int, int, int]]:
        return bind(_operations.next_candidate, self._state, self._loops.calls, int, int)
