"""What each user could ask for instead, in memory or in time. Both a run and `advise` go by this.

A suggestion is for one *request*: a user's jobs of one width that asked for the same amount, which is most
likely one job script. It covers the most that any of those jobs used, with a margin that is wider the fewer
they are. Where a request serves several applications, each gets its own suggestion if that frees much more.
And where a few jobs alone need all the memory that is asked for, the suggestion is for the others.

Only a run that went on to its natural end is *telling*. One that was cut short can raise a suggestion or
rule it out, but is no grounds for one, and what it left unused is not counted.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from batchcast.experiments.runs._columns import Columns, Groups, take
from batchcast.experiments.runs._same_request import most_needed_elsewhere
from batchcast.workloads.table.applications import applications
from batchcast.workloads.table.needs import memory_to_ask_for, ran_out_of_memory, shows_need
from batchcast.workloads.units import DAY, GIB, HOUR, MINUTE

_FEWEST_JOBS = 5  # that are telling

_MARGIN = 1.2
_MARGIN_OF_FEW = 3  # divided by the number of jobs, and added: ten jobs get 50% in all, and many get 20%
_WORTH_ASKING = 0.75  # a suggestion is at most this share of the request
_WORTH_SPLITTING = 1.5  # suggestions by application must free this many times what one for all does
_EXCEPTIONS = 0.05  # the share of a request's jobs that a suggestion for memory may leave out
_LEAST_MEMORY_MIB = 256
_REQUEST = ["user", "cores", "nodes", "divisor", "per_core", "asked"]
_ROUND_TIMES = np.concatenate(
    [
        np.array([15, 20, 30, 45, 60, 90]) * MINUTE,
        np.array([2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 30, 36]) * HOUR,
        np.arange(2, 366) * DAY,
        [np.inf],
    ]
)


@dataclass(frozen=True)
class Resource:
    """Memory or time, as the job table has it."""

    name: str
    asked: str  # a column, and the key of a route's condition
    used: str
    route_key: str  # gives a job another request
    unit: str  # of a total, as the ending of a metric's name


MEMORY = Resource("memory", "memory_requested_mib", "memory_peak_mib", "memory", "_gib_h")
TIME = Resource("time", "time_limit", "runtime", "time_limit", "_core_h")


@dataclass(frozen=True)
class Waste:
    """What is asked for and not used. Totals are in GiB-hours for memory, and core-hours for time."""

    resource: Resource
    # By user, the most unused first: all_jobs, and for the `jobs` among them that show their need,
    # ran_out, requested, unused, freed and usual_share.
    users: pd.DataFrame
    suggestions: pd.DataFrame  # a row for each, the most freed first
    checked_jobs: int  # later jobs that got a suggestion from the earlier half of their request's
    jobs_over: int  # those of them that used more


def waste(jobs: pd.DataFrame, resource: Resource, node_cores: float) -> Waste | None:
    """From a result's jobs. None if no job that shows its need has both a request and a use."""
    is_measured = (jobs[resource.asked] > 0) & jobs[resource.used].notna()
    uses = _uses(jobs[is_measured], resource, node_cores)
    counted = pd.DataFrame(take(uses, uses["weight"] > 0))
    if counted.empty:
        return None
    suggestions = _as_table(_suggestions(uses, resource))
    unused = (counted["asked"] - counted["used"]).clip(lower=0).mask(counted["ran_out"], 0)
    counted["requested"] = counted["asked"] * counted["weight"]
    counted["unused"] = unused * counted["weight"]
    counted["share"] = counted["used"] / counted["asked"]
    users = counted.groupby("user", observed=True).agg(
        jobs=("asked", "size"),
        ran_out=("ran_out", "sum"),
        requested=("requested", "sum"),
        unused=("unused", "sum"),
        usual_share=("share", "median"),
    )
    users["all_jobs"] = _users(jobs).value_counts()
    users["freed"] = (
        suggestions.groupby("user", observed=True)["freed"].sum().reindex(users.index, fill_value=0)
    )
    users = users.sort_values("unused", ascending=False, kind="stable")
    return Waste(resource, users, suggestions, *_check(uses, resource))


def _memory_suggestions(jobs: pd.DataFrame, node_cores: float) -> Columns:
    """The columns of `_uses` for jobs with a peak, and what is `suggested` for each job, or NaN."""
    uses = _uses(jobs, MEMORY, node_cores)
    suggestions = _suggestions(uses, MEMORY)
    return uses | {"suggested": _suggested_for(uses, suggestions)}


