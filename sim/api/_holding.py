"""The part of the Cluster that holds, releases and orders jobs, under whichever scheduler."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from batchcast.sim.api import _operations
from batchcast.sim.api._admission import _checked_rank, _checked_release
from batchcast.sim.api._timers import Timers
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Job
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.queue.records import ON_HOLD, WAITING
from batchcast.sim.running.passes import pass_again


class Holding(Timers):
    """What a policy can do to the queue without being the scheduler. Each change gets a pass at that time."""

    @property
    def held(self) -> list[Job]:
        """The jobs that are on hold, in the order of the job table."""
        queue = self._state.queue
        records = queue.jobs[: queue.job_count]
        rows = np.sort(records["row"][records["status"] == ON_HOLD])
        return [self._session.jobs[row] for row in rows.tolist()]

    def hold(self, job: Job, until: float = math.inf) -> None:
        """Take a waiting job out of the queue, until this time or a `release`.

        For a job that is on hold already, this time takes the place of the last.
        """
        row = self._row(job)
        until = _checked_release(until, job, None)
        if until <= self.now:
            raise PolicyError(f"held job {job.job_id} until {until:,.0f} s, which is not in the future")
        if not self._session.holds.hold(row, until):
            raise self._not_waiting(job, "hold")
        if until == math.inf:
            self._session.last_holder = self._acting(None)
        self._loops.count_change("holding jobs")

    def release(self, job: Job) -> None:
        """Put a job that is on hold back in the queue, as if it had just arrived."""
        row = self._row(job)
        if not self._session.holds.release(row):
            record = self._record(row)
            if record is not None and record["status"] == WAITING:
                raise PolicyError(f"tried to release job {job.job_id}, which is not on hold")
            raise self._not_waiting(job, "release")

    def set_rank(self, job: Job, rank: float) -> None:
        """Give a job that waits or is on hold another rank. The queue policy must have a method `rank`."""
        row = self._row(job)
        if not self._state.queue.ranked:
            raise PolicyError("called set_rank, which needs a queue.policy with a method rank(job, cluster)")
        if not self._rerank(row, _checked_rank(rank, job, None)):
            raise self._not_waiting(job, "rank")
        self._loops.count_change("ranking jobs")

    def request_pass(self) -> None:
        """Have the scheduler make a pass at this same time, if any job waits."""
        self._refuse_while_placing()
        pass_again.__wrapped__(self._state)  # type: ignore[attr-defined]
        self._loops.count_change("asking for passes")

    @cached_property
    def _rerank(self) -> Callable[[int, float], bool]:
        return bind(_operations.rerank, self._state, int, float)
