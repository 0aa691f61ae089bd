"""For the admin: who holds memory that they don't use, and what they could ask for instead."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from batchcast.workloads.table.applications import applications
from batchcast.workloads.table.needs import memory_to_ask_for, ran_out_of_memory, shows_need
from batchcast.workloads.units import GIB, HOUR

MIN_JOBS = 3  # that ran to their natural end; with fewer, there is no suggestion
COVERED = 0.98  # of an application's core-time
MARGIN = 1.2

_BATCH = 250_000  # jobs at a time, so that a huge log is never copied whole
_NEEDED = [
    *("job_id", "user", "name", "cores", "nodes", "runtime", "oom_kills", "recorded_state"),
    *("memory_requested_mib", "memory_peak_mib", "memory_needed_mib", "memory_per_core"),
    *("step_failed", "step_out_of_memory"),
]


def memory_advice(
    jobs: pd.DataFrame,
    attempts: pd.DataFrame,
    window: tuple[float, float] = (-np.inf, np.inf),
    node_cores: float = math.inf,
) -> pd.DataFrame | None:
    """A row for each user, application and width of job, or None if no peak was measured.

    The user with the most unused memory in all comes first. It takes a result's tables, and counts the jobs
    with a measured peak that were submitted in the window. `node_cores` is the size of the largest node.
    """
    counted = jobs["memory_peak_mib"].notna() & jobs["start"].notna() & jobs["submit"].between(*window)
    if not counted.any():
        return None
    killed = attempts[attempts["outcome"] == "out_of_memory"]
    lost = killed["cores"] * (killed["end"] - killed["start"] - killed["saved_s"]) / HOUR
    lost_by_job = lost.groupby(killed["job_id"]).sum()
    batches = (jobs[_NEEDED].iloc[rows] for rows in _batches(jobs["user"], counted.to_numpy()))
    table = pd.concat([_rows(batch, lost_by_job, node_cores) for batch in batches], ignore_index=True)
    by_user = table.groupby("user", dropna=False, observed=True)
    table["user_unused_gib_h"] = by_user["unused_gib_h"].transform("sum")
    order = ["user_unused_gib_h", "user", "unused_gib_h", "lost_core_h"]
    return table.sort_values(order, ascending=[False, True, False, False], ignore_index=True)


def memory_option(jobs: pd.DataFrame, node_cores: int = 1) -> tuple[pd.Series, pd.Series]:
    """Whether each job's memory is typed as --mem-per-cpu, and what to divide the whole job's by for that.

    --mem is for each node. So a job with an unknown number of nodes, which may not fit on one of
    `node_cores`, is advised by the core.
    """
    may_spread = jobs["nodes"].isna() & (jobs["cores"] > node_cores)
    per_core = (jobs["memory_per_core"].fillna(False) | may_spread).astype(bool)
    return per_core, jobs["cores"].where(per_core, jobs["nodes"].fillna(1)).astype(int)


def spelled_option(mib: float, per_core: bool) -> str:
    """Such as --mem=4G or --mem-per-cpu=1536M."""
    whole = math.ceil(round(mib, 3))
    size = f"{whole // GIB}G" if whole % GIB == 0 else f"{whole}M"
    return f"--mem-per-cpu={size}" if per_core else f"--mem={size}"


def round_size(mib: np.ndarray) -> np.ndarray:
    """Sizes rounded up by at most an eighth, to figures that people type."""
    step = 2 ** (np.floor(np.log2(mib)) - 3).clip(min=0)
    return np.ceil(mib / step) * step


def _batches(users: pd.Series, counted: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of the counted jobs, with all of a user's in one batch."""
    codes = users.cat.codes.to_numpy()  # -1, for no user, picks the last of `batch_of_user`
    sizes = users[counted].value_counts(sort=False).to_numpy()
    batch_of_user = np.append(sizes.cumsum() // _BATCH, 0).astype(np.int32)
    batch_of_job = batch_of_user[codes]
    for batch in np.unique(batch_of_user):
        rows = np.flatnonzero(counted & (batch_of_job == batch))
        if len(rows):
            yield rows


def _rows(jobs: pd.DataFrame, lost_by_job: pd.Series, node_cores: float) -> pd.DataFrame:
    hours = jobs["runtime"] / HOUR
    peak = jobs["memory_peak_mib"]
    request = jobs["memory_requested_mib"]
    per_core, divisor = memory_option(jobs)
    named = applications(jobs["name"]).where(jobs["name"].notna())
    kinds = pd.DataFrame({"user": jobs["user"], "application": named, "cores": jobs["cores"]})
    kinds = kinds.assign(nodes=jobs["nodes"], per_core=per_core, divisor=divisor)
    kind = kinds.groupby(list(kinds), dropna=False, observed=True).ngroup()
    table = kinds.groupby(kind).first()
    per_core = table.pop("per_core")
    divisor = table.pop("divisor").to_numpy()

    need = memory_to_ask_for(jobs, node_cores)
    suggested = _suggested(jobs, kind, need, divisor, table.assign(per_core=per_core))
    each = suggested[kind]
    victims = jobs["job_id"][jobs["oom_kills"] > 0]
    sums = {
        "jobs": 1,
        "requested_gib_h": request * hours / GIB,
        "unused_gib_h": (request - peak).clip(lower=0) * hours / GIB,
        "freed_gib_h": (request - each).clip(lower=0).where(need <= each) * hours / GIB,
        "jobs_over_suggestion": need > each,
        "oom_kills": jobs["oom_kills"],
        "lost_core_h": victims.map(lost_by_job).astype(float).reindex(jobs.index, fill_value=0),
    }
    options = [
        None if np.isnan(mib) else spelled_option(mib, is_per_core)
        for mib, is_per_core in zip(suggested / divisor, per_core, strict=True)
    ]
    return table.join(pd.DataFrame(sums).groupby(kind).sum()).assign(
        median_request_mib=request.groupby(kind).median(),
        largest_peak_mib=peak.groupby(kind).max(),
        suggested_request_mib=suggested,
        suggested_option=pd.array(options, "str"),
    )


def _suggested(
    jobs: pd.DataFrame, kind: pd.Series, need: pd.Series, divisor: np.ndarray, kinds: pd.DataFrame
) -> np.ndarray:
    """A whole job's request for each kind, or NaN where the log gives no grounds for one."""
    request = jobs["memory_requested_mib"]
    hours = jobs["runtime"] / HOUR
    telling = shows_need(jobs)
    # A run that was cut short can raise the figure, but not lower it.
    covering = np.maximum(_covering(kind, need, hours.where(telling, 0)), _covering(kind, need, hours))
    covering = _wherever_placed(covering, kinds)
    suggested = round_size(MARGIN * covering / divisor) * divisor
    # Nobody is told to ask for more than has been enough.
    suggested = np.minimum(
        suggested, np.maximum(request.groupby(kind).max(), need.groupby(kind).max()).fillna(np.inf)
    )
    too_little = np.fmax(request, need).where(ran_out_of_memory(jobs)).groupby(kind).max()
    has_grounds = (telling.groupby(kind).sum() >= MIN_JOBS) & ~(suggested <= too_little)
    return np.where(has_grounds, suggested, np.nan)


def _wherever_placed(needs: np.ndarray, kinds: pd.DataFrame) -> np.ndarray:
    """Each kind's need, raised to those of kinds that differ only in the nodes that they happened to get."""
    nodes = kinds["nodes"].mask(kinds["per_core"]).fillna(1).to_numpy(float)
    alike = [kinds[key] for key in ("user", "application", "cores")]
    sizes = pd.DataFrame({"whole": needs, "on_a_node": needs / nodes})
    most = sizes.groupby(alike, dropna=False, observed=True).transform("max")
    return np.maximum(most["whole"].to_numpy(), most["on_a_node"].to_numpy() * nodes)


def _covering(kind: pd.Series, need: pd.Series, hours: pd.Series) -> np.ndarray:
    """For each kind, the need that covers most of these hours."""
    jobs = pd.DataFrame({"kind": kind, "need": need, "hours": hours}).sort_values("need", kind="stable")
    hours_of_kind = jobs.groupby("kind")["hours"]
    covers = hours_of_kind.cumsum() >= COVERED * hours_of_kind.transform("sum")
    return jobs[covers].groupby("kind")["need"].first().to_numpy()
