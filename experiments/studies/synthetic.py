"""How hard the synthetic workload is to predict, beside real logs, by the simplest predictors.

python -m batchcast.experiments.studies.synthetic [--out DIR]
"""

from pathlib import Path

import numpy as np
import pandas as pd
import typer

from batchcast.experiments import run
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.workloads.table.load import slot_loads
from batchcast.workloads.units import HOUR

_REAL = ("kth-sp2", "cea-curie", "hpc2n", "lanl-cm5", "unilu-gaia", "mason")


def _difficulty(scenario: Path | dict) -> dict[str, float]:
    """Errors on the workload's EASY schedule, so that every workload is treated alike."""
    result = run(scenario)
    jobs = result.jobs.dropna(subset="start").assign(runtime=lambda jobs: jobs["end"] - jobs["start"])
    cores = sum(group["count"] * group["cores"] for group in result.summary["scenario"]["cluster"]["nodes"])
    starts, ends, widths = (jobs[column].to_numpy() for column in ("start", "end", "cores"))
    begin, end = result.summary["window"]
    load, _ = slot_loads(starts, ends, widths, cores, np.arange(begin, end, HOUR))
    return {
        "mean load": load.mean(),
        "RMSE of the last hour's load": np.sqrt(np.mean(np.diff(load) ** 2)),
        "run times within 2x": _near_the_last(jobs, "runtime"),
        "peaks within 2x": _near_the_last(jobs, "memory_peak_mib"),
    }


def _near_the_last(jobs: pd.DataFrame, column: str) -> float:
    """The share of jobs within a factor of two of the last that ended with the same user and cores."""
    jobs = jobs[jobs[column] > 0].assign(kind=lambda jobs: jobs.groupby(["user", "cores"]).ngroup())
    jobs = jobs.dropna(subset="kind")
    ended = jobs.sort_values("end")[["kind", "end", column]].rename(columns={column: "last"})
    pairs = pd.merge_asof(
        jobs[["kind", "submit", column]], ended, left_on="submit", right_on="end", by="kind"
    )
    return (pairs[column] / pairs["last"]).dropna().between(0.5, 2).mean()


def main(out: Path = Path("results/synthetic")) -> None:
    """Write a row for each workload."""
    scenarios: dict[str, Path | dict] = {name: LOG_SCENARIOS / f"{name}.toml" for name in _REAL}
    scenarios |= {f"synthetic, seed {seed}": {"seed": seed, "workload": {"days": 300}} for seed in range(3)}
    bound = {"days": 300, "profile": "memory-bound"}
    scenarios["memory-bound, seed 0"] = {"workload": bound}
    with output_folder(out, "studies.synthetic") as folder:
        table = pd.DataFrame({name: _difficulty(scenario) for name, scenario in scenarios.items()}).T
        table.to_csv(folder / "difficulty.csv", index_label="workload")
    print(table.round(3).to_string())


if __name__ == "__main__":
    typer.run(main)
