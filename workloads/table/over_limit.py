"""The column that marks the jobs whose time limit is not their user's, but one that a scenario gave them."""

import pandas as pd

OVER_LIMIT = "over_limit"
# By default such a job is split at its limit, unless the scenario ends every job there.
SPLIT, FAIL, DEFAULT = CHOICES = ("split", "fail", "default")


def with_limits(jobs: pd.DataFrame, limits: pd.Series, over_limit: str) -> pd.DataFrame:
    """The jobs with these time limits. Each new one is marked with what becomes of its job at it."""
    is_new = limits.notna() & (limits != jobs["time_limit"])
    if not is_new.any():
        return jobs
    earlier = jobs[OVER_LIMIT].astype(object) if OVER_LIMIT in jobs else pd.Series(None, jobs.index, object)
    marks = earlier.where(earlier.isin(CHOICES)).mask(is_new, over_limit)
    return jobs.assign(time_limit=limits, **{OVER_LIMIT: pd.Categorical(marks, CHOICES)})
