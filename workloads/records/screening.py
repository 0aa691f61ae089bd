"""Decide which of a log's records are jobs to replay."""

from itertools import chain

import numpy as np
import pandas as pd

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.records.facts import (
    DUPLICATE,
    HELD,
    IMPOSSIBLE,
    LINES_PER_FILE,
    LOST_END,
    NEVER_RAN,
    NO_CORES,
    UNFINISHED,
    UNREADABLE,
    Facts,
)
from batchcast.workloads.records.unfinished import _complete_running, _held, _note_waiting
from batchcast.workloads.table.workload import RUNNING

_BLOCK = 2**16
_FROM_STEPS = ["memory_peak_mib", "memory_needed_mib", "step_failed", "step_out_of_memory"]


def _usable_rows(records: pd.DataFrame, shares_id: np.ndarray, facts: Facts) -> np.ndarray:
    """The positions of the records to replay. The others are counted under the first reason that applies."""
    has_lost_end = _complete_running(records, facts)
    submit = records["submit"]
    skip = records["skip"]
    longest = np.fmax(records["runtime"], (records["start"].fillna(records["eligible"]) - submit).abs())
    keep = np.ones(len(records), bool)

    def drop(reason: str, rows: pd.Series | np.ndarray) -> None:
        rows = keep & np.asarray(rows)
        keep[rows] = False
        if "stands_for" in records and reason != DUPLICATE:
            facts.dropped[reason] += int(records["stands_for"][rows].fillna(1).sum())
        else:
            facts.dropped[reason] += int(rows.sum())
        if reason in (UNREADABLE, IMPOSSIBLE) and rows.any():
            where = facts.where(records.index[rows.argmax()])
            if rows.sum() > max(1, len(rows) / 10):
                hint = f"; expected {facts.record}" if reason == UNREADABLE and facts.record else ""
                raise InputError(f"{where}: {reason}, like {rows.sum():,} of the {len(rows):,} records{hint}")
            facts.assume(f"Records left out as {reason}: {rows.sum():,}, the first at {where}.")

    drop(DUPLICATE, _duplicates(records, shares_id, facts))
    drop(HELD, _held(records, facts))
    is_waiting = keep & np.asarray(skip == UNFINISHED)
    for reason in skip.cat.categories:
        drop(reason, skip == reason)
    _note_waiting(records, is_waiting, facts)
    drop(LOST_END, has_lost_end)
    drop("no submit time", submit.isna())
    drop(NEVER_RAN, ~(records["runtime"] >= 0))
    drop(NO_CORES, ~(records["cores"] > 0))
    drop(IMPOSSIBLE, (longest > limits.MAX_RUN_S) | _strays(submit.where(keep).to_numpy()))
    if not keep.any():
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in facts.dropped.items() if count)
        raise InputError(f"{facts.name}: the log holds no job that ran ({reasons})")
    return np.flatnonzero(keep)


