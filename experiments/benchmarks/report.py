"""The report of a million-job run, and the demo with nothing compiled."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments import run
from batchcast.experiments.benchmarks.timing import Row, process, row


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        result, demo = Path(scratch, "million"), Path(scratch, "demo")
        run(settings={"workload.jobs": 1_000_000, "power.policy": "timeout"}, out=result)
        seconds, _ = process("report", result, repeats=2)
        yield row("report of a million jobs, whole process", seconds, "s", "under 10 s")
        yield row("its page", (result / "report.html").stat().st_size / 1e6, "MB", "under 3 MB")

        empty = {name: str(Path(scratch, name)) for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")}
        for case, target in (("with empty caches", "under 60 s"), ("again", "")):
            seconds, _ = process("demo", "--out", demo, repeats=1, env=os.environ | empty)
            yield row(f"demo, {case}", seconds, "s", target)
