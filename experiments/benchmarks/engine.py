"""The simulation against bare SimPy, on each archive log."""

from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments.benchmarks.timing import LOGS, Row, row, shipped, simulation, yardstick


def measure(data: Path) -> Iterator[Row]:
    for name in sorted(file.stem for file in LOGS.glob("*.toml") if "archive:" in file.read_text()):
        scenario, workload = shipped(name)
        easy, bare = simulation(scenario, workload), yardstick(workload)
        timeout = simulation(scenario, workload, {"power.policy": "timeout"})
        yield row(f"{name}: EASY", len(workload.jobs) / easy, "jobs/s")
        yield row(f"{name}: EASY against the yardstick", easy / bare, "x", "at most 5")
        yield row(f"{name}: with a timeout, against EASY", timeout / easy, "x", "at most 1.5")
