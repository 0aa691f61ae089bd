"""Which scheduler settings come closest to a log's recorded waits?

python -m batchcast.experiments.studies.fidelity [--out DIR]
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from batchcast.experiments import Result, load_scenario, run
from batchcast.experiments.output import output_folder
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import LOG_SCENARIOS
from batchcast.workloads.units import MINUTE

GRID: dict[str, list[Any]] = {
    "scheduler.order": ["submission", "multifactor", "smallest"],
    "scheduler.backfill": ["none", "easy", "conservative"],
    "scheduler.max_jobs_per_user": [None, 1, 2, 4, 8, 16, 32, 64],
    "cluster.exclusive": [False, True],
}


def distance(result: Result) -> float:
    """The typical factor between simulated and recorded mean waits, over weeks and job sizes, by jobs."""
    assert result.replay is not None
    rows = result.replay.query("by in ('week', 'cores') and jobs > 0")
    ratio = (rows["simulated_wait_mean_s"] + MINUTE) / (rows["recorded_wait_mean_s"] + MINUTE)
    return float(np.exp(np.average(np.abs(np.log(ratio)), weights=rows["jobs"])))


def search(log: str) -> pd.DataFrame:
    """Every setting on the grid, closest first."""
    scenario = load_scenario(LOG_SCENARIOS / f"{log}.toml")
    workload, rows = assembly.read_workload(scenario), []
    for values in itertools.product(*GRID.values()):
        settings: dict[str, Any] = dict(zip(GRID, values, strict=True))
        if settings["cluster.exclusive"] and scenario.cluster.nodes[0].cores == 1:
            continue
        result = run(scenario, trace=workload, settings=settings)
        waits = {name: result.metrics[name] for name in ("wait_mean_s", "recorded_wait_mean_s")}
        rows.append({"log": log, **settings, "distance": distance(result), **waits})
    return pd.DataFrame(rows).sort_values("distance", kind="stable")


def main(out: Path = Path("results/fidelity")) -> None:
    with output_folder(out, "studies.fidelity") as folder:
        for log in ("mason", "kth-sp2"):
            table = search(log)
            table.to_csv(folder / f"{log}.csv", index=False)
            print(table.head(5).to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
