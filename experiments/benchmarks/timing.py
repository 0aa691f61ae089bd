"""How the benchmarks time a simulation, a whole process and bare SimPy."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import simpy

from batchcast.experiments import load_scenario
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.sim.compiled.allowance import ALWAYS_COMPILE
from batchcast.workloads.table.workload import Workload

Row = dict[str, Any]

os.environ.setdefault(ALWAYS_COMPILE, "1")  # or a small case could be timed uncompiled


def row(case: str, value: float, unit: str, target: str = "") -> Row:
    return {"case": case, "value": value, "unit": unit, "target": target}


def shipped(name: str) -> tuple[Scenario, Workload]:
    """A scenario from experiments/logs, and its log."""
    scenario = load_scenario(LOG_SCENARIOS / f"{name}.toml")
    return scenario, assembly.read_workload(scenario)


def least_time(action: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several calls, which leaves out compilation and most noise."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def bare_simpy(workload: Workload) -> float:
    """The seconds that bare SimPy needs for these jobs: one timeout for each arrival and one for each end."""
    jobs = workload.jobs.sort_values("eligible")
    gaps, runtimes = jobs["eligible"].diff().fillna(0).tolist(), jobs["runtime"].tolist()

    def replay() -> None:
        env, coming = simpy.Environment(), zip([*gaps[1:], None], runtimes, strict=True)

        def end(_: simpy.Event) -> None:
            pass

        def arrive(_: simpy.Event) -> None:
            gap, runtime = next(coming)
            env.timeout(runtime).callbacks.append(end)
            if gap is not None:
                env.timeout(gap).callbacks.append(arrive)

        env.timeout(0).callbacks.append(arrive)
        env.run()

    return least_time(replay, 5)


def simulation(
    scenario: Scenario | None, workload: Workload, settings: Any = None, repeats: int = 3, causes: bool = True
) -> float:
    """The seconds from a job table in memory to the last instant, laying out the arrays included."""

    def replay() -> None:
        with prepare(scenario, trace=workload, settings=settings, causes=causes).simulation as simulation:
            simulation.run()

    return least_time(replay, repeats)


def process(*arguments: object, repeats: int = 3, **options: Any) -> tuple[float, float]:
    """The least wall seconds of a `batchcast` command, and its peak memory in GB."""
    command, runs = [str(Path(sys.executable).with_name("batchcast")), *map(str, arguments)], []
    for _ in range(repeats):
        # GNU time isn't everywhere, and a child of this process would inherit its peak memory.
        watcher = [sys.executable, "-S", "-c", _WATCHER, *command]
        output = subprocess.run(watcher, capture_output=True, text=True, check=True, **options).stdout
        runs.append(tuple(map(float, output.split())))
    seconds, peak = min(runs)
    return seconds, peak * (1 if os.uname().sysname == "Darwin" else 1024) / 1e9


_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
