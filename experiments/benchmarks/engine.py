"""The simulation against bare SimPy, on each archive log."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from batchcast.experiments.benchmarks.timing import Row, bare_simpy, row, shipped, simulation
from batchcast.experiments.studies import LOG_SCENARIOS


def measure(data: Path) -> Iterator[Row]:
    ratios: dict[str, list[float]] = {"": [], " without causes": []}
    for name in sorted(file.stem for file in LOG_SCENARIOS.glob("*.toml") if "archive:" in file.read_text()):
        scenario, workload = shipped(name)
        bare = bare_simpy(workload)
        easy = simulation(scenario, workload)
        quick = simulation(scenario, workload, causes=False)
        timeout = simulation(scenario, workload, {"power.policy": "timeout"})
        ratios[""].append(easy / bare)
        ratios[" without causes"].append(quick / bare)
        yield row(f"{name}: EASY", len(workload.jobs) / easy, "jobs/s")
        yield row(f"{name}: against bare SimPy", easy / bare, "x")
        yield row(f"{name}: without causes, against bare SimPy", quick / bare, "x")
        yield row(f"{name}: with causes, against without", easy / quick, "x", "at most 1.25")
        yield row(f"{name}: with a timeout, against EASY", timeout / easy, "x", "at most 1.5")
    for label, values in ratios.items():
        yield row(f"geometric mean{label}, against bare SimPy", geometric_mean(values), "x", "at most 0.75")
