"""What the writers and the readers of our own files must agree on."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from batchcast.workloads import limits
from batchcast.workloads.table.workload import COLUMNS, NodeShape, total_cores
from batchcast.workloads.units import _check_timezone

# Of a Parquet job table. Format 1 has the columns up to `state`. Those that a file lacks are read as null.
# A further column needs no new format: an older batchcast reads those that it knows, with the same meaning.
FORMAT = 2
FORMAT_1_COLUMNS = list(COLUMNS)[: list(COLUMNS).index("state") + 1]
METADATA_KEY = b"batchcast"

# What a spreadsheet would take for a formula, or trim. In CSV it has an apostrophe before it.
NEEDS_APOSTROPHE = "[-=+@' \t\r\n]"

SWF_FIELDS = (
    *("job", "submit", "wait", "runtime", "cores", "cpu_time", "used_memory", "asked_cores", "time_limit"),
    *("asked_memory", "status", "user", "group", "program", "queue", "partition", "preceding", "think_time"),
)
SWF_STATUS = {"failed": 0, "completed": 1, "cancelled": 5}
SWF_SYNTHETIC = "batchcast, from synthetic jobs"  # the header's Conversion


class Stored(BaseModel):
    """A workload without its jobs, as a Parquet file's metadata holds it."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    format: int = FORMAT
    name: str
    period: tuple[float, float]
    origin: float | None
    timezone: Annotated[str, AfterValidator(_check_timezone)]
    synthetic: bool
    machine: tuple[NodeShape, ...]
    dropped: dict[str, int]
    assumptions: tuple[str, ...]
    time_columns: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _within_limits(self) -> "Stored":
        if not 0 <= self.period[1] - self.period[0] <= limits.MAX_SPAN_S + 2 * limits.MAX_RUN_S:
            raise ValueError("the period is impossible")
        nodes = sum(shape.count for shape in self.machine)
        empty = any(min(shape.count, shape.cores) < 1 for shape in self.machine)
        if empty or nodes > limits.MAX_NODES or total_cores(self.machine) > limits.MAX_CORES:
            raise ValueError("the machine is impossible")
        return self
