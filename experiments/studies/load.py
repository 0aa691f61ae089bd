"""Why the network of Tang's paper loses, how the load predictors score, and what they do for power saving.

Run `python -m batchcast.experiments.studies.load [--out DIR] [--part NAME]... [--log NAME]...`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.benchmarks.load import speed_ups
from batchcast.experiments.benchmarks.timing import shipped
from batchcast.experiments.checks.scoring.load import score_load
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.studies import ablation, power
from batchcast.workloads.units import HOUR, MINUTE

LOGS = ("kth-sp2", "cea-curie", "unilu-gaia", "ricc", "hpc2n", "nasa-ipsc", "llnl-atlas", "lanl-cm5", "mason")
SCORED = ("current", "persistence", "lstm2d-paper", "boosted", "ridge", "lstm2d")
SCORED_DAYS = 90
COPIED_LOGS = ("kth-sp2", "nasa-ipsc", "unilu-gaia")
COPIES = 3
PAPER_SPEED_UPS = {2: 1.45, 4: 2.98, 6: 4.05, 8: 4.76}

Tables = dict[str, pd.DataFrame]


def accuracy(folder: Path, logs: Sequence[str]) -> Tables:
    """`score load` for a predictor of each family, and for variants of the default."""
    scores = {}
    for log in logs:
        scenario, workload = shipped(log)
        settings = {"cluster.nodes": _nodes(scenario)}
        models = {name: name for name in SCORED} | ablation.default_variants()
        scores[log] = score_load(workload, models, days=SCORED_DAYS, test_days=30, settings=settings).scores
    table = pd.concat(scores)
    columns = ("vs_current", "vs_persistence", "coverage")
    return {f"accuracy-{name}": power.with_mean(table[name].unstack()) for name in columns}


def copies(folder: Path, logs: Sequence[str]) -> Tables:
    """The scores on a log as it is, and with copied jobs on as many more nodes."""
    scores = {}
    for log in COPIED_LOGS:
        scenario, workload = shipped(log)
        for slot, slot_s in (("5min", 5 * MINUTE), ("1h", HOUR)):
            for load in (1, COPIES):
                settings = {"cluster.nodes": _nodes(scenario, load), "workload.load": load}
                models = ("seasonal", "ridge", "lstm2d")
                result = score_load(workload, models, days=SCORED_DAYS, slot_s=slot_s, settings=settings)
                scores[slot, log, load] = result.scores
    table = pd.concat(scores)
    return {f"copies-{name}": table[name].unstack() for name in ("vs_current", "vs_persistence")}


def _nodes(scenario: Scenario, times: int = 1) -> list[dict[str, object]]:
    groups = scenario.cluster.nodes
    return [group.model_dump(exclude_unset=True) | {"count": times * group.count} for group in groups]


def speed(folder: Path, logs: Sequence[str]) -> Tables:
    """The speed-up of weekly-parallel training."""
    table = speed_ups()
    axes = Figure(figsize=(6, 3.5), layout="constrained").subplots()
    axes.plot(table["speed_up"].loc[2:], "C0o--", fillstyle="none", label="projection")
    axes.plot(table["speed_up"].loc[:2], "C0o-", label="measured")
    axes.plot(pd.Series(PAPER_SPEED_UPS), "ks", label="the paper, on its own machine")
    axes.set(xlabel="processes", ylabel="speed-up")
    axes.legend()
    axes.figure.savefig(folder / "speed-up.png", dpi=90)  # type: ignore[union-attr]
    return {"speed-up": table}


PARTS = {
    "ablation": ablation.study,
    "accuracy": accuracy,
    "copies": copies,
    "speed": speed,
    "power": power.study,
}


def study(out: Path, parts: Sequence[str] = tuple(PARTS), logs: Sequence[str] = LOGS) -> None:
    """Print each part's tables, and write them and its plots."""
    with output_folder(out, "studies.load") as folder:
        for part in parts:
            for name, table in PARTS[part](folder, logs).items():
                table.to_csv(folder / f"{name}.csv")
                print(f"{name}\n{table.round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("load-study"))
    parser.add_argument("--part", action="append", choices=list(PARTS), help="default: all")
    parser.add_argument("--log", action="append", help="a scenario's name in experiments/logs")
    options = parser.parse_args()
    study(options.out, options.part or tuple(PARTS), options.log or LOGS)
