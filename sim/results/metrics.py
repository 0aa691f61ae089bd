"""The metrics of a run. docs/reference/results.md defines each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.machine.records import METERS
from batchcast.sim.results.tables import JOULES_PER_KWH, Tables
from batchcast.sim.running.state import FINISHED, OUTCOMES, PREEMPTED, REJECTED, TIMED_OUT
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.table.over_limit import OVER_LIMIT
from batchcast.workloads.table.workload import RUNNING
from batchcast.workloads.units import DAY, GIB, HOUR

SLOWDOWN_BOUND_S = 10

Window = tuple[float, float]


def measure(tables: Tables, window: Window) -> dict[str, Any]:
    """Every metric over a window, which begins and ends with rows of the timeline.

    A metric that the input can't give is None.
    """
    metrics = _per_job(tables, window) | _use(tables, window)
    return {name: plain(value) for name, value in (metrics | _energy(tables, window)).items()}


def plain(value: Any) -> Any:
    """A number as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def bounded_slowdowns(jobs: Mapping[str, np.ndarray] | pd.DataFrame) -> np.ndarray:
    """Each job's time from eligible to its end, over the running time that it kept.

    Results before format 3 have no `saved_s` and `lost_s`, since their waits hold both.
    """
    run = jobs["end"] - jobs["start"]
    run += jobs.get("saved_s", 0)
    slowdown = run + jobs["wait"]
    slowdown += jobs.get("lost_s", 0)
    slowdown /= np.maximum(run, SLOWDOWN_BOUND_S)
    return np.asarray(np.maximum(slowdown, 1))


def _per_job(tables: Tables, window: Window) -> dict[str, Any]:
    jobs = tables.job_columns
    submit = tables.log["submit"].to_numpy()
    inside = (submit >= window[0]) & (submit <= window[1])
    ran = inside & (jobs["outcome"] != REJECTED)
    outcomes = dict(zip(OUTCOMES, np.bincount(jobs["outcome"][inside], minlength=len(OUTCOMES)), strict=True))
    states = tables.log["state"].array[inside]
    logged = np.count_nonzero(states.codes >= 0)
    not_failed = np.count_nonzero(states.isin(["completed", RUNNING]))
    kills = jobs["oom_kills"][inside & (jobs["oom_kills"] > 0)]
    return {
        "jobs": inside.sum(),
        "jobs_finished": outcomes["finished"],
        "jobs_failed": ran.sum() - outcomes["finished"],
        "jobs_rejected": outcomes["rejected"],
        "jobs_outside_window": len(inside) - inside.sum(),
        "jobs_out_of_memory": outcomes["out_of_memory"],
        "jobs_timed_out": outcomes["timed_out"],
        "jobs_node_failed": outcomes["node_failed"],
        "jobs_preempted": outcomes["preempted"],
        "jobs_failed_in_log": logged - not_failed if logged else None,
        "oom_kills": kills.sum(),
        "jobs_oom_killed": np.count_nonzero(kills),
        "preemptions": inside[tables.rows[tables.outcomes == PREEMPTED]].sum(),
        "requeues": jobs["attempts"].sum(where=ran) - ran.sum(),
        **_waits(jobs, ran),
        "turnaround_mean_s": _mean_turnaround(tables, inside & (jobs["outcome"] == FINISHED)),
        **_over_limit(tables, inside),
    }


def _mean_turnaround(tables: Tables, chosen: np.ndarray) -> float | None:
    if not chosen.any():
        return None
    return (tables.job_columns["end"] - tables.log["submit"].to_numpy()).mean(where=chosen)