def _duplicates(records: pd.DataFrame, shares_id: np.ndarray, facts: Facts) -> np.ndarray:
    """Second copies of a record, and records of a job that a later dump shows to have got further."""
    found = np.zeros(len(records), bool)
    shared = shares_id & (records["skip"] != UNREADABLE).to_numpy()
    if shared.any():
        same = records.loc[shared, ["job_id", "submit", "start", "runtime", "cores", "skip"]]
        outdated = _outdated(same, (records["state"][shared] == RUNNING).to_numpy())
        if facts.coverage != "ended" and same.drop_duplicates().duplicated(["job_id", "submit"]).any():
            # The tasks of an array share an id here, so only another file can hold a copy.
            alike = same.assign(file=same.index // LINES_PER_FILE)
            same["twin"] = alike.groupby(list(alike), dropna=False).cumcount()
        if facts.coverage == "ended":  # each dump may hold only some of the job's steps
            measured = records.columns.intersection(_FROM_STEPS)
            runs = records.loc[shared, measured].groupby([same["job_id"], same["start"]], dropna=False)
            records.loc[shared, measured] = runs.transform("max").to_numpy()
            if "nodes_power_w" in records:  # without all its steps, a job's energy may count a node twice
                watts = records["nodes_power_w"][shared].groupby(
                    [same["job_id"], same["start"]], dropna=False
                )
                records.loc[shared, "nodes_power_w"] = watts.transform("min").to_numpy()
        same["outdated"] = outdated  # so that it is never the copy that stays
        found[shared] = same.duplicated().to_numpy() | outdated
    if "stands_for" in records:
        found |= _outdated_ranges(records)
    return found


def _outdated(records: pd.DataFrame, is_running: np.ndarray) -> np.ndarray:
    """The records of waiting or running jobs for which there is one from later on."""
    is_waiting = (records["skip"] == UNFINISHED).to_numpy()
    latest_first = np.lexsort((-records["runtime"].to_numpy(), is_running, is_waiting))
    in_order = records.iloc[latest_first]
    back = np.argsort(latest_first)
    same_job = in_order.duplicated(["job_id", "submit"]).to_numpy()[back]
    same_run = in_order.duplicated(["job_id", "submit", "start"]).to_numpy()[back]
    return np.asarray((is_waiting & same_job) | (is_running & same_run))


def _outdated_ranges(records: pd.DataFrame) -> np.ndarray:
    """An array's range of waiting tasks shrinks from one dump to the next, so the smallest is the latest."""
    is_range = records["stands_for"].notna() & records["array_job"].notna() & (records["skip"] == UNFINISHED)
    ranges = records.loc[is_range, ["array_job", "submit", "stands_for"]]
    ranges = ranges.assign(row=np.flatnonzero(is_range), file=ranges.index // LINES_PER_FILE)
    ranges = ranges.sort_values("stands_for", kind="stable")
    latest_file = ranges.groupby(["array_job", "submit"], observed=True)["file"].transform("first")
    found = np.zeros(len(records), bool)
    found[ranges["row"][ranges["file"] != latest_file]] = True
    return found


def _repeated(ids: pd.Series) -> np.ndarray:
    """Which ids occur more than once."""
    if _ascend(ids):
        return np.zeros(len(ids), bool)
    # A hash table of ten million texts takes 0.8 GB. Sorted hashes show the few that are worth comparing.
    blocks = (ids.iloc[first : first + _BLOCK].to_numpy() for first in range(0, len(ids), _BLOCK))
    hashes = np.fromiter(map(hash, chain.from_iterable(blocks)), np.int64, len(ids))
    in_order = np.sort(hashes)
    found = np.isin(hashes, in_order[1:][in_order[1:] == in_order[:-1]]) & ids.notna().to_numpy()
    found[found] = ids[found].duplicated(keep=False)
    return found


def _ascend(ids: pd.Series) -> bool:
    """Whether each id is longer than the last, or as long and later in the alphabet, as job numbers are."""
    longer = np.diff(ids.str.len().to_numpy())
    later = np.asarray(ids.array[1:] > ids.array[:-1])
    return bool(((longer > 0) | ((longer == 0) & later)).all())


def _strays(submit: np.ndarray) -> np.ndarray:
    """The few submit times, if any, that lie years away from all the others."""
    times = np.sort(submit[~np.isnan(submit)], kind="stable")  # one pass, if they are in order
    gaps = np.flatnonzero(np.diff(times) > limits.MAX_RUN_S) + 1
    few = most_strays(len(times))
    early = gaps[gaps <= few]
    late = gaps[gaps >= len(times) - few]
    first = times[early].max(initial=-np.inf)
    first_late = times[late].min(initial=np.inf)
    return (submit < first) | (submit >= first_late)


def most_strays(count: int) -> int:
    """How many of so many submit times may be stray ones: one in a hundred, or one in a short log."""
    if count <= 2:
        return 0
    return max(count // 100, 1)
