"""What a scheduler or predictor may know of a job before it runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd

from batchcast.workloads.table.own_columns import policy_columns

_CHUNK = 16_384  # rows made into Python objects at a time


@dataclass(slots=True, eq=False)
class Submission:
    """A row of the job table without its outcome. Unknown values are None."""

    index: int  # the row in the job table
    job_id: str
    submit: float
    eligible: float
    time_limit: float | None
    cores: int
    nodes: int | None
    gpus: int | None
    memory_requested_mib: float | None
    user: str | None
    account: str | None
    name: str | None
    partition: str | None
    qos: str | None = None
    gpu_type: str | None = None
    features: str | None = None
    twin: int | None = None  # shared by a job and the copies that a transform made of it
    depends_on: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)  # the log's own, such as a deadline


# The fields that are columns of every job table.
SUBMISSION_COLUMNS = [each.name for each in fields(Submission) if each.name not in ("index", "columns")]


def submission_rows(jobs: pd.DataFrame, order: np.ndarray | None = None) -> Iterator[tuple[Any, ...]]:
    """The fields of each job's Submission, in the table's order or in that of these rows."""
    order = np.arange(len(jobs)) if order is None else order
    known = jobs[[*SUBMISSION_COLUMNS, *policy_columns(jobs)]]
    chunks = (known.take(order[first : first + _CHUNK]) for first in range(0, len(order), _CHUNK))
    return chain.from_iterable(map(_rows, chunks))


def _rows(jobs: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    common = (_values(jobs[name]) for name in SUBMISSION_COLUMNS)
    return zip(jobs.index.tolist(), *common, _own_values(jobs.drop(columns=SUBMISSION_COLUMNS)), strict=True)


def _own_values(own: pd.DataFrame) -> Iterator[Mapping[str, Any]]:
    """For each job, a dict of the log's own columns."""
    names = own.columns.tolist()
    if not names:
        return ({} for _ in range(len(own)))
    rows = zip(*(_values(own[name]) for name in names), strict=True)
    return map(dict, map(zip, repeat(names), rows))


def _values(column: pd.Series) -> Iterable[Any]:
    """Where it can, this makes each value only as it is needed, which keeps it in the processor's cache."""
    known = column.count()
    if not known:
        return repeat(None, len(column))
    if known == len(column) and column.dtype in (np.float64, np.int64):
        return column.to_numpy().data
    return column.to_numpy(object, na_value=None).tolist()