def _over_limit(tables: Tables, inside: np.ndarray) -> dict[str, Any]:
    """The jobs that reached a time limit which the scenario gave them."""
    log = tables.log
    hit = np.zeros(len(log), bool)
    if OVER_LIMIT in log:
        hit[tables.rows[tables.outcomes == TIMED_OUT]] = True
        hit &= inside & log[OVER_LIMIT].notna().to_numpy()
    split = hit & (tables.job_outcomes == FINISHED)
    rows = np.flatnonzero(hit)
    return {
        "jobs_over_limit": len(rows),
        "users_over_limit": log["user"].iloc[rows].nunique(),
        "over_limit_core_h": (log["cores"].to_numpy()[rows] * log["runtime"].to_numpy()[rows]).sum() / HOUR,
        "jobs_split": split.sum(),
        "split_turnaround_mean_s": _mean_turnaround(tables, split),
    }


def _waits(jobs: dict[str, np.ndarray], ran: np.ndarray) -> dict[str, Any]:
    count = ran.sum() or math.nan
    slowdown_sum = bounded_slowdowns(jobs)[ran].sum()
    wait = jobs["wait"][ran] if ran.any() else np.array([math.nan])
    return {
        "wait_mean_s": wait.mean(),
        "wait_p95_s": np.quantile(wait, 0.95, overwrite_input=True),
        "wait_max_s": wait.max(),
        "boot_wait_mean_s": jobs["boot_wait"].sum(where=ran) / count,
        "boot_wait_share": np.count_nonzero(ran & (jobs["boot_wait"] > 0)) / count,
        "lost_time_mean_s": jobs["lost_s"].sum(where=ran) / count,
        "bounded_slowdown_mean": slowdown_sum / count,
    }


def _logged_per_core_s(tables: Tables) -> np.ndarray | None:
    """For each job, the log's core-seconds that one of its own is worth. None if that is 1 for all."""
    is_scaled = (tables.frequencies != 1).any() or (tables.cores != tables.of_attempts("cores")).any()
    if not (tables.engine.rules.speeds or is_scaled):
        return None
    kept = np.where(tables.outcomes == FINISHED, tables.ends - tables.starts, tables.saved_s)
    computed = np.bincount(tables.rows, tables.cores * (kept - tables.checkpoint_s), len(tables.log))
    logged = tables.log["cores"].to_numpy() * tables.log["runtime"].to_numpy()
    is_known = (tables.job_outcomes == FINISHED) & (computed > 0)
    return np.divide(logged, computed, out=np.ones(len(logged)), where=is_known)


def _integrals(tables: Tables, attempts: slice, window: Window, worth: np.ndarray | None) -> dict[str, float]:
    """What some attempts hold in the window, in core-seconds and MiB-seconds."""
    starts = tables.starts[attempts]
    ends = tables.ends[attempts]
    finished = tables.outcomes[attempts] == FINISHED
    cores = tables.cores[attempts]
    reserved = tables.reserved_mib[attempts]
    peak = tables.of_attempts("memory_peak_mib", attempts)
    useful_until = np.where(finished, ends, starts + tables.saved_s[attempts])
    held = overlap(starts, ends, window)
    kept = overlap(starts, useful_until, window)
    # The time for checkpoints is taken to be spread evenly over what they kept.
    computing = 1 - tables.checkpoint_s[attempts] / np.maximum(useful_until - starts, 1e-9)
    useful = kept * computing
    # A job that is split puts its memory to use in every attempt.
    productive = finished | ((tables.outcomes[attempts] == TIMED_OUT) & (tables.saved_s[attempts] > 0))
    unused = np.where(productive, (reserved - peak).clip(min=0), reserved)
    work = cores * useful
    return {  # without `@`, since waking the threads of BLAS takes longer than all of these sums
        "work": work.sum(),
        "logged_work": (work if worth is None else work * worth[tables.rows[attempts]]).sum(),
        "later_work": (cores * computing * overlap(starts, useful_until, (window[1], math.inf))).sum(),
        "checkpoints": (cores * (kept - useful)).sum(),
        "gpu_work": (tables.gpus[attempts] * useful).sum(),
        "joules": (tables.watts[attempts] * held).sum(),
        "metered_joules": (tables.metered_watts[attempts] * held).sum(),
        "lost": (cores * (held - useful)).sum(),
        "reserved": (reserved * held)[reserved > 0].sum(),
        "used": (peak * held)[productive & (peak > 0)].sum(),
        "waste": (unused * held)[unused >= 0].sum(),
        "judged": (reserved * held)[unused >= 0].sum(),
        "peaks": np.count_nonzero(peak > 0),
        "reservations": np.count_nonzero(reserved > 0),
    }


