"""For the admin: who holds memory that they don't use, and what they could ask for instead."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from batchcast.experiments.runs._columns import Groups, take
from batchcast.experiments.runs.suggestions import _memory_suggestions
from batchcast.workloads.units import GIB, HOUR

_BATCH = 250_000  # jobs at a time, so that a huge log is never copied whole
_NEEDED = [
    *("job_id", "user", "name", "cores", "nodes", "runtime", "oom_kills", "recorded_state"),
    *("memory_requested_mib", "memory_peak_mib", "memory_needed_mib", "memory_per_core"),
    *("step_failed", "step_out_of_memory", "exclusive"),
]


def _memory_advice(
    jobs: pd.DataFrame,
    attempts: pd.DataFrame,
    window: tuple[float, float] = (-np.inf, np.inf),
    node_cores: float = math.inf,
) -> pd.DataFrame | None:
    """A row for each user, application, width of job and suggestion, or None if no peak was measured.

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


def spelled_option(mib: float, per_core: bool) -> str:
    """Such as --mem=4G or --mem-per-cpu=1536M."""
    whole = math.ceil(round(mib, 3))
    size = f"{whole // GIB}G" if whole % GIB == 0 else f"{whole}M"
    return f"--mem-per-cpu={size}" if per_core else f"--mem={size}"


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
    uses = _memory_suggestions(jobs, node_cores)
    hours = jobs["runtime"].to_numpy() / HOUR
    peak = jobs["memory_peak_mib"].to_numpy()
    request = uses["asked"]
    suggested = uses["suggested"]
    oom_kills = jobs["oom_kills"].to_numpy()
    lost = np.zeros(len(jobs))
    lost[oom_kills > 0] = lost_by_job.reindex(jobs["job_id"][oom_kills > 0])

    keys = {
        "user": jobs["user"].array,
        "application": pd.Series(uses["application"]).where(jobs["name"].notna().to_numpy()).array,
        "cores": uses["cores"],
        "nodes": jobs["nodes"].array,
    }
    option = {name: uses[name] for name in ("per_core", "divisor", "suggested")}
    kinds = Groups(*keys.values(), *option.values())
    option = take(option, kinds.first_rows)
    spelled = [
        None if math.isnan(mib) else spelled_option(mib / divisor, per_core)
        for per_core, divisor, mib in zip(*(column.tolist() for column in option.values()), strict=True)
    ]
    freed = np.where(uses["enough"] <= suggested, request - suggested, 0)
    figures = {
        "jobs": kinds.sizes,
        "requested_gib_h": kinds.sum(request * hours / GIB),
        "unused_gib_h": kinds.sum((request - peak).clip(min=0) * hours / GIB),
        "freed_gib_h": kinds.sum(freed * hours / GIB),
        "jobs_over_suggestion": kinds.count(uses["enough"] > suggested),
        "oom_kills": kinds.count(oom_kills),
        "lost_core_h": kinds.sum(lost),
        "median_request_mib": pd.Series(request).groupby(kinds.of_row).median().to_numpy(),
        "largest_peak_mib": kinds.max(peak),
        "suggested_request_mib": option["suggested"],
        "suggested_option": pd.array(spelled, "str"),
    }
    return pd.DataFrame(take(keys, kinds.first_rows) | figures)
