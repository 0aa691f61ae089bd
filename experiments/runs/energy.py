"""Whose a result's energy is, and how much of it rests on meters or on assumed watts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.workloads.table.intervals import overlap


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


def energy_shares(metrics: Mapping[str, Any]) -> EnergyShares | None:
    """None if no energy was used, or if the metrics are from before jobs had their own."""
    total = metrics["energy_kwh"]
    if not total or "energy_jobs_kwh" not in metrics:
        return None
    return EnergyShares(metrics["energy_metered_kwh"] / total, max(1 - metrics["energy_jobs_kwh"] / total, 0))


def energy_by(result: ResultTables, column: str) -> pd.Series:
    """The kWh that jobs drew in the measured window, by a column such as `user`. Older results have none."""
    jobs = result.jobs
    if "energy_kwh" not in result.attempts or not jobs[column].count():
        return pd.Series(dtype=float)
    # Few attempts reach outside the window, so only those are looked up by their job.
    window = result.summary["window"]
    attempts = result.attempts
    attempts = attempts[(attempts["start"] < window[0]) | (attempts["end"] > window[1])]
    starts, ends = attempts["start"].to_numpy(), attempts["end"].to_numpy()
    outside = (
        attempts["energy_kwh"] * (ends - starts - overlap(starts, ends, window)) / (ends - starts).clip(1e-9)
    )
    by_job = outside.groupby(attempts["job_id"], observed=True).sum()
    inside = jobs["energy_kwh"] - jobs["job_id"].map(by_job).astype(float).fillna(0)
    return inside.clip(lower=0).groupby(jobs[column], observed=True).sum()
