"""The part of the Cluster that shows the state now, and the checks that all its operations share."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from batchcast.sim.api import _operations, queue_tables
from batchcast.sim.api._matching import Matcher
from batchcast.sim.api._waiting import WaitingJobs
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.rates import Rates
from batchcast.sim.api.session import Session
from batchcast.sim.api.views import Attempt, Job, Node, _node_views, set_memory_mib
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.machine.records import MIB, POWER_STATES
from batchcast.sim.queue.records import ON_HOLD, RUNNING
from batchcast.sim.reasons import LIMIT, READY, REASONS
from batchcast.sim.spec import NodeGroup

_ATTEMPT_FIELDS = ["row", "attempts", "allocated", "start", "expected_end", "reserved_mib", "cores"]


class Looking:
    """What a policy can see."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._machine = session.state.machine
        self._loops = session.loops
        self.groups: Sequence[NodeGroup] = session.engine.groups
        """The groups of like nodes, with the keys of `[[cluster.nodes]]`."""
        self.queue: Sequence[Job] = WaitingJobs(session.state, session.jobs)
        """The waiting jobs, by rank and arrival. It may be iterated while jobs are started."""
        self.total_cores: int = self._machine.total_cores
        """The cores of all nodes."""
        self.kill_at: float = session.engine.rules.kill_at
        """The share of its run time after which an attempt with too little memory is killed."""
        self.checkpoint: float | None = session.engine.rules.checkpoints.interval
        """The seconds between the times at which jobs save their work, if they do."""
        self.origin: float | None = session.log.origin
        """The Unix time of time 0, if the log has dates."""
        self.log_begins: float = float(session.log.period[0])
        """When the period that the log covers begins. Earlier jobs are there to fill the cluster by then."""
        self.timezone: str = session.log.timezone
        """The log's time zone."""

    @property
    def now(self) -> float:
        """Seconds since the first submission."""
        return self._state.now

    @property
    def free_cores(self) -> int:
        """Cores that no job holds, on nodes that are on or not."""
        return self._machine.free_cores

    @property
    def running(self) -> list[Attempt]:
        """The attempts that hold nodes, in order of expected end."""
        records = queue_tables._running_records(self._state)
        attempts = []
        for row, number, allocated, start, end, mib, cores in records[_ATTEMPT_FIELDS].tolist():
            job = self._session.jobs[row]
            set_memory_mib(job, mib)
            attempts.append(Attempt(job, number, start, start - allocated, end, job.memory_mib, cores))
        return attempts

    @cached_property
    def nodes(self) -> Sequence[Node]:
        """Every node, by number."""
        return _node_views(self._machine, [group.name for group in self.groups for _ in range(group.count)])

    def running_jobs(self) -> np.ndarray:
        """The jobs that hold nodes, as NumPy records: much quicker than objects when there are thousands."""
        return queue_tables._running_jobs(self._state)

    def waiting_jobs(self) -> np.ndarray:
        """The queue, as NumPy records."""
        return queue_tables._waiting_jobs(self._state)

    def node_table(self) -> np.ndarray:
        """The nodes, as NumPy records."""
        return queue_tables._node_table(self._machine)

    def nodes_by_power(self) -> dict[str, int]:
        """How many nodes are in each power state."""
        idle, *others, busy = self._machine.meters["nodes"].tolist()
        return dict(zip(POWER_STATES, [idle + busy, *others], strict=True))

    def rates(self, kind: str) -> Rates:
        """The "price" of a kWh or its "co2", from now until as far ahead as that is known."""
        return self._session.tariffs.known_at(kind, self.now)

    def matching(self, conditions: Mapping[str, Any]) -> Callable[[Job], bool]:
        """A function that says whether a job meets conditions such as `{"qos": "flex"}`. Make it once."""
        return Matcher(conditions, self._session.log, self._session.submissions)

    def why_waiting(self, job: Job) -> str | None:
        """Why a waiting job can't start now, such as "cores", "memory" or "limit". None if it can."""
        reason = self._reason_for(self._row(job))
        self._raise_failure()
        self._loops.count_call("job", job.job_id)
        if reason == _operations.IS_ON_HOLD:
            return "hold"
        if reason == _operations.NOT_WAITING:
            raise self._not_waiting(job, "explain the wait of")
        return None if reason == READY else REASONS[min(reason, LIMIT)]

    def largest_reservation_mib(self, job: Job) -> float:
        """The most memory with which a job can be placed. Infinite if its nodes' memory is not stated."""
        mib = self._most_memory(self._row(job, changes=False)) / MIB
        return math.ceil(mib * 1024) / 1024 if mib < 2**29 else math.inf

    def _row(self, job: Job, changes: bool = True) -> int:
        if changes:
            self._refuse_while_placing()
        is_job = isinstance(job, Job) and type(job.index) is int
        if not is_job or not 0 <= job.index < self._session.engine.job_count:
            raise PolicyError(f"passed {job!r:.40} in place of a job from the cluster")
        return job.index

    def _record(self, row: int) -> Any:
        handle = self._state.queue.handles[row] - 1
        return self._state.queue.jobs[handle] if handle >= 0 else None

    def _not_waiting(self, job: Job, verb: str) -> PolicyError:
        record = self._record(self._row(job))
        if record is None and self._state.queue.handles[job.index] < 0:
            status = "has ended"
        elif record is not None and record["status"] == RUNNING:
            status = "has already started"
        elif record is not None and record["status"] == ON_HOLD:
            status = "is on hold"
        else:
            status = "is not in the queue yet"
        return PolicyError(f"tried to {verb} job {job.job_id}, which {status}")

    def _refuse_while_placing(self) -> None:
        self._loops.refuse_while_placing()

    def _raise_failure(self) -> None:
        if self._session.failure:
            raise self._session.failure

    @cached_property
    def _reason_for(self) -> Callable[[int], int]:
        return bind(_operations.reason_for, self._state, self._loops.calls, int)

    @cached_property
    def _most_memory(self) -> Callable[[int], int]:
        return bind(_operations.most_memory, self._state, int)
