"""`advise` from a bare log to its page: on a small log and on large ones, and on each again."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from batchcast.experiments.benchmarks.timing import Row, process, row

_MASON = "torque/mason"
_CURIE = "swf/CEA-Curie-2011-2.1-cln.swf.gz"
_SLURM = ("--set", "scheduler.policy=slurm")

# Each case's log, further options and target.
CASES = {
    "Mason, 16,000 jobs": (_MASON, (), ""),
    "RICC, 448,000 jobs": ("swf/RICC-2010-2.swf.gz", (), "<= 300 for 500,000"),
    "CEA-Curie, 313,000 jobs": (_CURIE, (), "<= 180"),
    "CEA-Curie under slurm": (_CURIE, _SLURM, "<= 300"),
}


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:

        def seconds(log: str, options: tuple[str, ...], out: str) -> float:
            usual = ["--trace", data / "logs" / log, "--workers", 2, "--out", Path(scratch, out)]
            return process("advise", *usual, *options, repeats=1)[0]

        for number, options in enumerate([(), _SLURM]):
            seconds(_MASON, options, f"warm-up-{number}")  # fills the compile cache
        for name, (log, options, target) in CASES.items():
            yield row(f"advise on {name}, two workers", seconds(log, options, name), "s", target)
            yield row("the same again, resumed", seconds(log, options, name), "s")
