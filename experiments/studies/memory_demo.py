"""The demo's variants on five seeds of its synthetic site, and on Mason scaled to 9,000 cores.

python -m batchcast.experiments.studies.memory_demo [--out DIR]
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from batchcast.experiments import load_scenario
from batchcast.experiments.demonstration import SCENARIO, VARIANTS
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.studies.memory_replays import Log, delay_s, open_log

_METRICS = ("energy_kwh", "wait_mean_s", "boot_wait_mean_s", "lost_work_share", "oom_kills", "jobs")
# As in experiments/questions/mason-on-9000-cores.toml.
_SCALED = {"cluster": {"preset": "9000-core"}, "workload": {"spread": True, "load": 9}}


def _sites() -> Iterator[tuple[str, int, Log]]:
    for seed in range(5):
        scenario = load_scenario(SCENARIO, {"seed": seed})
        yield "memory-bound", seed, Log(scenario, assembly.read_workload(scenario))
    for seed in range(2):
        scenario = load_scenario(_SCALED, {"seed": seed})
        yield "Mason on 9,000 cores", seed, Log(scenario, open_log("Mason, resident").workload)


def _runs() -> Iterator[dict[str, Any]]:
    for site, seed, log in _sites():
        for name, settings in VARIANTS.items():
            metrics = log.metrics(settings)
            figures = {key: metrics[key] for key in _METRICS} | {"delay_s": delay_s(metrics)}
            yield {"site": site, "seed": seed, "variant": name} | figures


def main(out: Path = Path("results/memory-demo")) -> None:
    """Write every run's figures, with its energy, delay and boot wait over the plain timeout's."""
    with output_folder(out, "studies.memory_demo") as folder:
        table = pd.DataFrame(_runs()).set_index(["site", "seed", "variant"])
        timeout = table.xs("timeout-15min", level="variant")
        for metric in ("energy_kwh", "delay_s", "boot_wait_mean_s"):
            table[f"{metric}_over_timeout"] = table[metric] / timeout[metric].reindex(table.index)
        table.to_csv(folder / "runs.csv")
    print(table.round(4).to_string())


if __name__ == "__main__":
    typer.run(main)
