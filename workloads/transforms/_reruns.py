"""Undo the log's own preemptions and node failures, for a replay that makes its own."""

from collections.abc import Collection

import pandas as pd

from batchcast.workloads.table.dependencies import NamedIds, has_dependencies
from batchcast.workloads.table.workload import LOGGING_SLACK_S, RUN_NUMBER


def lost_runs(jobs: pd.DataFrame, states: Collection[str]) -> pd.Series:
    """For the row of each run that ended in one of these states and was run again, the row of its rerun.

    A job's runs have the ids "7", "7#2" and so on.
    """
    if not any(state in jobs["state"].cat.categories for state in states):
        return pd.Series([], dtype=int)
    ids = jobs["job_id"]
    names = ids[ids.str.contains("#", regex=False)].str.replace(RUN_NUMBER, "", regex=True)
    runs = jobs.loc[ids.isin(names) | ids.index.isin(names.index), ["job_id", "start", "runtime", "state"]]
    runs = runs.sort_values("start", kind="stable")
    job = runs["job_id"].str.replace(RUN_NUMBER, "", regex=True)
    following = runs.assign(row=runs.index)[["row", "start"]].groupby(job).shift(-1)
    # The tasks of an array may share an id too, but those run side by side.
    overlaps = following["start"] < runs["start"] + runs["runtime"] - LOGGING_SLACK_S
    is_lost = runs["state"].isin(states) & following["row"].notna() & ~overlaps
    return following["row"][is_lost].astype(int)


def join_runs(jobs: pd.DataFrame, reruns: pd.Series) -> pd.DataFrame:
    """The jobs without those lost runs. A job's last run takes the id and the place of its first.

    `recorded_lost_s` keeps how long the lost runs took, which is no part of the recorded wait.
    """
    last = reruns
    while (goes_on := last.isin(reruns.index)).any():
        last = last.mask(goes_on, last.map(reruns)).astype(int)
    lost = jobs.loc[last.index].groupby(last)
    inherited = lost[["job_id", "submit", "eligible", "depends_on", "eligible_lag"]].first(skipna=False)
    joined = jobs.assign(recorded_lost_s=lost["runtime"].sum().reindex(jobs.index, fill_value=0.0))
    joined.loc[inherited.index, inherited.columns] = inherited
    if has_dependencies(joined):
        kept_ids = inherited["job_id"]
        renamed = pd.concat([last.map(kept_ids), kept_ids])
        named = NamedIds(joined["depends_on"])
        new_ids = named.ids.map(renamed.set_axis(jobs["job_id"][renamed.index]))
        joined["depends_on"] = named.column(new_ids.fillna(named.ids))
    return joined.drop(last.index).sort_values("submit", kind="stable", ignore_index=True)
