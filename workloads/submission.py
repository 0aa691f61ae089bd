"""What a scheduler or predictor may know of a job before it runs."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

_CHUNK = 8_192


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


def submission_rows(jobs: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """The fields of each job's Submission, converted a chunk at a time to keep memory flat."""
    names = [field.name for field in fields(Submission)[1:]]
    for first in range(0, len(jobs), _CHUNK):
        chunk = jobs.iloc[first : first + _CHUNK]
        columns = [chunk[name].astype(object).where(chunk[name].notna(), None).tolist() for name in names]
        yield from zip(chunk.index.tolist(), *columns, strict=True)