def _users(jobs: pd.DataFrame) -> pd.Series:
    users = jobs["user"]
    return users if "" in users.cat.categories else users.cat.add_categories("").fillna("")


def _uses(jobs: pd.DataFrame, resource: Resource, node_cores: float) -> Columns:
    """A row for each job. `asked` over `divisor` is the figure that its user typed."""
    used = jobs[resource.used].to_numpy()
    cores = jobs["cores"].to_numpy()
    nodes = jobs["nodes"].to_numpy(int, na_value=0)
    telling = shows_need(jobs).to_numpy()
    if resource is MEMORY:
        ran_out = ran_out_of_memory(jobs).to_numpy()
        weight = jobs["runtime"].to_numpy() / HOUR / GIB
        enough = memory_to_ask_for(jobs, node_cores).to_numpy()
        used = np.where(nodes == 1, enough, used)  # which adds the batch script to its steps
        is_per_node = ~jobs["memory_per_core"].to_numpy(bool, na_value=False)
        spread = is_per_node & (nodes == 0) & jobs["memory_needed_mib"].notna().to_numpy()
        # --mem is for each node. So a job with an unknown number of nodes, which may not fit on one of
        # `node_cores`, is advised by the core.
        per_core = ~is_per_node | ((nodes == 0) & (cores > node_cores))
        divisor = np.where(per_core, cores, nodes.clip(min=1))
    else:
        ran_out = (jobs["recorded_state"] == "timed_out").to_numpy()
        weight = cores / HOUR
        enough = used
        is_per_node = spread = per_core = np.zeros(len(jobs), bool)
        divisor = np.ones(len(jobs), int)
    uses: Columns = {
        "user": _users(jobs).array,
        "application": applications(jobs["name"]).array,
        "cores": cores,
        "nodes": np.where(is_per_node, nodes, 0),  # the nodes that it got matter only to a figure for each
        "whole_nodes": np.where(jobs["exclusive"].to_numpy(bool, na_value=False), nodes, 0),
        "spread": spread,
        "per_core": per_core,
        "divisor": divisor,
        "asked": jobs[resource.asked].to_numpy(),
        "used": used,
        "enough": enough,  # for as far as it ran
        "needed": np.where(ran_out, np.inf, enough),
        "telling": telling,
        "ran_out": ran_out,
        "weight": np.where(telling | ran_out, weight, 0),
    }
    uses["request"] = Groups(*(uses[key] for key in _REQUEST)).of_row
    uses["request_and_application"] = Groups(uses["request"], uses["application"]).of_row
    return uses


def _round_size(mib: np.ndarray) -> np.ndarray:
    """Sizes rounded up by at most an eighth, to figures that people type."""
    step = 2 ** (np.floor(np.log2(mib)) - 3).clip(min=0)
    return np.ceil(mib / step) * step


def _suggestions(uses: Columns, resource: Resource) -> tuple[Columns, Columns]:
    """Those that are for all the jobs of a request, and those that are for one of its applications."""
    uses = take(uses, (uses["user"] != "") & (uses["asked"] > 0))
    whole = _suggest(uses, resource, "request", owner=["user"])
    split = _suggest(uses, resource, "request_and_application", owner=["user", "application"])
    requests = Groups(split["request"])
    freed_if_split = requests.sum(split["freed"])[requests.of_row]
    freed_if_whole = np.nan_to_num(_look_up(whole, "freed", split, by="request"))
    split = take(split, freed_if_split > _WORTH_SPLITTING * freed_if_whole)
    return take(whole, ~np.isin(whole["request"], split["request"])), split


def _as_table(suggestions: tuple[Columns, Columns]) -> pd.DataFrame:
    whole, split = map(pd.DataFrame, suggestions)
    # Without an application, a suggestion is for all the jobs of its request.
    rows = pd.concat([whole.assign(application=None), split], ignore_index=True)
    return rows.sort_values("freed", ascending=False, kind="stable", ignore_index=True)