def _use(tables: Tables, window: Window) -> dict[str, Any]:
    worth = _logged_per_core_s(tables)
    parts = [_integrals(tables, attempts, window, worth) for attempts in tables.chunks()]
    total = {name: sum(part[name] for part in parts) for name in parts[0]}
    groups = tables.engine.groups
    cores = _capacity(tables, window, [group.cores for group in groups])
    memory = _capacity(tables, window, [group.memory or math.nan for group in groups])
    gpus = _capacity(tables, window, [group.gpus for group in groups])
    gpu_use_is_known = tables.log["gpus"].notna().any() or any(group.gpus_follow_cores for group in groups)
    measured = total["peaks"] > 0
    return {
        "core_utilisation": total["work"] / cores if cores else None,
        "gpu_utilisation": total["gpu_work"] / gpus if gpus and gpu_use_is_known else None,
        "work_core_h": total["work"] / HOUR,
        "logged_work_core_h": total["logged_work"] / HOUR,
        "work_after_window_core_h": total["later_work"] / HOUR,
        "lost_core_h": total["lost"] / HOUR,
        "checkpoint_core_h": total["checkpoints"] / HOUR,
        "lost_work_share": total["lost"] / total["work"] if total["work"] else None,
        "energy_jobs_kwh": total["joules"] / JOULES_PER_KWH,
        "energy_metered_kwh": total["metered_joules"] / JOULES_PER_KWH,
        "memory_utilisation": total["used"] / memory if measured and memory else None,
        "memory_reserved_gib_h": total["reserved"] / GIB / HOUR,
        "memory_used_gib_h": total["used"] / GIB / HOUR if measured else None,
        "memory_waste_gib_h": total["waste"] / GIB / HOUR if measured or not total["reservations"] else None,
        "memory_waste_share": total["waste"] / total["judged"] if measured and total["judged"] else None,
    }


def _energy(tables: Tables, window: Window) -> dict[str, Any]:
    meters = tables.meter_columns
    rows = (meters["time"] >= window[0]) & (meters["time"] < window[1])
    by_state = {f"energy_{name}_kwh": meters[f"energy_{name}_kwh"][rows].sum() for name in METERS}
    boots = meters["boots"][rows].sum()
    node_days = _capacity(tables, window, [1] * len(tables.engine.groups)) / DAY
    return {
        "energy_kwh": sum(by_state.values()),
        **by_state,
        "peak_kw": meters["peak_watts"][rows].max(initial=0) / 1_000,
        **_over_cap(tables, rows),
        "boots": boots,
        "boots_per_node_day": boots / node_days if node_days else 0.0,
    }


def _over_cap(tables: Tables, rows: np.ndarray) -> dict[str, Any]:
    """For how much of these rows of the timeline the nodes drew more than the cap, and by how much."""
    if not tables.engine.rules.power_caps:
        return {"over_cap_share": None, "over_cap_kw": None}
    machine = tables.machine
    seconds = tables.meter_columns["duration"][rows].sum()
    return {
        "over_cap_share": machine.over_cap_s[1:][rows].sum() / seconds if seconds else 0.0,
        "over_cap_kw": machine.over_cap_peaks[1:][rows].max(initial=0) / 1e12,
    }


def _capacity(tables: Tables, window: Window, amounts: list[float]) -> float:
    """An amount for each node of each group, times the seconds for which the cluster has those nodes."""
    lifetimes = tables.engine.rules.lifetimes
    return sum(
        group.count * amount * float(overlap(*lifetimes.get(index, window), window))
        for index, (group, amount) in enumerate(zip(tables.engine.groups, amounts, strict=True))
    )
