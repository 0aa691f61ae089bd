"""Eligible times that a predecessor's end set. They show the dependency, and must move with that end."""

import numpy as np
import pandas as pd

from batchcast.workloads.records.facts import Facts
from batchcast.workloads.table.dependencies import Dependencies
from batchcast.workloads.table.workload import LOGGING_SLACK_S, RUN_NUMBER, RUNNING
from batchcast.workloads.units import MINUTE

# A scheduler notices that a job has ended at its next pass, and only after the job's epilog.
_LONGEST_LAG_S = 5 * MINUTE
_LONGEST_TELLING_LAG_S = MINUTE  # where nothing else shows the dependency
_ROUNDING_S = 1  # logs have whole seconds, and no job runs for less than one
_FALSE_SHARE = 0.02  # of a user's links that chance may be expected to give


def set_lags(jobs: pd.DataFrame, dependencies: Dependencies, is_deferred: np.ndarray) -> None:
    """Make `eligible` and `eligible_lag` agree with the recorded ends, whichever of them the log gives."""
    submit = jobs["submit"].to_numpy()
    starts = jobs["start"].to_numpy()
    released = dependencies.latest(starts + jobs["runtime"].to_numpy())
    stated = jobs["eligible_lag"].to_numpy()
    eligible = np.fmin(np.fmax(jobs["eligible"].to_numpy(), released + stated), starts)
    lags = eligible - released
    follows = (
        (eligible > submit) & (released >= submit) & (lags >= -LOGGING_SLACK_S) & (lags <= _LONGEST_LAG_S)
    )
    found = np.where(follows & ~is_deferred, lags.clip(min=0), np.nan)
    jobs["eligible"] = eligible
    jobs["eligible_lag"] = np.where(np.isnan(stated), found, stated)


def find_predecessors(jobs: pd.DataFrame, candidates: np.ndarray, facts: Facts) -> None:
    """Link the candidates that became eligible just as an earlier job of their user ended.

    A begin time or a release by hand can fall there too. Its chance of that is the share of the job's time
    on hold that lay as soon after one of the user's ends.
    """
    held = _held_jobs(jobs, candidates)
    if held.empty:
        return
    ends = _ends(jobs)
    last = _last_end(held, ends, held["eligible"] + _ROUNDING_S)
    ends_on_hold = last["number"] - _last_end(held, ends, held["submit"])["number"].fillna(0)
    lags = (held["eligible"] - last["end"]).clip(lower=0)
    chances = ends_on_hold * (lags + _ROUNDING_S) / (held["eligible"] - held["submit"])
    is_link = (ends_on_hold > 0) & (lags <= _LONGEST_TELLING_LAG_S) & (last["row"] < held.index)
    held["chance"] = chances.where(is_link, 1.0)
    ids = last["id"][_stands_out(held)]
    if len(ids):
        jobs["depends_on"] = jobs["depends_on"].astype("str").fillna(ids).astype("category")
        facts.assume(
            f"Jobs that became eligible just as an earlier job of their user ended: {len(ids):,}. "
            "They are taken to depend on it."
        )


def _held_jobs(jobs: pd.DataFrame, candidates: np.ndarray) -> pd.DataFrame:
    """Those that were eligible only after their submission, and not for a requeue or an array's throttle."""
    held = jobs.loc[candidates & (jobs["eligible"] > jobs["submit"]) & jobs["user"].notna()]
    if len(held):
        first_of_array = jobs["eligible"].groupby(jobs["array_job"]).transform("min")[held.index]
        held = held[~(held["eligible"] > first_of_array) & ~held["job_id"].str.contains(RUN_NUMBER)]
    return held[["submit", "eligible"]].assign(user=held["user"].cat.codes)


def _ends(jobs: pd.DataFrame) -> pd.DataFrame:
    """Each job's final end, in order, with its `number` among its user's. An array counts as one job."""
    ids = jobs["array_job"].astype("str").fillna(jobs["het_job"].astype("str")).fillna(jobs["job_id"])
    runs = pd.DataFrame(
        {
            "id": ids,
            "user": jobs["user"].cat.codes,
            "row": jobs.index,
            "end": (jobs["start"] + jobs["runtime"]).mask(jobs["state"] == RUNNING, np.inf),
        }
    )
    job = ids.str.replace(RUN_NUMBER, "", regex=True).factorize()[0]
    runs["row"] = runs["row"].groupby(job).transform("min")
    runs = runs.assign(job=job).dropna(subset="end").sort_values(["end", "row"], ascending=[True, False])
    ends = runs.drop_duplicates("job", keep="last")
    return ends.assign(number=ends.groupby("user").cumcount() + 1)


def _last_end(held: pd.DataFrame, ends: pd.DataFrame, times: pd.Series) -> pd.DataFrame:
    """For each held job, its user's last end up to a time."""
    asked = held[["user"]].assign(time=times).sort_values("time")
    found = pd.merge_asof(asked, ends, left_on="time", right_on="end", by="user")
    return found.set_axis(asked.index).sort_index()


def _stands_out(held: pd.DataFrame) -> pd.Series:
    """Which chances are too small for how often their user's jobs were held, by Benjamini and Hochberg."""
    moments = held.groupby(["user", "eligible"])["chance"].min()  # an array's tasks are one piece of evidence
    by_user = moments.groupby("user")
    passes = moments <= _FALSE_SHARE * by_user.rank(method="max") / by_user.transform("size")
    return held["chance"] <= held["user"].map(moments[passes].groupby("user").max())