def _suggest(uses: Columns, resource: Resource, key: str, owner: list[str]) -> Columns:
    """A row for each set of jobs that could ask for much less. A set's jobs have the same `key`."""
    by_set = Groups(uses[key])
    sets = {name: uses[name][by_set.first_rows] for name in (key, "request", *owner, *_REQUEST)}
    placed = {name: sets[name] for name in ("cores", "nodes", "per_core", "asked")}
    placed |= {name: by_set.max(uses[name]) for name in ("needed", "whole_nodes")}
    placed["spread"] = by_set.any(uses["spread"])
    owners = Groups(*(sets[name] for name in owner)).of_row
    sets["elsewhere"] = most_needed_elsewhere(placed, owners, by_set.sizes >= _FEWEST_JOBS)

    is_covered = np.ones(len(by_set.of_row), bool)
    sets |= _covering(sets, uses, by_set, is_covered, resource)
    if resource is MEMORY:  # users can seldom tell which of their jobs will run long
        most_exceptions = np.where(sets["is_worthwhile"], 0, _EXCEPTIONS * sets["telling"])
        is_covered = ~_are_largest(uses["needed"], by_set, most_exceptions)
        sets |= _covering(sets, uses, by_set, is_covered, resource)
    sets["exceptions"] = by_set.sizes - sets["jobs"]
    sets["ran_out"] = by_set.count(uses["ran_out"])
    # Unlike a plain sum, pandas' gathers no rounding errors, which would decide between equal gains.
    sets["weight"] = pd.Series(uses["weight"][is_covered]).groupby(by_set.of_row[is_covered]).sum().to_numpy()
    sets = take(sets, sets["is_worthwhile"])
    return sets | {"freed": (sets["asked"] - sets["suggested"]) * sets["weight"]}


def _are_largest(needs: np.ndarray, by_set: Groups, counts: np.ndarray) -> np.ndarray:
    """Whether each job is among the so many of its set that need the most."""
    rows = np.flatnonzero(counts[by_set.of_row] >= 1)
    set_of_row = by_set.of_row[rows]
    ranks = pd.Series(needs[rows]).groupby(set_of_row).rank(method="first", ascending=False).to_numpy()
    are_largest = np.zeros(len(needs), bool)
    are_largest[rows] = ranks <= counts[set_of_row]
    return are_largest


def _covering(
    sets: Columns, uses: Columns, by_set: Groups, is_covered: np.ndarray, resource: Resource
) -> Columns:
    """What is `suggested` for a whole job to hold each set's covered jobs, and whether that is worthwhile."""
    is_telling = is_covered & uses["telling"]
    telling = by_set.count(is_telling)
    most = by_set.max(np.where(is_covered, uses["needed"], np.nan))
    most_shown = by_set.max(np.where(is_telling, uses["enough"], np.nan))
    covered = np.fmax(most, sets["elsewhere"])
    # A run that had used far more than the others when it was cut short may need any amount.
    has_grounds = (telling >= _FEWEST_JOBS) & (most <= _MARGIN * most_shown) & np.isfinite(covered)
    margin = _MARGIN + _MARGIN_OF_FEW / telling.clip(min=1)
    enough = np.where(has_grounds, covered * margin, sets["asked"])
    if resource is MEMORY:
        # Peaks are sampled, so a tiny one may have missed the real peak.
        least = np.minimum(_LEAST_MEMORY_MIB, sets["asked"] / 4)
        suggested = _round_size(np.maximum(enough, least) / sets["divisor"]) * sets["divisor"]
    else:
        suggested = _ROUND_TIMES[np.searchsorted(_ROUND_TIMES, enough)]
    return {
        "jobs": by_set.count(is_covered),
        "telling": telling,
        "most": most,
        "suggested": suggested,
        "is_worthwhile": has_grounds & (suggested <= _WORTH_ASKING * sets["asked"]),
    }


def _check(uses: Columns, resource: Resource) -> tuple[int, int]:
    """Make suggestions from the earlier half of each request's jobs, and try them on the later half."""
    requests = pd.Series(uses["request"]).groupby(uses["request"])
    is_earlier = (requests.cumcount() < requests.transform("size") / 2).to_numpy()
    suggestions = _suggestions(take(uses, is_earlier), resource)
    later = take(uses, ~is_earlier)
    suggested = _suggested_for(later, suggestions)
    is_over = later["needed"] > suggested
    is_checked = (later["telling"] & ~np.isnan(suggested)) | is_over
    return int(is_checked.sum()), int(is_over.sum())


def _suggested_for(uses: Columns, suggestions: tuple[Columns, Columns]) -> np.ndarray:
    """For each job, the suggestion for its request or else for its application, or NaN."""
    whole, split = suggestions
    for_request = _look_up(whole, "suggested", uses, by="request")
    for_application = _look_up(split, "suggested", uses, by="request_and_application")
    return np.where(np.isnan(for_request), for_application, for_request)


def _look_up(table: Columns, column: str, rows: Columns, by: str) -> np.ndarray:
    """For each of the rows, a column of the table's row with the same key, or NaN."""
    return pd.Series(table[column], table[by]).reindex(rows[by]).to_numpy()
