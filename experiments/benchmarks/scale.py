"""Very large and very lopsided workloads."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from batchcast.experiments.benchmarks.timing import Row, process, row, simulation
from batchcast.experiments.scenario import load_scenario
from batchcast.workloads.records import from_frame
from batchcast.workloads.table import Workload
from batchcast.workloads.units import DAY, GIB

SCHEDULERS = {
    "EASY": {},
    "shortest first": {"scheduler.order": "shortest", "scheduler.backfill": "shortest"},
    "multifactor": {"scheduler.order": "multifactor"},
    "conservative": {"scheduler.policy": "conservative"},
}
NODES = {"cluster": {"nodes": [{"count": 100, "cores": 32, "memory": "128GiB"}]}}


def measure(data: Path) -> Iterator[Row]:
    yield from _lopsided()
    yield from _millions()


def _millions() -> Iterator[Row]:
    """The synthetic workload at one rate of jobs, on the 9,000-core cluster grown to 10,000 nodes."""
    speeds = []
    for jobs in (1_000_000, 10_000_000):
        keys = {"jobs": jobs, "days": jobs / 20_000, "fit_cores": 240_000}
        settings = [f"--set=workload.{key}={value}" for key, value in keys.items()]
        with tempfile.TemporaryDirectory() as folder:
            seconds, gigabytes = process("run", *settings, repeats=1, cwd=folder)
        speeds.append(jobs / seconds)
        yield row(f"{jobs:,} jobs on 10,000 nodes, whole process", speeds[-1], "jobs/s")
    yield row("ten million jobs: peak memory", gigabytes, "GB", "at most 8")
    yield row("ten million jobs: speed against one million", speeds[1] / speeds[0], "x", "at least 0.5")


def _lopsided() -> Iterator[Row]:
    """Four times the jobs take four times as long if the cost is linear, and sixteen if it is quadratic."""
    scenario = load_scenario(NODES)
    for name, alike in (("an array", True), ("unlike jobs", False)):
        small, large = _at_once(25_000, alike), _at_once(100_000, alike)
        for scheduler, settings in SCHEDULERS.items():
            few, many = (simulation(scenario, jobs, settings, repeats=2) for jobs in (small, large))
            case = f"{name} submitted at once, {scheduler}: 100,000 jobs ({many:.2g} s) against 25,000"
            yield row(case, many / few, "x", "near 4")
    jobs = _at_once(10_000, False).jobs[["submit", "runtime", "cores", "time_limit"]]
    for policy in ("timeout", "forecast"):
        close, apart = (
            simulation(
                scenario,
                from_frame(jobs.assign(submit=jobs.index * 200 + (jobs.index >= 5_000) * gap)),
                {"power.policy": policy},
                2,
            )
            for gap in (0, 365 * DAY)
        )
        yield row(f"a year-long gap in 10,000 jobs, {policy}: time added", max(apart - close, 0), "s")


def _at_once(count: int, alike: bool) -> Workload:
    rng = np.random.default_rng(count)
    runtime = rng.integers(60, 7_200, count)
    cores = np.ones(count, int) if alike else rng.integers(1, 65, count)
    columns = {
        "submit": 0,
        "runtime": runtime,
        "cores": cores,
        "time_limit": 7_200 if alike else (runtime * rng.uniform(1, 4, count)).round(),
        "memory_requested_mib": cores * GIB * (1 if alike else rng.choice([1, 2, 4, 8], count)),
        "user": "one" if alike else rng.integers(20, size=count).astype(str),
    }
    return from_frame(pd.DataFrame(columns))
