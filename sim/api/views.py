"""Jobs, attempts and nodes as Python policies see them. They are made only when a policy asks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, starmap
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.api.policy import PolicyError
from batchcast.sim.compiled.kernel import bind, kernel
from batchcast.sim.engine import Engine
from batchcast.sim.machine.blocks import block_of
from batchcast.sim.machine.records import MIB, ON_IDLE, POWER_STATES, UNLIMITED_MEMORY, Machine
from batchcast.sim.queue.admission import DEFAULT_ESTIMATE_S
from batchcast.workloads.table.submission import Submission, submission_rows

_SPARE_JOBS = 256
_BATCH = 64  # jobs made at a time: enough for a tight loop, and few enough for the processor's cache


@dataclass(slots=True, eq=False)
class Job(Submission):
    """A job as its user submitted it, with what the scheduler has made of it. It is read-only and hashable.

    What the log doesn't say is None. docs/reference/cluster-api.md lists the fields.

    Examples:
        >>> from batchcast.experiments import run
        >>> class SmallestFirst:
        ...     def schedule(self, cluster):
        ...         for job in sorted(cluster.queue, key=lambda job: job.cores * job.estimate):
        ...             cluster.try_start(job)
        >>> result = run(settings={"workload.days": 1, "scheduler.policy": SmallestFirst})
        >>> set(result.jobs["outcome"])
        {'finished'}
    """

    estimate: float = 0.0  # the seconds that it is expected to run
    memory_mib: float | None = None  # its reservation

    def __setattr__(self, name: str, value: Any) -> None:
        """Each field is set once, since a policy's change would not reach the compiled state."""
        if hasattr(self, name) or name not in self.__dataclass_fields__:
            raise PolicyError(f"set {name} of job {self.job_id}; jobs are read-only")
        object.__setattr__(self, name, value)


class _NewJob(Job):
    """Takes its fields at full speed, and then becomes a Job."""

    __slots__ = ()
    __setattr__ = object.__setattr__  # type: ignore[assignment]


# How the simulator itself changes a job.
set_cores = vars(Submission)["cores"].__set__
set_estimate = vars(Job)["estimate"].__set__
_set_eligible = vars(Submission)["eligible"].__set__
_set_memory_mib = vars(Job)["memory_mib"].__set__


def set_memory_mib(job: Job, mib: float) -> None:
    """Show a job's reservation. The engine has NaN for none."""
    _set_memory_mib(job, mib if mib > 0 else None)


@dataclass(slots=True, eq=False)
class Attempt:
    """One run of a job. The fields from `end` on are None until it has ended.

    Examples:
        >>> from batchcast.experiments import run
        >>> outcomes = set()
        >>> class Listener:
        ...     def attempt_ended(self, attempt: Attempt, cluster):
        ...         outcomes.add((attempt.number, attempt.outcome))
        ...
        ...     def manage(self, cluster):
        ...         pass
        >>> result = run(settings={"workload.days": 1, "power.policy": Listener})
        >>> outcomes
        {(1, 'finished')}
    """

    job: Job
    number: int  # from 1
    start: float  # when it begins to run, which is in the future while its nodes boot
    boot_wait: float
    expected_end: float
    reserved_mib: float | None
    cores: int  # the job's, unless a policy chose another width
    end: float | None = None
    outcome: str | None = None
    peak_mib: float | None = None  # only if it finished, like `state`
    state: str | None = None  # how the log says that it ended
    saved_s: float = 0.0  # how much of it the job's next attempt keeps, by checkpoints or a split
    power_w: float | None = None  # the job's measured draw, at the width and frequency that it asked for


