"""The `slurm` policy against bare SimPy, on a site with accounts, QOS, limits and Fair Tree."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from batchcast.experiments.benchmarks.timing import Row, bare_simpy, row, shipped, simulation
from batchcast.workloads.table.workload import Workload

_TARGETS = {"cea-curie": 8, "ricc": 15}
_ACCOUNTS = 50
_FACULTIES = 5  # of the accounts; the others are under these
_QOS = 5


def measure(data: Path) -> Iterator[Row]:
    """Each log with Slurm's default scheduler parameters."""
    for name, target in _TARGETS.items():
        scenario, workload = shipped(name)
        cores = sum(group.count * group.cores for group in scenario.cluster.nodes)
        seconds = simulation(scenario, _with_accounts(workload), _site_settings(cores), repeats=2)
        yield row(f"{name}: against bare SimPy", seconds / bare_simpy(workload), "x", f"at most {target}")
        yield row(f"{name}: speed", len(workload.jobs) / seconds, "jobs/s")


def _with_accounts(workload: Workload) -> Workload:
    """Deal the users out over the accounts and the QOS."""
    users = workload.jobs["user"].cat.codes.clip(lower=0)
    accounts = ("account" + (users % _ACCOUNTS).astype(str)).astype("category")
    qos = ("qos" + (users // _ACCOUNTS + users).mod(_QOS).astype(str)).astype("category")
    return replace(workload, jobs=workload.jobs.assign(account=accounts, qos=qos))


def _site_settings(cores: int) -> dict[str, Any]:
    """Shares and a limit for every account, and a priority and a limit for every QOS."""
    settings: dict[str, Any] = {"scheduler.policy": "slurm", "scheduler.order": "multifactor"}
    settings["scheduler.qos_weight"] = 2_000
    for number in range(_ACCOUNTS):
        settings[f"accounts.account{number}.shares"] = 1 + number % 7
        settings[f"accounts.account{number}.max_cores"] = cores
        if number >= _FACULTIES:
            settings[f"accounts.account{number}.parent"] = f"account{number % _FACULTIES}"
    for number in range(_QOS):
        settings[f"qos.qos{number}.priority"] = 10 * number
        settings[f"qos.qos{number}.max_jobs_per_user"] = 2_000 - 400 * number
    return settings
