"""A job's application: its name with each number as "#", so that run1 and run2 count as the same."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from batchcast.workloads.table.categories import once_per_index
from batchcast.workloads.table.submission import Submission

Application = tuple[str | None, str | None]


@lru_cache(maxsize=65_536)
def name_pattern(name: str | None) -> str | None:
    """A job's name with each number as "#". A name that is only a number, as in SWF, is an id and stays."""
    if name is None or name.isdigit():
        return name
    return re.sub(r"\d+", "#", name)


def application(job: Submission) -> Application:
    """The job's user and name pattern. Jobs that share both count as runs of one application."""
    return job.user, name_pattern(job.name)


def applications(names: pd.Series) -> pd.Series:
    """The pattern of each name in a job table's column. It is "" for a job without a name."""
    return pd.Series(_patterns(names.cat.categories).take(names.array.codes), names.index)


@once_per_index
def _patterns(names: pd.Index) -> pd.Categorical:
    """The last is for the code -1, of no name."""
    patterns = [*map(name_pattern, map(str, names.tolist())), ""]
    return pd.Categorical.from_codes(*pd.factorize(np.array(patterns, object)))