class Node:
    """A live view of one node, with its number as `index` and the name of its `group`.

    Examples:
        >>> from batchcast.experiments import run
        >>> class AllOff:
        ...     def setup(self, cluster):
        ...         for node in cluster.nodes:
        ...             cluster.switch_off(node)
        ...         print(cluster.nodes[0].power)
        >>> result = run(settings={"workload.days": 1, "power.policy": AllOff})
        shutting_down
    """

    __slots__ = ("_read", "group", "index")

    def __init__(self, read: Callable[[int], tuple], index: int, group: str) -> None:
        self._read = read
        self.index = index
        self.group = group

    @property
    def power(self) -> str:
        """One of "on", "shutting_down", "off", "booting" and "down"."""
        return POWER_STATES[self._read(self.index)[0]]

    @property
    def in_use(self) -> bool:
        """Whether any job holds part of it."""
        return self._read(self.index)[1] > 0

    @property
    def free_cores(self) -> int:
        """The cores that no job holds."""
        return self._read(self.index)[2]

    @property
    def free_gpus(self) -> int:
        """The GPUs that no job holds."""
        return self._read(self.index)[3]

    @property
    def free_memory_mib(self) -> float:
        """The memory that no job has reserved. Infinite if the node's memory is not stated."""
        return self._read(self.index)[4]

    @property
    def idle_since(self) -> float | None:
        """When it fell idle, if it is on and no job holds it."""
        since = self._read(self.index)[5]
        return since if since >= 0 else None

    def __repr__(self) -> str:
        return f"Node({self.index}, {self.group!r}, {self.power})"


def _node_views(machine: Machine, names: list[str]) -> tuple[Node, ...]:
    """A view of each node, given the name of its group."""
    read = bind(_describe_node, machine, int)
    return tuple(Node(read, index, name) for index, name in enumerate(names))


@kernel
def _describe_node(machine: Machine, node: int) -> tuple:
    block = block_of(machine, node)
    unlimited = machine.groups[block.group].memory == UNLIMITED_MEMORY
    free_mib = math.inf if unlimited else block.free_memory / MIB
    idle_since = block.due if block.tier == ON_IDLE else -1.0
    return block.power, block.attempts, block.free_cores, block.free_gpus, free_mib, idle_since


class Jobs(dict[int, Job]):
    """Jobs by their row in the table. The log's are made in order of arrival, as they are asked for."""

    def __init__(self, table: pd.DataFrame, engine: Engine) -> None:
        self._table = table
        self._engine = engine
        self._state = engine.state
        self._coming: Any = None
        self._put_off: dict[int, Job] = {}  # those that their predecessors kept from arriving
        self._most = _SPARE_JOBS  # with more than these, it is time to look for jobs that are done

    def __missing__(self, row: int) -> Job:
        if len(self) > self._most:
            self.forget_done()
        if self._coming is None:
            self._coming = starmap(_NewJob, submission_rows(self._table, self._state.future.order[:]))
        successors = self._engine.successors
        while row not in self._put_off:
            batch: list[Job] = [next(self._coming), *islice(self._coming, _BATCH - 1)]
            _keep(batch, self._put_off if successors else self)
            if row in self:
                return self[row]
        job = self[row] = self._put_off.pop(row)
        _set_eligible(job, max(job.eligible, successors.ready(row)))  # type: ignore[union-attr]
        return job

    def put_off(self, job: Job) -> None:
        """Leave a job's eligible time open until it is next asked for, since its predecessors may move it."""
        self._put_off[job.index] = self.pop(job.index)

    def add(self, **columns: Any) -> Job:
        """Make a job that is not in the table."""
        job = _NewJob(**columns)
        _keep([job], self)
        return job

    def forget_done(self) -> None:
        """Let go of the jobs that are done, and soon, or Python's garbage collector would walk them."""
        if len(self) + len(self._put_off) <= self._most or self._state.history.ending_count:
            return
        for jobs in (self, self._put_off):
            rows = np.fromiter(jobs, int, len(jobs))
            for row in rows[self._state.queue.handles[rows] < 0].tolist():
                del jobs[row]
        self._most = 2 * (len(self) + len(self._put_off)) + _SPARE_JOBS


def _keep(new: list[Job], jobs: dict[int, Job]) -> None:
    """Finish new jobs, and file them by row."""
    for job in new:
        job.estimate = job.time_limit or DEFAULT_ESTIMATE_S
        job.memory_mib = job.memory_requested_mib
        jobs[job.index] = job
        job.__class__ = Job
