"""Each command as a whole process, the Python function behind it, and first runs with nothing compiled."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments import Result, run
from batchcast.experiments.benchmarks.timing import Row, bare_simpy, least_time, process, row, shipped
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.sim.compiled.allowance import ALWAYS_COMPILE
from batchcast.workloads.readers import read


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small = folder / "small.swf"
        process("run", "--set=workload.jobs=1000", "--out", folder / "seed", repeats=1)
        process("export", folder / "seed", "--format=swf", "--out", small, repeats=1)
        yield row("--help", process("--help", repeats=5)[0], "s", "at most 0.3")
        yield row("list", process("list")[0], "s")
        yield row("run, 1,000 jobs", process("run", "--trace", small, cwd=folder)[0], "s", "at most 1.5")
        yield from _first_runs(small, folder)
        yield from _whole_logs(folder)
        yield from _others("1,000 jobs", str(small), folder / "small")
        yield from _others("RICC", "archive:RICC", folder / "large")
        cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        yield row(
            "demo, compilation included",
            process("demo", repeats=1, cwd=folder, env=cold)[0],
            "s",
            "at most 28",
        )
        yield row("demo, warm", process("demo", repeats=1, cwd=folder, env=cold)[0], "s")


def _first_runs(log: Path, folder: Path) -> Iterator[Row]:
    """A first run against one with its code cached: EASY with an empty cache, and `slurm` after EASY."""
    compiling = os.environ | {"NUMBA_CACHE_DIR": str(folder / "first-cache"), ALWAYS_COMPILE: "1"}
    as_installed = compiling | {ALWAYS_COMPILE: "0"}
    for policy in ("easy", "slurm"):
        command = ("run", "--trace", log, f"--set=scheduler.policy={policy}")
        first = process(*command, repeats=1, cwd=folder, env=as_installed)[0]
        process(*command, repeats=1, cwd=folder, env=compiling)
        later = process(*command, cwd=folder, env=as_installed)[0]
        yield row(f"first run, 1,000 jobs, {policy}", first, "s")
        yield row(f"first run, 1,000 jobs, {policy}: against a later one", first / later, "x", "at most 5")


def _whole_logs(folder: Path) -> Iterator[Row]:
    for name in ("cea-curie", "ricc"):
        seconds, gigabytes = process("run", LOG_SCENARIOS / f"{name}.toml", "--out", folder / name)
        yield row(f"run, {name}", seconds, "s")
        yield row(
            f"run, {name}: against bare SimPy", seconds / bare_simpy(shipped(name)[1]), "x", "at most 3"
        )
        yield row(f"run, {name}: peak memory", gigabytes, "GB", "at most 1")


def _others(label: str, log: str, folder: Path) -> Iterator[Row]:
    folder.mkdir()
    (folder / "check.toml").write_text(
        f'[workload]\ntrace = "{log}"\n[expect]\noom_kills = {{ max = 1e9 }}\n'
    )
    process("run", "--trace", log, "--out=result", repeats=1, cwd=folder)
    commands = {
        "inspect": ["inspect", log],
        "convert to Parquet": ["convert", log, "--out=jobs.parquet"],
        "init": ["init", log],
        "check": ["check", "check.toml"],
        "run --detail": ["run", "--trace", log, "--detail"],
        "report": ["report", "result"],
        **{
            f"export as {kind}": ["export", "result", f"--format={kind}"] for kind in ("csv", "swf", "batsim")
        },
    }
    for name, arguments in commands.items():
        yield row(f"{name}, {label}", process(*arguments, repeats=1, cwd=folder)[0], "s")
    workload = read(log)
    yield row(f"Python read(), {label}", least_time(lambda: read(log)), "s")
    yield row(f"Python run() on jobs in memory, {label}", least_time(lambda: run(trace=workload)), "s")
    yield row(f"Python Result.load(), {label}", least_time(lambda: Result.load(folder / "result")), "s")
