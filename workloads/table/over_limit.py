"""The column that marks the jobs whose time limit is not their user's, but one that a scenario gave them."""

import pandas as pd

OVER_LIMIT = "over_limit"
# By default such a job is split at its limit, unless the scenario ends every job there.
SPLIT, FAIL, DEFAULT = CHOICES = ("split", "fail", "default")


def with_limits(jobs: pd.DataFrame, limits: pd.Series, over_limit: str) -> pd.DataFrame:
    """The jobs, of which some get these time limits and are marked with what becomes of them there."""
    limits = limits.reindex(jobs.index)
    if not limits.count():
        return jobs
    earlier = jobs[OVER_LIMIT].astype(object) if OVER_LIMIT in jobs else pd.Series(None, jobs.index, object)
    marks = pd.Categorical(earlier.mask(limits.notna(), over_limit), CHOICES)
    return jobs.assign(time_limit=limits.fillna(jobs["time_limit"]), **{OVER_LIMIT: marks})
