"""What the simulator asks of policies.

Any policy may also have these methods:

- `reveal(workload)`: before the run, with the whole job table. This is the oracles' door to the future.
- `setup(cluster)`: at time 0, before the first job.
- `attempt_ended(attempt, cluster)`: for each attempt that ends, before the instant's arrivals.
- `report() -> Report`: after the run.
- `close()`: last of all, even after an error.
"""

from dataclasses import dataclass, field
from pathlib import Path
from traceback import walk_tb
from typing import TYPE_CHECKING, Any, Protocol

from batchcast.workloads.errors import InputError, RunError

if TYPE_CHECKING:
    from batchcast.sim.cluster import Cluster
    from batchcast.sim.views import Job


class Scheduler(Protocol):
    def schedule(self, cluster: "Cluster") -> None:
        """Start waiting jobs. Called once an instant, if jobs or nodes came or went and any job waits."""


class PowerPolicy(Protocol):
    def manage(self, cluster: "Cluster") -> None:
        """Switch nodes. Called after each instant. A policy that works from `setup` may leave it out."""


class MemoryPolicy(Protocol):
    def reserve(self, job: "Job", cluster: "Cluster") -> float | None:
        """The MiB to reserve for a job that enters the queue. None keeps its request."""


class Estimator(Protocol):
    def estimate(self, job: "Job", cluster: "Cluster") -> float | None:
        """The seconds that a job that enters the queue is expected to run. None keeps its time limit."""


@dataclass
class Policies:
    """A run's policies. Without the optional ones, nodes stay on and jobs keep their requests and limits."""

    scheduler: Scheduler
    power: Any = None
    memory: Any = None
    estimator: Estimator | None = None

    def methods(self, name: str) -> list[Any]:
        """This method of each policy that has it."""
        policies = {id(policy): policy for policy in vars(self).values()}
        return [getattr(policy, name) for policy in policies.values() if hasattr(policy, name)]


@dataclass
class Report:
    """What a policy adds to the result."""

    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    series: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # (times, values) for the timeline


class PolicyError(RunError):
    """A policy made a mistake. The simulation adds the policy's name and the time to the message."""

    def __init__(self, message: str, policy: Any = None) -> None:
        super().__init__(message)
        self.policy = policy


def blame(error: Exception, policies: Policies, now: float) -> Exception:
    """An error that names the policy that raised this one, or this one if none did."""
    culprit, where = getattr(error, "policy", None), ""
    for frame, line in walk_tb(error.__traceback__):
        owner = frame.f_locals.get("self")
        if owner is not None and any(owner is policy for policy in vars(policies).values()):
            culprit, where = owner, f" ({Path(frame.f_code.co_filename).name}, line {line})"
    if culprit is None or isinstance(error, InputError):
        return error
    cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}{where}"
    return PolicyError(f"policy {type(culprit).__name__} at {now:,.0f} s: {cause}")
