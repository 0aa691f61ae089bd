"""What the simulator asks of policies.

Any policy may also have these methods:

- `reveal(workload)`: before the run, with the whole job table. This is the oracles' door to the future.
- `setup(cluster)`: at time 0, before the first job.
- `attempt_ended(attempt, cluster)`: for each attempt that ends, before the instant's arrivals.
- `report() -> Report`: after the run.
- `close()`: last of all, even after an error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path
from sysconfig import get_path
from traceback import walk_tb
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.submission import Submission
from batchcast.workloads.table import Workload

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
        policies = {id(policy): policy for policy in vars(self).values() if hasattr(policy, name)}
        if name == "reveal":
            return [partial(_reveal, policy) for policy in policies.values()]
        if name in ("report", "close"):
            return [partial(self._call_after_run, policy, name) for policy in policies.values()]
        return [getattr(policy, name) for policy in policies.values()]

    def _call_after_run(self, policy: Any, name: str) -> Any:
        try:
            answer = getattr(policy, name)()
            if name == "report" and not isinstance(answer, Report):
                raise PolicyError(f"report() returned {answer!r:.40} in place of a Report", policy)
            return answer.checked(policy) if name == "report" else None
        except Exception as error:
            if (blamed := blame(error, self, None)) is error:
                raise
            raise blamed from error

    def acting(self, frames: Iterable[tuple[FrameType, int]]) -> Any:
        """The policy or predictor whose method or timer runs in the first of these frames to run one."""
        plugins = [
            *vars(self).values(),
            *(getattr(policy, "predictor", None) for policy in vars(self).values()),
        ]
        for frame, _ in frames:
            owner = frame.f_locals.get("self")
            owner = owner.policy if isinstance(owner, Timer) else owner
            if owner is not None and any(owner is plugin for plugin in plugins):
                return owner
        return None


def _reveal(policy: Any, workload: Workload) -> None:
    """Show a copy of the job table, since the result is made from the original."""
    policy.reveal(replace(workload, jobs=workload.jobs.copy(deep=False)))


@dataclass
class Report:
    """What a policy adds to the result."""

    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    series: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # (times, values) for the timeline

    def checked(self, policy: Any) -> "Report":
        """Itself, if a result can hold it."""
        for name, value in self.metrics.items():
            if not (isinstance(name, str) and isinstance(value, Real | np.bool_ | None)):
                raise PolicyError(f"reported {name} = {value!r:.40}; a metric is a named number", policy)
        if isinstance(self.notes, str) or not all(isinstance(note, str) for note in self.notes):
            raise PolicyError("reported notes that are not a list of sentences", policy)
        for name, series in self.series.items():
            if not _is_series(series):
                raise PolicyError(f"reported a series {name!r} that is not (times, values)", policy)
        return self


def _is_series(series: Any) -> bool:
    try:
        return np.asarray(series, float).shape[:-1] == (2,)
    except (TypeError, ValueError):
        return False


@dataclass
class Timer:
    """A callback, and the policy that answers for it."""

    callback: Callable[["Cluster"], None]
    policy: Any

    def __call__(self, cluster: "Cluster") -> None:
        self.callback(cluster)


class PolicyError(RunError):
    """A policy made a mistake. The simulation adds the policy's name and the time to the message."""

    def __init__(self, message: str, policy: Any = None) -> None:
        super().__init__(message)
        self.policy = policy


def blame(error: Exception, policies: Policies, now: float | None) -> Exception:
    """An error that names the plug-in that raised this one, the time and the job, or this one if none did."""
    frames = list(walk_tb(error.__traceback__))[::-1]
    culprit = policies.acting(frames)
    culprit = getattr(error, "policy", None) if culprit is None else culprit
    if culprit is None or isinstance(error, InputError):
        return error
    role = "policy" if any(culprit is policy for policy in vars(policies).values()) else "predictor"
    when = "after the run" if now is None else f"at {now:,.0f} s"
    cause = str(error)
    if not isinstance(error, RunError):
        cause = f"{type(error).__name__}: {' '.join(cause.split())}".rstrip(": ") + _whereabouts(frames)
    return PolicyError(f"{role} {type(culprit).__name__} {when}: {cause}")


def _whereabouts(frames: list[tuple[FrameType, int]]) -> str:
    """The job in hand, and the line: the innermost of the user's own, if any ran."""
    values = (value for frame, _ in frames for value in frame.f_locals.values())
    job = next((value for value in values if isinstance(value, Submission)), None)
    own = [(frame, line) for frame, line in frames if not _is_library(frame)]
    frame, line = (own or frames)[0]
    return f" ({f'job {job.job_id}; ' if job else ''}{Path(frame.f_code.co_filename).name}, line {line})"


def _is_library(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    installed = frame.f_code.co_filename.startswith((get_path("stdlib"), get_path("platlib")))
    return installed or module.startswith("batchcast.")
