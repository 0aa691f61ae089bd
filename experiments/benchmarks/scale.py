"""Very large and very lopsided workloads."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from batchcast.experiments.benchmarks.timing import Row, process, row, simulation
from batchcast.experiments.scenarios.scenario import load_scenario
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, GIB

SCHEDULERS: dict[str, dict[str, object]] = {
    "EASY": {},
    "shortest first": {"scheduler.order": "shortest", "scheduler.backfill": "shortest"},
    "multifactor": {"scheduler.order": "multifactor"},
    "conservative": {"scheduler.policy": "conservative", "scheduler.kept_bookings": 200},
}
NODES = {"cluster": {"nodes": [{"count": 100, "cores": 32, "memory": "128GiB"}]}}


def measure(data: Path) -> Iterator[Row]:
    yield from _deepening()
    yield from _lopsided()
    yield from _millions()


def _millions() -> Iterator[Row]:
    """The synthetic workload, with as many more jobs as fill 10,000 nodes."""
    speeds = []
    for days in (56, 560):
        settings = [f"--set=workload.days={days}", "--set=workload.fill_cores=240000"]
        with tempfile.TemporaryDirectory() as folder:
            seconds, gigabytes = process("run", *settings, "--out=result", repeats=1, cwd=folder)
            jobs = json.loads(Path(folder, "result/summary.json").read_text())["workload"]["jobs"]
        speeds.append(jobs / seconds)
        yield row(f"{jobs:,} jobs on 10,000 nodes, whole process", speeds[-1], "jobs/s")
    yield row("ten million jobs: peak memory", gigabytes, "GB", "at most 3")
    yield row("ten million jobs: speed against one million", speeds[1] / speeds[0], "x", "at least 0.5")


def _deepening() -> Iterator[Row]:
    """Unlike jobs that bring half as much work again as the cluster can do, so that the queue only grows."""
    scenario = load_scenario(NODES, SCHEDULERS["conservative"])
    seconds = {}
    for count in (1_000, 10_000, 100_000):
        jobs = _at_once(count, False).jobs[["runtime", "cores", "time_limit"]]
        seconds[count] = simulation(scenario, from_frame(jobs.assign(submit=jobs.index * 24)))
    for count in (1_000, 10_000):
        many = seconds[10 * count]
        case = f"a deepening queue, conservative: {10 * count:,} jobs ({many:.2g} s) against a tenth of them"
        yield row(case, many / seconds[count], "x", "at most 15")


def _lopsided() -> Iterator[Row]:
    """Four times the jobs take four times as long if the cost is linear, and sixteen if it is quadratic."""
    scenario = load_scenario(NODES)
    for name, alike in (("an array", True), ("unlike jobs", False)):
        for scheduler, settings in SCHEDULERS.items():
            count = 10_000 if scheduler == "conservative" and not alike else 100_000
            few = simulation(scenario, _at_once(count // 4, alike), settings, repeats=2)
            many = simulation(scenario, _at_once(count, alike), settings, repeats=1)
            case = f"{name} at once, {scheduler}: {count:,} ({many:.2g} s) against a quarter of them"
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
