"""The part of the Cluster that changes the jobs and the nodes. Each change gets a pass at that same time."""

import math
from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any

from batchcast.sim.api import _operations
from batchcast.sim.api._admission import _positive
from batchcast.sim.api._placing import node_numbers
from batchcast.sim.api._timers import Timers
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Attempt, Job, Node, set_memory_mib
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.queue.records import RUNNING
from batchcast.sim.rules.changes import set_failed
from batchcast.workloads.limits import MAX_SPAN_S


class Changing(Timers):
    """What users, admins and bad luck can do."""

    def submit(self, **columns: Any) -> Job:
        """Add a job now, from columns of the job table. `cores` and `runtime` are needed.

        `columns` is a dict of its own columns. Those that the log has may also be given by name.
        A job of the log that a model of users holds back is submitted by its `job_id` alone.
        """
        self._refuse_while_placing()
        self._loops.count_timer()
        job, arrival = self._session.submit(columns)
        if arrival > self.now:
            self._set_timer(arrival, lambda cluster: cluster._let_in(job))
        else:
            self._let_in(job)
        return job

    def resize(self, job: Job, mib: float | None) -> None:
        """Give a waiting job another memory reservation, or with None its request. It keeps its place."""
        row = self._row(job)
        wanted = job.memory_requested_mib if mib is None else _positive(mib, job, None, "MiB", 2**40)
        reserved = self._resize(row, wanted or math.nan)
        if reserved == _operations.NOT_WAITING:
            raise self._not_waiting(job, "resize")
        set_memory_mib(job, reserved)
        self._loops.count_change("resizing jobs")

    def stop(self, attempt: Attempt, requeue: bool = True) -> None:
        """End a running attempt as `preempted`. Its job returns to its place in the queue, or is done."""
        if not isinstance(attempt, Attempt):
            raise PolicyError(f"passed {attempt!r:.40} in place of an attempt from cluster.running")
        row = self._row(attempt.job)
        record = self._record(row)
        if record is None or record["status"] != RUNNING or record["attempts"] != attempt.number:
            raise PolicyError(
                f"tried to stop attempt {attempt.number} of job {attempt.job.job_id}, which has ended"
            )
        self._preempt(row, bool(requeue))
        self._changed("stopping jobs")

    def fail(self, node: Node | int, seconds: float) -> None:
        """Take a node down for so long. Its attempts end as `node_failed`, and their jobs are requeued."""
        self._refuse_while_placing()
        (index,) = node_numbers([node], self._machine).tolist()
        if not (isinstance(seconds, Real) and 0 < float(seconds) <= MAX_SPAN_S):
            raise PolicyError(f"failed node {index} for {seconds!r:.40} s; give a positive, finite time")
        self._set_failed(index, True)
        self._changed("failing nodes")
        repair = self.now + float(seconds)
        self._session.last_repair = max(self._session.last_repair, repair)
        self._set_timer(repair, lambda cluster: cluster._repair(index))

    def _let_in(self, job: Job) -> None:
        self._session.let_in(job, self)
        if self._session.has_news_for_users:  # of a rejection, which they hear of once this call has returned
            self._set_timer(self.now, lambda cluster: cluster._session.tell_users(cluster))

    def _repair(self, index: int) -> None:
        self._set_failed(index, False)
        self._session.engine.tidy_up()

    def _changed(self, doing: str) -> None:
        self._session.engine.tidy_up()
        self._loops.count_change(doing)

    @cached_property
    def _resize(self) -> Callable[[int, float], float]:
        return bind(_operations.resize, self._state, int, float)

    @cached_property
    def _preempt(self) -> Callable[[int, bool], None]:
        return bind(_operations.preempt, self._state, int, bool)

    @cached_property
    def _set_failed(self) -> Callable[[int, bool], None]:
        return bind(set_failed, self._state, self._session.engine.changes, int, bool)
