"""What a log holds, and which questions it can answer."""

from dataclasses import asdict
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.table.load import peak_load, recorded_starts
from batchcast.workloads.table.own_columns import own_columns
from batchcast.workloads.table.workload import RUNNING, Workload, total_cores
from batchcast.workloads.units import DAY, GIB, HOUR

_DAYS_TO_FORECAST = 14
_JOBS_TO_LEARN = 500


def inspect(workload: Workload) -> dict[str, Any]:
    """Sum up what a log holds, and which what-ifs it supports.

    Args:
        workload: As `read` gives it.

    Returns:
        The figures of `batchcast inspect --json`, as plain values. Unknown ones are None.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> found = inspect(generate(days=2))
        >>> found["cores"], found["what_ifs"]["load forecasts"]
        (9000, {'supported': False, 'needs': ['14 days of jobs']})
    """
    jobs = workload.jobs
    begin, end = workload.period
    starts = recorded_starts(jobs)
    runtimes = jobs["runtime"].to_numpy()
    cores = jobs["cores"].to_numpy()
    capacity = total_cores(workload.machine)
    work = float(overlap(starts, starts + runtimes, workload.period) @ cores)
    waits = (jobs["start"] - jobs["eligible"])[jobs["submit"].between(begin, end)]  # as a run counts them
    has_ended = (jobs["state"] != RUNNING).to_numpy()
    requests = jobs["memory_requested_mib"]
    peaks = jobs["memory_peak_mib"]
    is_metered = jobs["power_w"].notna().to_numpy()
    return {
        "name": workload.name,
        "synthetic": workload.synthetic,
        "files": len(workload.inputs),
        "jobs": len(jobs),
        "users": int(jobs["user"].nunique()),
        "partitions": _counts(jobs["partition"]),
        "states": _counts(jobs["state"]),
        "period": [begin, end],
        "days": (end - begin) / DAY,
        "from": _date(workload, begin),
        "to": _date(workload, end),
        "timezone": workload.timezone,
        "machine": [asdict(shape) for shape in workload.machine],
        "cores": capacity,
        "core_seconds": float(runtimes @ cores),
        "core_hours": float(runtimes @ cores) / HOUR,
        "utilisation": work / (capacity * (end - begin)) if capacity and end > begin else None,
        "peak_cores": peak_load(starts, runtimes, cores),
        "runtime_median_s": _plain(np.median(runtimes[has_ended] if has_ended.any() else runtimes)),
        "wait_mean_s": _plain(waits.mean()),
        "wait_p95_s": _plain(waits.quantile(0.95)),
        "share_with_start": float(jobs["start"].notna().mean()),
        "share_with_time_limit": float(jobs["time_limit"].notna().mean()),
        "share_with_memory_request": float(requests.notna().mean()),
        "share_with_memory_peak": float(peaks.notna().mean()),
        "share_with_power": float(jobs["power_w"].notna().mean()),
        "share_of_work_with_power": float((runtimes * cores)[is_metered].sum() / (runtimes @ cores)),
        "metered_kwh": _plain((jobs["power_w"] * runtimes).sum(min_count=1) / HOUR / 1_000),
        "own_columns": own_columns(jobs),
        "jobs_with_dependencies": int(jobs["depends_on"].count()),
        "peak_to_request_median": _plain((peaks / requests).dropna().median()),
        "memory_unused_gib_h": _plain(((requests - peaks).clip(0) * runtimes).sum(min_count=1) / GIB / HOUR),
        "dropped": workload.dropped,
        "assumptions": list(workload.assumptions),
        "what_ifs": _what_ifs(workload),
    }


def _what_ifs(workload: Workload) -> dict[str, dict[str, Any]]:
    """For each kind of study, whether the log supports it, and what it lacks if not."""
    jobs = workload.jobs
    days = (workload.period[1] - workload.period[0]) / DAY
    peaks = jobs["memory_peak_mib"]
    limits = jobs["time_limit"]
    needs = {
        "scheduling policies": {"time limits, which backfilling plans with": limits.notna().mean() >= 0.5},
        "power-down timeouts": {"a day of jobs": days >= 1},
        "load forecasts": {f"{_DAYS_TO_FORECAST} days of jobs": days >= _DAYS_TO_FORECAST},
        "memory right-sizing": {
            "measured memory": peaks.notna().any(),
            "memory requests": jobs["memory_requested_mib"].notna().any(),
            f"{_JOBS_TO_LEARN} measured jobs": peaks.count() >= _JOBS_TO_LEARN or peaks.isna().all(),
        },
        "run-time prediction": {
            "user names": jobs["user"].notna().any(),
            f"{_JOBS_TO_LEARN} jobs": len(jobs) >= _JOBS_TO_LEARN,
        },
        "checking against recorded waits": {"start times": jobs["start"].notna().any()},
    }
    return {
        study: {"supported": all(met.values()), "needs": [need for need in met if not met[need]]}
        for study, met in needs.items()
    }


def _counts(names: pd.Series) -> dict[str, int]:
    return {str(name): int(count) for name, count in names.value_counts().items() if count}


def _plain(value: float) -> float | None:
    return None if pd.isna(value) else float(value)


def _date(workload: Workload, seconds: float) -> str | None:
    if workload.origin is None:
        return None
    return datetime.fromtimestamp(workload.origin + seconds, ZoneInfo(workload.timezone)).isoformat(
        "T", "seconds"
    )
