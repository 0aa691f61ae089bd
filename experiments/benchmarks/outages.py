"""EASY with outages and maintenance, against the same log without."""

from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments.benchmarks.timing import Row, row, shipped, simulation
from batchcast.workloads.units import DAY, HOUR


def measure(data: Path) -> Iterator[Row]:
    for name in ("cea-curie", "hpc2n", "unilu-gaia"):
        scenario, workload = shipped(name)
        nodes = sum(group.count for group in scenario.cluster.nodes)
        begin, end = workload.period
        times = [round(begin + (end - begin) * (number + 0.5) / 20) for number in range(20)]
        short = [{"from": time, "to": time + DAY, "nodes": nodes // 10} for time in times]
        long = [{"from": times[1], "to": times[-2], "nodes": nodes // 50}]
        cases = {
            "20 outages of a tenth of the nodes, a day each": {"events.outages": short},
            "one of a fiftieth, for most of the log": {"events.outages": long},
            "20 times maintenance of 8 h": {
                "events.maintenance": [{"from": time, "to": time + 8 * HOUR} for time in times]
            },
        }
        without = simulation(scenario, workload)
        for case, events in cases.items():
            ratio = simulation(scenario, workload, events) / without
            yield row(f"{name}: {case}, against none", ratio, "x", "at most 1.5")
