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

from batchcast.experiments.runs.same_request import most_needed_elsewhere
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
    counted = uses[uses["weight"] > 0]
    if counted.empty:
        return None
    suggestions = _suggestions(uses, resource)
    by_user = counted.assign(share=counted["used"] / counted["asked"]).groupby("user", observed=True)
    users = by_user.agg(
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


def memory_suggestions(jobs: pd.DataFrame, node_cores: float) -> pd.DataFrame:
    """For each job with a peak: what is `suggested`, or NaN, and its option's `per_core` and `divisor`."""
    uses = _uses(jobs, MEMORY, node_cores)
    suggestions = _suggestions(uses[uses["asked"] > 0], MEMORY)
    return uses[["per_core", "divisor"]].assign(suggested=_suggested_for(uses, suggestions))


def _users(jobs: pd.DataFrame) -> pd.Series:
    users = jobs["user"]
    return users if "" in users.cat.categories else users.cat.add_categories("").fillna("")


def _uses(jobs: pd.DataFrame, resource: Resource, node_cores: float) -> pd.DataFrame:
    """A row for each job. `asked` over `divisor` is the figure that its user typed."""
    asked = jobs[resource.asked]
    used = jobs[resource.used]
    telling = shows_need(jobs)
    nodes = jobs["nodes"].fillna(0).astype(int)
    if resource is MEMORY:
        ran_out = ran_out_of_memory(jobs)
        weight = jobs["runtime"] / HOUR / GIB
        per_core, divisor = _memory_option(jobs, node_cores)
        needed = memory_to_ask_for(jobs, node_cores)
        used = used.mask(nodes == 1, needed)  # which adds the batch script to its steps
        is_per_node = ~jobs["memory_per_core"].fillna(False).astype(bool)
        spread = is_per_node & (nodes == 0) & jobs["memory_needed_mib"].notna()
    else:
        ran_out = jobs["recorded_state"] == "timed_out"
        weight = jobs["cores"] / HOUR
        per_core = pd.Series(False, jobs.index)
        divisor = pd.Series(1, jobs.index)
        needed = used
        is_per_node = spread = pd.Series(False, jobs.index)
    weight = weight.where(telling | ran_out, 0)
    columns = {
        "user": _users(jobs),
        "application": applications(jobs["name"]),
        "cores": jobs["cores"],
        "nodes": nodes.where(is_per_node, 0),  # the nodes that it got matter only to a figure for each
        "whole_nodes": nodes.where(jobs["exclusive"].fillna(False).astype(bool), 0),
        "spread": spread,
        "per_core": per_core,
        "divisor": divisor,
        "asked": asked,
        "used": used,
        "needed": needed.mask(ran_out, np.inf),
        "shown": needed.where(telling),
        "telling": telling,
        "ran_out": ran_out,
        "weight": weight,
        "requested": asked * weight,
        "unused": (asked - used).clip(lower=0).mask(ran_out, 0) * weight,
    }
    uses = pd.DataFrame(columns)
    uses["request"] = uses.groupby(_REQUEST, dropna=False, observed=True).ngroup()
    return uses


def _memory_option(jobs: pd.DataFrame, node_cores: float) -> tuple[pd.Series, pd.Series]:
    """Whether each job's memory is typed as --mem-per-cpu, and what to divide the whole job's by for that.

    --mem is for each node. So a job with an unknown number of nodes, which may not fit on one of
    `node_cores`, is advised by the core.
    """
    may_spread = jobs["nodes"].isna() & (jobs["cores"] > node_cores)
    per_core = (jobs["memory_per_core"].fillna(False) | may_spread).astype(bool)
    return per_core, jobs["cores"].where(per_core, jobs["nodes"].fillna(1)).astype(int)


def _round_size(mib: np.ndarray) -> np.ndarray:
    """Sizes rounded up by at most an eighth, to figures that people type."""
    step = 2 ** (np.floor(np.log2(mib)) - 3).clip(min=0)
    return np.ceil(mib / step) * step


def _suggestions(uses: pd.DataFrame, resource: Resource) -> pd.DataFrame:
    uses = uses[uses["user"] != ""]
    whole = _suggest(uses, resource, by_application=False)
    split = _suggest(uses, resource, by_application=True)
    freed_if_split = split.groupby("request")["freed"].transform("sum")
    freed_if_whole = split["request"].map(whole.set_index("request")["freed"]).fillna(0)
    split = split[freed_if_split > _WORTH_SPLITTING * freed_if_whole]
    whole = whole[~whole["request"].isin(split["request"])]
    # Without an application, a suggestion is for all the jobs of its request.
    rows = pd.concat([whole.assign(application=None), split], ignore_index=True)
    return rows.sort_values("freed", ascending=False, kind="stable", ignore_index=True)


def _suggest(uses: pd.DataFrame, resource: Resource, by_application: bool) -> pd.DataFrame:
    """A row for each set of jobs that could ask for much less. A set is a request, or its application."""
    apart = ["application"] if by_application else []
    set_of_job = uses.groupby(["request", *apart], observed=True).ngroup()
    by_set = uses.groupby(set_of_job)
    _, first_jobs = np.unique(set_of_job, return_index=True)
    sets = uses[["request", *_REQUEST, *apart]].iloc[first_jobs].reset_index(drop=True)
    sizes = by_set.size()
    placed = sets.join(by_set[["needed", "spread", "whole_nodes"]].max())
    sets["elsewhere"] = most_needed_elsewhere(placed, ["user", *apart], sizes >= _FEWEST_JOBS)

    for_all = _covering(sets, uses, set_of_job, resource).assign(exceptions=0, ran_out=0)
    if resource is not MEMORY:  # users can seldom tell which of their jobs will run long
        return for_all
    rank = by_set["needed"].rank(method="first", ascending=False)
    is_usual = rank > _EXCEPTIONS * by_set["telling"].transform("sum")
    for_most = _covering(sets.drop(for_all.index), uses, set_of_job[is_usual], resource)
    for_most["exceptions"] = sizes.loc[for_most.index] - for_most["jobs"]
    for_most["ran_out"] = by_set["ran_out"].sum().loc[for_most.index]
    return pd.concat([for_all, for_most])


def _covering(
    sets: pd.DataFrame, uses: pd.DataFrame, set_of_job: pd.Series, resource: Resource
) -> pd.DataFrame:
    """The sets whose jobs in `set_of_job` fit in much less than they ask. `suggested` is for a whole job."""
    by_set = uses[["telling", "weight", "needed", "shown"]].loc[set_of_job.index].groupby(set_of_job)
    totals = by_set[["telling", "weight"]].sum()
    totals = totals.assign(jobs=by_set.size(), most=by_set["needed"].max(), most_shown=by_set["shown"].max())
    sets = sets.join(totals, how="inner")
    sets["covered"] = np.fmax(sets["most"], sets.pop("elsewhere"))
    # A run that had used far more than the others when it was cut short may need any amount.
    is_bounded = sets["most"] <= _MARGIN * sets["most_shown"]
    sets = sets[(sets["telling"] >= _FEWEST_JOBS) & is_bounded & np.isfinite(sets["covered"])]
    asked = sets["asked"].to_numpy()
    divisor = sets["divisor"].to_numpy()
    enough = (sets["covered"] * (_MARGIN + _MARGIN_OF_FEW / sets["telling"])).to_numpy(float)
    if resource is MEMORY:
        # Peaks are sampled, so a tiny one may have missed the real peak.
        least = np.minimum(_LEAST_MEMORY_MIB, asked / 4)
        suggested = _round_size(np.maximum(enough, least) / divisor) * divisor
    else:
        suggested = _ROUND_TIMES[np.searchsorted(_ROUND_TIMES, enough)]
    sets = sets.assign(suggested=suggested, freed=(asked - suggested) * sets["weight"])
    return sets[suggested <= _WORTH_ASKING * asked]


def _check(uses: pd.DataFrame, resource: Resource) -> tuple[int, int]:
    """Make suggestions from the earlier half of each request's jobs, and try them on the later half."""
    requests = uses.groupby("request")
    is_earlier = requests.cumcount() < requests["asked"].transform("size") / 2
    suggestions = _suggestions(uses[is_earlier], resource)
    later = uses[~is_earlier]
    suggested = _suggested_for(later, suggestions)
    is_over = later["needed"] > suggested
    is_checked = (later["telling"] & suggested.notna()) | is_over
    return int(is_checked.sum()), int(is_over.sum())


def _suggested_for(uses: pd.DataFrame, suggestions: pd.DataFrame) -> pd.Series:
    """For each job, the suggestion for its request or else for its application, or NaN."""

    def matched(rows: pd.DataFrame, keys: list[str]) -> pd.Series:
        found = uses[keys].merge(rows[[*keys, "suggested"]], on=keys, how="left")
        return found["suggested"].astype(float).set_axis(uses.index)

    is_split = suggestions["application"].notna()
    for_request = matched(suggestions[~is_split], ["request"])
    return for_request.fillna(matched(suggestions[is_split], ["request", "application"]))
