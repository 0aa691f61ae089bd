"""The cluster as a policy sees it: the state now, and what may be done to it."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from batchcast.sim import operations, outlook
from batchcast.sim.nodes import RESUME, SUSPEND
from batchcast.sim.policy import PolicyError
from batchcast.sim.power_saving import allow_sleep, switch
from batchcast.sim.spec import NodeGroup
from batchcast.sim.state import MIB, POWER_STATES, State
from batchcast.sim.views import Attempt, Job, Node, Queue

if TYPE_CHECKING:
    from batchcast.sim.simulation import Simulation


class Cluster:
    """Everything that a real scheduler would know, and nothing of the future."""

    def __init__(self, simulation: "Simulation") -> None:
        self._simulation = simulation
        self.state: State = simulation.state  # for compiled policies
        self.groups: Sequence[NodeGroup] = simulation.groups
        self.queue = Queue(self.state, simulation.jobs)
        self.total_cores: int = self.state.total_cores
        self.kill_at: float = simulation.rules.kill_at
        self.origin: float | None = simulation.workload.origin  # the Unix time of time 0, if known
        self.timezone: str = simulation.workload.timezone
        self._status = self.state.jobs["status"].item

    @property
    def now(self) -> float:
        """Seconds since the first submission."""
        return self.state.now

    @property
    def free_cores(self) -> int:
        """Cores that no job holds, on nodes that are on or not."""
        return self.state.free_cores

    @property
    def running(self) -> list[Attempt]:
        """The attempts that hold nodes, in order of expected end."""
        indexes = self.state.running["attempt"][: self.state.running_count]
        return [self._simulation.hooks.attempt(index) for index in indexes.tolist()]

    @cached_property
    def nodes(self) -> Sequence[Node]:
        names = [group.name for group in self.groups for _ in range(group.count)]
        return tuple(Node(self.state.nodes[index], index, name) for index, name in enumerate(names))

    @property
    def lane_partitions(self) -> list[str]:
        """The partition of each of `state.lanes`, for a compiled scheduler that splits its lanes by them."""
        examples = self.state.members[self.state.lanes["first_member"]]
        return self._simulation.workload.jobs["partition"].take(examples).tolist()

    def running_jobs(self) -> np.ndarray:
        """The jobs that hold nodes, as records with the fields of `outlook.Row`."""
        return outlook.running_jobs(self.state)

    def waiting_jobs(self) -> np.ndarray:
        """The queue, as records with the fields of `outlook.Row`."""
        return outlook.waiting_jobs(self.state)

    # Starting jobs

    def try_start(self, job: Job) -> bool:
        """Start a waiting job if it fits now. Nodes that are off count, and are booted for it."""
        if job.cores > self.state.free_cores and self._status(job.index) == operations.WAITING:
            return False
        return bool(self._operate(job, operations.START))

    def fits(self, job: Job) -> bool:
        """Whether `try_start` would start a waiting job."""
        return bool(self._operate(job, operations.FIT))

    def reserve(self, job: Job) -> float:
        """Give a waiting job the one reservation, and return when it is expected to fit."""
        return self._operate(job, operations.RESERVE)

    def try_backfill(self, job: Job) -> bool:
        """Start a waiting job if it fits now and doesn't delay the reservation made at this instant."""
        if self.state.reserved_at != self.now:
            raise PolicyError(f"called try_backfill on job {job.job_id} before reserve")
        return bool(self._operate(job, operations.BACKFILL))

    def largest_reservation_mib(self, job: Job) -> float:
        """The most memory with which a job can be placed. Infinite if its nodes' memory is not stated."""
        mib = self._call(self._row(job), operations.MOST_MEMORY) * job.cores / MIB
        return math.ceil(mib * 1024) / 1024 if mib < 2**29 else math.inf

    def _operate(self, job: Job, operation: int) -> float:
        answer = self._call(self._row(job), operation)
        if answer < 0:
            raise PolicyError(f"tried to start job {job.job_id}, which is not waiting")
        return answer

    def _row(self, job: Job) -> int:
        if not isinstance(job, Job) or not 0 <= job.index < len(self.state.jobs):
            raise PolicyError(f"passed {job!r} in place of a job from the cluster")
        return job.index

    @cached_property
    def _call(self) -> Callable[[int, int], float]:
        return self.state.bind(operations.operate, int, int)

    # Power

    def switch_off(self, node: Node) -> None:
        """Shut down a node that no job holds. One that isn't on stays as it is."""
        if node.in_use:
            raise PolicyError(f"switched off node {node.index}, which holds job {self._job_on(node).job_id}")
        self._switch(node, on=False)

    def switch_on(self, node: Node) -> None:
        """Boot a node that is off, or once it has shut down. Any other stays as it is."""
        self._switch(node, on=True)

    def _switch(self, node: Node, on: bool) -> None:
        if not 0 <= node.index < len(self.state.nodes):
            raise PolicyError(f"switched node {node.index}, which does not exist")
        switch(self.state, node.index, on)

    def _job_on(self, node: Node) -> Job:
        attempts = self.state.shares["attempt"][self.state.shares["node"] == node.index]
        live = attempts[self.state.attempts["outcome"][attempts] < 0]
        return self._simulation.jobs[int(self.state.attempts["job"][live.max()])]

    def nodes_by_power(self) -> dict[str, int]:
        """How many nodes are in each power state."""
        *counts, busy = self.state.meters["nodes"].tolist()
        return dict(zip(POWER_STATES, [counts[0] + busy, *counts[1:]], strict=True))

    def start_power_saving(
        self, exclude: Iterable[int] = (), suspend_rate: int = 0, resume_rate: int = 0
    ) -> None:
        """Let `save_power` switch off any but these nodes. Rates are nodes a minute, or 0 for any number."""
        excluded = set(exclude)
        allow = self.state.bind(allow_sleep, int, bool)
        for index in range(len(self.state.nodes)):
            allow(index, index not in excluded)
        self.state.rates["limit"][[SUSPEND, RESUME]] = suspend_rate, resume_rate

    def save_power(self, idle_time: Any, spare_nodes: Any = 0, min_nodes: Any = 0) -> None:
        """From now on, switch off nodes that have been idle this long, but keep or wake so many idle ones,
        and so many in all. Each is one number for every group, or a number for each.
        """
        knobs = {"idle_time": idle_time, "spare_nodes": spare_nodes, "min_nodes": min_nodes}
        for name, value in knobs.items():
            if not np.all(np.greater_equal(value, 0)):
                raise PolicyError(f"set {name} to {value}")
            self.state.groups[name] = value

    # Time

    def call_at(self, time: float, callback: Callable[["Cluster"], None]) -> None:
        """Call back at a later time, after that instant's events and scheduling."""
        if not self.now < time < math.inf:
            raise PolicyError(f"asked to be called at {time}, which is not in the future")
        self._simulation.call_at(float(time), callback)

    def every(self, seconds: float, callback: Callable[["Cluster"], None]) -> None:
        """Call back at this interval until the run is over."""
        first, count = self.now, 1

        def tick(cluster: Cluster) -> None:
            nonlocal count
            callback(cluster)
            count += 1
            self._simulation.call_at(first + count * seconds, tick)

        self.call_at(first + seconds, tick)
