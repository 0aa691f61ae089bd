"""Why a run's jobs waited, in words. Results of format 1 don't know."""

import pandas as pd

from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.sim.queue.limits.scopes import resource_of

# What jobs wait for, by the cause's name in a result.
WAITING_FOR = {
    "cores": "free cores",
    "memory": "free memory",
    "gpus": "free GPUs",
    "fragmentation": "the right nodes",
    "priority": "jobs ahead of them",
    "limit": "a limit",
    "reservation": "maintenance or a reservation",
    "outage": "an outage",
    "power_cap": "the power cap",
    "booting": "boots",
    "requeue": "a requeue",
    "dependency": "jobs that they depend on",
    "hold": "a hold to end",
    "scheduler": "the scheduler",
}
_RESOURCE_WORDS = {"jobs": "running jobs", "gpus": "GPUs", "core_hours": "core-hours"}
_MOST_NAMED = 4
_LEAST_SHARE = 0.01


def table(result: ResultTables) -> pd.DataFrame | None:
    """The result's `wait_causes`, or None if it has none or no job waited."""
    causes = result.wait_causes
    return causes if causes is not None and causes["wait_s"].sum() > 0 else None


def main_causes(result: ResultTables) -> str:
    """Such as "61% for free cores, 30% for a limit on cores for each user", or else ""."""
    causes = table(result)
    if causes is None:
        return ""
    shares = causes.groupby("cause", observed=True)["wait_s"].sum() / causes["wait_s"].sum()
    parts = []
    for cause, share in shares[shares >= _LEAST_SHARE].nlargest(_MOST_NAMED).items():
        words = _which_limit(causes) if cause == "limit" else WAITING_FOR[str(cause)]
        parts.append(f"{share:.0%} for {words}")
    return ", ".join(parts)


def _which_limit(causes: pd.DataFrame) -> str:
    """What is limited is only said if one kind of limit causes most of that waiting."""
    waits = causes.groupby("limit", observed=True)["wait_s"].sum()
    waits = waits.groupby([limited(str(key)) for key in waits.index]).sum()
    share = waits.max() / waits.sum()
    if share > 1 - _LEAST_SHARE:
        return f"a limit on {waits.idxmax()}"
    if share > 0.5:
        return f"a limit (mostly on {waits.idxmax()})"
    return "a limit"


def limited(key: str) -> str:
    """Such as "running jobs for each user" for qos.max_jobs_per_user."""
    name = key.rpartition(".")[2]
    resource = resource_of(name)
    words = _RESOURCE_WORDS.get(resource, resource)
    if each := name.partition("_per_")[2]:
        return f"{words} for each {each}"
    return words
