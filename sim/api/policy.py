"""What the simulator asks of policies.

Any policy may also have these methods:

- `reveal(workload)`: before the run, with the whole job table. This is the oracles' door to the future.
- `setup(cluster)`: at time 0, before the first job.
- `attempt_ended(attempt, cluster)`: for each attempt that ends, before the instant's arrivals.
- `report() -> Report`: after the run.
- `close()`: last of all, even after an error.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol

import numpy as np

from batchcast.workloads.errors import RunError


class Scheduler(Protocol):
    """Decides which jobs start."""

    def schedule(self, cluster: Any) -> None:
        """Start waiting jobs. Called once an instant, if jobs or nodes came or went and any job waits."""


class QueuePolicy(Protocol):
    """Holds jobs and gives the queue's order, under any scheduler. It needs only one of these, or `setup`."""

    def rank(self, job: Any, cluster: Any) -> float:
        """The rank of a job that enters the queue. The least goes first, and equal ones by arrival."""

    def hold_until(self, job: Any, cluster: Any) -> float | None:
        """When a job that enters the queue is to be released: infinity for a `release`, None for no hold."""


class Placement(Protocol):
    """Chooses the nodes for the jobs that any scheduler starts."""

    def place(self, job: Any, cluster: Any) -> Iterable[Any] | None:
        """The nodes to fill, in order, for a job that fits. None makes it wait."""


class UserModel(Protocol):
    """Decides when users submit their jobs, in answer to what the cluster does."""

    def hold(self, workload: Any) -> Iterable[str]:
        """The ids of the log's jobs that it will submit itself, by `cluster.submit(job_id=...)`."""

    def job_done(self, job: Any, cluster: Any) -> None:
        """Hear of a job that has its outcome: it has ended for good, or was rejected."""


class PowerPolicy(Protocol):
    """Decides which nodes are on."""

    def manage(self, cluster: Any) -> None:
        """Switch nodes. Called after each instant. A policy that works from `setup` may leave it out."""


class MemoryPolicy(Protocol):
    """Decides how much memory each job gets."""

    def reserve(self, job: Any, cluster: Any) -> float | None:
        """The MiB to reserve for a job that enters the queue. None keeps its request."""


class Estimator(Protocol):
    """Says how long each job is expected to run."""

    def estimate(self, job: Any, cluster: Any) -> float | None:
        """The seconds that a job that enters the queue is expected to run. None keeps its time limit."""


class JobPower(Protocol):
    """Says what the power cap should expect each job to draw."""

    def watts(self, job: Any, cluster: Any) -> float | None:
        """The watts of a job that enters the queue, over all its nodes. None leaves them to the model."""


class ScalingModel(Protocol):
    """Says what another width or frequency does to a job."""

    def scale(self, job: Any, cores: int, frequency: float) -> tuple[float, float]:
        """The factor on its run time, and that on what each of its cores adds to an idle node."""


@dataclass
class Policies:
    """A run's policies. Without the optional ones, nodes stay on and jobs keep their requests and limits."""

    scheduler: Scheduler
    power: PowerPolicy | None = None
    memory: MemoryPolicy | None = None
    estimator: Estimator | None = None
    placement: Placement | None = None
    users: UserModel | None = None
    queue: QueuePolicy | None = None
    deferral: QueuePolicy | None = None  # only its holds count; of two holds, the longer does
    job_power: JobPower | None = None
    scaling: ScalingModel | None = None

    def methods(self, name: str) -> list[Any]:
        """This method of each policy that has it."""
        policies = {id(policy): policy for policy in vars(self).values() if hasattr(policy, name)}
        return [getattr(policy, name) for policy in policies.values()]


@dataclass
class Report:
    """What a policy adds to the result, by returning it from its method `report`.

    Args:
        metrics: a number for each name, which joins the result's metrics.
        notes: sentences that the run prints.
        series: times and values for each name, which becomes a column of the timeline.

    Examples:
        >>> from batchcast.experiments import run
        >>> class Counter:
        ...     def setup(self, cluster):
        ...         self.nodes = len(cluster.nodes)
        ...
        ...     def report(self):
        ...         return Report(metrics={"my_nodes": self.nodes})
        >>> nodes = [{"count": 500, "cores": 32}]
        >>> result = run(settings={"workload.days": 1, "cluster.nodes": nodes, "power.policy": Counter})
        >>> result.metrics["my_nodes"]
        500
    """

    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    series: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def check(self, policy: Any) -> None:
        """Make sure that a result can hold it."""
        for name, value in self.metrics.items():
            if not (isinstance(name, str) and isinstance(value, Real | np.bool_ | None)):
                raise PolicyError(f"reported {name} = {value!r:.40}; a metric is a named number", policy)
        if isinstance(self.notes, str) or not all(isinstance(note, str) for note in self.notes):
            raise PolicyError("reported notes that are not a list of sentences", policy)
        for name, series in self.series.items():
            if not _is_series(series):
                raise PolicyError(f"reported a series {name!r} that is not (times, values)", policy)


def _is_series(series: Any) -> bool:
    try:
        return np.asarray(series, float).shape[:-1] == (2,)
    except (TypeError, ValueError):
        return False


class PolicyError(RunError):
    """A policy made a mistake. The simulation adds the policy's name and the time to the message.

    Args:
        message: what the policy did, to follow its name.
        policy: the one at fault, if it is not the one that is running.

    Examples:
        >>> from batchcast.experiments import run
        >>> class Idle:
        ...     def schedule(self, cluster):
        ...         pass
        >>> try:
        ...     run(settings={"workload.days": 1, "scheduler.policy": Idle})
        ... except PolicyError as error:
        ...     print(error)
        policy Idle at ... s: never started job ..., and nothing is left to happen
    """

    def __init__(self, message: str, policy: Any = None) -> None:
        super().__init__(message)
        self.policy = policy
