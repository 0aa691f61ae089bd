"""The cluster as a policy sees it: the state now, and what may be done to it."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

import numpy as np

from batchcast.sim import operations, outlook
from batchcast.sim.blame import Timer, acting
from batchcast.sim.nodes import RESUME, SUSPEND
from batchcast.sim.policy import PolicyError
from batchcast.sim.power_saving import allow_sleep, switch
from batchcast.sim.spec import NodeGroup
from batchcast.sim.state import DONE, FUTURE, MIB, POWER_STATES, RUNNING, WAITING, State
from batchcast.sim.views import Attempt, Job, Node, Queue
from batchcast.sim.watchdog import Watchdog
from batchcast.workloads.limits import MAX_SPAN_S

if TYPE_CHECKING:
    from batchcast.sim.simulation import Simulation

_NOT_WAITING = {FUTURE: "is not in the queue yet", RUNNING: "has already started", DONE: "has ended"}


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
        self._saves_power = False
        self._watchdog = Watchdog(self.state)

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
        if (
            type(job) is Job
            and job.cores > self.state.free_cores
            and self._watchdog.calls_left
            and self._status(job.index) == WAITING
        ):
            self._watchdog.calls_left -= 1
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
            self._row(job)
            raise PolicyError(f"called try_backfill on job {job.job_id} before reserve")
        return bool(self._operate(job, operations.BACKFILL))

    def largest_reservation_mib(self, job: Job) -> float:
        """The most memory with which a job can be placed. Infinite if its nodes' memory is not stated."""
        mib = self._call(self._row(job), operations.MOST_MEMORY) * job.cores / MIB
        return math.ceil(mib * 1024) / 1024 if mib < 2**29 else math.inf

    def _operate(self, job: Job, operation: int) -> float:
        answer = self._call(self._row(job), operation)
        if answer < 0:
            verb = {operations.FIT: "fit", operations.RESERVE: "reserve for"}.get(operation, "start")
            raise PolicyError(
                f"tried to {verb} job {job.job_id}, which {_NOT_WAITING[self._status(job.index)]}"
            )
        self._watchdog.count_call("job", job.job_id)
        return answer

    def _row(self, job: Job) -> int:
        if not isinstance(job, Job) or not 0 <= job.index < len(self.state.jobs):
            raise PolicyError(f"passed {job!r:.40} in place of a job from the cluster")
        return job.index

    @cached_property
    def _call(self) -> Callable[[int, int], float]:
        return self.state.bind(operations.operate, int, int)

    # Power

    def switch_off(self, node: Node) -> None:
        """Shut down a node that no job holds. One that isn't on stays as it is."""
        self._switch(node, on=False)

    def switch_on(self, node: Node) -> None:
        """Boot a node that is off, or once it has shut down. Any other stays as it is."""
        self._switch(node, on=True)

    def _switch(self, node: Node, on: bool) -> None:
        if not (isinstance(node, Node) and node in self._own_nodes and self._own_nodes[node] == node.index):
            raise PolicyError(f"passed {node!r:.40} in place of one of cluster.nodes")
        if node.in_use and not on:
            raise PolicyError(f"switched off node {node.index}, which holds job {self._job_on(node).job_id}")
        self._watchdog.count_call("node", node.index)
        self._switch_node(node.index, on)

    @cached_property
    def _own_nodes(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    @cached_property
    def _switch_node(self) -> Callable[[int, bool], None]:
        return self.state.bind(switch, int, bool)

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
        excluded, indexes = set(exclude), range(len(self.state.nodes))
        for node in excluded.difference(indexes):
            raise PolicyError(f"excluded node {node!r}; nodes are numbered 0 to {indexes[-1]}")
        for rate in (suspend_rate, resume_rate):
            if not (rate == 0 or rate >= 1):
                raise PolicyError(f"set a rate of {rate} nodes a minute; it must be at least 1, or 0 for any")
        allow = self.state.bind(allow_sleep, int, bool)
        for index in indexes:
            allow(index, index not in excluded)
        self.state.rates["limit"][[SUSPEND, RESUME]] = min(suspend_rate, 2**31), min(resume_rate, 2**31)
        self._saves_power = True

    def save_power(self, idle_time: Any, spare_nodes: Any = 0, min_nodes: Any = 0) -> None:
        """From now on, switch off nodes that have been idle this long, but keep or wake so many idle ones,
        and so many in all. Each is one number for every group, or a number for each.
        """
        knobs = {"idle_time": idle_time, "spare_nodes": spare_nodes, "min_nodes": min_nodes}
        for name, value in knobs.items():
            numbers = np.asarray(value)
            shaped = numbers.dtype.kind in "biuf" and numbers.shape in ((), (1,), (len(self.groups),))
            if not (shaped and numbers.min() >= 0):
                raise PolicyError(
                    f"set {name} to {value!r:.40}; give a number from 0 up, or one for each group"
                )
            self.state.groups[name] = (
                numbers if name == "idle_time" else np.minimum(numbers, 2.0**31, dtype=float)
            )
        if not self._saves_power:
            self.start_power_saving()

    # Time

    def call_at(self, time: float, callback: Callable[["Cluster"], None]) -> None:
        """Call back at a later time, after that instant's events and scheduling."""
        if not self.now < time <= 2 * MAX_SPAN_S:
            fault = "beyond any run" if time > self.now else "not in the future"
            raise PolicyError(f"asked to be called at {time}, which is {fault}")
        self._set_timer(float(time), self._timer(callback))

    def every(self, seconds: float, callback: Callable[["Cluster"], None]) -> None:
        """Call back at this interval until the run is over."""
        if not 1 <= seconds < math.inf:
            raise PolicyError(f"asked to be called every {seconds} s; the shortest interval is 1 s")
        first, count = self.now, 1

        def tick(cluster: Cluster) -> None:
            nonlocal count
            callback(cluster)
            count += 1
            self._set_timer(first + count * float(seconds), timer)

        timer = Timer(tick, self._timer(callback).policy)
        self._set_timer(first + float(seconds), timer)

    def _timer(self, callback: Callable[["Cluster"], None]) -> Timer:
        if not callable(callback):
            raise PolicyError(f"passed {callback!r:.40} in place of a function to call back")
        policies, owner = self._simulation.policies, getattr(callback, "__self__", None)
        if owner is None or not (owner is policies.power or owner is policies.scheduler):
            owner = acting(policies, walk_stack(sys._getframe()))
        return Timer(callback, owner)

    def _set_timer(self, time: float, timer: Timer) -> None:
        self._watchdog.count_timer()
        self._simulation.call_at(time, timer)
