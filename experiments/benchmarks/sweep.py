"""One more run of a sweep; and a sweep of 100 timeouts on UniLu-Gaia, on one worker and on two."""

import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from batchcast.experiments.benchmarks import accasim
from batchcast.experiments.benchmarks.timing import Row, least_time, process, row
from batchcast.experiments.scenarios.scenario import load_scenario
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import FILE
from batchcast.experiments.sweeps.work import Task, perform

JOBS = 50_000


def measure(data: Path) -> Iterator[Row]:
    yield from _one_more_replay()
    with tempfile.TemporaryDirectory() as scratch:
        _sweep(Path(scratch, "warm-up"), workers=1, settings=1)  # fills the compile cache
        one, one_table = _sweep(Path(scratch, "1"), workers=1, settings=100)
        two, two_table = _sweep(Path(scratch, "2"), workers=2, settings=100)
        in_runs = sum(
            json.loads(line)["seconds"] for line in Path(scratch, "2", FILE).read_text().split("\n")[1:]
        )
    yield row("one worker", one, "s")
    yield row("two workers", two, "s")
    yield row("efficiency: the speed-up over two", 100 * one / two / 2, "%", ">= 85")
    yield row(
        "the same, until the table is written and the report begins", 100 * one_table / two_table / 2, "%"
    )
    yield row("share of the two workers' time spent in runs", 100 * in_runs / two / 2, "%")
    if not accasim.accasim_installed():
        yield accasim.SKIPPED
        return
    five = 5 * accasim.accasim_seconds(data, "gaia")
    yield row("five times one AccaSim run", five, "s")
    yield row("two workers' time over that", two / five, "x", "< 1")


def _one_more_replay() -> Iterator[Row]:
    """A worker's CPU time for a metrics-only run of a log that it holds, with both halves and the profile."""
    for name in ("unilu-gaia", "hpc2n", "lanl-cm5", "cea-curie"):
        scenario = load_scenario(LOG_SCENARIOS / f"{name}.toml")
        inputs = Inputs()
        inputs.add(scenario)
        ((key, log),) = inputs.logs.items()
        jobs = log.jobs.iloc[:JOBS]
        inputs.logs[key] = replace(log, jobs=jobs, period=(log.period[0], float(jobs["submit"].iloc[-1])))
        for policy in ("always-on", "timeout"):
            task = Task("", scenario.with_settings({"power.policy": policy}), whole=False)
            if error := perform(inputs, task).error:
                raise RuntimeError(error)
            seconds = least_time(partial(perform, inputs, task), repeats=5)
            yield row(f"one more replay of {len(jobs):,} jobs of {name}, {policy}", seconds, "s", "<= 0.1")


def _sweep(out: Path, workers: int, settings: int) -> tuple[float, float]:
    """The wall seconds of the whole command, and those until it wrote runs.parquet."""
    idle_times = [60 * minutes for minutes in range(1, settings + 1)]
    variant = f'sweep.variants.timeout={{power.policy="timeout", grid.power.idle_time={idle_times}}}'
    options = ["--set", variant, "--workers", workers, "--out", out]
    started = time.time()
    seconds, _ = process("sweep", LOG_SCENARIOS / "unilu-gaia.toml", *options, repeats=1)
    return seconds, (out / "runs.parquet").stat().st_mtime - started
