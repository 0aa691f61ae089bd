"""Why a run's jobs waited, in words. Results of format 1 don't know."""

import pandas as pd

from batchcast.experiments.runs.result_tables import ResultTables

# What jobs wait for, by the cause's name in a result.
WAITING_FOR = {
    "cores": "free cores",
    "memory": "free memory",
    "gpus": "free GPUs",
    "fragmentation": "the right nodes",
    "priority": "jobs ahead of them",
    "limit": "a limit",
    "reservation": "a reservation",
    "outage": "an outage",
    "power_cap": "the power cap",
    "booting": "boots",
    "requeue": "a requeue",
    "scheduler": "the scheduler",
}
_MOST_NAMED = 4
_LEAST_SHARE = 0.01


def table(result: ResultTables) -> pd.DataFrame | None:
    """The result's `wait_causes`, or None if it has none or no job waited."""
    causes = result.wait_causes
    return causes if causes is not None and causes["wait_s"].sum() > 0 else None


def main_causes(result: ResultTables) -> str:
    """Such as "61% for free cores, 30% for a limit (max_jobs_per_user), 9% for boots", or else ""."""
    causes = table(result)
    if causes is None:
        return ""
    shares = causes.groupby("cause", observed=True)["wait_s"].sum() / causes["wait_s"].sum()
    parts = []
    for cause, share in shares[shares >= _LEAST_SHARE].nlargest(_MOST_NAMED).items():
        which = f" ({_main_limit(causes)})" if cause == "limit" else ""
        parts.append(f"{share:.0%} for {WAITING_FOR[str(cause)]}{which}")
    return ", ".join(parts)


def _main_limit(causes: pd.DataFrame) -> str:
    waits = causes.groupby("limit", observed=True)["wait_s"].sum()
    share = waits.max() / waits.sum()
    if share > 0.99:
        return str(waits.idxmax())
    return f"mostly {waits.idxmax()}" if share > 0.5 else f"{waits.idxmax()} and others"
