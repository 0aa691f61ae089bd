"""Jobs that a log shows more than once: each run is a job of the table, with an id of its own."""

import numpy as np
import pandas as pd

from batchcast.workloads.records.screening import _repeated
from batchcast.workloads.table.workload import LOGGING_SLACK_S


def separate_runs(jobs: pd.DataFrame, is_accounting: bool) -> None:
    """Number the jobs that have no id. Later runs under one id become "id#2", "id#3" and so on."""
    ids = jobs["job_id"]
    if ids.hasnans:
        ids = ids.fillna(pd.Series(np.arange(1, len(ids) + 1)).astype("str"))
    shared = _repeated(ids)
    if shared.any():
        _wait_for_earlier_runs(jobs, shared, is_accounting)
    while shared.any():
        run = ids[shared].groupby(ids[shared]).cumcount() + 1
        suffixes = "#" + run[run > 1].astype("str")
        ids.loc[suffixes.index] += suffixes
        if "het_job" in jobs:  # the parts of a later run start together, but not with the first run
            het_jobs = jobs["het_job"].astype("str")
            het_jobs.loc[suffixes.index] += suffixes
            jobs["het_job"] = het_jobs.astype("category")
        shared = _repeated(ids)
    jobs["job_id"] = ids


def _wait_for_earlier_runs(jobs: pd.DataFrame, shared: np.ndarray, is_accounting: bool) -> None:
    """A rerun is eligible only once the run before it has ended, though many logs repeat the first time."""
    runs = jobs.loc[shared, jobs.columns.intersection(["job_id", "start", "runtime", "state"])]
    runs = runs.sort_values("start", kind="stable")
    before = runs.groupby("job_id").shift()
    ended = before["start"] + before["runtime"]
    follows = (ended <= runs["start"] + LOGGING_SLACK_S) & (before["start"] < runs["start"])
    if not is_accounting:
        # In a table, the tasks of an array may share an id. Those overlap, or complete.
        if (ended.notna() & ~follows).any():
            return
        if "state" in before:
            follows &= before["state"] != "completed"
    earliest = np.minimum(ended, runs["start"])[follows]
    jobs.loc[earliest.index, "eligible"] = np.maximum(jobs["eligible"][earliest.index], earliest)
