"""What a scenario's [workload] may say about how to read a log."""

from typing import Annotated, Literal

import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from batchcast.workloads.units import AnyCase, _check_timezone


def _split_columns(value: object) -> object:
    """A list from "JobID,State", or a mapping from "cores=ncpu,submit=queued"."""
    if not isinstance(value, str):
        return value
    names = [name.strip() for name in value.split(",")]
    return dict(name.partition("=")[::2] for name in names) if "=" in value else names


_unit = BeforeValidator(lambda value: value.upper().replace("IB", "B") if isinstance(value, str) else value)
Format = Literal["swf", "sacct", "sacct-json", "pbs", "lsf", "gridengine", "batsim", "csv", "parquet"]


class ReadOptions(BaseModel):
    """Each option overrides something that is otherwise worked out from the log."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Annotated[Format | None, AnyCase] = Field(None, description="The log's format")
    columns: Annotated[list[str] | dict[str, str] | None, BeforeValidator(_split_columns)] = Field(
        None,
        description="The columns of a file without a header, or a mapping from our names to a table's, "
        "which may add a unit: `duration (ms)`",
    )
    other_columns: Annotated[list[str] | None, BeforeValidator(_split_columns)] = Field(
        None,
        description="The titles of a table's own columns to keep; by default, up to 100, but no commands",
    )
    memory: Annotated[Literal["resident", "virtual"] | None, AnyCase] = Field(
        None, description="Which peak to use; by default, the kind that the jobs requested"
    )
    memory_unit: Annotated[Literal["B", "KB", "MB", "GB", "TB"] | None, _unit] = Field(
        None, description="The unit of bare memory figures, in LSF requests, SWF and tables"
    )
    memory_scope: Annotated[Literal["job", "node", "core"] | None, AnyCase] = Field(
        None, description="What a memory request is for, in LSF, Grid Engine, SWF and tables"
    )
    timezone: Annotated[str, AfterValidator(_check_timezone)] | None = Field(
        None, description="The site's time zone"
    )
    date_format: str | None = Field(None, description='The layout of dates, such as "%d/%m/%Y %H:%M"')

    def takes_virtual_peak(self, asks_virtual: pd.Series) -> pd.Series:
        """For each job, whether its peak is the virtual one. By default, if it asked for that."""
        if self.memory is None:
            return asks_virtual
        return pd.Series(self.memory == "virtual", asks_virtual.index)
