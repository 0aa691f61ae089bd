"""Make the columns of the jobs to replay keep the job table's promises."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.records.gathering import TEXTS
from batchcast.workloads.slurm.hostlist import WELL_FORMED, expand
from batchcast.workloads.table.workload import FLAG_COLUMNS
from batchcast.workloads.units import YEAR, counted

_MOST_COUNTED = 2**32
_LATEST_UNIX_TIME = 2**33  # in 2242
_FEWEST_TO_COMPARE = 20  # jobs with both a peak and a request


def count_nodes_as_cores(records: pd.DataFrame, facts: Facts) -> None:
    """A site that hands out whole nodes may log no cores. Each of a job's nodes then counts as one core."""
    if (records["cores"] > 0).any() or not (records["nodes"] > 0).any():
        return
    records["cores"] = records["nodes"]
    records["exclusive"] = 1.0
    facts.assume(
        "The log counts nodes and no cores, so jobs take whole nodes and a core stands for a node: "
        "core-hours are node-hours. In a scenario, give each node cores = 1."
    )


def check_limits(jobs: pd.DataFrame, places: pd.Index, facts: Facts) -> None:
    """Refuse jobs, in order of submission, that pass a limit. `places` are where they are in the log."""
    first, last = jobs["submit"].iloc[[0, -1]]
    if last - first > limits.MAX_SPAN_S:
        raise InputError(
            f"{facts.where(places[-1])}: submitted more than the limit of "
            f"{limits.MAX_SPAN_S // YEAR} years after {facts.where(places[0])}"
        )
    if facts.epoch is not None and not 0 <= facts.epoch + first < _LATEST_UNIX_TIME:
        raise InputError(f"{facts.where(places[0])}: the submit time is not between 1970 and 2242")
    for column, most in (
        ("cores", limits.MAX_CORES),
        ("nodes", limits.MAX_NODES),
        ("gpus", limits.MAX_CORES),
    ):
        if jobs[column].max() > most:
            raise InputError(
                f"{facts.where(places[jobs[column].idxmax()])}: over the limit of {most:,} {column}"
            )


def normalise(jobs: pd.DataFrame, origin: float) -> None:
    """Count times from `origin`, put them in order, and make impossible values null."""
    jobs["submit"] -= origin
    jobs["start"] = np.maximum(jobs["start"] - origin, jobs["submit"])
    jobs["eligible"] = np.fmin(np.fmax(jobs["eligible"] - origin, jobs["submit"]), jobs["start"])
    jobs["runtime"] = np.maximum(jobs["runtime"], 1)
    jobs["cores"] = np.ceil(jobs["cores"])
    jobs["nodes"] = np.minimum(np.ceil(jobs["nodes"].where(jobs["nodes"] > 0)), jobs["cores"])
    jobs["gpus"] = np.ceil(jobs["gpus"].where(jobs["gpus"] >= 0))
    for column in jobs.columns.intersection(["array_throttle", "nice", "twin"]):
        jobs[column] = np.trunc(jobs[column].where(jobs[column].abs() < _MOST_COUNTED))
    highest = {
        "time_limit": limits.MAX_RUN_S,
        "memory_requested_mib": limits.MAX_MEMORY_MIB,
        "memory_peak_mib": limits.MAX_MEMORY_MIB,
        "memory_needed_mib": limits.MAX_MEMORY_MIB,
        "array_throttle": _MOST_COUNTED,
        "power_w": np.inf,
        "metered_nodes": limits.MAX_NODES,
    }
    for column in jobs.columns.intersection(list(highest)):
        jobs[column] = jobs[column].where(jobs[column].between(0, highest[column], "right"))
    if "eligible_lag" in jobs:
        jobs["eligible_lag"] = jobs["eligible_lag"].where(jobs["eligible_lag"].between(0, limits.MAX_RUN_S))
    for column in jobs.columns.intersection(FLAG_COLUMNS):
        jobs[column] = np.sign(jobs[column].abs())
    for column in jobs.columns.intersection(TEXTS):
        jobs[column] = _with_used_names(jobs[column])


def _with_used_names(names: pd.Series) -> pd.Series:
    """The column with just the categories that it uses, sorted, so that equal logs give equal tables."""
    used = np.zeros(len(names.cat.categories) + 1, bool)  # the last is for null
    used[names.cat.codes.to_numpy()] = True
    return names.cat.set_categories(names.cat.categories[used[:-1]].sort_values())


def discard_copied_peaks(jobs: pd.DataFrame, facts: Facts) -> None:
    """Some logs give the request again as the memory used, from which nothing can be learnt."""
    peak = jobs["memory_peak_mib"]
    request = jobs["memory_requested_mib"]
    measured = (peak.notna() & request.notna()).sum()
    if measured < _FEWEST_TO_COMPARE:
        return
    copied = ((peak - request).abs() <= 1e-9 * request).sum()
    if copied >= 0.9 * measured:
        jobs[["memory_peak_mib", "memory_needed_mib"]] = np.nan
        facts.assume(
            f"The log's used memory is a copy of the request ({copied / measured:.1%} of jobs), "
            "so it counts as not measured."
        )


def discard_unreadable_hosts(jobs: pd.DataFrame, facts: Facts) -> None:
    """Forget the host lists that are malformed, as when a dump has cut them short."""
    lists = jobs["hosts"].cat.categories
    unreadable = [text for text in lists[_are_doubtful(lists)] if not _expands(text)]
    if len(unreadable):
        count = int(jobs["hosts"].isin(unreadable).sum())
        jobs["hosts"] = jobs["hosts"].cat.remove_categories(unreadable)
        facts.assume(f"The hosts of {counted(count, 'job')} are no list like n[1-3,7], and count as unknown.")


def _are_doubtful(lists: pd.Index) -> np.ndarray:
    """Which host lists may be malformed, run backwards or be too long. It is too slow to expand them all."""
    parts = pc.split_pattern_regex(pa.array(lists, pa.large_string()), r"[\[\], ]")
    distinct = pc.list_flatten(parts).dictionary_encode()
    ends = pc.extract_regex(distinct.dictionary, r"^(?P<low>\d{1,18})-(?P<high>\d{1,18})$")
    low, high = (
        pc.struct_field(ends, key).cast(pa.int64()).fill_null(0).to_numpy() for key in ("low", "high")
    )
    widths = np.where(high < low, np.inf, high - low + 1)[distinct.indices.to_numpy()]
    most = np.bincount(pc.list_parent_indices(parts).to_numpy(), widths, len(lists))
    multiplies = lists.str.contains(r"\][^,]*\[")
    return (most > limits.MAX_NODES) | multiplies | ~lists.str.fullmatch(WELL_FORMED)


def _expands(text: str) -> bool:
    try:
        expand(text)
    except InputError:
        return False
    return True
