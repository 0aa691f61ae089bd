"""What a scheduler or predictor may know of a job before it runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd

from batchcast.workloads.table.categories import once_per_index
from batchcast.workloads.table.own_columns import policy_columns

_CHUNK = 4_096  # rows made into Python objects at a time

_Reader = Callable[[np.ndarray], Iterable[Any]]  # of a column's values in some rows, with None for a null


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
    common = [_reader(jobs[name]) for name in SUBMISSION_COLUMNS]
    own = {name: _reader(jobs[name]) for name in policy_columns(jobs)}

    def rows_of(chunk: np.ndarray) -> Iterator[tuple[Any, ...]]:
        values = (read(chunk) for read in common)
        return zip(jobs.index[chunk].tolist(), *values, _own_values(own, chunk), strict=True)

    chunks = (order[first : first + _CHUNK] for first in range(0, len(order), _CHUNK))
    return chain.from_iterable(map(rows_of, chunks))


def _own_values(own: dict[str, _Reader], rows: np.ndarray) -> Iterator[Mapping[str, Any]]:
    """For each of these jobs, a dict of the log's own columns."""
    if not own:
        return map(dict.copy, repeat({}, len(rows)))
    values = zip(*(read(rows) for read in own.values()), strict=True)
    return map(dict, map(zip, repeat(list(own)), values))


def _reader(column: pd.Series) -> _Reader:
    """Where it can, it makes each value only as it is needed, which keeps that in the processor's cache."""
    is_known = column.notna().to_numpy()
    array = column.array
    if not is_known.any():
        return lambda rows: repeat(None, len(rows))
    if is_known.all() and column.dtype in (np.float64, np.int64):
        return lambda rows: np.asarray(array)[rows].data
    if isinstance(array, pd.Categorical):
        names = _names(array.categories)
        return lambda rows: names[array.codes[rows]].tolist()
    return lambda rows: column.take(rows).to_numpy(object, na_value=None).tolist()


@once_per_index
def _names(categories: pd.Index) -> np.ndarray:
    """By code, and that of a null is -1. They are kept, since each slice of a log has all of the log's."""
    return np.array([*categories.tolist(), None], object)
