"""The metrics of a run. docs/reference/results.md defines each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.machine.records import METERS
from batchcast.sim.results.tables import Tables
from batchcast.sim.running.state import FINISHED, OUTCOMES, PREEMPTED, REJECTED
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.table.workload import RUNNING
from batchcast.workloads.units import DAY, GIB, HOUR

_SLOWDOWN_BOUND_S = 10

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
    slowdown /= np.maximum(run, _SLOWDOWN_BOUND_S)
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


def _integrals(tables: Tables, attempts: slice, window: Window) -> dict[str, float]:
    """What some attempts hold in the window, in core-seconds and MiB-seconds."""
    starts = tables.starts[attempts]
    ends = tables.ends[attempts]
    finished = tables.outcomes[attempts] == FINISHED
    cores = tables.of_attempts("cores", attempts)
    reserved = tables.reserved_mib[attempts]
    peak = tables.of_attempts("memory_peak_mib", attempts)
    useful_until = np.where(finished, ends, starts + tables.saved_s[attempts])
    held = overlap(starts, ends, window)
    useful = overlap(starts, useful_until, window)
    unused = np.where(finished, (reserved - peak).clip(min=0), reserved)
    return {
        "work": (cores * useful).sum(),
        "later_work": (cores * overlap(starts, useful_until, (window[1], math.inf))).sum(),
        "lost": (cores * (held - useful)).sum(),
        "reserved": (reserved * held)[reserved > 0].sum(),
        "used": (peak * held)[finished & (peak > 0)].sum(),
        "waste": (unused * held)[unused >= 0].sum(),
        "judged": (reserved * held)[unused >= 0].sum(),
        "peaks": np.count_nonzero(peak > 0),
        "reservations": np.count_nonzero(reserved > 0),
    }


def _use(tables: Tables, window: Window) -> dict[str, Any]:
    parts = [_integrals(tables, attempts, window) for attempts in tables.chunks()]
    total = {name: sum(part[name] for part in parts) for name in parts[0]}
    groups = tables.engine.groups
    cores = _capacity(tables, window, [group.cores for group in groups])
    memory = _capacity(tables, window, [group.memory or math.nan for group in groups])
    measured = total["peaks"] > 0
    return {
        "core_utilisation": total["work"] / cores if cores else None,
        "work_core_h": total["work"] / HOUR,
        "work_after_window_core_h": total["later_work"] / HOUR,
        "lost_core_h": total["lost"] / HOUR,
        "lost_work_share": total["lost"] / total["work"] if total["work"] else None,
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
        "boots": boots,
        "boots_per_node_day": boots / node_days if node_days else 0.0,
    }


def _capacity(tables: Tables, window: Window, amounts: list[float]) -> float:
    """An amount for each node of each group, times the seconds for which the cluster has those nodes."""
    lifetimes = tables.engine.rules.lifetimes
    return sum(
        group.count * amount * float(overlap(*lifetimes.get(index, window), window))
        for index, (group, amount) in enumerate(zip(tables.engine.groups, amounts, strict=True))
    )
