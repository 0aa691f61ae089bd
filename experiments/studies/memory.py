"""The memory paper's experiments, and what right-sizing does to waste, lost work, waits and energy.

python -m batchcast.experiments.studies.memory [paper|scores|defaults|front|joint]... [--out DIR]
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from batchcast.experiments.output import output_folder
from batchcast.experiments.scoring.jobs import score_memory
from batchcast.experiments.studies import memory_paper, memory_plots, memory_replays
from batchcast.experiments.studies.memory_replays import LOGS, PREDICTORS, Log, Row, open_log
from batchcast.workloads.errors import suggest

Tables = dict[str, pd.DataFrame]

MASON = [name for name in LOGS if name.startswith("Mason")]


def paper() -> Tables:
    splits = {name: memory_paper.split(open_log(name).workload) for name in LOGS}
    accuracy = {name: memory_paper.accuracy(data) for name, data in splits.items()}
    seconds = {name: memory_paper.training_seconds(data) for name, data in splits.items()}
    return {
        "noise": pd.DataFrame({name: memory_paper.noise(data) for name, data in splits.items()}),
        "trained_once": pd.DataFrame({name: figures for name, (figures, _) in accuracy.items()}),
        "error_by_size": pd.concat({name: errors for name, (_, errors) in accuracy.items()}, names=["log"]),
        "training_s": pd.DataFrame(seconds),
    }


def scores() -> Tables:
    def score(log: Log) -> pd.DataFrame:
        nodes = log.scenario.model_dump(exclude_unset=True)["cluster"]["nodes"]
        return score_memory(log.workload, PREDICTORS, settings={"cluster.nodes": nodes}).scores

    return {"scores": pd.concat({name: score(open_log(name)) for name in LOGS}, names=["log"])}


def _replays(rows: Callable[[Log], Iterator[Row]], names: list[str]) -> Tables:
    table = pd.DataFrame({"log": name} | row for name in names for row in rows(open_log(name)))
    return {rows.__name__: table.set_index("log")}


PARTS: dict[str, Callable[[], Tables]] = {
    "paper": paper,
    "scores": scores,
    "defaults": lambda: _replays(memory_replays.defaults, list(LOGS)),
    "front": lambda: _replays(memory_replays.front, MASON),
    "joint": lambda: _replays(memory_replays.joint, MASON),
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    out: Path = Path("results/memory"),
) -> None:
    for part in set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"unknown part {part!r}; {suggest(part, PARTS)}")
    with output_folder(out, "studies.memory") as folder:
        for part in parts or PARTS:
            for name, table in PARTS[part]().items():
                table.to_csv(folder / f"{name}.csv")
                print(f"\n{name}\n{table.round(4).to_string()}", flush=True)
                if name in memory_plots.PLOTS:
                    memory_plots.PLOTS[name](table).savefig(folder / f"{name}.png", dpi=110)


if __name__ == "__main__":
    typer.run(main)
