"""`batchcast run` beside AccaSim, whole process against whole process, with EASY on the same log and nodes.

Install AccaSim in an environment of its own, and name that one's interpreter in ACCASIM_PYTHON.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments.benchmarks.timing import Row, process, row

# The reference schedules' logs, cleaned so that both simulators run every job: nodes, and cores per node.
_SHAPES = {"kth": (100, 1), "gaia": (167, 12)}
SKIPPED = row("skipped: AccaSim is not installed (see ACCASIM_PYTHON)", float("nan"), "")

_DRIVER = """
import collections, collections.abc
collections.Mapping = collections.abc.Mapping  # AccaSim 1.1.3 predates Python 3.10
from accasim.base.allocator_class import FirstFit
from accasim.base.scheduler_class import EASYBackfilling
from accasim.base.simulator_class import Simulator
Simulator("log.swf", "system.json", EASYBackfilling(FirstFit()), RESULTS_FOLDER_PATH="out").start_simulation()
"""


def measure(data: Path) -> Iterator[Row]:
    if not accasim_installed():
        yield SKIPPED
        return
    for name, (nodes, cores) in _SHAPES.items():
        log = data / "schedules" / f"{name}.swf.gz"
        theirs = accasim_seconds(data, name)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "scenario.toml").write_text(f"[[cluster.nodes]]\ncount = {nodes}\ncores = {cores}\n")
            ours, _ = process(
                "run", "scenario.toml", "--trace", log.resolve(), "--out", "out", repeats=2, cwd=folder
            )
        yield row(f"{name}: AccaSim", theirs, "s")
        yield row(f"{name}: batchcast run, warm compile cache", ours, "s")
        yield row(f"{name}: speed against AccaSim", theirs / ours, "x", ">= 8")


def accasim_installed() -> bool:
    return (
        subprocess.run([_python(), "-c", "import accasim.base"], capture_output=True, check=False).returncode
        == 0
    )


def accasim_seconds(data: Path, name: str) -> float:
    """The wall time of one AccaSim process, which writes its schedule and statistics as by default."""
    nodes, cores = _SHAPES[name]
    log = gzip.decompress((data / "schedules" / f"{name}.swf.gz").read_bytes())
    system = {"groups": {"compute": {"core": cores}}, "resources": {"compute": nodes}}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.swf").write_bytes(log)
        Path(folder, "system.json").write_text(json.dumps(system))
        started = time.perf_counter()
        subprocess.run([_python(), "-c", _DRIVER], cwd=folder, capture_output=True, check=True)
        seconds = time.perf_counter() - started
        scheduled = len(Path(folder, "out", "sched-log.swf").read_bytes().splitlines())
    jobs = sum(not line.startswith(b";") for line in log.splitlines())
    if scheduled != jobs:
        raise RuntimeError(f"AccaSim scheduled {scheduled:,} of the {jobs:,} jobs of {name}")
    return seconds


def _python() -> str:
    return os.environ.get("ACCASIM_PYTHON", sys.executable)
