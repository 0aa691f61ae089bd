"""Dependencies that a log doesn't record, but that its starts show.

A job is *released* by an end if it was waiting for it: the machine had room for the job before, and yet the
job started only then, and at once. If that end is of an earlier job of the same user, the two are linked.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import HOUR, Seconds, counted

_ROUNDING_S = 1  # a start may be logged this much before the end that released it
_LEAST_RELEASED = 0.25  # of the links of a series; the other jobs may have had to wait for room as well


class Chains(BaseModel):
    """The keys of `[workload.chains]`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    users: list[str] = Field(description="The users whose jobs wait for their earlier ones.")
    within: Seconds = Field(60.0, le=HOUR, description="How soon after an end a released job starts.")


def with_chains(workload: Workload, chains: Chains) -> Workload:
    """The workload with these users' links in `depends_on`. The dependencies that it has already stay."""
    jobs = workload.jobs
    if jobs["start"].isna().all():
        note = "workload.chains links no jobs, since the log has no recorded starts."
        return replace(workload, assumptions=(*workload.assumptions, note))
    found = releases(jobs, chains.within)
    links = found["predecessor"][found["user"].isin(chains.users) & found["is_link"]]
    ids = jobs["job_id"].astype("str")
    is_unique = ~ids.duplicated(keep=False).to_numpy()
    links = links[is_unique[links] & jobs["depends_on"].isna().to_numpy()[links.index]]
    inferred = pd.Series(ids.to_numpy()[links], links.index, dtype="str")
    jobs = jobs.assign(depends_on=jobs["depends_on"].astype("str").fillna(inferred).astype("category"))
    note = f"By the recorded starts, {counted(len(links), 'job')} waited for an earlier job of the same user."
    return replace(workload, jobs=jobs, assumptions=(*workload.assumptions, note))


def releases(jobs: pd.DataFrame, within: float) -> pd.DataFrame:
    """What released each job that ran, by its row.

    The columns say whether some end did (`is_released`), when (`released_at`), whether that was the end of
    the user's own earlier job (`by_own`), and of the one submitted last before it (`by_previous`). Just
    before it, `spare_share` of the cores would have stayed idle beside the job, and `own_share` of the
    running jobs were the user's. A job that `is_link` is taken to depend on the row `predecessor`.
    """
    ran = jobs[jobs["start"].notna() & jobs["user"].notna()]
    table = ran[["user", "eligible", "start", "cores"]].assign(row=ran.index)
    table["end"] = ran["start"] + ran["runtime"]
    users = table["user"].cat.codes.to_numpy(np.int64)
    everyone = np.zeros(len(table), np.int64)
    any_end, _ = _last_end(table, everyone)
    own_end, predecessor = _last_end(table, users)

    def spare_share(ends: np.ndarray) -> pd.Series:
        in_use, peak = _held_before(table, everyone, "cores", ends)
        return (peak - in_use - table["cores"]) / peak

    def is_released_by(ends: np.ndarray) -> pd.Series:
        return (ends > table["eligible"]) & (table["start"] - ends <= within) & (spare_share(ends) >= 0)

    by_own = is_released_by(own_end) & (predecessor < table["row"])
    previous = table.groupby(users)[["row", "end"]].shift()
    by_previous = by_own & (predecessor == previous["row"])
    released_at = np.where(by_own, own_end, any_end)
    own_jobs, _ = _held_before(table, users, None, released_at)
    all_jobs, _ = _held_before(table, everyone, None, released_at)
    in_series = _in_series(table, previous["end"], by_previous)
    columns = {
        "user": table["user"],
        "is_released": by_own | is_released_by(any_end),
        "released_at": released_at,
        "by_own": by_own,
        "by_previous": by_previous,
        "spare_share": spare_share(released_at),
        "own_share": own_jobs / np.maximum(all_jobs, 1),
        "is_link": in_series | (by_own & _is_below_peak(table, users, own_end)),
        "predecessor": previous["row"].where(in_series, predecessor).astype(np.int64),
    }
    return pd.DataFrame(columns)


def _in_series(table: pd.DataFrame, previous_end: pd.Series, by_previous: pd.Series) -> pd.Series:
    """The jobs that ran one after another in the order of submission, with enough of them released."""
    waited = (previous_end > table["eligible"]) & (previous_end <= table["start"] + _ROUNDING_S)
    users = table["user"].cat.codes
    series = [users, (~waited).groupby(users).cumsum()]
    share = by_previous.astype(float).where(waited).groupby(series).transform("mean")
    return waited & (share >= _LEAST_RELEASED)


def _is_below_peak(table: pd.DataFrame, users: np.ndarray, times: np.ndarray) -> pd.Series:
    """Whether each job could have started within the most that its user ever ran, which may be a limit."""
    jobs, most_jobs = _held_before(table, users, None, times)
    cores, most_cores = _held_before(table, users, "cores", times)
    return (cores + table["cores"] <= most_cores) & (jobs < most_jobs)


def _on_one_axis(table: pd.DataFrame, groups: np.ndarray, times: pd.Series | np.ndarray) -> np.ndarray:
    """Each group gets a stretch of one axis, so that one search serves them all."""
    return np.asarray(times) + groups * (table["end"].max() + 2 * _ROUNDING_S + 2)


def _last_end(table: pd.DataFrame, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each job, the last end in its group up to its start, and that job's row. Without one, -1."""
    ends = _on_one_axis(table, groups, table["end"])
    order = np.argsort(ends, kind="stable")
    # A job of no length must not be its own predecessor.
    slack = np.where(table["end"] - table["start"] > _ROUNDING_S, _ROUNDING_S, 0)
    place = np.searchsorted(ends[order], _on_one_axis(table, groups, table["start"] + slack), "right") - 1
    last = order[place]
    is_found = (place >= 0) & (groups[last] == groups)
    return np.where(is_found, table["end"].to_numpy()[last], -1), np.where(is_found, table.index[last], -1)


def _held_before(
    table: pd.DataFrame, groups: np.ndarray, column: str | None, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What each job's group held of a column, or how many jobs, just before each time and at its most."""
    amounts = table[column].to_numpy() if column else np.ones(len(table), np.int64)
    places = np.concatenate([_on_one_axis(table, groups, table[edge]) for edge in ("end", "start")])
    order = np.argsort(places, kind="stable")
    levels = np.append(0, np.concatenate([-amounts, amounts])[order].cumsum())
    peaks = np.zeros(groups.max(initial=0) + 1, np.int64)
    np.maximum.at(peaks, np.tile(groups, 2)[order], levels[1:])
    before = _on_one_axis(table, groups, np.maximum(times - _ROUNDING_S, 0))
    return levels[np.searchsorted(places[order], before)], peaks[groups]
