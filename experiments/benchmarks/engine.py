"""The simulation against bare SimPy, on each archive log."""

from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments.benchmarks.timing import Row, row, shipped, simulation, yardstick
from batchcast.experiments.scenarios.scenario import LOG_SCENARIOS


def measure(data: Path) -> Iterator[Row]:
    for name in sorted(file.stem for file in LOG_SCENARIOS.glob("*.toml") if "archive:" in file.read_text()):
        scenario, workload = shipped(name)
        easy, bare = simulation(scenario, workload), yardstick(workload)
        timeout = simulation(scenario, workload, {"power.policy": "timeout"})
        yield row(f"{name}: EASY", len(workload.jobs) / easy, "jobs/s")
        yield row(f"{name}: EASY against the yardstick", easy / bare, "x", "at most 5")
        yield row(f"{name}: with a timeout, against EASY", timeout / easy, "x", "at most 1.5")
