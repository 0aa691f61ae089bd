"""The memory paper's experiments, and what trimming does to waste, lost work, waits and energy.

python -m batchcast.experiments.studies.memory [waits|spare|scores|front|kill_at|energy|paper]... [--out DIR]
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from batchcast.experiments.files.output import output_folder
from batchcast.experiments.studies import memory_paper, memory_plots, memory_replays
from batchcast.experiments.studies.memory_replays import LOGS, Row, open_log
from batchcast.workloads.errors import suggest

Tables = dict[str, pd.DataFrame]


def _paper() -> Tables:
    """The paper's experiments, on each log."""
    splits = {name: memory_paper.split(open_log(name).workload) for name in LOGS}
    accuracy = {name: memory_paper.accuracy(data) for name, data in splits.items()}
    seconds = {name: memory_paper.training_seconds(data) for name, data in splits.items()}
    return {
        "noise": pd.DataFrame({name: memory_paper.noise(data) for name, data in splits.items()}),
        "trained_once": pd.DataFrame({name: figures for name, (figures, _) in accuracy.items()}),
        "error_by_size": pd.concat({name: errors for name, (_, errors) in accuracy.items()}, names=["log"]),
        "training_s": pd.DataFrame(seconds),
    }


def _replays(rows: Callable[[], Iterator[Row]]) -> Tables:
    """A part's runs, and for those that are repeated with other jitters, their means."""
    runs = pd.DataFrame(rows())
    cases = [column for column in ("log", "held_out", "budget", "kill_at", "memory") if column in runs]
    means = runs.groupby(cases, sort=False, dropna=False).mean().reset_index(cases[1:])
    if rows is memory_replays.waits:
        requested, oracle = (
            means.loc[means["memory"] == name, "delay_s"] for name in ("requested", "oracle")
        )
        cut = requested[means.index] - means["delay_s"].to_numpy()
        means["share_of_oracles_cut"] = (cut / (requested - oracle)[means.index]).to_numpy()
    return {f"{rows.__name__}_runs": runs.set_index("log"), rows.__name__: means}


_REPLAYS = ("waits", "spare", "scores", "front", "kill_at", "energy")
PARTS: dict[str, Callable[[], Tables]] = {
    name: partial(_replays, getattr(memory_replays, name)) for name in _REPLAYS
} | {"paper": _paper}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    out: Path = Path("results/memory"),
) -> None:
    """Write the tables and plots of these parts."""
    if unknown := set(parts or ()) - PARTS.keys():
        part = min(unknown)
        raise typer.BadParameter(f"unknown part {part!r}; {suggest(part, PARTS)}")
    with output_folder(out, "studies.memory") as folder:
        for part in parts or PARTS:
            for name, table in PARTS[part]().items():
                table.to_csv(folder / f"{name}.csv")
                if not name.endswith("_runs"):
                    print(f"\n{name}\n{table.round(4).to_string()}", flush=True)
                if name in memory_plots.PLOTS:
                    memory_plots.PLOTS[name](table).savefig(folder / f"{name}.png", dpi=110)


if __name__ == "__main__":
    typer.run(main)
