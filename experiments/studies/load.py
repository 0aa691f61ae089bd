"""The experiments of Tang's paper in kind, the other load predictors, and what forecasts do for power saving.

Run `python -m batchcast.experiments.studies.load [--out DIR] [--part NAME]... [--log NAME]...`.
"""

import argparse
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.benchmarks.load import speed_ups
from batchcast.experiments.benchmarks.timing import shipped
from batchcast.experiments.checks.scoring.load import score_load
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.studies import power
from batchcast.predictors.load import PREDICTORS
from batchcast.predictors.load.paper import Lstm, Lstm2dPaper

LOGS = ("kth-sp2", "cea-curie", "unilu-gaia", "ricc", "hpc2n", "nasa-ipsc", "llnl-atlas", "lanl-cm5", "mason")
RATES = (0.03, 0.1, 0.3, 1, 3, 10)
PAPER_MODELS: dict[str, Any] = {
    "plain LSTM": Lstm,
    "2D, serial": partial(Lstm2dPaper, parallel=False),
    "2D, parallel": Lstm2dPaper,
}
PAPER_SPEED_UPS = {2: 1.45, 4: 2.98, 6: 4.05, 8: 4.76}

Tables = dict[str, pd.DataFrame]


def paper(folder: Path, logs: Sequence[str]) -> Tables:
    """The learning-rate sweep, for the plain and the 2D cell, serial and parallel. Each is trained once."""
    cases = [(name, rate) for name in PAPER_MODELS for rate in RATES]
    models = {f"{name} {rate}": PAPER_MODELS[name](learning_rate=rate) for name, rate in cases}
    table = _by_log(logs, models, retrain_s=math.inf)["vs_persistence"]
    table.index = pd.MultiIndex.from_tuples(cases, names=["model", "learning_rate"])
    axes = Figure(figsize=(6, 3.5), layout="constrained").subplots()
    table["geometric mean"].unstack("model").plot(ax=axes, marker="o", logx=True, ylim=(0, 6))
    axes.axhline(1, color="black", linewidth=1)
    axes.set(xlabel="learning rate", ylabel="MSE as a multiple of persistence's")
    axes.figure.savefig(folder / "learning-rate.png", dpi=90)  # type: ignore[union-attr]
    return {"learning-rate": table}


def accuracy(folder: Path, logs: Sequence[str]) -> Tables:
    """Every predictor on next hour's load."""
    tables = _by_log(logs, [name for name in PREDICTORS if name not in ("persistence", "oracle")])
    return {"load-vs-persistence": tables["vs_persistence"], "load-coverage": tables["coverage"]}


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


def _by_log(logs: Sequence[str], models: Any, **options: Any) -> Tables:
    """For each score, a table of models by logs."""
    scores = {
        log: score_load(shipped(log)[1], models, days=300, test_days=30, **options).scores for log in logs
    }
    tables = {name: pd.DataFrame({log: scores[log][name] for log in logs}) for name in scores[logs[0]]}
    for table in tables.values():
        table["geometric mean"] = np.exp(np.log(table).mean(axis=1))
    return tables


PARTS = {"paper": paper, "accuracy": accuracy, "speed": speed, "power": power.study}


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
