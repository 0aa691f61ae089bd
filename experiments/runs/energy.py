"""Whose a result's energy is, and how much of it rests on meters or on assumed watts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.units import HOUR


class EnergyShares(NamedTuple):
    """Shares of the nodes' energy in the measured window."""

    metered: float  # drawn by jobs as the log's meters read it
    no_job: float


def assumed_basis(summaries: Iterable[Mapping[str, Any]]) -> str:
    """Such as "assumed idle watts", if any of these results goes by watts that are assumed. Or else ""."""
    # Results before format 3 don't say which.
    assumed = [summary.get("assumed_watts") for summary in summaries if summary["watts_assumed"]]
    if not assumed:
        return ""
    return "assumed idle watts" if all(names == ["idle"] for names in assumed) else "assumed watts"


def energy_shares(result: ResultTables) -> EnergyShares | None:
    """None if no energy was used, or if the result is from before jobs had their own."""
    total = result.metrics["energy_kwh"]
    attempts = result.attempts
    if not total or "energy_kwh" not in attempts:
        return None
    inside = _in_window(result)
    metered = 0.0
    if result.jobs["power_w"].count():
        # A job draws otherwise on nodes that don't use meters, or at another width or frequency.
        watts = attempts["job_id"].map(result.jobs.set_index("job_id")["power_w"]).to_numpy(float)
        measured = watts / 1_000 * (attempts["end"] - attempts["start"]) / HOUR
        metered = inside[np.isclose(attempts["energy_kwh"], measured, rtol=1e-4, atol=0)].sum()
    return EnergyShares(metered / total, max(1 - inside.sum() / total, 0))


def energy_by(result: ResultTables, column: str) -> pd.Series:
    """The kWh that jobs drew in the measured window, by a column such as `user`. Older results have none."""
    jobs = result.jobs
    if "energy_kwh" not in result.attempts or not jobs[column].count():
        return pd.Series(dtype=float)
    # Few attempts reach outside the window, so only those are looked up by their job.
    outside = result.attempts["energy_kwh"] - _in_window(result)
    outside = outside[outside > 0].groupby(result.attempts["job_id"], observed=True).sum()
    inside = jobs["energy_kwh"] - jobs["job_id"].map(outside).astype(float).fillna(0)
    return inside.clip(lower=0).groupby(jobs[column], observed=True).sum()


def _in_window(result: ResultTables) -> np.ndarray:
    """The kWh of each attempt that fall in the measured window."""
    starts, ends, kwh = (result.attempts[name].to_numpy() for name in ("start", "end", "energy_kwh"))
    seconds = overlap(starts, ends, result.summary["window"])
    return kwh * np.divide(seconds, ends - starts, out=np.zeros(len(kwh)), where=ends > starts)
