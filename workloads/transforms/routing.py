"""Send some of the jobs elsewhere, for questions like "what if we had a short queue?"."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, model_validator

from batchcast.workloads.limits import MAX_RUN_S
from batchcast.workloads.table.over_limit import DEFAULT, with_limits
from batchcast.workloads.table.workload import NodeShape, Workload
from batchcast.workloads.transforms.filters import Conditions, some_matching
from batchcast.workloads.units import AnyCase, Mebibytes, Seconds, counted, format_duration, format_size

_Name = Annotated[str, Field(min_length=1)]
_TimeLimit = Annotated[Seconds, Field(gt=0, le=MAX_RUN_S)]


class Route(BaseModel):
    """One `[[workload.route]]`: which jobs it applies to, and what they ask for instead."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    match: Conditions = Field({}, description="The conditions that a job must meet; by default, none.")
    partition: _Name | None = Field(None, description='Their new partition, or several as "a,b".')
    qos: _Name | None = Field(None, description="Their new QOS.")
    time_limit: _TimeLimit | None = Field(None, description="Their new time limit.")
    max_time_limit: _TimeLimit | None = Field(
        None, description="Lower longer limits, and missing ones, to this."
    )
    over_limit: Annotated[Literal["split", "fail"] | None, AnyCase] = Field(
        None,
        description="A job that needs longer than its new limit is `split` into attempts, or it will `fail`. "
        "The default is `split`, unless `scheduler.enforce_limits` is set.",
    )
    memory: Mebibytes | None = Field(None, description="Their new memory request, for the whole job.")

    @model_validator(mode="after")
    def _check_changes(self) -> Self:
        if not (self.partition or self.qos or self.time_limit or self.max_time_limit or self.memory):
            raise ValueError(
                "give a partition, qos, time_limit, max_time_limit or memory for the matching jobs"
            )
        if self.time_limit and self.max_time_limit:
            raise ValueError("give either time_limit or max_time_limit")
        if self.over_limit and not (self.time_limit or self.max_time_limit):
            raise ValueError("over_limit needs a time_limit or a max_time_limit")
        return self


def _reroute(workload: Workload, route: Route) -> tuple[Workload, str]:
    """The workload with the route applied, and a sentence that says what changed."""
    jobs = workload.jobs.copy(deep=False)
    machine = workload.machine
    chosen = some_matching(workload, route.match, "workload.route")

    changes = []
    if route.partition:
        names = [name.strip() for name in route.partition.split(",")]
        machine = _serving(machine, names, jobs["partition"][chosen])
        jobs["partition"] = _with_name(jobs["partition"], chosen, ",".join(names))
        changes.append(f"the partition {route.partition}")
    if route.qos:
        jobs["qos"] = _with_name(jobs["qos"], chosen, route.qos)
        changes.append(f"the QOS {route.qos}")
    if route.time_limit:
        jobs = _with_limit(jobs, chosen, route.time_limit, route)
        changes.append(f"a time limit of {format_duration(route.time_limit)}")
    if route.max_time_limit:
        reaching = chosen & ~(jobs["time_limit"] < route.max_time_limit).to_numpy()
        jobs = _with_limit(jobs, reaching, route.max_time_limit, route)
        changes.append(f"a time limit of at most {format_duration(route.max_time_limit)}")
    if route.memory:
        jobs["memory_requested_mib"] = jobs["memory_requested_mib"].mask(chosen, route.memory)
        changes.append(f"a memory request of {format_size(route.memory)}")

    sentence = f"workload.route gives {counted(int(chosen.sum()), 'job')} {' and '.join(changes)}."
    limit_is_new = jobs["time_limit"] != workload.jobs["time_limit"]
    if route.over_limit:  # it holds for the jobs that had this very limit too
        limit_is_new |= chosen & (jobs["time_limit"] == (route.time_limit or route.max_time_limit))
    if too_long := int((limit_is_new & (jobs["runtime"] > jobs["time_limit"])).sum()):
        sentence += f" {too_long:,} of them ran longer in the log."
    return replace(workload, jobs=jobs, machine=machine), sentence


def _with_limit(jobs: pd.DataFrame, chosen: np.ndarray, limit: float, route: Route) -> pd.DataFrame:
    """A job that has this limit already stays as it is, unless the route says what happens at it."""
    if not route.over_limit:
        chosen = chosen & (jobs["time_limit"] != limit).to_numpy()
    return with_limits(jobs, pd.Series(limit, jobs.index[chosen]), route.over_limit or DEFAULT)


def _with_name(names: pd.Series, chosen: np.ndarray, name: str) -> pd.Series:
    categories = pd.Index(sorted({*names.cat.categories, name}), dtype="str")
    return names.cat.set_categories(categories).mask(chosen, name).cat.remove_unused_categories()


def _serving(machine: tuple[NodeShape, ...], names: list[str], sources: pd.Series) -> tuple[NodeShape, ...]:
    """The log's cluster, in which a new partition has the nodes that its jobs came from."""
    known = {name for shape in machine for name in shape.partitions}
    new = [name for name in names if name not in known]
    old = {name for listed in sources.dropna().unique() for name in listed.split(",")}
    if sources.hasnans:
        old = known
    return tuple(
        replace(shape, partitions=(*shape.partitions, *new)) if old & set(shape.partitions) else shape
        for shape in machine
    )
