"""The job table, and the workload that carries it with its calendar and provenance."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

# Times are seconds from the first submission, memory is the whole job's, and unknown is null, never 0.
COLUMNS = {
    "job_id": "str",
    "submit": "float64",
    "eligible": "float64",
    "start": "float64",
    "runtime": "float64",
    "time_limit": "float64",
    "cores": "int64",
    "nodes": "Int64",
    "gpus": "Int64",
    "memory_requested_mib": "float64",
    "memory_peak_mib": "float64",
    "user": "category",
    "account": "category",
    "name": "category",
    "partition": "category",
    "state": "category",
    "qos": "category",
    "gpu_type": "category",
    "features": "category",  # a Slurm constraint, such as "ib&a100" or "skylake|icelake"
    "exclusive": "boolean",  # the job wants whole nodes
    "memory_per_core": "boolean",  # its memory follows its cores, rather than being the same on each node
    "het_job": "category",  # rows with one value are parts of one job, and start together
    "array_job": "category",
    "array_throttle": "Int64",  # the most tasks of the array that may run at once
    "nice": "Int64",
    "reservation": "category",
    "twin": "Int64",  # a job and the copies that a transform made of it share this number
    "memory_needed_mib": "float64",  # the most that one of its nodes may have used, times its nodes
    "step_failed": "boolean",  # one of its `srun` steps did not complete, whatever the job's own state
    "step_out_of_memory": "boolean",  # any of its steps ran out of memory
    "depends_on": "category",  # the ids, with commas between, of the jobs that must end before it may start
    "eligible_lag": "float64",  # if the last of those set its eligible time: the seconds from that end to it
    "power_w": "float64",  # its measured mean draw, over all its nodes
    "metered_nodes": "float64",  # if meters read whole nodes: how many of them, or what share, that is for
    "hosts": "category",  # the nodes that it ran on in the log, as a Slurm host list such as "n[1-3],gpu1"
}
NAME_COLUMNS = tuple(name for name, dtype in COLUMNS.items() if dtype == "category")
FLAG_COLUMNS = tuple(name for name, dtype in COLUMNS.items() if dtype == "boolean")

# How a job ended in the log. One that is still running there has its run time and its peak so far.
RUNNING = "running"
STATES = (
    *("completed", "failed", "cancelled", "timed_out", "out_of_memory", "node_failed", "preempted"),
    RUNNING,
)

RUN_NUMBER = r"#\d+$"  # in the id of a job's later run, such as "7#2"
LOGGING_SLACK_S = 60  # by which one run's end may be logged after the start of the run that followed it


def job_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with exactly the job table's columns and types. Those that it lacks are null."""
    columns = {}
    for name, dtype in COLUMNS.items():
        is_known = name in frame and frame[name].notna().any()
        columns[name] = frame[name].astype(dtype) if is_known else null_column(dtype, len(frame))
    return pd.DataFrame(columns, index=frame.index, copy=False)


def null_column(dtype: str, length: int) -> Any:
    """A column of nulls. Most logs lack most columns, so one of names, flags or counts takes a byte a job."""
    if dtype == "category":
        no_names = pd.CategoricalDtype(pd.Index([], dtype="str"))
        return pd.Categorical.from_codes(np.full(length, -1, np.int8), dtype=no_names, validate=False)
    # The system gives zeros no memory until they are written to.
    if dtype == "boolean":
        return pd.arrays.BooleanArray(np.zeros(length, bool), np.ones(length, bool))
    if dtype == "Int64":
        return pd.arrays.IntegerArray(np.zeros(length, np.int64), np.ones(length, bool))
    return pd.Series(np.nan, range(length), dtype).array


@dataclass(frozen=True)
class NodeShape:
    """Like nodes, as far as a log or a slurm.conf describes them."""

    name: str
    count: int
    cores: int
    memory_mib: float | None = None
    gpus: int = 0
    partitions: tuple[str, ...] = ()


def total_cores(machine: Iterable[NodeShape]) -> int:
    """The cores of all the nodes."""
    return sum(shape.count * shape.cores for shape in machine)


@dataclass(frozen=True, eq=False)
class Workload:
    """The jobs of a log, with what is known about it. `read`, `from_frame` and `generate` make one.

    Attributes:
        jobs: The job table, in order of submission. `job_id`, `submit`, `eligible`, `runtime` (at least
            1 s) and `cores` (at least 1) are never null. A table's own columns follow the usual ones.
        period: The seconds that the log really covers, which a run measures by default.
        name: What results and messages call it.
        origin: The Unix time of the first submission, if the log has dates.
        timezone: The site's.
        synthetic: Whether the jobs are made up.
        machine: The cluster, as the log suggests it.
        dropped: How many records were left out, by reason.
        assumptions: A sentence for each thing that the log couldn't say.
        inputs: The SHA-256 of each file, by path.
        time_columns: Those of the log's own columns that hold moments, in seconds like `submit`.
        untransformed: The log that a scenario's transforms made it from. What that shows of the nodes stays.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> workload = generate(days=2)
        >>> [(shape.count, shape.cores) for shape in workload.machine]
        [(360, 24), (15, 24)]
    """

    jobs: pd.DataFrame
    period: tuple[float, float]
    name: str = "jobs"
    origin: float | None = None
    timezone: str = "UTC"
    synthetic: bool = False
    machine: tuple[NodeShape, ...] = ()
    dropped: dict[str, int] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    time_columns: tuple[str, ...] = ()
    untransformed: "Workload | None" = field(default=None, repr=False)

    @property
    def label(self) -> str:
        """Its name, which says so if it is synthetic."""
        return f"{self.name} (synthetic)" if self.synthetic and "synthetic" not in self.name else self.name
